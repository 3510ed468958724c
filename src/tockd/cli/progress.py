"""How `run` shows its run: plain lines, with a live view below them on a terminal."""

import codecs
import contextlib
from typing import Any, TextIO

from tockd.cli.text import outcome, took

View = dict[str, Any]

_LONGEST_LINE = 64 * 1024
_MOST_LIVE_ROWS = 15
_STYLES = {"succeeded": "green", "failed": "red", "aborted": "red", "cancelled": "yellow", "skipped": "dim"}


class Display:
    """Turns the follower's news into whole lines."""

    def __init__(self) -> None:
        self._said: dict[int, object] = {}
        self._unfinished_lines: dict[int, str] = {}
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}

    def before_output(self, view: View) -> None:
        if view["attempt"] and view["id"] not in self._said and not view["part"]:
            self._said[view["id"]] = None
            self.started(view)

    def output(self, view: View, data: bytes) -> None:
        decoder = self._decoders.setdefault(view["id"], codecs.getincrementaldecoder("utf-8")("replace"))
        *lines, rest = (self._unfinished_lines.pop(view["id"], "") + decoder.decode(data)).split("\n")
        if len(rest) > _LONGEST_LINE:
            lines.append(rest)
        elif rest:
            self._unfinished_lines[view["id"]] = rest
        if lines:
            self.printed(view, lines)

    def after_output(self, view: View) -> None:
        if view["final"]:
            self._said.pop(view["id"], None)
            if rest := self._unfinished_lines.pop(view["id"], ""):
                self.printed(view, [rest])
            self._decoders.pop(view["id"], None)
            if view["part"]:  # its step tells the outcome
                return
            how_long = f" in {took(view)}" if view["started_at"] else ""
            tries = f", at attempt {view['attempt']}" if view["attempt"] > view["first_attempt"] else ""
            self.say(f"{_title(view)} {outcome(view)}{how_long}{tries}", view["state"])
            # An exception's traceback is in the output already.
            error = view["error"] if view["reason"] not in ("exception", "error") else None
            for remark in filter(None, (error, *(message["text"] for message in view["messages"]))):
                self.say(f"  {remark}", view["state"])
        elif (cause := view["waiting_for"]) and "free slot" not in cause and self._said.get(view["id"]) != cause:
            self._said[view["id"]] = cause
            self.say(f"{_title(view)} is waiting for {cause}", "cancelled")

    def started(self, view: View) -> None:
        self.say(f"{_title(view)} started", "skipped")

    def printed(self, view: View, lines: list[str]) -> None:
        raise NotImplementedError

    def say(self, line: str, state: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


def _title(view: View) -> str:
    return f"[{view['label']}]" if view["parent"] else f"[{view['label']}] run {view['id']}"


class PlainDisplay(Display):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def printed(self, view: View, lines: list[str]) -> None:
        self.say("\n".join(lines), "")

    def say(self, line: str, state: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # `| head` must not strand the run
            print(line, file=self._stream, flush=True)


class LiveDisplay(Display):
    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._open: dict[int, View] = {}
        self._console = Console(file=stream, highlight=False, markup=False, emoji=False)
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, refresh_per_second=10)
        self._live.start()

    def started(self, view: View) -> None:
        """The live view shows it."""

    def after_output(self, view: View) -> None:
        rest = {run_id: other for run_id, other in self._open.items() if run_id != view["id"]}
        self._open = rest if view["ended_at"] or view["part"] else rest | {view["id"]: view}
        super().after_output(view)

    def printed(self, view: View, lines: list[str]) -> None:
        from rich.text import Text

        self._console.print(Text.from_ansi("\n".join(f"  {line}" for line in lines)), soft_wrap=True)

    def say(self, line: str, state: str) -> None:
        self._console.print(line, style=_STYLES.get(state), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()

    def _render(self) -> Any:
        from rich.spinner import Spinner
        from rich.table import Table

        grid = Table.grid(padding=(0, 1))
        for _, view in sorted(self._open.items())[:_MOST_LIVE_ROWS]:
            spinner = Spinner("dots", style="cyan")
            spinner.start_time = 0
            attempt = f"attempt {view['attempt']}" if view["attempt"] > 1 else ""
            grid.add_row(
                spinner if view["state"] == "running" else " ", view["label"], outcome(view), took(view), attempt
            )
        return grid
