"""Finds how high the speech in a signal reaches, whatever its file's rate."""

import numpy as np

from sameone.arrays import Floats
from sameone.features.spectral import FrontEnd

NARROW_BELOW_HZ = 4_800
_EDGES = FrontEnd().edges_hz
_FIRST, _GROUP = 38, 3  # bands from 1.7 kHz up, in threes
_REFERENCE = 5  # groups, up to 3 kHz: every channel passes these


def bandwidth_hz(power: Floats) -> float:
    """From the power of the default filter bank, pauses included.

    A band is empty if it lies far below the middle of the spectrum, or if it is weak and as steady as the hiss
    that a recorder adds above a telephone's band.
    """
    density = power[: len(power) // 2 * 2, _FIRST:] / np.diff(_EDGES)[_FIRST:-1].astype(np.float32)
    steps = density[0::2] + density[1::2]
    groups = np.sort(sum(steps[:, band::_GROUP] for band in range(_GROUP)), axis=0) + 1e-30
    quiet, loud = 10 * np.log10(groups[[len(groups) // 5, len(groups) * 97 // 100]])
    level = loud - loud[:_REFERENCE].max()
    filled = (level > -45) & ((loud - quiet > 6) | (level > -20))
    filled[1:] &= filled[:-1]  # one band alone is a whistle
    return float(_EDGES[_FIRST + _GROUP * (max(np.flatnonzero(filled), default=0) + 1)].round(-2))
