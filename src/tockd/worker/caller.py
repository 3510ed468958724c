"""The warm process in which users' functions run, under a worker that supervises it like any other job.

It is started as a script by whichever interpreter the job names, so it imports nothing of tockd. For each order:

- It takes one byte from the ticket pipe before each run. The worker takes a block back by emptying that pipe, and
  the kernel gives each byte to just one of them, so a run is either started or given back, never both.
- It does not move on while the output pipe holds anything, so the worker knows whose output it reads.
- It writes each outcome to the journal itself, so that a crash costs only the run that crashed.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import socket
import sys
import time
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Fields = tuple[str, str]  # an outcome's result and ending, as JSON

MAX_RESULT_BYTES = 8 * 1024 * 1024
IMPORTING_VARIABLE = "TOCKD_IMPORTING"
_MAX_ERROR_LENGTH = 20_000
# File times lag the clock by up to a timer tick.
_FILE_CLOCK_LAG_NS = 10_000_000
# Checking for changed source may take one part in this many of the process's time.
_SOURCE_CHECK_SHARE = 20

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def append_whole(descriptor: int, data: bytes) -> None:
    """Waits out a full disk: what cannot be recorded must not start, and what has ended must not be forgotten."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except OSError:
            time.sleep(0.2)


class Sources:
    """Tells when a file that this process has imported is no longer what it loaded."""

    def __init__(self) -> None:
        self._loaded_since = time.time_ns() - _FILE_CLOCK_LAG_NS
        self._libraries = tuple({os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)})
        self._module_count = 0
        self._files: list[str] = []
        self._next_check = 0.0

    def changed(self) -> bool:
        began = time.monotonic()
        if began < self._next_check:
            return False
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            self._files = self._worth_watching()
        started = time.thread_time()
        try:
            return any(os.stat(path).st_ctime_ns >= self._loaded_since for path in self._files)
        except OSError:
            return True
        finally:
            self._next_check = began + (time.thread_time() - started) * _SOURCE_CHECK_SHARE

    def _worth_watching(self) -> list[str]:
        # An installed library changes only through an installer, which touches the folder that holds it.
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        own = [file for file in files if isinstance(file, str) and not file.startswith(self._libraries)]
        installed = [folder for folder in sys.path if folder.endswith("-packages")]
        return [path for path in (*own, *installed) if os.path.exists(path)]


class Caller:
    def __init__(self, line: int, tickets: int, output: int, journal: int) -> None:
        for descriptor in (line, tickets, output, journal):
            os.set_inheritable(descriptor, False)
        # A child that a function forks must not keep the journal's lock alive.
        os.register_at_fork(after_in_child=self._forget_journal)
        self._line = socket.socket(fileno=line).makefile("rwb")
        self._tickets = tickets
        self._journal = journal
        self._output = select.poll()
        self._output.register(output, select.POLLIN)
        self._sources = Sources()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._used = False

    def serve(self) -> None:
        while line := self._line.readline():
            order = json.loads(line)
            if self._used and self._sources.changed():
                self._say("stale")
                return
            self._used = True
            before = {name: os.environ.get(name) for name in order["env"]}
            os.environ.update(order["env"])
            self._say(self._work_through(order))
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

    def _work_through(self, order: dict[str, Any]) -> str:
        name, folder, tickets, environ, clock = order["function"], order["dir"], self._tickets, os.environ, time.time_ns
        call_once = _amending(self._call, order) if order["masks"] or order["capture"] else self._call
        try:
            os.chdir(folder)  # an earlier function may have moved, or the folder been made anew
        except OSError as error:
            failure = _failure(error)
            call_once = lambda name, call: failure  # noqa: E731
        for run_id, call in zip(order["ids"], order["calls"]):  # noqa: B905 (this file runs on Python 3.9 too)
            try:
                os.read(tickets, 1)
            except BlockingIOError:
                break
            environ["TOCKD_RUN_ID"] = str(run_id)
            started = clock() // 1000
            result, ending = call_once(name, call)
            ended = clock() // 1000
            if self._journal < 0:
                os._exit(0)  # a forked child that returned from the function
            self._flush_output()
            append_whole(self._journal, f"[{run_id},{started},{ended},{result},{ending}]\n".encode())
            if _has_children():
                return "children"
        return "done"

    def _call(self, name: str, call: Any) -> Fields:
        try:
            function = self._functions.get(name) or self._load(name)
            value = function(*call) if type(call) is list else function(*call["args"], **call["kwargs"])
            if value is None:
                return "null", "null"
            if hasattr(value, "__await__"):
                value = _awaited(value)
            return _result_field(value), "null"
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return "null", "null"
            return _failure(error)

    def _load(self, name: str) -> Callable[..., Any]:
        module, _, attributes = name.partition(":")
        os.environ[IMPORTING_VARIABLE] = module
        try:
            found: Any = import_module(module)
        except BaseException:
            sys.path_importer_cache.clear()  # so that a module which is added later is found
            raise
        finally:
            del os.environ[IMPORTING_VARIABLE]
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
        function: Callable[..., Any] = getattr(found, "__tockd_function__", found)
        self._functions[name] = function
        return function

    def _flush_output(self) -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (ValueError, AttributeError):  # the function closed or replaced them
            sys.stdout, sys.stderr = (open(number, "w", 1, closefd=False) for number in (1, 2))  # noqa: SIM115
        if self._output.poll(0):
            self._say("output")
            self._line.readline()

    def _say(self, word: str) -> None:
        self._line.write(b'"%s"\n' % word.encode())
        self._line.flush()

    def _forget_journal(self) -> None:
        if self._journal >= 0:
            os.close(self._journal)
            self._journal = -1


