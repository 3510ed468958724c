"""SEARCH, GET and COUNT."""

import re
from collections.abc import Callable
from typing import Any

from tockd.dialects.calling import Condition, has
from tockd.dialects.sushee.criteria import conditions_of, number
from tockd.dialects.sushee.dates import spell
from tockd.dialects.sushee.markup import attributes, children, embedded, name_of, tag
from tockd.dialects.sushee.objects import MAX_ROWS, XML_FIELDS, Field, Kind, Row
from tockd.dialects.sushee.session import Session
from tockd.dialects.xml_text import Element, escape
from tockd.wire.errors import Invalid

MODIFIERS = ("SORT", "PAGINATE", "SLICE", "RANDOM", "RETURN")
MAX_RESPONSE_BYTES = 2**20

Results = tuple[dict[str, object], str]

_STATUS_LINES = re.compile(r"(?:GET \S+: 30[12378].*\n(?=GET ))*GET \S+: \d{3}.*\n")
_IS_SPECIAL = re.compile("[^\n -%'-;=?-\ud7ff]").search


def count(session: Session, kind: Kind, subject: Element, modifiers: list[Element]) -> Results:
    _, total = kind.select(session, conditions_of(session, kind, subject), (), limit=0)
    return {"totalCount": total, "hits": total}, ""


def get(session: Session, kind: Kind, subject: Element, modifiers: list[Element]) -> Results:
    children(subject, ())
    if not (given := attributes(subject, "id").get("id", "").strip()):
        raise subject.fault(f"GET wants an ID on {kind.name}")
    try:
        where = has("id", "in", [number(one) for one in given.strip(",").split(",")])
    except ValueError:
        where = has(kind.field("DENOMINATION", subject).source, "=", given) | {"ignore_case": True}
    return _results(session, kind, [where], modifiers)


def search(session: Session, kind: Kind, subject: Element, modifiers: list[Element]) -> Results:
    return _results(session, kind, conditions_of(session, kind, subject), modifiers)


def _results(session: Session, kind: Kind, where: list[Condition], modifiers: list[Element]) -> Results:
    by_name = {name: [one for one in modifiers if name_of(one) == name] for name in MODIFIERS}
    windows = by_name["PAGINATE"] + by_name["SLICE"] + by_name["RANDOM"]
    if len(windows) > 1:
        raise windows[1].fault(f"{windows[1].tag} cannot stand beside {windows[0].tag}")
    if by_name["RANDOM"] and by_name["SORT"]:
        raise windows[0].fault("RANDOM cannot stand beside SORT")
    fields = _returned(kind, by_name["RETURN"])
    order = [{}] if by_name["RANDOM"] else [key for sort in by_name["SORT"] for key in _order(kind, sort)]
    offset, limit = _window(session, kind, where, windows[0]) if windows else (0, MAX_ROWS)
    more: dict[str, Any] = {"order": order, "offset": offset, "limit": limit}
    if any(field.kind == "response" for field in fields):
        more["log_bytes"] = MAX_RESPONSE_BYTES
    rows, total = kind.select(session, where, (name for field in fields for name in _columns(kind, field)), **more)
    if not windows and total > len(rows):
        raise Invalid(f"{total:,} match, and one reply holds at most {MAX_ROWS:,}; use PAGINATE")
    told: dict[str, object] = {"hits": len(rows) if by_name["RANDOM"] else total}
    if by_name["PAGINATE"]:
        page, pages = offset // limit + 1, _pages(total, limit)
        told |= {"page": page, "pages": pages, "last-page": str(page >= pages).lower()}
    writers = [_writer(session, kind, field) for field in fields]

    def written(row: Row) -> str:
        if not writers:
            return f'\n    <{kind.name} ID="{row["id"]}"/>'
        return (
            f'\n    <{kind.name} ID="{row["id"]}"><INFO>{"".join([one(row) for one in writers])}</INFO></{kind.name}>'
        )

    return told, "".join([session.counted(written(row)) for row in rows]) + "\n  " * bool(rows)


