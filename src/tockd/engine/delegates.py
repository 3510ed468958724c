"""Delegates: tockd's own functions that run none of a job's code, and only call operations for its owner.

An owner's account may have no way to the scheduler, or stand for several users. So a delegate runs under the
scheduler's account, gets nothing from its job but its arguments, and makes every call through `run.act`.
"""

import re
import sys
from typing import Any

from tockd.engine.site import Site
from tockd.model.node import Node

_DELEGATE = re.compile(r"tockd\.dialects(\.[a-z]+)+:as_owner")


def is_delegate(node: Node) -> bool:
    return node.action == "python" and bool(_DELEGATE.fullmatch(node.step.python or ""))


def delegate_fields(site: Site, node: Node, base_environment: dict[str, str]) -> dict[str, Any]:
    return {
        "argv": [sys.executable, "-P"],
        "import_from": [],
        "function": node.step.python,
        "dir": "/",
        "env": base_environment,
        "grace": node.settings.grace,
        "leftovers": "end",
        "logs": site.home.logs,
        "log_limit": site.settings.log_limit,
    } | ({"capture": True} if "output" in node.read_by_others else {})
