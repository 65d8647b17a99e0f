"""What a NIST package says of its segments: who speaks, when, and where their face is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from sameone.corpus.editions import Edition, child, tables_under
from sameone.corpus.listing import first_column, labels_of
from sameone.corpus.segments import Box, Spans, checked_spans
from sameone.corpus.tables import numbers, read_table, require
from sameone.errors import InputError

_COLUMNS = ("segmentid", "segment", "subjectid", "callid", "side", "start", "end", "sex", "languageid", "phoneid")
_SRE16_NAMES = {"segment": "segmentid", "callid": "sessionid", "languageid": "language", "phoneid": "phone"}


def stem(segment: str) -> str:
    """Tables differ in whether an id has its extension, and in its letter case."""
    return Path(segment.partition(":")[0]).stem.lower()


def _spans(path: Path, starts: pl.Series, ends: pl.Series) -> Spans:
    starts, ends = numbers(starts), numbers(ends)
    if starts.has_nulls() or ends.has_nulls() or starts.is_empty():
        raise InputError(f"{path}: needs rows with `start` and `end` in seconds")
    try:
        return checked_spans([(start, end) for start, end in zip(starts, ends, strict=True) if start != end])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _annotated(path: Path, *names: str) -> pl.DataFrame:
    """The segment and two values: by these names or, since those are unconfirmed, from the third and fourth columns."""
    table = read_table(path, (*_COLUMNS, *names))
    if table.is_empty() or (table.width < 4 and not set(names) <= set(table.columns)):
        raise InputError(f"{path}: needs rows with segmentid, {' and '.join(names)}")
    values = names if set(names) <= set(table.columns) else table.columns[2:4]
    require(path, table, segment := first_column(table, _COLUMNS[:2]) or table.columns[0], *values)
    return table.select(segment, *values)


def read_marks(edition: Edition, segments: Sequence[str]) -> dict[str, Spans]:
    """By stem. SRE24 has a file for each segment; SRE18 and SRE19 have one table."""
    marks = {}
    for name in map(stem, segments):
        if path := edition.documents.get(f"{name}.tsv"):
            require(path, table := read_table(path, ("start", "end")), "start", "end")
            marks[name] = _spans(path, table["start"], table["end"])
    if path := edition.document("enrollment_diarization"):
        table = _annotated(path, "start", "end")
        for (name,), rows in table.group_by(table.columns[0]):
            marks[stem(str(name))] = _spans(path, rows[:, 1], rows[:, 2])
    return marks


def read_boxes(edition: Edition) -> dict[str, tuple[Box, ...]]:
    """By stem. SRE19 gives a time and `left,top,right,bottom` for each enrolled face."""
    boxes: dict[str, tuple[Box, ...]] = defaultdict(tuple)
    if path := edition.document("enrollment_boundingbox"):
        for name, time, corners in _annotated(path, "face_frame_sec", "bounding_box").rows():
            try:
                left, top, right, bottom = map(float, corners.split(","))
                moment = float(time.replace(",", "."))
                checked_spans([(moment, moment + 1), (max(left, 0), right), (max(top, 0), bottom)])
                boxes[stem(name)] += ((moment, left, top, right, bottom),)
            except ValueError:
                raise InputError(f"{path}: {name} needs a time in seconds, and left,top,right,bottom") from None
    return dict(boxes)


def _with_metadata(table: pl.DataFrame, edition: Edition) -> pl.DataFrame:
    """SRE16's segment keys name only the call. Its side gives the subject, and those give language and sex."""
    metadata = tables_under(child(edition.home, "metadata"))
    for name, key in (("call_sides.tsv", "callid"), ("calls.tsv", "callid"), ("subjects.tsv", "subjectid")):
        if (path := metadata.get(name)) and key in table.columns:
            require(path, more := read_table(path, _COLUMNS), key)
            on = [key, *({"side", "call_side"} & set(table.columns) & set(more.columns))]
            more = more.select(*on, pl.exclude(table.columns)).unique(on, keep="none")  # never a guess at the side
            table = table.join(more, on, "left")
    return table.rename({old: new for old, new in _SRE16_NAMES.items() if new not in table.columns}, strict=False)


def read_labels(edition: Edition) -> dict[str, dict[str, str]]:
    """By stem, from every segment key of the set."""
    labels: dict[str, dict[str, str]] = {}
    for name, path in edition.documents.items():
        if name.endswith("segment_key.tsv") and name.startswith(edition.name) and f"_{edition.split}" in name:
            table = _with_metadata(read_table(path, _COLUMNS), edition)
            require(path, table, "segmentid")
            # A blind run has no source types, so a run with keys must not lean on them either.
            rows = labels_of(table.select(pl.exclude("source_type")))
            for row, phone in zip(rows, table["phone"] if "phone" in table.columns else (), strict=False):
                row["phone"] = phone or ""
            labels |= dict(zip(table["segmentid"], rows, strict=True))
    return {stem(name): row for name, row in labels.items()} | labels


def with_partitions(
    key: pl.DataFrame, enrollment: Mapping[str, Sequence[str]], labels: Mapping[str, Mapping[str, str]]
) -> pl.DataFrame:
    """Adds the columns that partition a key, where it lacks them and the other tables have the facts."""

    def label(name: str, segment: str) -> str | None:
        return labels.get(stem(segment), {}).get(name) or None

    def looked_up(column: str, values: Mapping[str, str | None]) -> pl.Expr:
        return pl.col(column).cast(pl.String).replace_strict(values, default=None, return_dtype=pl.String)

    def of_test(name: str) -> pl.Expr:
        return looked_up("segmentid", {test: label(name, test) for test in key["segmentid"].unique()})

    phones = looked_up("modelid", {model: label("phone", segments[0]) for model, segments in enrollment.items()})
    derived = {
        "num_enroll_segs": looked_up("modelid", {model: str(len(each)) for model, each in enrollment.items()}),
        "gender": of_test("gender"),
        "language": of_test("language"),
        "phone_num_match": (phones == of_test("phone")).replace_strict({True: "Y", False: "N"}, default=None),
    }
    added = key.select(**{name: values for name, values in derived.items() if name not in key.columns})
    return key.with_columns(column.cast(pl.Categorical) for column in added if not column.has_nulls())
