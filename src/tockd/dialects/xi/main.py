"""The commands' entry points. Each is `run(arguments)` in the module of its name."""

from __future__ import annotations

import os
import sys

from tockd.dialects.xi import exits
from tockd.wire.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def _entry(command: str, if_missing: int = exits.NO_JOB) -> Callable[[], int]:
    def main() -> int:
        exits.command = command
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
        try:
            status = _run(command, if_missing)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return 130
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush it again on exit
            return 141 if isinstance(error, BrokenPipeError) else exits.report(error)
        except Exception:  # Python's own status would be 1, which a script takes for the answer "no"
            sys.excepthook(*sys.exc_info())
            return exits.SET_UP_FAULT
        return status

    return main


def _run(command: str, if_missing: int) -> int:
    try:
        return __import__(f"tockd.dialects.xi.{command}", fromlist=["run"]).run(sys.argv[1:]) or exits.TRUE
    except Error as error:
        return exits.report(error, if_missing)


btr = _entry("btr")
rbtr = _entry("rbtr")
btjchange = _entry("btjchange")
btjlist = _entry("btjlist")
btjstat = _entry("btjstat")
btjdel = _entry("btjdel")
btjgo = _entry("btjgo")
btjgoadv = _entry("btjgoadv")
btjadv = _entry("btjadv")
btvar = _entry("btvar", exits.NO_VARIABLE)
btvlist = _entry("btvlist", exits.NO_VARIABLE)
btfilemon = _entry("btfilemon", exits.BAD_ARGUMENTS)
btcichange = _entry("btcichange", exits.BAD_ARGUMENTS)
btcilist = _entry("btcilist", exits.BAD_ARGUMENTS)
bthols = _entry("bthols", exits.BAD_ARGUMENTS)
btstart = _entry("btstart", exits.BAD_ARGUMENTS)
btquit = _entry("btquit", exits.BAD_ARGUMENTS)
