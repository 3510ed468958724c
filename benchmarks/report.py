"""The table of one case: each figure, its ratio, and whether the target is met."""

import statistics
from dataclasses import dataclass, field

from rich import box
from rich.table import Table

from benchmarks.cases import Case, Contender, Target


@dataclass
class Row:
    contender: Contender
    samples: list[float] = field(default_factory=list)  # none if the contender failed


def table(case: Case, rows: dict[str, Row]) -> Table:
    title = f"{case.name}: {case.title.format(count=case.count)}{' (one trial)' if case.once else ''}"
    result = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    result.add_column("")
    result.add_column(case.unit, justify="right")
    for heading in ("range", "ratio", "target", "result", "durability"):
        result.add_column(heading)
    medians = {name: statistics.median(row.samples) for name, row in rows.items() if row.samples}
    for name, row in rows.items():
        if not row.samples:
            result.add_row(name, "failed")
            continue
        verdicts = [_judge(case, target, medians) for target in case.targets if target.row == name] or [("", "", "")]
        result.add_row(
            name,
            number(medians[name]),
            f"{number(min(row.samples))} to {number(max(row.samples))}",
            *map("\n".join, zip(*verdicts, strict=True)),
            row.contender.durability,
        )
    return result


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _judge(case: Case, target: Target, medians: dict[str, float]) -> tuple[str, str, str]:
    """The cells for the ratio, the target and the result."""
    value, ratio, unit = medians[target.row], "", f" {case.unit}".rstrip()
    if target.against:
        if target.against not in medians:
            return f"no figure for {target.against}", "", ""
        value /= medians[target.against]
        if target.at_most is None and not case.is_rate(target.row):
            value = 1 / value  # half the time is twice as fast
        ratio, unit = f"{value:.2f}x {target.against}", "x"
    if target.at_least is not None:
        return ratio, f"at least {target.at_least:g}{unit}", "met" if value >= target.at_least else "short"
    if target.at_most is not None:
        return ratio, f"at most {target.at_most:g}{unit}", "met" if value <= target.at_most else "short"
    return ratio, "", ""
