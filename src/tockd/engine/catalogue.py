"""Definitions, compiled once and kept for as long as they are in use."""

import threading
from collections import OrderedDict

from tockd.model.definition import Definition
from tockd.store import definitions
from tockd.store.connection import Connection

_MOST_BYTES_KEPT = 2_000_000
_LEAST_KEPT = 64
_OVERHEAD_BYTES = 1000


class Catalogue:
    def __init__(self) -> None:
        self._recent: OrderedDict[str, Definition] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, db: Connection, digest: str) -> Definition:
        with self._lock:
            if definition := self._recent.get(digest):
                self._recent.move_to_end(digest)
                return definition
        body, sealed_environment = definitions.read(db, digest) or ("it is missing from the store", None)
        definition = Definition.from_body(body)
        definition.digest, definition.sealed_environment = digest, sealed_environment
        self._remember(definition)
        return definition

    def store(self, db: Connection, definition: Definition, sealed_environment: str | None = None) -> None:
        definition.digest = definitions.digest_of(definition.body, sealed_environment or "")
        definition.sealed_environment = sealed_environment
        definitions.ensure(db, definition.digest, definition.body, sealed_environment)
        self._remember(definition)

    def _remember(self, definition: Definition) -> None:
        with self._lock:
            if definition.digest not in self._recent:
                self._recent[definition.digest] = definition
                self._weight += _weight_of(definition)
            while self._weight > _MOST_BYTES_KEPT and len(self._recent) > _LEAST_KEPT:
                self._weight -= _weight_of(self._recent.popitem(last=False)[1])


def _weight_of(definition: Definition) -> int:
    return len(definition.body) + len(definition.sealed_environment or "") + _OVERHEAD_BYTES
