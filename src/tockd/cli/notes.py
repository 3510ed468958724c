"""`tockd note`: what `tockd.current()` is to a function, for a script."""

from __future__ import annotations

import json
import sys

from tockd.cli.command import Command
from tockd.client.current import current
from tockd.wire.errors import Invalid, did_you_mean

_FORMS = {
    "info": ("TEXT", 1, None),
    "warn": ("TEXT", 1, None),
    "error": ("CODE TEXT", 2, None),
    "data": ("NAME VALUE", 2, 2),
    "progress": ("DONE [TOTAL [TEXT]]", 1, None),
}


def note(command: Command) -> None:
    forms = "; ".join(f"{kind} {form[0]}" for kind, form in _FORMS.items())
    about = command.add_mutually_exclusive_group()
    about.add_argument("--batch", action="store_true", help="note it on the run's batch")
    about.add_argument("--member", metavar="ID", type=int, help="from a flush: note it on a member; an error fails it")
    command.add_argument("--json", action="store_true", help="read the VALUE of data as JSON, not as text")
    command.add_argument("kind", metavar="KIND", help=forms)
    command.add_argument("words", metavar="WORD", nargs="+", help='after "--" if one begins with a dash')
    args = command.parse(shows=False)
    kind, words, run = args.kind, args.words, current()
    if kind not in _FORMS:
        raise Invalid(f'note wants one of {forms}; got "{kind}"{did_you_mean(kind, _FORMS)}')
    form, least, most = _FORMS[kind]
    if not least <= len(words) <= (most or len(words)):
        raise Invalid(f"note {kind} wants {form}")
    subject = run.batch if args.batch else run if args.member is None else run.member(args.member)
    if kind == "progress":
        if subject is not run:
            raise Invalid("progress is a run's own; a batch counts its members by itself")
        run.progress(_number(words[0]), _number(words[1]) if words[1:] else None, " ".join(words[2:]) or None)
    elif kind == "data":
        subject.data(words[0], _parsed(words[1]) if args.json else words[1])
    elif kind == "error":
        subject.error(words[0], " ".join(words[1:]))
    else:
        getattr(subject, kind)(" ".join(words))
    if run.id is None:  # a script must still work when it is tried by hand
        print("tockd: this is not inside a run, so the note is dropped", file=sys.stderr)


def _number(word: str) -> float:
    try:
        return int(word) if word.isdigit() else float(word)
    except ValueError:
        raise Invalid(f'progress wants a number; got "{word}"') from None


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the value is not JSON: {error}") from None
