"""rbtr: btr for another host."""

from __future__ import annotations

from tockd.dialects.xi import btr
from tockd.dialects.xi.options import Syntax
from tockd.wire.errors import Invalid


def run(arguments: list[str]) -> None:
    given, files = Syntax("rbtr", "-Q host [file ...]", *btr.OPTIONS).parse(arguments)
    if not dict(given).get("host"):
        raise Invalid("name a server with -Q")
    btr.submit(given, files)
