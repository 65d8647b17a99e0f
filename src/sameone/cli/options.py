"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write.")]
VoiceModel = Annotated[str | None, Option(metavar="NAME", help="An installed voice model, or a folder from `train`.")]
FaceModel = Annotated[str | None, Option(metavar="NAME", help="An installed face model, or a folder from `train`.")]
Modality = Annotated[Literal["voice", "face"] | None, Option(help="Only this one.")]
System = Annotated[str | None, Option("--system", metavar="DIR", help="A system from `calibrate`, `fit` or `run`.")]
Precision = Annotated[Literal["auto", "float32", "bf16", "int8"], Option(help="The network's arithmetic.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, or a GPU: cuda, cuda:1 and so on.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Cores to use; all by default.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or a Slurm profile's .toml file.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read the cache nor leave anything in it.")]
Gallery = Annotated[Path | None, Option("--gallery", metavar="FILE", help="By default, one in your data folder.")]
SameAbove = Annotated[float, Option(metavar="LLR", show_default="ln 100", help="For `same`.")]
DifferentBelow = Annotated[float, Option(metavar="LLR", show_default="-ln 100", help="For `different`.")]
Vad = Annotated[Literal["builtin", "energy", "webrtc", "silero", "none"] | None, Option(help="The speech detector.")]
Train = Annotated[list[str] | None, Option(metavar="DATA", help="Labelled training data. Repeat for more.")]
Reference = Annotated[list[str] | None, Option(metavar="DATA", help="Labelled media to calibrate on. Repeatable.")]
Enrollment = Annotated[Path | None, Option(help="Each model's segments: a model key, a .trn list, or spk2utt.")]
Labels = Annotated[list[Path] | None, Option(help="Each segment's speaker: utt2spk, or a segment key. Repeatable.")]
Small = Annotated[bool, Option("--small", help="Use the recipe's smaller sizes.")]
Protocol = Annotated[str | None, Option(metavar="NAME", help="Priors and partitions, such as sre24-audio or voxceleb.")]
Top = Annotated[int, Option(min=1, help="The most matches to list.")]
