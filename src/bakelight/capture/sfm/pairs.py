"""Choosing the pictures to match: those that follow each other, and those that look alike, which closes loops.

Similarity is measured by VLAD (Jégou et al. 2010), over a small vocabulary that is learnt from the capture itself.
"""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq

_ALL_PAIRS_UP_TO = 24
_STRIDES = (1, 2, 3, 5, 8)
_SIMILAR, _SIMILAR_AND_FAR = 5, 3
_WORDS, _SAMPLES = 48, 20_000
_ROWS = 512  # of similarities at a time, so that memory follows the pictures and not their pairs


def choose_pairs(count: int, descriptors: Callable[[int], NDArray[np.uint8]], effort: int) -> list[tuple[int, int]]:
    """The index pairs to match among `count` pictures. `descriptors` gives a picture's SIFT descriptors."""
    if count <= _ALL_PAIRS_UP_TO * effort:
        return [(first, second) for first in range(count) for second in range(first + 1, count)]
    pairs = {(view, view + stride) for stride in _STRIDES for view in range(count - stride)}
    signatures = _signatures(count, descriptors)
    rows = (row for start in range(0, count, _ROWS) for row in signatures[start : start + _ROWS] @ signatures.T)
    for view, similarity in enumerate(rows):
        ranked = np.argsort(-similarity)
        gaps = np.abs(ranked - view)
        partners = np.r_[
            ranked[gaps > 0][: _SIMILAR * effort], ranked[gaps > _STRIDES[-1]][: _SIMILAR_AND_FAR * effort]
        ]
        pairs |= {(min(view, other), max(view, other)) for other in partners.tolist()}
    return sorted(pairs)


def _signatures(count: int, descriptors: Callable[[int], NDArray[np.uint8]]) -> NDArray[np.float32]:
    """The VLAD vector of each picture."""
    random, per_view = np.random.default_rng(0), _SAMPLES // count + 1
    samples = np.concatenate([random.permutation(descriptors(view))[:per_view] for view in range(count)]).astype(
        np.float32
    )
    signatures = np.zeros((count, _WORDS, samples.shape[1]), np.float32)
    if len(samples) >= _WORDS:
        with warnings.catch_warnings(action="ignore"):  # about a word that nothing is nearest to
            words = kmeans2(samples, random.permutation(samples)[:_WORDS], minit="matrix")[0]
        for view, signature in enumerate(signatures):
            if len(features := descriptors(view).astype(np.float32)):
                nearest = vq(features, words)[0]
                signature += np.eye(_WORDS, dtype=np.float32)[nearest].T @ (features - words[nearest])
    signatures /= np.linalg.norm(signatures, axis=2, keepdims=True) + 1e-9
    return signatures.reshape(count, -1)
