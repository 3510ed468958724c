"""`demo`."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from tockd.cli.command import Command
from tockd.cli.run import follow_to_end, job_in, submit
from tockd.cli.text import table
from tockd.client.transports import LocalTransport
from tockd.wire.errors import Invalid

_SHIPPED = Path(__file__).with_name("demo_site")


def demo(command: Command) -> int:
    command.add_argument("--dir", type=Path, help="a new or empty folder to work in (default: a temporary one)")
    args = command.parse()
    folder = (args.dir or Path(tempfile.mkdtemp(prefix="tockd-demo-"))).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Invalid(f"{folder} is not an empty folder")
    shutil.copytree(_SHIPPED, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    home = folder / "home"
    home.mkdir()
    (folder / "config.yaml").rename(home / "config.yaml")
    os.environ.pop("TOCKD_DB", None)  # the user's own site is left alone
    os.environ.pop("TOCKD_SOCKET", None)
    os.environ["TOCKD_HOME"] = str(home)

    local, job_file = LocalTransport(), folder / "sales-reports.yaml"
    ended = follow_to_end(local, lambda: submit(local, {"job": job_in(job_file)}, job_file), args.json)
    results = [
        ("the job", job_file),
        *(("workbook", path) for path in sorted(folder.glob("reports/*"))),
        *(("mail", path) for path in sorted(folder.glob("outbox/*"))),
    ]
    advice = f"To look at its record:\n  TOCKD_HOME={shlex.quote(str(home))} tockd show {ended['id']}"
    command.show(ended | {"folder": str(folder)}, lambda: f"\n{table((), results)}\n\n{advice}")
    return 0 if ended["state"] == "succeeded" else 1
