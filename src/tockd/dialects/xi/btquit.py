"""`btquit`: stops the scheduler."""

from __future__ import annotations

import os
import sys

from tockd.dialects.xi import exits
from tockd.dialects.xi.btstart import own_site, tockd
from tockd.dialects.xi.options import Option, Syntax
from tockd.dialects.xi.servers import require_admin
from tockd.wire.errors import Forbidden, Invalid

SYNTAX = Syntax("btquit", "", Option("y", "yes", help="do not ask"))


def run(arguments: list[str]) -> int:
    wanted, operands = SYNTAX.settle(arguments)
    if operands:
        raise Invalid(f'takes only options; got "{operands[0]}"')
    scheduler = own_site().scheduler
    require_admin(scheduler, "stop the scheduler", exits.NOT_PERMITTED)
    state = scheduler.call("site.status", {})
    try:
        os.kill(state["pid"], 0)
    except PermissionError:
        raise Forbidden("only root, or the account that runs the scheduler, may stop it") from None
    if "yes" not in wanted:
        print("Stop the scheduler? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            exits.say("the scheduler goes on")
            return exits.FALSE
    if not (status := tockd("stop")) and state["busy"]:
        exits.say(f"{state['busy']} running now will go on, and be recorded at the next start")
    return status
