"""`import`."""

import functools
import os
import sys
from pathlib import Path
from pkgutil import resolve_name

from tockd.cli.command import Command, given, note
from tockd.dialects.foreign import KINDS, translate
from tockd.jobfile.load import check_translated
from tockd.jobfile.writing import anchor_paths, as_yaml
from tockd.wire.errors import Invalid


def import_(command: Command) -> int | None:
    choices = {}
    for name, kind in KINDS.items():
        choices[name] = functools.partial(_import, name)
        choices[name].__doc__ = f"print job files for {kind.summary}"
    return command.subcommand(choices)


def _import(kind: str, command: Command) -> None:
    command.add_argument("files", metavar="FILE", type=Path, nargs="*")
    options = [command.add_argument(flag, **details).dest for flag, details in KINDS[kind].options.items()]
    args = command.parse()
    if not args.files:
        raise Invalid(f"import wants the kind of file, one of {', '.join(KINDS)}, and then the file")
    jobs = translate(kind, args.files, note, **given(args, *options))
    check_translated(jobs)
    # The YAML may be saved anywhere, so its paths must not count from its own folder.
    mappings = [anchor_paths(job.data, os.path.abspath(job.path.parent)) for job in jobs]
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    texts = (as_yaml(mapping, job.comment) for mapping, job in zip(mappings, jobs, strict=True))
    writer = KINDS[kind].writer
    command.show(mappings, lambda: (resolve_name(writer)(jobs) if writer else "---\n".join(texts)).removesuffix("\n"))
