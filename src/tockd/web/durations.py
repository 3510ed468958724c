"""The geometry of a job's chart of durations."""

from statistics import median
from typing import Any, NamedTuple

from tockd.web.wording import seconds_of

_MOST_BARS, _LEAST_PLACES = 60, 20
_TOPS = (0.1, 0.2, 0.5, 1, 2, 4, 10, 20, 40, 60, 120, 240, 360, 600, 1200, 1800, 2400, 3600)


class Bar(NamedTuple):
    run: dict[str, Any]
    seconds: float
    middle: float  # per cent of the width
    height: float  # of 1


class Chart(NamedTuple):
    bars: list[Bar]
    width: float  # of one place, per cent
    top: float  # seconds
    usual: float | None


def chart_of(newest_first: list[dict[str, Any]]) -> Chart | None:
    ended = [run for run in newest_first if run["started_at"] and run["ended_at"] and run["state"] != "skipped"]
    spans = [(run, max(0, seconds_of(run["ended_at"]) - seconds_of(run["started_at"]))) for run in ended[:_MOST_BARS]]
    if not spans:
        return None
    longest, width = max(seconds for _, seconds in spans), 100 / max(len(spans), _LEAST_PLACES)
    top = next((top for top in _TOPS if top >= longest), -(-longest // 3600) * 3600)
    bars = [Bar(run, took, (at + 0.5) * width, took / top) for at, (run, took) in enumerate(reversed(spans))]
    good = [seconds for run, seconds in spans if run["state"] == "succeeded"]
    return Chart(bars, width, top, median(good) if good else None)
