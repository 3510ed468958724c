"""The OpenAPI description, made from the registry."""

import functools
import inspect
import re
from typing import Any

from pydantic.json_schema import models_json_schema

from tockd import __version__
from tockd.api.endpoint import API
from tockd.api.gateway import MAX_KEY_LENGTH
from tockd.api.logs import LogQuery
from tockd.api.operations import MAKES_A_RUN
from tockd.api.problems import PROBLEM_TYPE
from tockd.api.shapes import FLAG, NOUNS, NUMBER, REPLIES, TEXT, AsWritten, Schema, list_of, record, ref
from tockd.client.entries import START_KEYS
from tockd.client.remote import MAX_PAGE
from tockd.model.fields import Shape
from tockd.model.job import STORED_JOB_KEYS, Job
from tockd.ops.registry import OPERATIONS, Operation
from tockd.ops.submitting import Entry
from tockd.store.connection import Access

_PROBLEM = {"description": "What is wrong.", "content": {PROBLEM_TYPE: {"schema": ref("Problem")}}}
_KEY = {"name": "Idempotency-Key", "in": "header", "schema": TEXT | {"minLength": 1, "maxLength": MAX_KEY_LENGTH}}


def describe(prefix: str) -> Schema:
    paths, schemas = _paths_and_schemas()
    return {
        "openapi": "3.1.0",
        "info": {"title": "tockd", "version": __version__},
        "servers": [{"url": prefix or "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


@functools.cache
def _paths_and_schemas() -> tuple[Schema, Schema]:
    shapes: dict[str, type[Shape]] = {name: operation.request for name, operation in OPERATIONS.items()}
    shapes["run.log"] = LogQuery
    models: list[type[Shape]] = list(dict.fromkeys((Job, Entry, *shapes.values())))
    for model in models:
        model.model_rebuild()
    refs, found = models_json_schema(
        [(model, "validation") for model in models], ref_template=ref("{model}")["$ref"], schema_generator=AsWritten
    )
    schemas: Schema = found["$defs"]
    own = {model: schemas[refs[model, "validation"]["$ref"].rpartition("/")[2]] for model in models}
    for schema in schemas.values():
        properties = schema.get("properties", {})
        for hidden in ("plugin_triggers", "plugin_actions"):
            properties.pop(hidden, None)
        if properties.get("job") == {}:
            properties["job"] = refs[Job, "validation"]
    keys = {key: one for key, one in own[Job]["properties"].items() if key not in STORED_JOB_KEYS or key == "overlap"}
    start = {key: own[Entry]["properties"][key] for key in START_KEYS}
    schemas["NewRun"] = {"type": "object", "properties": keys | start, "examples": [{"shell": "echo hello"}]}
    paths: Schema = {}
    for name, operation in OPERATIONS.items():
        method, path = operation.route.split()
        paths.setdefault(API + path, {})[method.lower()] = _described(name, operation, own[shapes[name]])
    _add_what_only_http_has(paths)
    return paths, schemas | NOUNS


def _described(name: str, operation: Operation, request: Schema) -> Schema:
    method, path = operation.route.split()
    rest, required = dict(request.get("properties", {})), request.get("required", [])
    parameters = [_parameter(key, "path", rest.pop(key), True) for key in re.findall(r"\{(\w+)\}", path)]
    status = "201" if name in (*MAKES_A_RUN, "run.submit") else "200"
    described = {
        "operationId": name,
        "tags": [name.partition(".")[0]],
        "description": f"{inspect.getdoc(operation.handler) or ''}\n\nNeeds the role {operation.role}.".lstrip(),
        "parameters": parameters,
        "responses": {status: _reply(REPLIES.get(name, {})), "default": _PROBLEM},
    }
    if method in ("GET", "DELETE"):
        if "maximum" in rest.get("limit", {}):
            rest["limit"] = rest["limit"] | {"maximum": min(rest["limit"]["maximum"], MAX_PAGE)}
        parameters += [_parameter(key, "query", schema, key in required) for key, schema in rest.items()]
    elif rest:
        needed = [key for key in required if key in rest]
        body = {"type": "object", "properties": rest, "required": needed, "additionalProperties": False}
        described["requestBody"] = _body(body, bool(needed))
    if operation.access not in (None, Access.READ):
        parameters.append(_KEY)
    return described


def _add_what_only_http_has(paths: Schema) -> None:
    submit = paths[f"{API}/runs"]["post"]
    submit |= {"requestBody": _body(ref("NewRun")), "description": "Stores a run. Needs the role author."}
    paths[f"{API}/runs/bulk"] = {
        "post": submit
        | {
            "operationId": "run.submit_many",
            "description": "Stores all the runs or none. Needs the role author.",
            "requestBody": _body(list_of(ref("NewRun"))),
            "responses": {"201": _reply(record(ids=list_of(NUMBER))), "default": _PROBLEM},
        }
    }
    log = paths[f"{API}/runs/{{id}}/log"]["get"]
    log["description"] = "One attempt's output (the last, by default), or that of a group's steps."
    log["parameters"].append(_parameter("Range", "header", TEXT, False))
    log["responses"] |= dict.fromkeys(("200", "206"), _reply(TEXT, "text/plain"))
    events = paths[f"{API}/events"]["get"]
    events["description"] = "A stream of changes or, with `limit` or `Accept: application/json`, one page of them."
    events["parameters"].append(_parameter("Last-Event-ID", "header", NUMBER, False))
    events["responses"]["200"]["content"]["text/event-stream"] = {"schema": {}}
    delivered = _reply(record(id={"type": ["integer", "null"]}, duplicate=FLAG))
    signed = ("webhook-id", "webhook-timestamp", "webhook-signature", "X-Hub-Signature-256")
    paths[f"{API}/jobs/{{name}}/webhook"] = {
        "post": {
            "operationId": "job.webhook",
            "tags": ["job"],
            "description": "Triggers the job, once for each delivery. The signature takes the place of a token.",
            "security": [],
            "parameters": [
                _parameter("name", "path", TEXT, True),
                *(_parameter(header, "header", TEXT, False) for header in signed),
            ],
            "requestBody": _body({}, False),
            "responses": {"201": delivered, "200": delivered, "default": _PROBLEM},
        }
    }


def _parameter(name: str, place: str, schema: Schema, required: bool) -> Schema:
    choices = [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]  # a URL cannot say null
    return {"name": name, "in": place, "required": required, "schema": choices[0] if len(choices) == 1 else schema}


def _body(schema: Schema, required: bool = True) -> Schema:
    return {"required": required, "content": {"application/json": {"schema": schema}}}


def _reply(schema: Schema, media_type: str = "application/json") -> dict[str, Any]:
    return {"description": "Done.", "content": {media_type: {"schema": schema}}}
