"""The files that belong to one worker, in the home's `workers` folder."""

import contextlib
import os

from tockd.logs.files import remove_folder
from tockd.wire.framing import connect, frame
from tockd.worker.accounts import Account, new_folder

EVERY_RUN = 0  # in place of an id


class WorkerFiles:
    def __init__(self, folder: str, name: str) -> None:
        self.journal = f"{folder}/{name}.journal"
        self.socket = f"{folder}/{name}.sock"
        self.script = f"{folder}/{name}.script"
        self.input = f"{folder}/{name}.input"
        self.params = f"{folder}/{name}.params"
        self.notes = f"{folder}/{name}.notes"

    def move_out(self, account: Account) -> None:
        """Puts those that a job uses where its account can reach them. The link to the notebook leads to them all."""
        folder = new_folder(account)
        os.symlink(f"{folder}/notes", self.notes)
        self.script, self.input = f"{folder}/script", f"{folder}/input"
        self.params, self.notes = f"{folder}/params", f"{folder}/notes"

    def recall(self, token: str, stop: list[int]) -> None:
        """Asks the worker to give back what it has not started of a claim, and to end the runs in `stop`.

        Any process can ask. A worker that is gone has nothing left to stop.
        """
        with contextlib.suppress(OSError), contextlib.closing(connect(self.socket, timeout=0)) as line:
            line.settimeout(0.1)
            line.sendall(frame({"token": token, "stop": stop}))

    def remove(self) -> None:
        if os.path.islink(self.notes):
            remove_folder(os.path.dirname(os.readlink(self.notes)))
        for path in (self.script, self.input, self.params, self.notes, self.socket, self.journal):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
