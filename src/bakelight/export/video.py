"""Pictures into a film file, through FFmpeg."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, Interpolation
from PIL import Image

from bakelight.capture.images import Size
from bakelight.errors import BakelightError
from bakelight.files import atomic_write

_BT709, _SRGB = 1, 13  # as ITU-T H.273 numbers them


class _Codec(NamedTuple):
    name: str
    pixels: str
    options: dict[str, str]


_H264 = _Codec("libx264", "yuv420p", {"crf": "18", "preset": "faster"})
_VP9 = _Codec("libvpx-vp9", "yuv420p", {"crf": "24", "b": "0", "cpu-used": "4", "row-mt": "1"})
_GIF = _Codec("gif", "pal8", {})
_OPAQUE = {".mp4": _H264, ".mov": _H264, ".webm": _VP9, ".gif": _GIF}
_TRANSPARENT = {
    ".mov": _Codec("prores_ks", "yuva444p10le", {"profile": "4444"}),
    ".webm": _VP9._replace(pixels="yuva420p"),
    ".gif": _GIF,
}


def _codec(path: Path, transparent: bool) -> _Codec:
    codecs = _TRANSPARENT if transparent else _OPAQUE
    if (suffix := path.suffix.lower()) not in codecs:
        cause = f"an {suffix} cannot be transparent" if suffix in _OPAQUE else f"films are not written as {suffix}"
        raise BakelightError(f"{path}: {cause}.\nUse {', '.join(codecs)}, or a folder for PNG frames.")
    return codecs[suffix]


def fitting_size(path: Path, size: Size, transparent: bool) -> Size:
    """Where two by two pixels share a colour, sides must be even."""
    step = 2 if _codec(path, transparent).pixels.endswith("420p") else 1
    return size[0] + -size[0] % step, size[1] + -size[1] % step


@contextmanager
def writing_video(
    path: Path, size: Size, fps: float, transparent: bool, title: str | None
) -> Iterator[Callable[[Image.Image], None]]:
    """Yield a function that appends a picture."""
    codec, kind, rate = _codec(path, transparent), path.suffix.lower()[1:], Fraction(fps).limit_denominator(1001)
    options = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}  # so that it plays while it downloads
    try:
        with atomic_write(path) as temporary, av.open(str(temporary.absolute()), "w", kind, options=options) as file:
            file.metadata.update({"title": title} if title else {})
            stream: Any = file.add_stream(codec.name, rate, codec.options)
            (stream.width, stream.height), stream.pix_fmt, stream.thread_type = size, codec.pixels, "AUTO"
            palette, numbers = _palette_graph(size, 1 / rate) if codec is _GIF else None, count()
            if palette is None:
                # Untagged, players guess the matrix from the size, and shift the colours when they guess wrong.
                stream.colorspace, stream.color_primaries, stream.color_trc = _BT709, _BT709, _SRGB
                stream.color_range = ColorRange.MPEG

            def append(picture: Image.Image) -> None:
                frame = av.VideoFrame.from_bytes(picture.convert("RGBA").tobytes(), *size, format="rgba")
                frame.pts, frame.time_base = next(numbers), 1 / rate
                if palette is None:
                    file.mux(stream.encode(_in_yuv(frame, codec.pixels)))
                else:
                    palette.push(frame)

            yield append
            if palette is not None:
                palette.push(None)
                with suppress(av.EOFError):
                    while True:
                        file.mux(stream.encode(palette.pull()))
            file.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise BakelightError(f"{path}: cannot be encoded ({error.strerror}).\nTry another size or format.") from error


def _in_yuv(frame: av.VideoFrame, pixels: str) -> av.VideoFrame:
    exactly = Interpolation.AREA | Interpolation.ACCURATE_RND
    return frame.reformat(
        format=pixels, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, interpolation=exactly
    )


def _palette_graph(size: Size, time_base: Fraction) -> Graph:
    """One palette for the whole film and an ordered dither, so that still parts do not flicker."""
    graph = Graph()
    source = graph.add_buffer(width=size[0], height=size[1], format=av.VideoFormat("rgba"), time_base=time_base)
    split, choose = graph.add("split"), graph.add("palettegen")
    apply = graph.add("paletteuse", "dither=bayer:bayer_scale=4")
    source.link_to(split)
    split.link_to(apply, 0, 0)
    split.link_to(choose, 1, 0)
    choose.link_to(apply, 0, 1)
    apply.link_to(graph.add("buffersink"))
    graph.configure()
    return graph
