"""`share`."""

from __future__ import annotations

from tockd.cli.command import Command, given
from tockd.cli.text import fields

_OPERATIONS = {"job": "job.share", "run": "run.share", "var": "variable.share", "secret": "secret.share"}


def share(command: Command) -> None:
    command.add_argument("kind", choices=_OPERATIONS)
    command.add_argument("name", metavar="NAME", help="its name, or a run's id")
    command.add_argument("--mode", help='private, shared, or such as "group=operate, others=read"')
    command.add_argument("--group", help='the group that the mode speaks of, or "" for none')
    command.add_argument("--owner", metavar="USER", help="hand it to this user (admins only)")
    args = command.parse()
    request = given(args, "mode", "group", "owner") | {"id" if args.kind == "run" else "name": args.name}
    if len(request) == 1:
        command.error("give --mode, --group or --owner")
    if args.kind == "run" and args.owner:
        command.error("a run keeps its owner")
    now = command.call(_OPERATIONS[args.kind], request | ({"group": None} if args.group == "" else {}))
    command.show(now, lambda: fields(now))
