"""From HDR and wide-gamut video to sRGB. Levels are those of ITU-R BT.2408, where paper white is 203 cd/m²."""

import functools

import numpy as np
from numpy.typing import NDArray

_PQ, _HLG = HIGH_RANGE = 16, 18  # the numbers of transfer functions in H.273
_WHITE, _HLG_PEAK, _HLG_GAMMA = 203, 1000, 1.2
_KNEE = 0.5  # of white. Darker light is kept as it is, and all that is brighter is eased into the rest
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_LEVELS = 1 << 16


def to_srgb(signal: NDArray[np.generic], transfer: int, wide_gamut: bool) -> NDArray[np.uint8]:
    """`signal` is RGB of 16 bits."""
    light = _to_light(transfer).take(signal.astype(np.uint16, copy=False))
    if transfer == _HLG:
        light *= (_HLG_PEAK / _WHITE * (light @ _LUMINANCE) ** (_HLG_GAMMA - 1))[..., None]
    if wide_gamut:
        light = light @ _FROM_BT2020.T
    if transfer in HIGH_RANGE:  # by the brightest channel, which keeps the hue
        peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
        over = peak - _KNEE
        light *= ((_KNEE + over / (1 + over / (1 - _KNEE))) / peak)[..., None]
    return np.asarray(_to_bytes().take((light.clip(0, 1) * (_LEVELS - 1) + 0.5).astype(np.uint16)))


@functools.cache
def _to_light(transfer: int) -> NDArray[np.float32]:
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        light = 10_000 / _WHITE * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    elif transfer == _HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:  # ordinary video is shown as if it were sRGB
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


@functools.cache
def _to_bytes() -> NDArray[np.uint8]:
    signal = np.interp(np.linspace(0, 1, _LEVELS), _to_light(0), np.linspace(0, 255, _LEVELS))
    return signal.round().astype(np.uint8)