def _returned(kind: Kind, returns: list[Element]) -> list[Field]:
    if not returns:
        return list(kind.fields.values())
    names: set[str] = set()
    for part in (part for one in returns for part in children(one, ("INFO", "NOTHING"))):
        if name_of(part) == "INFO":
            names.update(["ID"], map(name_of, children(part, kind.fields, f"the {kind.name} field")))
            names.update(() if len(part) else kind.fields)
    return [field for field in kind.fields.values() if field.name in names]


def _order(kind: Kind, sort: Element) -> list[dict[str, Any]]:
    given = attributes(sort, "select", "order")
    field = kind.field(given.get("select", "").strip().upper().removeprefix("INFO/").removeprefix("@"), sort)
    descending = given.get("order", "").strip().lower() == "descending"
    if field.kind == "response":
        raise sort.fault("RESPONSE is the run's log, by which nothing can be sorted")
    if field.kind == "status":
        return [{"holds": meaning, "descending": not descending} for meaning in kind.statuses.values()]
    return [{"field": field.source, "descending": descending, "numeric": field.kind == "number", "ignore_case": True}]


def _window(session: Session, kind: Kind, where: list[Condition], element: Element) -> tuple[int, int]:
    """The offset and the limit."""
    names = {"PAGINATE": ("display", "page"), "SLICE": ("start", "end"), "RANDOM": ("display",)}[name_of(element)]
    given = {name: value.strip().lower() for name, value in attributes(element, *names).items()}

    def counted(name: str, least: int, most: int, default: str = "") -> int:
        text = given.get(name) or default
        if not (text.isascii() and text.isdigit() and len(text) < 12 and least <= int(text) <= most):
            raise element.fault(f'{element.tag} wants {name} from {least:,} to {most:,}; got "{text[:60]}"')
        return int(text)

    if name_of(element) == "SLICE":
        start = counted("start", 1, 10**9, "1")
        return start - 1, counted("end", start, start + MAX_ROWS - 1) - start + 1
    display = counted("display", 1, MAX_ROWS)
    if given.get("page") == "last":
        return (_pages(kind.select(session, where, (), limit=0)[1], display) - 1) * display, display
    return 0 if given.get("page") == "first" else (counted("page", 1, 10**9, "1") - 1) * display, display


def _pages(total: int, display: int) -> int:
    return max(1, -(-total // display))


def _columns(kind: Kind, field: Field) -> tuple[str, ...]:
    if field.kind == "response":
        return ("meta", "error", "ended_at")
    return kind.status_columns if field.kind == "status" else (field.column or "meta",)


def _writer(session: Session, kind: Kind, field: Field) -> Callable[[Row], str]:
    """Chosen once for each field, since a reply may have two million of them."""
    name, column, default = field.name, field.column, field.default
    start, end, empty = f"<{name}>", f"</{name}>", f"<{name}/>"

    def text(row: Row) -> str:
        value = row[column] if column else row["meta"].get(name, default)
        if value is None or value == "":
            return empty
        if _IS_SPECIAL(value := str(value)):
            is_xml = not column and name in str(row["meta"].get(XML_FIELDS))
            value = embedded(value, is_document=False) if is_xml else escape(value)
        return f"{start}{value}{end}"

    if field.kind == "date":
        zone, key = session.zone, field.source
        return lambda row: empty if row[key] is None else f"{start}{spell(row[key], zone)}{end}"
    if field.kind == "status":
        return lambda row: f"{start}{kind.status_of(row)}{end}"
    return _response if field.kind == "response" else text


def _response(row: Row) -> str:
    if row["ended_at"] is None:
        return "<RESPONSE/>"
    text, error = row["log"], row["error"]
    cut = "true" if len(text.encode()) >= MAX_RESPONSE_BYTES else None
    if error and row["meta"].get("TYPE") != "shell":
        text = text.removesuffix("\n").removesuffix(error)
    if row["meta"].get("TYPE") == "url" and (lines := _STATUS_LINES.match(text)):
        text = text[lines.end() :].removesuffix("\n")
    elif error and not text.strip():
        return tag("RESPONSE", {}, tag("ERROR", {}, escape(error)))
    return tag("RESPONSE", {"cut": cut}, embedded(text, is_document=True))
