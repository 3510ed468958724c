"""Places on a timeline, as percentages of its width, so that a drawing fits any screen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from tockd.web.wording import duration, seconds_of

_ROUND_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600)
_TOUCHING = 0.45  # percent


@dataclass
class Bar:
    id: int
    state: str
    start: float
    end: float
    count: int = 1


class Scale(NamedTuple):
    start: float
    end: float

    @classmethod
    def around(cls, runs: Iterable[dict[str, Any]], now: float) -> "Scale":
        begun = [run for run in runs if run["started_at"]]
        if not begun:
            return cls(now, now + 1)
        start = min(seconds_of(run["started_at"]) for run in begun)
        end = max(seconds_of(run["ended_at"]) if run["ended_at"] else now for run in begun)
        return cls(start, max(end, start + 0.01))

    def at(self, instant: float | str) -> float:
        seconds = seconds_of(instant) if isinstance(instant, str) else instant
        return round(min(max((seconds - self.start) / (self.end - self.start), 0), 1) * 100, 2)

    def elapsed_ticks(self) -> list[tuple[float, str]]:
        span = self.end - self.start
        step = next((size for size in _ROUND_SECONDS if span / size <= 5), 86_400 * (span // 432_000 + 1))
        return [
            (self.at(self.start + n * step), duration(n * step).replace(".0 ", " ") if n else "0")
            for n in range(int(span * 0.9 / step) + 1)
        ]

    def clock_ticks(self, zone: tzinfo) -> list[tuple[float, str]]:
        hours = next((size for size in (1, 2, 3, 4, 6) if (self.end - self.start) / 3600 / size <= 9), 12)
        first = datetime.fromtimestamp(self.start, zone).replace(minute=0, second=0, microsecond=0).timestamp()
        every_hour = (datetime.fromtimestamp(first + n * 3600, zone) for n in range(120))
        return [
            (place, f"{one:%H:%M}" if one.hour else f"{one:%a} {one.day}")
            for one in every_hour
            if one.hour % hours == 0 and 2 < (place := self.at(one.timestamp())) < 98
        ]

    def bars(self, spans: Iterable[Sequence[Any]], now: float) -> list[Bar]:
        """Runs in one state that would touch become one bar. Failures come last, and so are drawn on top."""
        bars: list[Bar] = []
        last: dict[str, Bar] = {}
        near = (self.end - self.start) * _TOUCHING / 100
        for run_id, state, start, end in spans:
            end = end or max(now, start)
            if end < self.start or start > self.end:
                continue
            if (bar := last.get(state)) and start - bar.end < near:
                bar.id, bar.end, bar.count = run_id, max(bar.end, end), bar.count + 1
            else:
                last[state] = Bar(run_id, state, start, end)
                bars.append(last[state])
        return sorted(bars, key=lambda bar: bar.state in ("failed", "aborted"))
