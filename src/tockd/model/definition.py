"""A definition: a job as it was given, with where it came from. A run keeps the one that it started with."""

import json
from typing import Any

from pydantic import Field

from tockd.model.fields import Shape, Text
from tockd.model.job import parse_job
from tockd.model.node import Node
from tockd.model.plan import Plan
from tockd.model.problems import validate
from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json

VERSION = 1


class Origin(Shape):
    """Where a job came from: enough to find a function where its submitter found it."""

    python: Text | None = None
    import_from: list[Text] = Field(default_factory=list)
    source: Text | None = None  # the file that `tockd run` read
    context: Text | None = None  # one that was chosen for this run, and holds for the jobs that it triggers too
    task: bool = False
    hook: bool = False
    literal: bool = False  # it came from a command line, so nothing in it is a template


class _MessageOrigin(Origin):
    """Apart from `Origin`, which callers give."""

    message: bool = True


class Definition:
    def __init__(self, mapping: Any, origin: Origin, fault: str | None = None) -> None:
        self.mapping: dict[str, Any] = mapping
        self.origin = origin
        self.fault = fault  # why a stored definition cannot be used
        self.job = parse_job(mapping)
        self.plan = Plan(self.job, literal=origin.literal)
        if isinstance(origin, _MessageOrigin):
            self.plan.root.action = "message"
        self.digest = ""
        self.sealed_environment: str | None = None
        try:
            self.body = to_json({"version": VERSION, "job": mapping, "origin": dict(origin)})
        except (TypeError, ValueError, RecursionError) as error:
            raise Invalid.listing([((), f"holds something that is not JSON: {error}")]) from None

    @classmethod
    def from_body(cls, body: str) -> "Definition":
        """Never fails, since one bad definition must cost only its own runs: see `fault`."""
        try:
            stored = json.loads(body)
            if stored["version"] > VERSION:
                raise Invalid("a newer tockd stored it")
            origin = stored["origin"]
            return cls(stored["job"], validate(_MessageOrigin if "message" in origin else Origin, origin))
        except (Invalid, ValueError, KeyError, TypeError) as error:
            return cls({"exec": ["false"]}, Origin(), fault=f"its definition cannot be read: {error}")

    @classmethod
    def of_message(cls, settings: dict[str, Any]) -> "Definition":
        """A message is a job whose work is done elsewhere, so only its queue, `retry` and `keep` count."""
        return cls({"exec": ["message"], "on_lost": "retry", **settings}, _MessageOrigin(task=True))

    def node(self, path: str) -> Node:
        return self.plan.root if self.fault else self.plan.nodes[path]
