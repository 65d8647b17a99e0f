"""Files of embeddings: our `.npz`, another program's, and Kaldi's ark and scp."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sameone.arrays import Array, Floats
from sameone.corpus import kaldi
from sameone.corpus.appearances import Appearances
from sameone.errors import InputError, examples
from sameone.storage.archives import read_archive, write_archive

SUFFIXES = (".npz", ".ark", ".scp")
_CAUSES = ("empty", "unreadable", "partial")
_EVERY = "appearance_"


def write_embeddings(found: Appearances, path: Path, every_appearance: bool = False) -> None:
    main = found.main()
    if path.suffix.lower() == ".ark":
        kaldi.write_ark(path, main.ids.tolist(), main.vectors)
        return
    arrays = {"model": np.array(found.model)}
    for prefix, rows in [("", main), *([(_EVERY, found)] if every_appearance else [])]:
        named = {"ids": rows.ids, "embeddings": rows.vectors, **rows.columns}
        arrays |= {prefix + name: values for name, values in named.items()}
    write_archive(path, "embeddings", {name: getattr(found, name) for name in _CAUSES}, arrays)


def read_embeddings(path: Path) -> Appearances:
    if path.suffix.lower() == ".npz":
        found = _read_npz(path)
    elif path.suffix.lower() == ".scp":
        from sameone.corpus.tables import read_text

        found = _from_kaldi(path, kaldi.read_scp(path, read_text(path)))
    else:
        found = _from_kaldi(path, kaldi.read_ark(path))
    faulty = ~np.isfinite(found.vectors).all(axis=1)
    if faulty.any():
        raise InputError(f"{path}: {faulty.sum():,} embeddings are not finite: {examples(found.ids[faulty])}")
    return found


def check_distinct(ids: Array, where: object) -> None:
    if len(set(ids.tolist())) < len(ids):
        names, counts = np.unique(ids, return_counts=True)
        raise InputError(f"{where}: these ids appear more than once: {examples(names[counts > 1])}")


def _read_npz(path: Path) -> Appearances:
    header, arrays = read_archive(path, "embeddings", foreign=True)
    if "ids" not in arrays or "embeddings" not in arrays:
        raise InputError(f"{path}: needs arrays named `ids` and `embeddings`; it has {examples(arrays, 9) or 'none'}")
    model = str(arrays.pop("model", ""))
    check_distinct(arrays["ids"].ravel(), path)
    if f"{_EVERY}ids" in arrays:
        arrays = {name.removeprefix(_EVERY): values for name, values in arrays.items() if name.startswith(_EVERY)}
    else:
        arrays.pop("mixed", None)  # the voices that would stand in for such a row are not here
    ids, vectors = arrays.pop("ids"), arrays.pop("embeddings")
    if ids.ndim != 1 or vectors.ndim != 2 or len(ids) != len(vectors) or vectors.dtype.kind not in "fiu":
        raise InputError(f"{path}: needs one row of numbers for each id, and has {vectors.shape} for {ids.shape}")
    columns = {name: values for name, values in arrays.items() if values.shape == ids.shape}
    for name in ("labels", "speakers", "subjects", "subject"):
        if name in columns:
            columns["subject"] = columns.pop(name).astype(str)
    found = Appearances(ids.astype(str), vectors.astype(np.float32, copy=False), columns, model)
    return replace(found, **{name: header.get(name, {}) for name in _CAUSES})


def _from_kaldi(path: Path, entries: Iterable[tuple[str, Floats]]) -> Appearances:
    keys, vectors = [], list[Floats]()
    for key, value in entries:
        if value.size != len(value.T) or (vectors and value.size != len(vectors[0])):
            raise InputError(f"{path}: {key} has the shape {value.shape}, where each key needs one vector of one size")
        keys.append(key)
        vectors.append(value.ravel())
    if not keys:
        raise InputError(f"{path}: holds no embeddings")
    check_distinct(np.array(keys), path)
    return Appearances(np.array(keys), np.array(vectors, np.float32))
