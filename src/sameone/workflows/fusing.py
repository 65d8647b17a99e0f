"""Fuses finished runs, or other people's score files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sameone.arrays import Floats
from sameone.calibration.base import Calibrator
from sameone.calibration.calibrators import Weights
from sameone.calibration.logistic import Logistic
from sameone.calibration.scores import Scores
from sameone.corpus.data import Place
from sameone.corpus.evaluation import TRACKS, Track
from sameone.corpus.trials import TrialTable, align, numbered, read_trials
from sameone.errors import InputError
from sameone.metrics.protocols import find_protocol
from sameone.system.base import held_out_llrs
from sameone.system.fitting import development
from sameone.workflows.evaluating import trial_people
from sameone.workflows.outputs import DEV, FACTS, KEYS, ScoredList, Submission, check_output, write_output


def _union(tables: Sequence[TrialTable]) -> TrialTable:
    """Every trial that any of them has, in the order of the longest."""
    longest = max(tables, key=lambda table: len(table.rows))
    if any(set(table.id_columns) != set(longest.id_columns) for table in tables):
        raise InputError(f"the score files do not all name their trials by {', '.join(longest.id_columns)}")
    ids = pl.concat([table.rows.select(longest.id_columns) for table in (longest, *tables)])
    return TrialTable(longest.path, ids.unique(maintain_order=True), longest.style)


def _columns(tables: Sequence[TrialTable], trials: TrialTable, ours: Sequence[bool]) -> Floats:
    """[trials, systems]. A trial that a file lacks is NaN, and so is the 0 by which a run says it had no evidence."""
    columns = []
    for table, is_run in zip(tables, ours, strict=True):
        column = np.full(len(trials.rows), np.nan)
        present = trials.rows.with_row_index("place").join(table.rows, on=trials.id_columns, how="semi")
        column[present["place"].to_numpy()] = table.scores()[align(table, TrialTable(trials.path, present))]
        if is_run:
            column[column == 0] = np.nan
        columns.append(column)
    return np.column_stack(columns)


def _given_or_stored(given: Place | None, runs: Sequence[Path], name: str) -> TrialTable | None:
    paths = [Path(given)] if given else [run / name for run in runs if (run / name).is_file()]
    return read_trials(paths[0], "key") if paths else None


def fuse(
    inputs: Sequence[Place],
    output: Place,
    *,
    dev: Sequence[Place] = (),
    dev_key: Place | None = None,
    key: Place | None = None,
    weights: Sequence[float] = (),
    prior: float = 0.1,
    protocol: str | None = None,
) -> dict[str, Any]:
    """Fuses by logistic regression on the dev scores, or with fixed `weights`.

    A run's folder brings its own dev scores and keys. Each plain score file needs its dev scores in `dev`, in the
    same order. The output is a run's folder too, so it can be fused again. It has every track that all inputs have.
    """
    paths, output = [Path(place) for place in inputs], Path(output)
    check_output(output)
    if any(output.resolve() in (path.resolve(), *path.resolve().parents) for path in paths):
        raise InputError(f"{output}: holds one of the inputs; name another folder")
    runs, fuser = (
        [path for path in paths if path.is_dir()],
        Weights(weights=tuple(weights)) if weights else Logistic(prior=prior),
    )
    tracks = [track for track in TRACKS if all((run / f"{track}.tsv").is_file() for run in runs)]
    files = {path: read_trials(path, "scores") for path in paths if path not in runs}
    if files:  # a score file holds one track
        tracks = [next(iter(files.values())).track or "audio"]
    if not tracks:
        raise InputError("the runs have no track in common")
    tests, dev_lists, missing = {}, dict[Track, ScoredList](), dict.fromkeys(map(str, paths), 0)
    for track in tracks:
        given = (dev_key, key, protocol) if track == tracks[0] else (None, None, None)
        tests[track], dev_list, lacking = _fused(track, paths, files, dev, fuser, *given)
        dev_lists |= {track: dev_list} if dev_list else {}
        missing = {name: count + more for (name, count), more in zip(missing.items(), lacking, strict=True)}
    return write_output(output, Submission(tests, dev_lists), {"missing_scores": missing})


def _stored_protocol(run: Path, track: Track) -> str:
    facts = json.loads((run / FACTS).read_text())
    return facts.get("tracks", {}).get(track, facts)["protocol"]


def _fused(
    track: Track,
    paths: Sequence[Path],
    files: dict[Path, TrialTable],
    dev: Sequence[Place],
    fuser: Calibrator,
    dev_key: Place | None,
    key: Place | None,
    protocol: str | None,
) -> tuple[ScoredList, ScoredList | None, list[int]]:
    """The scores, dev's cross-validated ones, and how many trials each input lacks."""
    ours, file = [path.is_dir() for path in paths], f"{track}.tsv"
    runs, supplied = [path for path in paths if path.is_dir()], iter(dev)
    tables = [files.get(path) or read_trials(path / file, "scores") for path in paths]
    dev_paths = [path / DEV / file if path.is_dir() else Path(next(supplied, "")) for path in paths]
    dev_table = _given_or_stored(dev_key, runs, f"{DEV}/{KEYS}/{file}")
    has_dev = dev_table is not None and all(path.is_file() for path in dev_paths)
    if next(supplied, None) or not (has_dev or (isinstance(fuser, Weights) and not dev)):
        raise InputError("each input needs dev scores and their key: a run made with --dev, or --dev and --dev-key")
    stored = (_stored_protocol(run, track) for run in runs if (run / FACTS).is_file())
    protocol, dev_list = find_protocol(protocol or next(stored, "pooled")).name, None
    if dev_table and has_dev:
        scores = Scores.of(_columns([read_trials(path, "scores") for path in dev_paths], dev_table, ours))
        llrs = held_out_llrs(fuser, scores, development({}, numbered(dev_table), {}), folds=5)
        dev_list = _listed(dev_table, llrs, protocol, scores.values, paths)
    table = _given_or_stored(key, runs, f"{KEYS}/{file}") or _union(tables)
    values = _columns(tables, table, ours)
    return (
        _listed(table, fuser.apply(Scores.of(values)), protocol, values, paths),
        dev_list,
        np.isnan(values).sum(axis=0).tolist(),
    )


def _listed(table: TrialTable, llrs: Floats, protocol: str, inputs: Floats, paths: Sequence[Path]) -> ScoredList:
    beside = {f"input {path}": np.nan_to_num(column) for path, column in zip(paths, inputs.T, strict=True)}
    return ScoredList(table, llrs, protocol, trial_people(table) if table.has_key else None, beside=beside)
