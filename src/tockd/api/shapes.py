"""JSON Schemas: of requests, from their models, and of the main replies."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from tockd.model.states import TRANSITIONS

Schema = dict[str, Any]


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _or_null(schema: Schema) -> Schema:
    return schema | {"type": [schema["type"], "null"]}


TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "integer"}
FLAG: Schema = {"type": "boolean"}
_TIME: Schema = {"type": "string", "format": "date-time"}
_VALUE: Schema = {"type": ["string", "integer"]}

NOUNS: dict[str, Schema] = {
    "Run": record(
        id=_or_null(NUMBER) | {"description": "Null for a step that has not begun."},
        name=TEXT,
        state={"enum": list(TRANSITIONS)},
        attempt=NUMBER,
        result={},
        **dict.fromkeys(("job", "reason", "queue", "date", "error", "key", "owner"), _or_null(TEXT)),
        **dict.fromkeys(("exit_code", "priority", "parent", "batch"), _or_null(NUMBER)),
        signal={"type": ["string", "integer", "null"]},
        **dict.fromkeys(("created_at", "due_at", "scheduled_at", "started_at", "ended_at"), _or_null(_TIME)),
    ),
    "RunWithSteps": {
        "allOf": [
            ref("Run"),
            record(
                steps=list_of(ref("RunWithSteps")), attempts=list_of({"type": "object"}), waiting_for=_or_null(TEXT)
            ),
        ]
    },
    "StoredJob": record(
        id=NUMBER,
        name=TEXT,
        version=NUMBER,
        paused=FLAG,
        schedule=list_of(TEXT),
        timezone=TEXT,
        next_at=_or_null(_TIME),
        last_run={"anyOf": [ref("Run"), {"type": "null"}]},
        **dict.fromkeys(("description", "project", "source", "owner"), _or_null(TEXT)),
    ),
    "Variable": record(name=TEXT, value=_VALUE, description=_or_null(TEXT), changed_by=TEXT, changed_at=_TIME),
    "VariableChange": record(changed=FLAG, unmet=list_of(TEXT), values={"type": "object"}),
    "Queue": record(name=TEXT, paused=FLAG, limit=_or_null(NUMBER), rate=_or_null(TEXT)),
    "Event": record(seq=NUMBER, at=_TIME, what=TEXT, by=TEXT),
    "Spans": list_of(list_of(NUMBER)) | {"description": "Ids, as pairs of a first and a last."},
    "Problem": record(type=TEXT, title=TEXT, status=NUMBER, code=TEXT, detail=TEXT),
}
NOUNS["Problem"]["properties"]["errors"] = list_of(record(field=TEXT, path=list_of(_VALUE), message=TEXT))

# An operation that is not here is described as answering any JSON.
REPLIES: dict[str, Schema] = {
    **dict.fromkeys(("run.submit", "run.rerun", "run.watch", "job.trigger"), ref("Run")),
    **dict.fromkeys(("job.show", "job.pause"), ref("StoredJob")),
    **dict.fromkeys(("variable.set", "variable.add", "variable.update"), ref("VariableChange")),
    **dict.fromkeys(("variable.get", "variable.remove"), ref("Variable")),
    "run.list": list_of(ref("Run")),
    "run.show": ref("RunWithSteps"),
    "run.search": record(runs=list_of(ref("Run")), next=_or_null(NUMBER)),
    "run.count": NUMBER,
    "run.wait": record(done=FLAG, open=list_of(NUMBER), unsuccessful=list_of(NUMBER)),
    "job.list": list_of(ref("StoredJob")),
    "variable.list": list_of(ref("Variable")),
    "variable.watch": record(changed=FLAG, version=NUMBER, value={"type": ["string", "integer", "null"]}),
    "queue.list": list_of(ref("Queue")),
    "queue.set": ref("Queue"),
    "event.list": list_of(ref("Event")),
    "message.publish": ref("Spans"),
}


class AsWritten(GenerateJsonSchema):
    """A model's fields have the types that values end as. Users write them shorter: "5m", or one item for a list."""

    def function_before_schema(self, schema: Any) -> Schema:
        return self._with_short_forms(super().function_before_schema(schema))

    def function_wrap_schema(self, schema: Any) -> Schema:
        return self._with_short_forms(super().function_wrap_schema(schema))

    def function_plain_schema(self, schema: Any) -> Schema:
        return dict(TEXT)

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is simply left out."""

    def _with_short_forms(self, full: Schema) -> Schema:
        if full.get("type") == "array":
            return {"anyOf": [full, full.get("items", {}), dict(TEXT)]}
        if full.get("type") in ("number", "integer") or "$ref" in full:
            return {"anyOf": [full, dict(TEXT), dict(NUMBER)]}
        return full
