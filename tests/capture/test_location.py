import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from bakelight.capture.footage import find_footage
from bakelight.capture.images import read_header, read_rgba
from bakelight.capture.location import without_location

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a drone:GpsLatitude="SECRET"/></x:xmpmeta>'


def shot(format):
    pillow_heif.register_heif_opener()
    exif, file, texts = Image.Exif(), io.BytesIO(), PngInfo()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Model: "Phone"})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 26, ExifTags.Base.MakerNote: b"SECRET note"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (55.0, 4177.0, 1.0), ExifTags.GPS.GPSMapDatum: "SECRET"}
    texts.add_itxt("XML:com.adobe.xmp", XMP.decode())
    Image.fromarray(PIXELS).save(file, format, exif=exif.tobytes(), xmp=XMP, pnginfo=texts)
    clip = b"\0\0\0\x1cmpvda clip with a SECRET"
    return file.getvalue() + clip * (format in ("JPEG", "HEIF", "AVIF"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_photo_loses_its_location_and_keeps_its_pixels_rotation_and_lens(format, tmp_path):
    given, clean = tmp_path / "given", tmp_path / "clean"
    given.write_bytes(shot(format))
    clean.write_bytes(without_location(given))
    traces = b"SECRET", struct.pack(">II", 4177, 1), struct.pack("<II", 4177, 1)
    assert sum(trace in given.read_bytes() for trace in traces) == 2
    assert not any(trace in clean.read_bytes() for trace in traces)
    assert not Image.open(clean).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    assert (header := read_header(given)) == read_header(clean) and header.focal
    assert (read_rgba(given, header.size) == read_rgba(clean, header.size)).all()


def test_any_retouching_changes_the_fingerprint_of_footage(tmp_path):
    pixels, seen = np.zeros((400, 400, 3), np.uint8), set()
    for row in (None, 100, 350):
        pixels[row or 0, 7] = 255 * bool(row)
        for name in "abc":
            Image.fromarray(pixels).save(tmp_path / f"{name}.tif")
        seen.add(find_footage(tmp_path).fingerprint())
    assert len(seen) == 3
