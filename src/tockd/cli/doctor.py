"""`doctor`."""

from __future__ import annotations

from tockd.cli.backups import site_here
from tockd.cli.command import Command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def doctor(command: Command) -> int:
    command.epilog = "The exit status is 1 if there is a problem, and else 0."
    command.add_argument("--strict", action="store_true", help="exit with 1 for a warning too")
    strict = command.parse().strict
    from tockd.node.doctor import Examination

    findings = Examination(*site_here(command)).findings()
    levels = {finding["level"] for finding in findings}
    healthy = "problem" not in levels and not (strict and "warning" in levels)
    command.show({"healthy": healthy, "findings": findings}, lambda: "\n".join(map(_paragraph, findings)))
    return 0 if healthy else 1


def _paragraph(finding: View) -> str:
    lines = [*finding["text"].splitlines(), *([f"fix: {finding['fix']}"] if finding["fix"] else [])]
    return f"{finding['level']:9}{finding['check']:11}" + f"\n{'':20}".join(lines)
