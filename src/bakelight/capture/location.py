"""Removing the location from a photo's file, without encoding its pixels again."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from bakelight.capture.images import exif_of, opened
from bakelight.provenance import png_chunk

_JPEG, _PNG = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
_TAGS = ExifTags.Base
# What reading a photo depends on: its rotation and its lens.
_KEPT_TAGS = _TAGS.Orientation, _TAGS.Make, _TAGS.Model
_KEPT_LENS_TAGS = _TAGS.FocalLength, _TAGS.FocalLengthIn35mmFilm
_KEPT_SEGMENTS = b"JFIF\0", b"ICC_PROFILE\0", b"Adobe"  # of a JPEG's own metadata, those that say how to decode it
_OTHER_BLOCKS = b"Photoshop 3.0", b"Raw profile type", b"XML:com.adobe.xmp", b"ftypmp4", b"ftypisom", b"ftypqt"
_CLIP_BOXES = b"mpvd", b"sefd"
_TEXT_CHUNKS = b"eXIf", b"iTXt", b"tEXt", b"zTXt"
_BYTES_PER_VALUE = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}  # by TIFF's type; the others have one
_BYTES_PER_VALUE |= {16: 8, 17: 8, 18: 8}  # BigTIFF's
_MAX_TYPE, _MAX_BIG_TYPE, _UTF8 = 13, 18, 129
_MAX_ENTRIES = 512
_BIG_TIFF = b"II+\0\x08\0\0\0", b"MM\0+\0\x08\0\0"
_TIFF_HEADER = re.compile(b"|".join(map(re.escape, (b"II*\0", b"MM\0*", *_BIG_TIFF))))
_XMP = re.compile(rb"<(x:xmpmeta|rdf:RDF)\b.*?</\1>", re.DOTALL)


def without_location(path: Path) -> bytes:
    """A photo's file without GPS tags, or the XMP and IPTC blocks and the appended clips that may repeat them.

    A photo that has none of those keeps every byte.
    """
    content = path.read_bytes()
    # TIFF, WebP, HEIC and AVIF point at their parts by offset, so the tags are blanked where they stand.
    blanked = bytearray(_XMP.sub(_blank_xmp, content))
    for header in _TIFF_HEADER.finditer(content):
        with suppress(struct.error, OverflowError):  # bytes of the picture that only looked like a header
            _blank_tags(memoryview(blanked)[header.start() :])
    if content.startswith((_JPEG, _PNG)) and (blanked != content or any(sign in content for sign in _OTHER_BLOCKS)):
        return (_clean_jpeg if content.startswith(_JPEG) else _clean_png)(content, _harmless_exif(path))
    if content[4:8] == b"ftyp":
        _blank_clips(blanked)
    return bytes(blanked)


def _blank_clips(content: bytearray) -> None:
    """Zero the boxes of a HEIC or an AVIF that hold a motion photo's clip, or its maker's own data."""
    start = 0
    while start + 16 <= len(content):
        size, kind, long_size = struct.unpack_from(">I4sQ", content, start)
        header, size = (16, long_size) if size == 1 else (8, size or len(content))
        end = min(start + max(size, header), len(content))
        if kind in _CLIP_BOXES:
            content[start + header : end] = bytes(end - start - header)
        start = end


def _harmless_exif(path: Path) -> bytes:
    """The tags that are kept, as a TIFF header and its directories. Empty if there are none."""
    with opened(path) as image:
        tags, kept = exif_of(image), Image.Exif()
        kept.update({tag: tags[tag] for tag in _KEPT_TAGS if tag in tags})
        if lens := {tag: tags[tag] for tag in _KEPT_LENS_TAGS if tag in tags}:
            kept[ExifTags.IFD.Exif] = lens
        return kept.tobytes().removeprefix(b"Exif\0\0") if kept else b""


def _clean_jpeg(content: bytes, exif: bytes) -> bytes:
    """A JPEG with only the segments that decoding needs, and `exif`."""
    segments, start = [], len(_JPEG)
    while (start := content.index(b"\xff", start)) and (marker := content[start + 1]) != 0xDA:  # the scan
        if marker in (0xFF, 0):  # padding
            start += 1
            continue
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if marker < 0xE0 or content[start + 4 : end].startswith(_KEPT_SEGMENTS):
            segments.append(content[start:end])
        start = end
    if exif:
        after_jfif = segments[0].startswith(b"\xff\xe0")
        segments.insert(after_jfif, b"\xff\xe1" + (len(exif) + 8).to_bytes(2) + b"Exif\0\0" + exif)
    scans, end_marker, _ = content[start:].partition(b"\xff\xd9")  # phones append pictures and clips after it
    return b"".join([_JPEG, *segments, scans, end_marker])


def _clean_png(content: bytes, exif: bytes) -> bytes:
    """A PNG without its text and EXIF chunks, but with `exif`."""
    chunks, start = list[bytes](), len(_PNG)
    while start < len(content) and (not chunks or chunks[-1][4:8] != b"IEND"):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        if content[start + 4 : start + 8] not in _TEXT_CHUNKS:
            chunks.append(content[start:end])
        start = end
    if exif:
        chunks.insert(1, png_chunk(b"eXIf", exif))
    return b"".join([_PNG, *chunks])


def _blank_xmp(packet: re.Match[bytes]) -> bytes:
    """Blank an XMP packet, keeping its length. A rotation stays, since readers take it from there if EXIF has none."""
    rotation = re.search(rb'tiff:Orientation(?:="|>)(\d)', packet[0])
    kept = b'<x:xmpmeta tiff:Orientation="%s"/>' % rotation[1] if rotation else b""
    return kept.ljust(len(packet[0]))[: len(packet[0])]


def _blank_tags(tiff: memoryview) -> None:
    """Empty the GPS directory of a TIFF structure, and zero its maker notes, IPTC and Photoshop blocks."""
    order, is_big = "<" if tiff[0] == ord("I") else ">", bytes(tiff[:8]) in _BIG_TIFF
    count_format, offset_format = ("Q", "Q") if is_big else ("H", "I")
    entry = struct.Struct(f"{order}HH2{offset_format}")
    count_bytes, offset_bytes = struct.calcsize(order + count_format), struct.calcsize(order + offset_format)

    def entries(directory: int) -> Iterator[tuple[int, int, memoryview]]:
        """Yield each entry's tag, its value read as an offset, and its value's bytes."""
        (count,) = struct.unpack_from(order + count_format, tiff, directory)
        starts = [directory + count_bytes + entry.size * n for n in range(count if count <= _MAX_ENTRIES else 0)]
        listed = [entry.unpack_from(tiff, start) for start in starts]
        if all(1 <= kind <= (_MAX_BIG_TYPE if is_big else _MAX_TYPE) or kind == _UTF8 for _, kind, _, _ in listed):
            for start, (tag, kind, values, offset) in zip(starts, listed, strict=True):
                inline, size = start + entry.size - offset_bytes, values * _BYTES_PER_VALUE.get(kind, 1)
                if size == 4:  # a BigTIFF may hold a short offset in its long field
                    (offset,) = struct.unpack_from(f"{order}I", tiff, inline)
                position = offset if size > offset_bytes else inline
                yield tag, offset, tiff[position : position + size]

    def zero(part: memoryview) -> None:
        part[:] = bytes(len(part))

    for tag, offset, value in entries(struct.unpack_from(order + offset_format, tiff, offset_bytes)[0]):
        if tag == ExifTags.IFD.GPSInfo:
            values = [value for _, _, value in entries(offset)]
            for part in (*values, tiff[offset : offset + count_bytes + entry.size * len(values)]):
                zero(part)
        elif tag == ExifTags.IFD.Exif:
            for inner, _, note in entries(offset):
                if inner == _TAGS.MakerNote:
                    zero(note)
        elif tag in (_TAGS.IPTCNAA, _TAGS.ImageResources):
            zero(value)
