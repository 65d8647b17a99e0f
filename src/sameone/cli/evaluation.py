"""The commands that take trial lists and scores."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, list_remarks, metrics_lines, progress_bar, remark, show, table
from sameone.cli.recordings import show_system

Recipe = Annotated[str, Argument(metavar="RECIPE", help="A recipe's name, such as default, or a TOML file.")]
Scores = Annotated[Path, Argument(metavar="SCORES", help="NIST's, Kaldi's or VoxCeleb's layout.")]
Trials = Annotated[Path, Argument(metavar="TRIALS", help="NIST's, Kaldi's or VoxCeleb's layout.")]


def _show_output(result: dict[str, Any], as_json: bool) -> None:
    sets = {"eval": result["metrics"], "dev, cross-validated": result["dev_metrics"]}
    sets["eval, alternate system"] = result.get("alternate", {}).get("metrics")
    lines = [
        line
        for name, tracks in sets.items()
        for track, summary in (tracks or {}).items()
        for line in metrics_lines({f"{track}, {name}": summary})
    ]
    counts = ", ".join(f"{facts['trials']:,} {track}" for track, facts in result["tracks"].items())
    show(as_json, result, *lines, f"Wrote {counts} scores to {result['output']}", *_condition_lines(result))


def _condition_lines(result: dict[str, Any]) -> list[str]:
    if not (fixed := result.get("fixed_condition")):
        return []
    kept = (
        "The audio side kept the fixed condition: no pretrained speech model, and only data laid out as listed corpora"
    )
    return [kept if fixed["kept"] else f"The audio side broke the fixed condition: {'; '.join(fixed['breaches'])}"]


def _show_stages(result: dict[str, Any], as_json: bool) -> None:
    def state(stage: dict[str, Any]) -> str:
        some = "files" in stage and stage["state"] == "to do"
        return stage["state"] + (
            f": {stage['files'] - stage['cached_files']:,} of {stage['files']:,} files" if some else ""
        )

    rows = [[stage["track"], stage["stage"], state(stage)] for stage in result["stages"]]
    show(as_json, result, *table(rows, numeric=False), *_condition_lines(result))


def run(
    recipe: Recipe,
    evaluation: Annotated[str, Option("--eval", metavar="DIR", help="The NIST package to score.")],
    output: options.Output,
    dev: Annotated[str | None, Option(metavar="DIR", help="A NIST package with keys, to calibrate on.")] = None,
    train: options.Train = None,
    track: Annotated[list[str] | None, Option(metavar="NAME", help="Only this track. Repeatable.")] = None,
    small: options.Small = False,
    settings: options.Settings = None,
    no_cache: options.NoCache = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what is cached, and what is to do.")] = False,
    protocol: options.Protocol = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Run a whole evaluation, and write NIST's submission file for each track."""
    with progress_bar() as progress:
        result = sameone.run(
            recipe,
            evaluation,
            output,
            dev=dev,
            train=train or (),
            tracks=track or (),
            small=small,
            settings=settings or (),
            cache=not no_cache,
            dry_run=dry_run,
            protocol=protocol,
            voice_model=voice_model,
            face_model=face_model,
            precision=precision,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    (_show_stages if dry_run else _show_output)(result, as_json)
    list_files("Sizes that --small changed", result["small"])
    list_files("Settings changed", result["settings"])
    list_remarks("Departures from the recipe", result["stand_ins"])
    list_files("Tracks left out", result["skipped_tracks"])
    if dry_run:
        return
    list_files("Files that gave only a part of their evidence", result["partial"])
    list_files("Files left out of fitting", result["left_out_of_fitting"])
    list_files("Files whose trials have an LLR of 0", result["no_evidence"])
    remark(None if result["metrics"] else result["warning"])


def fit(
    recipe: Recipe,
    output: options.Output,
    train: options.Train = None,
    dev: Annotated[str | None, Option(metavar="DATA", help="Data to calibrate on and adapt to.")] = None,
    dev_trials: Annotated[Path | None, Option(help="A key over the dev data, in place of its labels.")] = None,
    enrollment: options.Enrollment = None,
    labels: options.Labels = None,
    track: Annotated[str | None, Option(metavar="NAME", help="audio, visual or audio-visual.")] = None,
    small: options.Small = False,
    settings: options.Settings = None,
    no_cache: options.NoCache = False,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Fit a back end and its calibration, from media or embeddings."""
    with progress_bar() as progress:
        system = sameone.fit(
            recipe,
            train or (),
            dev,
            output,
            dev_trials=dev_trials,
            enrollment=enrollment,
            labels=labels or (),
            track=track,
            small=small,
            settings=settings or (),
            cache=not no_cache,
            voice_model=voice_model,
            face_model=face_model,
            precision=precision,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    show_system(system, output, as_json)


def score(
    system: Annotated[str, Argument(metavar="SYSTEM", help="A system's folder, Kaldi's back end, or `cosine`.")],
    trials: Trials,
    data: Annotated[list[str], Argument(metavar="DATA...", help="Media, or .npz, .ark or .scp embeddings.")],
    output: options.Output,
    enrollment: options.Enrollment = None,
    num_utts: Annotated[Path | None, Option(help="Kaldi's counts, for models that are averages already.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="For an .ndx list: sre08 or sre10.")] = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Score a trial list."""
    with progress_bar() as progress:
        scored = sameone.score(
            system,
            trials,
            data,
            output,
            enrollment=enrollment,
            num_utts=num_utts,
            protocol=protocol,
            voice_model=voice_model,
            face_model=face_model,
            precision=precision,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    result = {name: value for name, value in vars(scored).items() if name != "scores"}
    line = f"Wrote {len(scored.scores):,} {'LLRs' if scored.calibrated else 'raw scores'} to {output}"
    show(as_json, {"output": str(output), "trials": len(scored.scores), **result}, line)
    list_files("Files whose trials score 0", scored.no_evidence)
    list_files("Files that gave only a part of their evidence", scored.partial)
    remark(scored.warning and f"Warning: {scored.warning}")


def fuse(
    inputs: Annotated[list[Path], Argument(metavar="OUT...", help="Runs' folders, or score files.")],
    output: options.Output,
    dev: Annotated[list[Path] | None, Option(help="A score file's dev scores. Repeat, in the same order.")] = None,
    dev_key: Annotated[Path | None, Option(help="The key of the dev scores.")] = None,
    key: Annotated[Path | None, Option(help="The key of the inputs, for metrics only.")] = None,
    weight: Annotated[list[float] | None, Option(help="A fixed weight, in place of training. One each.")] = None,
    prior: Annotated[float, Option(help="The target prior that training weighs trials by.")] = 0.1,
    protocol: options.Protocol = None,
    as_json: options.Json = False,
) -> None:
    """Fuse runs, or others' score files, by their dev scores."""
    result = sameone.fuse(
        inputs, output, dev=dev or (), dev_key=dev_key, key=key, weights=weight or (), prior=prior, protocol=protocol
    )
    _show_output(result, as_json)
    missing = {name: f"{count:,} trials" for name, count in result["missing_scores"].items() if count}
    list_files("Inputs that lack scores, and were left out of those trials", missing)


def evaluate(
    scores: Scores,
    key: Annotated[Path, Argument(metavar="KEY", help="Says which trials are targets.")],
    protocol: options.Protocol = None,
    p_target: Annotated[list[float] | None, Option(help="In place of the protocol's priors. Repeatable.")] = None,
    c_miss: Annotated[float | None, Option(help="The cost of a miss.")] = None,
    c_fa: Annotated[float | None, Option(help="The cost of a false alarm.")] = None,
    partition_by: Annotated[str | None, Option(metavar="COLUMNS", help="With commas between; '' for none.")] = None,
    select: Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Only these trials. Repeatable.")] = None,
    enrollment: options.Enrollment = None,
    labels: options.Labels = None,
    compare: Annotated[list[Path] | None, Option(help="Another system's scores. Repeatable.")] = None,
    intervals: Annotated[bool, Option("--intervals", help="Add 95 % intervals, by resampling speakers.")] = False,
    system: Annotated[str | None, Option(metavar="DIR", help="Flag speakers that this system was fitted on.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write plots and tables.")] = None,
    as_json: options.Json = False,
) -> None:
    """Measure EER, detection costs and Cllr."""
    if any("=" not in pair for pair in select or ()):
        raise BadParameter("write it as COLUMN=VALUE", param_hint="--select")
    summary = sameone.evaluate(
        scores,
        key,
        protocol=protocol or "pooled",
        p_target=p_target or (),
        c_miss=c_miss,
        c_fa=c_fa,
        partition_by=None if partition_by is None else partition_by.replace(",", " ").split(),
        select=dict(pair.split("=", 1) for pair in select or ()),
        enrollment=enrollment,
        labels=labels or (),
        compare=compare or (),
        with_intervals=intervals,
        system=system,
        report=report,
    )
    compared = summary.get("compared", {})
    show(as_json, summary, *metrics_lines({str(scores) if compared else "all": summary} | compared, not compared))


def validate(scores: Scores, trials: Trials, as_json: options.Json = False) -> None:
    """Check a submission as NIST would. Exits with 2 if it has faults."""
    faults = sameone.validate(scores, trials)
    show(as_json, {"valid": not faults, "faults": faults}, *(faults or [f"{scores} is a valid submission"]))
    if faults:
        raise Exit(2)


def export(
    system: Annotated[str, Argument(metavar="SYSTEM", help="A system that scores by PLDA.")], output: options.Output
) -> None:
    """Write a back end as Kaldi's mean.vec, transform.mat and plda."""
    sameone.export(system, output)
    remark(f"Wrote Kaldi's files to {output}")


COMMANDS = (run, fit, score, fuse, evaluate, validate, export)
