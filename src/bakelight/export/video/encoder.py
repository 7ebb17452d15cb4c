"""Pictures into a film file, through FFmpeg."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.filter import Graph
from av.filter.context import FilterContext
from av.video.reformatter import ColorRange, Colorspace, Interpolation
from PIL import Image

from bakelight.capture.images import Size
from bakelight.compute import thread_count
from bakelight.errors import SettingError, WriteError
from bakelight.files import atomic_write, scratch_beside

_BT709, _SRGB = 1, 13  # as ITU-T H.273 numbers them
_PALETTE_SIZE = 16, 16  # FFmpeg hands a palette on as a picture


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


_H264 = _Codec("libx264", "yuv420p", {"crf": "18", "preset": "faster"})
_VP9 = _Codec("libvpx-vp9", "yuv420p", {"crf": "24", "b": "0", "cpu-used": "4", "row-mt": "1"})
_GIF = _Codec("gif", "pal8", {})
_OPAQUE = {".mp4": _H264, ".mov": _H264, ".webm": _VP9, ".gif": _GIF}
_TRANSPARENT = {
    ".mov": _Codec("prores_ks", "yuva444p10le", {"profile": "4444"}),
    ".webm": _VP9._replace(pixel_format="yuva420p"),
    ".gif": _GIF,
}


def _codec(path: Path, transparent: bool) -> _Codec:
    codecs = _TRANSPARENT if transparent else _OPAQUE
    if (suffix := path.suffix.lower()) not in codecs:
        cause = f"an {suffix} cannot be transparent" if suffix in _OPAQUE else f"films are not written as {suffix}"
        raise SettingError(f"{path}: {cause}.", f"Use {', '.join(codecs)}, or a folder for PNG frames.")
    return codecs[suffix]


def fitting_size(path: Path, size: Size, transparent: bool) -> Size:
    """The nearest size that the codec takes: with 4:2:0 chroma, sides must be even."""
    step = 2 if _codec(path, transparent).pixel_format.endswith("420p") else 1
    return size[0] + -size[0] % step, size[1] + -size[1] % step


@contextmanager
def writing_video(
    path: Path, size: Size, fps: float, transparent: bool, title: str | None
) -> Iterator[Callable[[Image.Image], None]]:
    """Yield a function that appends a picture."""
    codec, kind, frame_rate = _codec(path, transparent), path.suffix.lower()[1:], Fraction(fps).limit_denominator(1001)
    options = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}  # so that it plays while it downloads
    try:
        with atomic_write(path) as temporary, av.open(str(temporary.absolute()), "w", kind, options=options) as file:
            file.metadata.update({"title": title} if title else {})
            stream: Any = file.add_stream(codec.name, frame_rate, codec.options)
            (stream.width, stream.height), stream.pix_fmt, stream.thread_type = size, codec.pixel_format, "AUTO"
            stream.thread_count = thread_count()
            numbers = count()

            def encode(frame: av.VideoFrame) -> None:
                frame.pts, frame.time_base = next(numbers), 1 / frame_rate
                file.mux(stream.encode(frame))

            if codec is _GIF:
                with scratch_beside(path) as scratch:
                    yield from _with_one_palette(scratch / "frames.gz", size, encode)
            else:
                # Untagged, players guess the matrix from the size, and shift the colours when they guess wrong.
                stream.colorspace, stream.color_primaries, stream.color_trc = _BT709, _BT709, _SRGB
                stream.color_range = ColorRange.MPEG
                yield lambda picture: encode(_in_yuv(_rgba_frame(_rgba_bytes(picture), size), codec.pixel_format))
            file.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise WriteError(f"{path}: cannot be encoded ({error.strerror}).", "Try another size or format.") from error


def _rgba_bytes(picture: Image.Image) -> bytes:
    return picture.convert("RGBA").tobytes()


def _rgba_frame(rgba: bytes, size: Size) -> av.VideoFrame:
    return av.VideoFrame.from_bytes(rgba, *size, format="rgba")


def _in_yuv(frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
    exactly = Interpolation.AREA | Interpolation.ACCURATE_RND
    return frame.reformat(
        format=pixel_format, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, interpolation=exactly
    )


def _with_one_palette(
    spool: Path, size: Size, encode: Callable[[av.VideoFrame], None]
) -> Iterator[Callable[[Image.Image], None]]:
    """Yield a function that takes pictures, and afterwards `encode` them all in 256 colours.

    One palette for the whole film and an ordered dither keep still parts from flickering. The palette is known only
    after the last picture, so they wait in the file `spool`, and not in memory.
    """
    generator, (pictures,) = _filter_graph("palettegen", "", size)
    with gzip.open(spool, "wb", compresslevel=1) as spooled:

        def append(picture: Image.Image) -> None:
            spooled.write(rgba := _rgba_bytes(picture))
            pictures.push(_rgba_frame(rgba, size))
            with suppress(av.BlockingIOError):  # frames queue up until something is asked of the filter
                generator.pull()

        yield append
    pictures.push(None)
    palette = generator.vpull()
    ditherer, (pictures, palettes) = _filter_graph("paletteuse", "dither=bayer:bayer_scale=4", size, _PALETTE_SIZE)
    palette.pts = 0
    palettes.push(palette)
    palettes.push(None)
    with gzip.open(spool, "rb") as spooled:
        for number, rgba in enumerate(iter(partial(spooled.read, 4 * size[0] * size[1]), b"")):
            (frame := _rgba_frame(rgba, size)).pts = number
            pictures.push(frame)
            encode(ditherer.vpull())


def _filter_graph(name: str, options: str, *sizes: Size) -> tuple[Graph, list[FilterContext]]:
    """A graph of one FFmpeg filter, and its inputs, which take pictures of these sizes."""
    graph, rgba = Graph(), av.VideoFormat("rgba")
    node = graph.add(name, options)
    inputs = [graph.add_buffer(width=w, height=h, format=rgba, time_base=Fraction(1)) for w, h in sizes]
    for index, source in enumerate(inputs):
        source.link_to(node, 0, index)
    node.link_to(graph.add("buffersink"))
    graph.configure()
    return graph, inputs
