"""`tockd nql`."""

import sys

from tockd.cli.command import Command
from tockd.dialects.sushee.query import answer, refusal
from tockd.dialects.xml_text import MAX_BYTES
from tockd.wire.errors import Invalid


def nql(command: Command) -> int:
    command.add_argument("file", nargs="?", default="-", help="a QUERY, or one command (default: standard input)")
    path = command.parse(shows=False).file
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            query = file.read(MAX_BYTES + 1)
    except OSError as error:
        reply = refusal(Invalid(f"cannot read {path}: {error.strerror}"))
    else:
        reply = answer(command.call, query, "NQL" if path == "-" else path)
    sys.stdout.buffer.write(reply.text().encode())
    return reply.errors[0].exit_status if reply.errors else 0
