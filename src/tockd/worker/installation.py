"""Whether an account that jobs run as can read tockd's own files, which a function's process starts from."""

import errno
import os
import sys
from collections.abc import Iterable
from itertools import accumulate

ADVICE = "install tockd and its Python where every account can read them, such as /opt/tockd, with umask 022"


def parts_for(python: str) -> list[str]:
    """Another interpreter takes only the worker's scripts from this installation."""
    # Not from sysconfig: a worker starts without `site`, and so does not know its virtual environment.
    packages = os.path.dirname(os.path.dirname(python)) + "/lib/python{}.{}/site-packages".format(*sys.version_info)
    return [python, os.__file__, packages, __file__] if python == sys.executable else [__file__]


def require_readable(parts: Iterable[str], account: str) -> None:
    """Asked as the account, so that the kernel answers. Raises `PermissionError` naming what is closed."""
    for part in parts:
        for path in (part, os.path.realpath(part)):
            for step in accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}"):
                if os.path.exists(step) and not os.access(step, os.R_OK if step == path else os.X_OK):
                    cause = f'tockd is installed where the account "{account}" cannot read it; {ADVICE}'
                    raise PermissionError(errno.EACCES, cause, step)
