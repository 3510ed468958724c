"""`completion`. A shell's script only asks `tockd completion --words`, which reads the commands' own parsers."""

from __future__ import annotations

import argparse
import contextlib
import os

from tockd.cli.command import Command
from tockd.cli.main import COMMANDS, handler_of
from tockd.wire.errors import Error
from tockd.wire.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, NoReturn

# With no answer, each shell completes a file's name.
_SCRIPTS = {
    "bash": r"""_tockd() {
    local -a words
    local typed=${COMP_LINE:0:COMP_POINT} word
    read -a words <<< "$typed"
    [[ $typed == *[^\\]" " ]] && words+=("")
    local last=${words[${#words[@]}-1]}
    last=${last#[\"\']}
    words[${#words[@]}-1]=$last
    # Bash replaces only what follows the last ":" or "=".
    local kept=${last%"${last##*[:=]}"}
    COMPREPLY=()
    while IFS= read -r word; do
        word=${word#"$kept"}
        [[ $typed == *[\"\']"$last" ]] || printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <("${words[0]}" completion --words "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _tockd tockd""",
    "zsh": r"""#compdef tockd
_tockd() {
    local -a found
    found=(${(f)"$($words[1] completion --words "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
    if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _tockd ]]; then _tockd "$@"; else compdef _tockd tockd; fi""",
    "fish": r"""function __tockd_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct | string unescape)
    set -l found (tockd completion --words $words[2..] "$last" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$last"
    end
end
complete -c tockd -f -a '(__tockd_complete)'""",
}
# What NAME stands for, by command.
_NAMED = {"trigger": "job", "backfill": "job", "var": "variable"}
_RECENT_RUNS = 30


def completion(command: Command) -> None:
    if command.argv[:1] == ["--words"]:
        *before, last = command.argv[1:] or [""]
        for word in _candidates(command, before, last):
            if word.startswith(last):
                print(word)
        return
    command.add_argument("shell", choices=list(_SCRIPTS))
    print(_SCRIPTS[command.parse(shows=False).shell])


class _Described(Exception):
    def __init__(self, actions: Iterable[argparse.Action] = (), words: Iterable[str] = ()) -> None:
        self.actions, self.words = list(actions), list(words)
        self.path: list[str] = []


class _Probe(Command):
    """Lets a command declare its arguments, and stops it where it would read them."""

    def parse(self, shows: bool = True) -> argparse.Namespace:
        self.parse_args = self._describe  # type: ignore[method-assign]
        return super().parse(shows)

    def _describe(self, *_: Any, **__: Any) -> NoReturn:
        described = _Described(self._actions)
        described.path = self.name.split()
        raise described

    def subcommand(self, choices: Mapping[str, Callable[[Command], int | None]]) -> int | None:
        if self.argv and self.argv[0] in choices:
            return choices[self.argv[0]](_Probe(f"{self.name} {self.argv[0]}", self.name, self.argv[1:]))
        try:
            return next(iter(choices.values()))(_Probe(self.name, self.name, self.argv))
        except _Described as described:
            described.words = [] if self.argv else list(choices)
            raise


def _candidates(command: Command, before: list[str], last: str) -> Iterable[str]:
    modules = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}
    if before in ([], ["help"]):
        return ["--help", "--version"] if last.startswith("-") else modules
    name = before[0]
    if name in modules and "--" not in before and before[1:2] != ["--words"]:
        try:
            handler_of(name, modules[name])(_Probe(name, name, before[1:]))
        except _Described as described:
            return _arguments(command, described, before[len(described.path) :], last)
    return ()


def _arguments(command: Command, described: _Described, before: list[str], last: str) -> Iterable[str]:
    options = {flag: action for action in described.actions for flag in action.option_strings}
    positionals = [action for action in described.actions if not action.option_strings]
    wants_value = None
    for word in before:
        if wants_value:
            wants_value = None
        elif word in options:
            wants_value = options[word] if options[word].nargs != 0 else None
        elif positionals and positionals[0].nargs == argparse.REMAINDER and not word.startswith("-"):
            return ()
        elif positionals and positionals[0].nargs not in ("*", "+") and not word.startswith("-"):
            del positionals[0]
    if wants_value:
        return _values(command, wants_value, wants_value.dest)
    flag, equals, _ = last.partition("=")
    if equals and flag in options:
        return [f"{flag}={value}" for value in _values(command, options[flag], options[flag].dest)]
    if last.startswith("-"):
        return [flag for flag, action in options.items() if action.help != argparse.SUPPRESS]
    if described.words or not positionals:
        return described.words
    name, shown = described.path[0], str(positionals[0].metavar)
    kinds = _NAMED.get(name, name) if shown == "NAME" else shown.lower()
    if "file" in kinds.split("|") and ("/" in last or "." in last):
        return ()
    return _values(command, positionals[0], kinds.replace("id", "batch" if name == "batch" else "run"))


def _values(command: Command, action: argparse.Action, kinds: str) -> list[str]:
    """`kinds` are as in a usage line: "run|job"."""
    if action.choices:
        return [str(choice) for choice in action.choices]
    found: list[str] = []
    # Pressing Tab must not make a site.
    if os.environ.get("TOCKD_SERVER") or os.path.isdir(Home().workers):
        for kind in kinds.split("|"):
            with contextlib.suppress(Error):
                found += _listed(command, kind)
    return found


def _listed(command: Command, kind: str) -> list[str]:
    if kind not in ("run", "batch", "job", "queue", "variable", "secret", "user"):
        return []
    by_id = kind in ("run", "batch")
    answer = command.call(f"{kind}.list", {"limit": _RECENT_RUNS} if by_id else {})
    items = answer if isinstance(answer, list) else next(part for part in answer.values() if isinstance(part, list))
    return [str(item["id" if by_id else "name"]) for item in items]
