"""What the tests of reports share."""

import io
import json
import re
import subprocess
import sysconfig
import venv
from pathlib import Path

import openpyxl

import tockd

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
AWKWARD = 'it\'s "x" $(touch MARK) * {{ 7*7 }}'
# A step that stalls the engine never ends, and this is how long a test takes to say so.
STALLED = 20


def configure(site, **settings):
    draft = site.write("home/config.new", json.dumps(settings))
    draft.replace(site.home / "config.yaml")


def run_job(site, text, *options, status=0):
    """Runs a job file, and returns its record."""
    return site.json("run", site.write("job.yaml", text), *options, status=status)


def refusal(site, text):
    done = site.tockd("check", site.write("job.yaml", text), status=2)
    return done.stdout + done.stderr


def finished(site, job, **start):
    return site.client.submit(job, **start).wait(STALLED).info()


def steps_of(run):
    return {step["name"]: step for step in run["steps"]}


def errors_in(run):
    return "\n".join(filter(None, [run["error"], *map(errors_in, run["steps"])]))


def smtp_of(server, **more):
    return {"host": server.host, "port": server.port, "ca_file": server.ca_file, "from": "reports@example.org", **more}


def cells(workbook):
    return list(openpyxl.load_workbook(io.BytesIO(workbook)).active.values)


def attachments(message):
    return {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}


def blocks(page, language):
    """The code blocks of a page, given by its name in docs/ or its whole path."""
    return [text for kind, text in FENCE.findall((ROOT / "docs" / page).read_text()) if kind == language]


def file_named_by(block):
    """A block whose first line is `# NAME` is that file."""
    found = re.match(r"# (\S+\.\w+)\n", block)
    return found and found[1]


def new_environment(folder):
    """An empty virtual environment: its interpreter, and the folder of its packages."""
    venv.create(folder, symlinks=True)
    return folder / "bin/python", next(folder.glob("lib/*/site-packages"))


def environment_with_tockd(folder):
    python, packages = new_environment(folder)
    (packages / "outer.pth").write_text(f"{Path(tockd.__file__).parents[1]}\n{sysconfig.get_path('purelib')}\n")
    command = folder / "bin/tockd"
    command.write_text(f'#!/bin/sh\nexec "{python}" -m tockd "$@"\n')
    command.chmod(0o755)
    return command, packages


def succeeds(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
