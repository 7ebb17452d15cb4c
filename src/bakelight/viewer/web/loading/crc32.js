// The CRC-32 of zip files, computed eight bytes at a time (slicing-by-8).

/** Row n holds the checksums of a byte that is followed by n zeros. */
const TABLE = new Int32Array(8 * 256).map((_, index) => {
  let crc = index & 255;
  for (let bit = 0; bit < 8 * (1 + (index >> 8)); bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

/** @param {number} word @param {number} row of its last byte */
function crcOfWord(word, row) {
  const low = TABLE[256 * (row + 3) + (word & 255)] ^ TABLE[256 * (row + 2) + ((word >> 8) & 255)];
  return low ^ TABLE[256 * (row + 1) + ((word >> 16) & 255)] ^ TABLE[256 * row + (word >>> 24)];
}

/** @param {Uint8Array} bytes at the start of their buffer */
export function crc32(bytes) {
  const words = new Int32Array(bytes.buffer, 0, 2 * Math.floor(bytes.length / 8));
  let crc = -1;
  for (let i = 0; i < words.length; i += 2) crc = crcOfWord(words[i] ^ crc, 4) ^ crcOfWord(words[i + 1], 0);
  for (let i = words.byteLength; i < bytes.length; i++) crc = (crc >>> 8) ^ TABLE[(crc ^ bytes[i]) & 255];
  return ~crc >>> 0;
}
