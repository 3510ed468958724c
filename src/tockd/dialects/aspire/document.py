"""A batch's report as Aspire's `<job><doc>` document."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from tockd.dialects.xml_text import cdata, escape, quote

_ELEMENT_NAME = re.compile(r"(?!(?:messages|jobs|field)\Z|(?i:xml))[A-Za-z_][A-Za-z0-9_.-]*")
_BAD_ENDS = ("failed", "aborted", "cancelled")

View = dict[str, Any]


def write_document(batch: View, pages: Iterable[list[View]], output: BinaryIO) -> None:
    """Members come oldest first and are listed newest first, so their pages wait in a file."""
    with tempfile.TemporaryFile() as spool:
        spans = [(spool.tell(), spool.write("".join(map(_member, reversed(page))).encode())) for page in pages]
        output.write(b"<job>\n  <doc>\n    <jobs>\n")
        for start, size in reversed(spans):
            spool.seek(start)
            output.write(spool.read(size))
    own = [*_fields(batch["data"]), *(_messages(batch["messages"]) or ["<messages/>"])]
    output.write(f"    </jobs>\n{_indented(own, 4)}  </doc>\n</job>\n".encode())


def _member(member: View) -> str:
    state, messages = member["state"], member["messages"]
    if state in _BAD_ENDS and not any(message["level"] == "error" for message in messages):
        # An error is the document's only sign that a member did not succeed.
        messages = [*messages, {"level": "error", "code": state, "text": f"the run ended as {state}", "trace": None}]
    opening = f"      <job id={quote(member['key'] or str(member['id']))}"
    if state not in ("succeeded", *_BAD_ENDS):
        opening += f' state="{state}"'
    if not (member["data"] or messages):
        return f"{opening}/>\n"
    return f"{opening}>\n{_indented([*_fields(member['data']), *_messages(messages)], 8)}      </job>\n"


def _indented(lines: list[str], depth: int) -> str:
    return "".join(f"{' ' * depth}{line}\n" for line in lines)


def _fields(data: dict[str, Any]) -> Iterator[str]:
    for name, value in data.items():
        tag, attribute = (name, "") if _ELEMENT_NAME.fullmatch(name) else ("field", f" name={quote(name)}")
        for item in value if isinstance(value, list) and value else [value]:
            yield f"<{tag}{attribute}>{_content(item)}</{tag}>"


def _content(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(_fields(value))
    return "" if value in (None, []) else escape(value if isinstance(value, str) else json.dumps(value))


def _messages(messages: list[View]) -> list[str]:
    lines = []
    for message in messages:
        if message["level"] == "error":
            lines += [
                f"  <error code={quote(message['code'] or 'error')}>",
                f"    <message>{cdata(message['text'])}</message>",
                f"    <trace>{cdata(message['trace'] or '')}</trace>",
                "  </error>",
            ]
        else:
            lines.append(f"  <message type={quote(message['level'])}>{escape(message['text'])}</message>")
    return ["<messages>", *lines, "</messages>"] if lines else []
