"""A scheduler's task, as the file and `executeSchedulerTask` both give it, and the job that runs it."""

import os
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from tockd.model.fields import Name, Shape, Text
from tockd.wire.errors import Invalid

QUEUE = "ubq"
DEFAULT_USER = "admin"

TaskName = Annotated[Name, AfterValidator(str.strip), Field(max_length=64)]


class Task(Shape):
    command: Text | None = None
    module: Text | None = None
    singleton: bool | None = None
    logSuccessful: bool | None = None
    runAs: Name | None = None

    @property
    def is_singleton(self) -> bool:
        return self.singleton is not False

    @property
    def function(self) -> str:
        if self.command:
            module, _, name = self.command.strip().rpartition(":" if ":" in self.command else ".")
            if _is_dotted(module) and _is_dotted(name):
                return f"{module}:{name}"
            fault = f'wants a Python function with its module, such as "app.tasks.tidy"; got "{self.command}"'
            raise Invalid.listing([(("command",), fault)])
        if not self.module:
            raise Invalid.listing([(("command",), 'give either this or "module"')])
        path, suffix = os.path.splitext(written := self.module.strip().removeprefix("./"))
        module = (path if suffix == ".py" else written).replace("/", ".")
        if suffix in (".js", ".mjs", ".cjs") or not _is_dotted(module):
            fault = f'wants a Python module that has a "main", such as "app.tidy" or "./tidy"; got "{self.module}"'
            raise Invalid.listing([(("module",), fault)])
        return f"{module}:main"

    def job(self, name: str) -> dict[str, Any]:
        job = {"name": name, "python": self.function, "queue": QUEUE}
        # The lock keeps a stored job's runs apart from those of `executeSchedulerTask` under the same name.
        return job | {"lock": f"ubq:{name}", "on_blocked": "skip", "literal": True} if self.is_singleton else job


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