class Tee:
    def __init__(self, stream: Any) -> None:
        self.written: list[str] = []
        self._stream = stream

    def write(self, text: str) -> Any:
        self.written.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _amending(call_once: Callable[[str, Any], Fields], order: dict[str, Any]) -> Callable[[str, Any], Fields]:
    """Adds what the function printed, if another step reads it, and masks its secrets before they reach the disk."""

    def amended(name: str, call: Any) -> Fields:
        with contextlib.redirect_stdout(Tee(sys.stdout)) if order["capture"] else contextlib.nullcontext() as tee:
            result, ending = map(json.loads, call_once(name, call))
        if tee:
            ending = with_output(ending or {}, "".join(tee.written))
        if order["masks"]:
            masker = _masking()["Masker"](order["masks"])
            result = result and masker.json(result)
            ending = ending and {key: masker.text(text) if key != "cause" else text for key, text in ending.items()}
        return _encode(result), _encode(ending)

    return amended


def with_output(ending: dict[str, Any], output: str) -> dict[str, Any]:
    """As a shell's `$(...)` does, it drops the last line breaks. Too much is a failure, never a silent cut."""
    if len(output) <= MAX_RESULT_BYTES:
        return {**ending, "output": output.rstrip("\r\n")}
    error = f"another step reads its output, which is over the limit of {MAX_RESULT_BYTES >> 20} MB"
    return ending if "cause" in ending else {**ending, "cause": "too_much_output", "error": error}


@functools.cache
def _masking() -> dict[str, Any]:
    import runpy

    return runpy.run_path(os.path.join(os.path.dirname(os.path.dirname(__file__)), "logs", "masking.py"))


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # looks, and reaps nothing
    except (ChildProcessError, AttributeError):
        return False
    return True


def _awaited(awaitable: Any) -> Any:
    import asyncio

    return asyncio.run(asyncio.wait_for(awaitable, None))


def _result_field(value: Any) -> str:
    try:
        text = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"the function's result is not JSON: {error}") from None
    if len(text) > MAX_RESULT_BYTES:
        raise ValueError(f"the function's result is {len(text):,} bytes of JSON; the limit is {MAX_RESULT_BYTES:,}")
    return _encode(text)


def _failure(error: BaseException) -> Fields:
    import traceback

    result, cause = "null", "exception"
    if getattr(type(error), "expected", None) is True:
        text, cause = f"{error}\n", "error"
        if (value := getattr(error, "result", None)) is not None:
            result = _result_field(value)
    else:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
    # Neither NUL nor half a surrogate pair can be stored as text.
    printable = text.replace("\0", "\\x00").encode(errors="backslashreplace")
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as log:
        with contextlib.suppress(ValueError, AttributeError):
            sys.stdout.flush()
        log.write(printable)
    text = printable.decode().rstrip()
    if len(text) > _MAX_ERROR_LENGTH:
        text = f"{text[: _MAX_ERROR_LENGTH // 2]}\n...\n{text[-_MAX_ERROR_LENGTH // 2 :]}"
    return result, _encode({"cause": cause, "error": text})


def main() -> None:
    import ctypes

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # a subreaper too, so that one look finds all that a function left
    line, tickets, output, journal = map(int, sys.argv[1:5])
    own_folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = sys.argv[5:] + [folder for folder in sys.path if folder != own_folder]
    del sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    Caller(line, tickets, output, journal).serve()


if __name__ == "__main__":
    main()
