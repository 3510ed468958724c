"""`submit`."""

from __future__ import annotations

import argparse
import json
import os
import sys

from tockd.cli.command import Command, given, note_if_down
from tockd.client.entries import START_KEYS, entries_of
from tockd.wire.errors import Invalid, describe_problem
from tockd.wire.framing import MAX_MESSAGE_BYTES
from tockd.wire.spans import from_spans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_JOB_KEYS = ("name", "queue", "priority", "timeout", "retry", "lock", "wait_for", "mode", "group")
_OWN_OPTIONS = {f"--{key}".replace("_", "-") for key in (*_JOB_KEYS, *START_KEYS, "set", "json")}


def submit(command: Command) -> None:
    command.usage = "tockd submit [OPTIONS] -- COMMAND..."
    command.epilog = (
        "One word is shell text, several are an argument list, and none reads a script from standard input."
    )
    command.add_start_options()
    command.add_argument("--name", help="a name to list it under")
    command.add_argument("--queue", help='the queue to join (default: "default")')
    command.add_argument("--timeout", metavar="DURATION", help="end each attempt after so long")
    command.add_argument("--retry", metavar="N", help="so many further attempts if it does not succeed")
    command.add_argument("--lock", metavar="NAME", action="append", help="run only while no other run has this lock")
    command.add_argument("--wait-for", metavar="COND", action="append", help='not until this holds: "feed = Yes"')
    command.add_argument("--set", metavar="STAGE:ASSIGNMENT", action="append", help='such as "succeeded:sent += 1"')
    command.add_argument("--mode", help='who else may see or control it: private, or such as "group=read"')
    command.add_argument("--group", help="the group that the mode speaks of")
    command.add_argument("--key", help="a second submit with the same key returns the first run")
    command.add_argument("--from", dest="file", metavar="FILE", help='JSON Lines, one job a line ("-": standard input)')
    command.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = command.parse()
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if words is args.words and (late := next((word for word in words if word.partition("=")[0] in _OWN_OPTIONS), None)):
        raise Invalid(f'{late} comes after the command; put it before, or put "--" before the command to pass it on')
    options = given(args, *_JOB_KEYS, *(key for key in START_KEYS if key != "delay"))
    for stage, colon, assignment in (text.partition(":") for text in args.set or ()):
        if not colon:
            raise Invalid(f'--set wants STAGE:ASSIGNMENT, such as "succeeded:sent += 1"; got "{stage}"')
        options.setdefault("set", {}).setdefault(stage.strip(), []).append(assignment)
    if args.file is None:
        ids = _store(command, [_action(words) | options], numbered=False)
    elif words or args.key:
        raise Invalid("with --from, commands and keys are in the file")
    else:
        ids = _store_lines(command, args.file, options)
    note_if_down(command, "this waits")
    if args.json:
        runs = [command.call("run.show", {"id": run_id}) for run_id in ids]
        command.show(runs if args.file else runs[0], str)
    elif ids:
        print(*ids, sep="\n")


def _action(words: list[str]) -> dict[str, Any]:
    if len(words) > 1:
        return {"exec": words}
    if not words and sys.stdin.isatty():
        print("Type the script, and end it with Ctrl-D.", file=sys.stderr)
    return {"shell": words[0] if words else _read_text("-")}


def _read_text(path: str) -> str:
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig") as file:
            text = file.read(MAX_MESSAGE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid(f"{'standard input' if path == '-' else path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_MESSAGE_BYTES:
        raise Invalid(f"{path} is over the limit of {MAX_MESSAGE_BYTES >> 20} MB; submit it in parts")
    return text


def _store(command: Command, specs: list[Any], numbered: bool) -> list[int]:
    entries = entries_of(specs, numbered)
    origin = {"literal": not numbered}  # the words of a command line are passed on as they are
    if not numbered and not specs[0].get("dir"):
        entries[0]["job"]["dir"] = os.getcwd()  # and so is its folder
    return from_spans(
        command.call("run.submit", {"entries": entries, "environment": dict(os.environ), "origin": origin})
    )


def _not_json(word: str) -> None:
    raise ValueError(f"JSON has no {word}")


def _store_lines(command: Command, path: str, options: dict[str, Any]) -> list[int]:
    numbers, specs = [], []
    for number, line in enumerate(_read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                spec = json.loads(line, parse_constant=_not_json)
            except (ValueError, RecursionError) as error:
                cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
                raise Invalid(f"{path}:{number}: wants one JSON object on each line: {cause}") from None
            numbers.append(number)
            specs.append(options | spec if isinstance(spec, dict) else spec)
    try:
        return _store(command, specs, numbered=True)
    except Invalid as error:
        lines = []
        for keys, text in error.problems:
            position, keys = (keys[0], keys[1:]) if keys and isinstance(keys[0], int) else (0, keys)
            lines.append(f"{path}:{numbers[position]}: {describe_problem(keys, text)}")
        raise Invalid("\n".join(lines), error.problems) if lines else error from None
