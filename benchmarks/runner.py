"""Install the contenders, and run one trial of one of them."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.cases import Case, Contender
from scripts.dev import CHECKOUT, ensure_environment, pip_install
from scripts.private_postgres import PrivatePostgres

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = {"peers": HERE / ".env-peers", "tockd": HERE / ".env-tockd"}
TRIAL_TIMEOUT = 900
CLEAN_UP_TIMEOUT = 60


class TrialFailed(Exception):
    pass


def install(contenders: list[Contender]) -> None:
    needed = {contender.environment for contender in contenders}
    if "peers" in needed:
        pins = HERE / "requirements.txt"
        ensure_environment(ENVIRONMENTS["peers"], pins, "--requirement", str(pins))
    if "tockd" in needed:
        # Not editable: that slows every start, and users do not run it so.
        ensure_environment(ENVIRONMENTS["tockd"], CHECKOUT / "pyproject.toml", f"{CHECKOUT}[postgres]")
        pip_install(ENVIRONMENTS["tockd"], "--force-reinstall", "--no-deps", str(CHECKOUT))


def run_trial(case: Case, contender: Contender, disk: Path) -> dict[str, float]:
    """Measure once, and return the figures by the name of their row."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tockd-bench-", dir=disk)))
        # A server for each trial, so that none pays for the vacuum or checkpoint of the one before.
        database = stack.enter_context(PrivatePostgres(disk)).create_database() if contender.postgres else None
        order = {
            "measurement": (case.measurement or case.name) + contender.variant,
            "count": case.count,
            "payload": case.payload,
            "scratch": str(scratch),
            "database": database,
        }
        os.sync()
        _run_script(contender, json.dumps(order), scratch)
        figures = json.loads((scratch / "figures.json").read_text())
    return {figure or contender.name: value for figure, value in figures.items()}


def _run_script(contender: Contender, order: str, scratch: Path) -> None:
    log = scratch / "output.log"
    with log.open("wb") as output:
        script = subprocess.Popen(
            [ENVIRONMENTS[contender.environment] / "bin" / "python", contender.script, order],
            cwd=HERE / "contenders",
            # The same short PATH for all, and no TOCKD_* setting that could lead to a real scheduler.
            env={"PATH": os.defpath, "HOME": str(scratch), "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches it once, as the SIGTERM below
        )
    try:
        problem = f"exited with {script.returncode}" if script.wait(TRIAL_TIMEOUT) else None
    except subprocess.TimeoutExpired:
        problem = f"took more than {TRIAL_TIMEOUT} s"
    finally:
        script.terminate()
        script.wait(CLEAN_UP_TIMEOUT)
    if problem:
        raise TrialFailed(f"{contender.script} {problem}:\n{log.read_text(errors='replace')[-4000:]}")
