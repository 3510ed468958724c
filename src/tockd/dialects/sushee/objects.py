"""NQL's objects: which runs or jobs they are, and where each field is kept."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from tockd.dialects.calling import Condition, has
from tockd.dialects.sushee.markup import unknown
from tockd.dialects.sushee.session import Session
from tockd.dialects.xml_text import Element

Row = dict[str, Any]

BATCH_QUEUE = "sushee"
CRON_QUEUE = "sushee-cron"
MARK = "sushee"  # the key of `meta` that says which object a run or job is
XML_FIELDS = "xml"  # the key that lists the fields which were given as elements
MAX_ROWS = 100_000  # as in `model.selection`, which is too slow to import for a command


class Field(NamedTuple):
    name: str
    kind: Literal["text", "number", "date", "status", "response"]
    column: str | None = None  # None: it is in `meta`, under its name
    default: str | int = ""

    @property
    def source(self) -> str:
        return self.column or f"meta.{self.name}"


class Kind(NamedTuple):
    name: str
    queue: str | None  # None: it is a stored job
    where: Condition
    fields: dict[str, Field]
    statuses: dict[str, Condition]
    status_columns: tuple[str, ...]
    status_of: Callable[[Row], str]

    def field(self, name: str, element: Element) -> Field:
        if name.upper() not in self.fields:
            raise unknown(element, f"the {self.name} field", name, self.fields)
        return self.fields[name.upper()]

    def select(
        self, session: Session, where: list[Condition], columns: Iterable[str], **more: Any
    ) -> tuple[list[Row], int]:
        """The rows, and the count of all that match."""
        names = list(dict.fromkeys(["id", *columns]))
        request = {"where": {"all": [*where, self.where]}, "fields": names, "limit": MAX_ROWS, **more}
        if by_id := next((one for one in where if one.get("field") == "id" and one["op"] == "in"), None):
            request["ids"] = by_id["value"]
        if self.queue:
            reply = session.call("run.select", request | {"queue": self.queue})
        else:
            reply = session.call("job.select", request)
        names.append("log")
        return [dict(zip(names, row, strict=False)) for row in reply["rows"]], reply["total"]


def _run_status(row: Row) -> str:
    ended = "timeout" if row["reason"] == "timeout" and row["state"] == "aborted" else "finished"
    return {"held": "edition", "waiting": "pending", "running": "running"}.get(row["state"], ended)


def _cron_status(row: Row) -> str:
    return "disabled" if row["paused"] else "running" if row["running"] else "pending"


def _fields(*fields: Field | str) -> dict[str, Field]:
    """A bare name is text in `meta`."""
    common = (
        Field("ID", "number", "id"),
        Field("ACTIVITY", "number", default=1),
        Field("CREATORID", "text", "created_by"),
        Field("OWNERID", "text", "owner"),
        Field("GROUPID", "text", "owner_group"),
        Field("MODIFIERID", "text", "changed_by"),
        Field("CREATIONDATE", "date", "created_at"),
        Field("MODIFICATIONDATE", "date", "changed_at"),
    )
    every = (Field(field, "text") if isinstance(field, str) else field for field in (*common, *fields))
    return {field.name: field for field in every}


_TIMED_OUT = {"all": [has("state", "=", "aborted"), has("reason", "=", "timeout")]}
_RUN_STATUSES = {
    "edition": has("state", "=", "held"),
    "finished": {"all": [{"not": has("state", "in", ["held", "waiting", "running"])}, {"not": _TIMED_OUT}]},
    "pending": has("state", "=", "waiting"),
    "running": has("state", "=", "running"),
    "timeout": _TIMED_OUT,
}
_CRON_STATUSES = {
    "disabled": has("paused", "=", 1),
    "pending": {"all": [has("paused", "=", 0), has("running", "=", 0)]},
    "running": {"all": [has("paused", "=", 0), has("running", "=", 1)]},
}
_WORK = (Field("ISLOCKED", "number", default=0), "TYPE", "DOMAIN", "DENOMINATION", "COMMAND")
_STATUS, _RESPONSE = Field("STATUS", "status", "state"), Field("RESPONSE", "response", "log")
_TIMES = (Field("START", "date", "started_at"), Field("END", "date", "ended_at"))
_LAST = ("NOTES", Field("TIMEOUT", "number", default=0), "TIMEOUTEMAIL")
_IS_CRON = has(f"meta.{MARK}", "=", "cron")
CLOCK_FIELDS = ("MINUTE", "HOUR", "DAY", "MONTH", "WEEKDAY")
CLASS_FIELDS = ("CLASSFILE", "CLASSNAME", "METHOD")

BATCH = Kind(
    "BATCH",
    BATCH_QUEUE,
    has(f"meta.{MARK}", "=", "batch"),
    _fields(*_WORK, _STATUS, _RESPONSE, "CALLBACK", Field("WISHEDSTART", "date", "due_at"), *_TIMES, *_LAST),
    _RUN_STATUSES,
    ("state", "reason"),
    _run_status,
)
CRON = Kind(
    "CRON",
    None,
    _IS_CRON,
    _fields(*_WORK, *CLASS_FIELDS, _STATUS, "CALLBACK", *CLOCK_FIELDS, *_LAST),
    _CRON_STATUSES,
    ("paused", "running"),
    _cron_status,
)
CRONLOG = Kind(
    "CRONLOG",
    CRON_QUEUE,
    {"all": [{"not": has("state", "in", ["held", "waiting", "skipped"])}, _IS_CRON]},
    _fields(Field("CRONID", "number", "job_id"), _STATUS, _RESPONSE, *_TIMES),
    _RUN_STATUSES,
    ("state", "reason"),
    _run_status,
)
KINDS = {kind.name: kind for kind in (BATCH, CRON, CRONLOG)}
