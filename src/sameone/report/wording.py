"""How figures are written, in the report and on the terminal alike."""

from collections.abc import Mapping
from typing import Any

HEADINGS = {"eer": "EER %", "min_c": "min_C", "act_c": "act_C", "cllr": "Cllr", "min_cllr": "minCllr"}


def figure_text(name: str, value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.2f}" if name == "eer" else f"{value:.3f}"


def clock_text(seconds: float) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{int(seconds) % 60:02}"


def chance_text(hits: float) -> str:
    return "under 0.001" if hits < 0.001 else f"{float(f'{hits:.1g}'):,g}" if hits < 10 else f"{hits:,.0f}"


def settings_text(summary: Mapping[str, Any]) -> str:
    """The priors, costs, selection and partitions behind a result."""
    if "subsets" in summary:
        return f"{summary['protocol']}: the mean of " + " and ".join(
            f"({settings_text(s)})" for s in summary["subsets"]
        )

    def point_text(point: Mapping[str, Any]) -> str:
        costs = f" with C_miss {point['c_miss']:g}, C_fa {point['c_fa']:g}"
        return f"{point['p_target']:g}{'' if point['c_miss'] == point['c_fa'] == 1 else costs}"

    parts = [f"P_target {' and '.join(map(point_text, summary['points']))}"]
    parts += [f"{column} = {value}" for column, value in summary["select"].items()]
    parts += [f"equalised over {', '.join(summary['partition_by'])}" if summary["partition_by"] else "no partitions"]
    parts += [f"{summary['n_target']:,} target and {summary['n_nontarget']:,} non-target trials"]
    return f"{summary['protocol']}: {'; '.join(parts)}"
