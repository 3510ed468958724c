"""The built-in script `sendmail`, which is told what to send by tags."""

import html
import os

from tockd.dialects.schedule_xml.steps import Step
from tockd.dialects.schedule_xml.surroundings import Report, Surroundings
from tockd.dialects.schedule_xml.tags import Piece, Tag, Value
from tockd.dialects.xml_text import Element

_HEADERS = {"TO": "to", "CC": "cc", "BCC": "bcc", "FROM": "from", "REPLYTO": "reply_to", "SUBJECT": "subject"}


def mail_of(script: Element, where: Surroundings) -> Step:
    """Only tags count here, so that a column that happens to be called `cc` sends nobody a copy."""
    tag = where.tags.of_tag
    mail: Step = {key: value.template for name, key in _HEADERS.items() if (value := tag(name))}
    if not mail.keys() & {"to", "cc", "bcc"}:
        raise script.fault('sendmail needs the tag TO, as in <tag name="TO">@EMAIL</tag>')
    body, table = tag("BODY"), tag("THETABLE")
    report = _report_in(table, where) if table else None
    is_page = bool(table) and (report.sql["format"] == "html" if report else _is_named_as_html(table))
    if table and is_page:
        opening = _style(script, report, where) + (_paragraph(body) if body else [])
        mail |= ({"html": Value.joined(opening).template} if opening else {}) | {"html_file": table.template}
    elif body:
        mail["text"] = body.template
    if files := [file.template for file in (None if is_page else table, tag("ATTACH")) if file and file.pieces]:
        mail["attach"] = files
    return mail


def _report_in(table: Value, where: Surroundings) -> Report | None:
    tag = where.tags.declared["THETABLE"][-1]
    for report in reversed(where.schedule.reports.values()):
        if report.sql.get("to") == table.template or (isinstance(tag, Tag) and tag.file_of == report.step):
            return report
    return None


def _is_named_as_html(table: Value | None) -> bool:
    last = table.pieces[-1] if table and table.pieces else ""
    names = [last] if isinstance(last, str) else last.samples
    return bool(names) and all(name.lower().endswith((".html", ".htm")) for name in names)


def _style(script: Element, report: Report | None, where: Surroundings) -> list[Piece]:
    """It goes into the report's own head where it can, since some mail readers drop a style in the body."""
    if not (tag := where.tags.declared.get("THECSS", (None,))[-1]):
        return []
    if not isinstance(tag, Tag):
        raise script.fault("THECSS is read with the schedule, so it cannot be a variant")
    path = os.path.abspath(where.need(tag.element, tag.text))
    if report and report.sql.setdefault("css", path) == path:
        return []
    return ["<style>", where.text_in(tag.element, tag.text).replace("</", "<\\/"), "</style>"]


def _paragraph(body: Value) -> list[Piece]:
    escaped = [html.escape(piece).replace("\n", "<br>\n") if isinstance(piece, str) else piece for piece in body.pieces]
    return ["<p>", *escaped, "</p>"]
