"""Videos for the tests."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace


def write_video(path, pictures, codec="libx264", pixels="yuv444p", colours=(1, 1, 1), full=False, aspect=1, **display):
    """`colours` are H.273's numbers for the primaries, the transfer function and the matrix."""
    matrix = {6: Colorspace.ITU601, 9: Colorspace.BT2020}.get(colours[2], Colorspace.ITU709)
    span = ColorRange.JPEG if full else ColorRange.MPEG
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, options={"crf": "6", "x265-params": "log-level=none"})
        stream.height, stream.width, stream.pix_fmt = *pictures[0].shape[:2], pixels
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = colours
        context.color_range, context.sample_aspect_ratio = span, Fraction(aspect)
        if display:
            stream.set_display_rotation(display.pop("degrees"), **display)
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, "rgb48le" if picture.dtype == np.uint16 else "rgb24")
            container.mux(stream.encode(frame.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=span)))
        container.mux(stream.encode())
    return path
