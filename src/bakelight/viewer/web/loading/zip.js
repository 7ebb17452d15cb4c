// Reads the entries of a zip archive held in memory: stored or deflated, with or without zip64 fields.

import { ViewerError, damaged } from "../errors.js";
import { crc32 } from "./crc32.js";

const END_RECORD = 0x06054b50;
const ZIP64_LOCATOR = 0x07064b50;
const DIRECTORY_ENTRY = 0x02014b50;
const ZIP64_FIELD = 1;
const ZIP64_SENTINEL = 0xffffffff;
const STORED = 0;
const DEFLATED = 8;
const MAX_DEFLATE_RATIO = 1032; // the highest ratio that deflate can reach
const CHUNK_BYTES = 1 << 16;

/** @typedef {{name: string, method: number, crc: number, size: number, compressed: Uint8Array<ArrayBuffer>}} ZipEntry */

/**
 * Returns the archive's entries by name, without decompressing them.
 * @param {Uint8Array<ArrayBuffer>} bytes @returns {Map<string, ZipEntry>}
 */
export function listEntries(bytes) {
  if (bytes[0] !== 0x50 || bytes[1] !== 0x4b) throw new ViewerError("unsupported", "It is not a .bake file.");
  try {
    return readDirectory(bytes);
  } catch (error) {
    throw error instanceof RangeError ? damaged("It is cut short, or its table of contents is broken") : error;
  }
}

/**
 * Parses the central directory. Throws a RangeError if it points outside the file.
 * @param {Uint8Array<ArrayBuffer>} bytes
 */
function readDirectory(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const u16 = (/** @type {number} */ offset) => view.getUint16(offset, true);
  const u32 = (/** @type {number} */ offset) => view.getUint32(offset, true);
  const u64 = (/** @type {number} */ offset) => Number(view.getBigUint64(offset, true));

  let end = bytes.length - 22;
  while (u32(end) !== END_RECORD) end--;
  let offset = end >= 20 && u32(end - 20) === ZIP64_LOCATOR ? u64(u64(end - 12) + 48) : u32(end + 16);

  const entries = new Map();
  while (u32(offset) === DIRECTORY_ENTRY) {
    const extraStart = offset + 46 + u16(offset + 28);
    const extraEnd = extraStart + u16(offset + 30);
    let fields = [u32(offset + 24), u32(offset + 20), u32(offset + 42)];
    for (let extra = extraStart; extra < extraEnd; extra += 4 + u16(extra + 2)) {
      let next = 0;
      if (u16(extra) === ZIP64_FIELD)
        fields = fields.map((n) => (n === ZIP64_SENTINEL ? u64(extra + 4 + 8 * next++) : n));
    }
    const [size, compressedSize, header] = fields;
    const start = header + 30 + u16(header + 26) + u16(header + 28);
    const name = new TextDecoder().decode(bytes.subarray(offset + 46, extraStart));
    const compressed = bytes.subarray(start, start + compressedSize);
    entries.set(name, { name, method: u16(offset + 10), crc: u32(offset + 16), size, compressed });
    offset = extraEnd + u16(offset + 32);
  }
  // Overlapping entries could make a small file inflate to any size (a zip bomb).
  if ([...entries.values()].reduce((sum, { compressed }) => sum + compressed.length, 0) > bytes.length)
    throw new RangeError();
  return entries;
}

/** Returns an entry's contents in a new buffer, after checking their size and CRC. @param {ZipEntry} entry */
export async function extract(entry) {
  if (entry.method !== STORED && entry.method !== DEFLATED) throw damaged(`${entry.name} has an unknown compression`);
  const contents = entry.method === STORED ? entry.compressed.slice() : await inflate(entry);
  if (contents.length !== entry.size || crc32(contents) !== entry.crc)
    throw damaged(`${entry.name} fails its checksum`);
  return contents;
}

/** @param {ZipEntry} entry */
async function inflate({ name, size, compressed }) {
  const broken = damaged(`${name} cannot be decompressed`);
  if (size > MAX_DEFLATE_RATIO * compressed.length) throw broken;
  const contents = new Uint8Array(size);
  let written = 0;
  const write = (/** @type {Uint8Array} */ chunk) => {
    contents.set(chunk, written);
    written += chunk.length;
  };
  const source = new ReadableStream({
    start(queue) {
      // Feed small chunks, because each is inflated whole before its size can be checked.
      for (let offset = 0; offset < compressed.length; offset += CHUNK_BYTES)
        queue.enqueue(compressed.subarray(offset, offset + CHUNK_BYTES));
      queue.close();
    },
  });
  const inflated = source.pipeThrough(new DecompressionStream("deflate-raw"));
  await inflated.pipeTo(new WritableStream({ write })).catch(() => {
    throw broken;
  });
  return contents;
}
