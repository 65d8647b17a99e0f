"""Reads the x-vector network in one of Kaldi's nnet3 files, binary or text."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from sameone.corpus.kaldi import Cursor, reading
from sameone.errors import InputError
from sameone.nets.blueprint import Blueprint
from sameone.nets.tdnn import Tdnn
from sameone.runtime.layers import Layer

STARTS = (b"\0B<Nnet3>", b"<Nnet3>")
_NODE = re.compile(r"^component-node name=(\S+) component=(\S+) input=(.*?)\s*$", re.MULTILINE)
_TAP = re.compile(r"Offset\(([^,()]+), (-?\d+)\)|([^,()\s]+)")


class _Components:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._binary = cursor, cursor.is_binary()

    def kind(self, name: str) -> str:
        """Moves to the component."""
        self._cursor.at = 0
        self._cursor.skip_past(f"<ComponentName> {name} ")
        return self._cursor.token().decode().strip("<>")

    def _field(self, name: str) -> Cursor:
        self._cursor.skip_past(f"<{name}> ")
        return self._cursor

    def affine(self, taps: int) -> Layer:
        weight, bias = (self._field(name).value(self._binary) for name in ("LinearParams", "BiasParams"))
        return Layer.linear(weight.reshape(len(weight), taps, -1).swapaxes(1, 2), bias)

    def batch_norm(self) -> Layer:
        epsilon, target = (self._field(name).number(self._binary) for name in ("Epsilon", "TargetRms"))
        mean, variance = (self._field(name).value(self._binary) for name in ("StatsMean", "StatsVar"))
        return Layer.batch_norm(target, 0.0, mean, np.maximum(variance, 0), epsilon)


def _offsets(descriptor: str, previous: str) -> list[int]:
    taps = _TAP.findall(descriptor.removeprefix("Append("))
    offsets = [int(offset or 0) for _, offset, _ in taps]
    even = len({b - a for a, b in pairwise(offsets)}) <= 1 and offsets[0] == -offsets[-1] <= 0 and len(offsets) % 2
    if not even or any((shifted or plain) != previous for shifted, _, plain in taps):
        raise NotImplementedError(f"the input {descriptor}")
    return offsets


def read_nnet3(path: Path, bands: int) -> tuple[Blueprint, list[Layer]]:
    """The embedding is the first affine layer after the pooling, as in the `extract.config` of Kaldi's recipes."""
    with reading(path) as cursor:
        components = _Components(cursor)
        nodes = _NODE.findall(cursor.data[: cursor.data.find(b"<NumComponents>")].decode())
        layers: list[Layer] = []
        sizes, previous, kinds = [], "input", ""
        try:
            for name, component, descriptor in nodes:
                kind = components.kind(component)
                if kinds.endswith("Pooling ") and kind.endswith("AffineComponent"):
                    layers.append(components.affine(1))
                    break
                offsets, previous = _offsets(descriptor, previous), name
                kinds += kind.removeprefix("NaturalGradient").replace("Component", " ")
                if kind.endswith("AffineComponent"):
                    layers.append(components.affine(len(offsets)))
                    sizes.append((len(layers[-1].bias), len(offsets), offsets[-1] - offsets[-2] if offsets[0] else 1))
                elif kind == "BatchNormComponent":
                    layers.append(components.batch_norm())
            if kinds != "Affine RectifiedLinear BatchNorm " * len(sizes) + "StatisticsExtraction StatisticsPooling ":
                raise NotImplementedError(f"the layers {kinds.strip()}")
        except NotImplementedError as error:
            raise InputError(f"{path}: is not a plain TDNN x-vector network: it has {error}") from None
    blueprint = Blueprint(Tdnn(layers=tuple(sizes), dimensions=len(layers[-1].bias)), bands)
    if not blueprint.fits(layers):
        needed = layers[0].weight.shape[1]
        raise InputError(
            f"{path}: takes {needed} features a frame, where the front end gives {bands}, or pools no deviation"
        )
    return blueprint, layers
