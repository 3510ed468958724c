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
from tockd.wire.home import Home

_SHIPPED = Path(__file__).with_name("demo_site")


def demo(command: Command) -> int:
    command.add_argument("--dir", type=Path, help="a new or empty folder to work in (default: a temporary one)")
    command.add_argument("--serve", action="store_true", help="open the console on a site with weeks of history")
    command.add_argument("--listen", metavar="HOST:PORT", help="with --serve (default: a free port of this machine)")
    args = command.parse()
    if args.listen and (not args.serve or args.listen == "off"):
        raise Invalid("--listen gives the address for --serve")
    folder = (args.dir or Path(tempfile.mkdtemp(prefix="tockd-demo-"))).absolute()
    home = _scratch_site(_SHIPPED / "shop" if args.serve else _SHIPPED, folder)
    if args.serve:
        from tockd.cli.demo_serving import serve_shop

        try:
            serve_shop(folder, Home(home), args.listen or "127.0.0.1:0")
        finally:
            if not args.dir:
                shutil.rmtree(folder)
        return 0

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


def _scratch_site(shipped: Path, folder: Path) -> Path:
    """Returns its home, which from now on is this process's."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Invalid(f"{folder} is not an empty folder")
    shutil.copytree(shipped, folder, ignore=shutil.ignore_patterns("__pycache__", "shop"), dirs_exist_ok=True)
    home = folder / "home"
    home.mkdir(mode=0o700)
    (folder / "config.yaml").rename(home / "config.yaml")
    for name in [name for name in os.environ if name.startswith("TOCKD_")]:  # the user's own site is left alone
        del os.environ[name]
    os.environ["TOCKD_HOME"] = str(home)
    return home
