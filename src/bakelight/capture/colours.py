"""Converting the colours of a photo or a video to sRGB.

A file names its colours by an ICC profile, or by the numbers of ITU-T H.273. HDR's levels are those of ITU-R BT.2408,
where paper white is 203 cd/m².
"""

import functools
import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_PQ, _HLG = 16, 18
_WHITE, _HLG_PEAK, _HLG_GAMMA = 203, 1000, 1.2
_KNEE = 0.5  # of white. Darker light is kept as it is, and all that is brighter is eased into the rest
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020, _DISPLAY_P3 = 9, 12
_FROM_PRIMARIES = {
    _BT2020: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32),
    _DISPLAY_P3: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], np.float32),
}
_LEVELS = 1 << 16


class Signal(NamedTuple):
    """The primaries and the transfer function of RGB values, by H.273's numbers."""

    primaries: int
    transfer: int

    @property
    def is_high_range(self) -> bool:
        return self.transfer in (_PQ, _HLG)

    @property
    def passes_for_srgb(self) -> bool:
        return not self.is_high_range and self.primaries not in _FROM_PRIMARIES

    def to_srgb(self, values: NDArray[np.generic]) -> NDArray[np.uint8]:
        """Convert 16-bit RGB values to sRGB bytes, tone-mapping HDR."""
        linear = _linear_table(self.transfer).take(values.astype(np.uint16, copy=False))
        if self.transfer == _HLG:
            linear *= (_HLG_PEAK / _WHITE * (linear @ _LUMINANCE) ** (_HLG_GAMMA - 1))[..., None]
        if self.primaries in _FROM_PRIMARIES:
            linear = linear @ _FROM_PRIMARIES[self.primaries].T
        if self.is_high_range:  # by the brightest channel, which keeps the hue
            peak = np.maximum(np.maximum(linear[..., 0], linear[..., 1]), np.maximum(linear[..., 2], _KNEE))
            over = peak - _KNEE
            linear *= ((_KNEE + over / (1 + over / (1 - _KNEE))) / peak)[..., None]
        return np.asarray(_srgb_table().take((linear.clip(0, 1) * (_LEVELS - 1) + 0.5).astype(np.uint16)))


def in_srgb(picture: Image.Image, original: Image.Image) -> Image.Image:
    """Convert an RGB or RGBA `picture` to sRGB, from the colour space that the file of its `original` names."""
    if profile := original.info.get("icc_profile"):
        transform = _transform(profile, picture.mode)
        return transform.apply(picture) if transform else picture
    named = original.info.get("nclx_profile")  # pillow-heif reports these, and converts nothing
    if not named or (signal := Signal(named["color_primaries"], named["transfer_characteristics"])).passes_for_srgb:
        return picture
    values = np.array(picture)
    values[..., :3] = signal.to_srgb(values[..., :3] * np.uint16(257))
    return Image.fromarray(values)


def srgb_to_linear(srgb: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).astype(np.float32)


@functools.lru_cache(16)
def _transform(embedded: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The transform from an ICC profile to sRGB. None for sRGB, and for a profile that is damaged or not for RGB."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        if ImageCms.getProfileDescription(profile).startswith("sRGB IEC"):
            return None
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(profile, srgb, mode, mode, flags=ImageCms.Flags.NOCACHE)  # threads share it
    except (OSError, ImageCms.PyCMSError):
        return None


@functools.cache
def _linear_table(transfer: int) -> NDArray[np.float32]:
    """The linear light of each 16-bit level."""
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        linear = 10_000 / _WHITE * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    elif transfer == _HLG:
        linear = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:  # ordinary video is shown as if it were sRGB
        return srgb_to_linear(signal)
    return linear.astype(np.float32)


@functools.cache
def _srgb_table() -> NDArray[np.uint8]:
    """The sRGB byte of each 16-bit level of linear light."""
    signal = np.interp(np.linspace(0, 1, _LEVELS), _linear_table(0), np.linspace(0, 255, _LEVELS))
    return signal.round().astype(np.uint8)
