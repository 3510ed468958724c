"""Runs the commands' entry points, each in a fork of this process, to save the tests a Python start for every call.

Reads one JSON order a line, and answers with the exit status, the output and the complaint.
"""

import importlib
import json
import os
import signal
import sys
import tempfile
import time

from tockd.dialects.xi import main


def become(words, environment, folder, seconds, streams):
    for descriptor, stream in enumerate(streams):
        os.dup2(stream.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    time.tzset()
    signal.alarm(seconds)
    sys.argv = words
    try:
        status = getattr(main, words[0])()
    except SystemExit as leaving:
        status = leaving.code
    sys.stdout.flush()
    os._exit(status)


def answer(words, text, *surroundings):
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        os.pwrite(given.fileno(), text.encode(), 0)
        if not (pid := os.fork()):
            become(words, *surroundings, (given, out, err))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return status, *(os.pread(stream.fileno(), 1 << 24, 0).decode() for stream in (out, err))


with open(os.dup(0)) as orders:
    for line in orders:
        order = json.loads(line)
        importlib.import_module(f"tockd.dialects.xi.{order[0][0]}")
        print(json.dumps(answer(*order)), flush=True)
