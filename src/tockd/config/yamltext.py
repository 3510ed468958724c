"""The one reader of YAML and JSON files. Scalars stay as written, and every value knows its line."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yaml import CBaseLoader, MarkedYAMLError, events, parse

from tockd.config.yamltree import MAX_DEPTH, Node, Refusal, TreeBuilder, to_data
from tockd.wire.errors import Invalid, describe_problem

MAX_FILE_BYTES = 10 * 2**20

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_NO_BREAK_SPACE = re.compile(r"^[ -]*+(?:[\w-]++:)?\xa0", re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s\[\]{},:"]+')

_VALUE_START = r"""^ *+(?:- ++)*+(?:[\w"'-]++: ++)?"""
_HINTS = [
    (re.compile(pattern), hint)
    for pattern, hint in [
        (r"^```", "remove the Markdown fence"),
        (r"^ *\t", "indent with spaces, not tabs"),
        (r"(?:^|[-:,\[]) *+\{\{", 'put a value that starts with {{ in quotes: "{{ x }}"'),
        (_VALUE_START + r"\*[ /]", 'put a value that starts with * in quotes: "*/5 * * * *"'),
        (_VALUE_START + r"(?:[@%`]|![ \w]|\*\W|\[ .* \] *[&|;])", "put the whole value in quotes"),
        (_VALUE_START + r"""(?:"[^"]*+"|'[^']*+') *+[^\s:#,]""", "put the whole value in one pair of quotes"),
        (r'^[^"]*"[^"]*\\[^"\\nt]', "a backslash in double quotes starts an escape, so write it twice"),
        (r"""^ *+(?:- ++)*+[\w-]++: ++[^"'{\[].*: """, 'put a value that holds ": " in quotes'),
    ]
]


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    _root: Node = field(repr=False)

    def line_of(self, key_path: Sequence[str | int]) -> int:
        """The line of the deepest part of the path that exists."""
        node = self._root
        for part in key_path:
            if isinstance(node.value, dict) and isinstance(part, str) and part in node.value:
                node = node.value[part]
                continue
            if not (isinstance(node.value, list) and isinstance(part, int) and 0 <= part < len(node.value)):
                break
            node = node.value[part]
        return node.line

    def locate(self, error: Invalid) -> Invalid:
        """The same error, with the file and line before each problem."""
        problems = error.problems or [((), str(error))]
        lines = (f"{self.path}:{self.line_of(keys)}: {describe_problem(keys, text)}" for keys, text in problems)
        return Invalid("\n".join(lines), problems)

    def split(self) -> list[Document]:
        """A document for each item if this one is a list, or else just this one."""
        if not isinstance(self._root.value, list):
            return [self]
        return [Document(self.path, data, node) for data, node in zip(self.data, self._root.value, strict=True)]


def read_documents(path: Path) -> list[Document]:
    """The file's documents, leaving out empty ones. Anything wrong with the file raises Invalid."""
    try:
        text = _read_text(path)
        builder = TreeBuilder()
        if _is_json(path, text):
            _parse_json(text, builder)
        else:
            _parse_yaml(text, builder)
        documents = [Document(path, to_data(root), root) for root in builder.roots]
    except Refusal as refusal:
        raise file_error(f"{path}:{refusal.line}", refusal.cause) from None
    return [document for document in documents if document.data is not None]


def file_error(place: Path | str, cause: str) -> Invalid:
    """A problem that lies under no key."""
    return Invalid(f"{place}: {cause}", [((), cause)])


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except IsADirectoryError:
        raise file_error(path, "this is a folder, not a file") from None
    except OSError as error:
        raise file_error(path, f"cannot read the file: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise file_error(path, f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(line, f"the byte 0x{error.object[error.start]:02x} is not UTF-8; save as UTF-8") from None


def _is_json(path: Path, text: str) -> bool:
    """Whether this is valid JSON, which a file named .json has to be."""
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        pass  # valid as far as the builder will read before it refuses the depth
    except json.JSONDecodeError as error:
        if path.suffix.lower() != ".json" or not text.strip():
            return False
        raise Refusal(error.lineno, f"not valid JSON: {_json_cause(error)} at column {error.colno}") from None
    return True


def _json_cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "it allows no comments, and one starts"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return "it allows no comma before the closing bracket"
    return error.msg.removesuffix(" at")


def _parse_json(text: str, builder: TreeBuilder) -> None:
    """The json module has checked the syntax, but it keeps no lines."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "[{":
            builder.open([] if token == "[" else {}, line)
        elif token in "]}":
            builder.close()
        elif token[0] == '"':
            builder.scalar(_whole_characters(json.loads(token), line) if "\\" in token else token[1:-1], line, False)
        else:
            builder.scalar(token, line, True)


def _parse_yaml(text: str, builder: TreeBuilder) -> None:
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Refusal(line, f"the control character U+{ord(found[0]):04X} is not allowed; save as plain UTF-8 text")
    try:
        for event in parse(text, CBaseLoader):
            _feed(event, builder)
    except Refusal as refusal:
        raise Refusal(refusal.line, refusal.cause + _hint(text, refusal.line)) from None
    except MarkedYAMLError as error:
        raise _syntax_refusal(error, text) from None


def _feed(event: Any, builder: TreeBuilder) -> None:
    line = event.start_mark.line + 1
    if getattr(event, "tag", None) is not None:
        raise Refusal(line, f'YAML tags such as "{event.tag:.100}" are not supported')
    if isinstance(event, events.ScalarEvent):
        builder.scalar(event.value, line, not event.style, event.anchor)
    elif isinstance(event, events.CollectionStartEvent):
        builder.open({} if isinstance(event, events.MappingStartEvent) else [], line, event.anchor)
    elif isinstance(event, events.CollectionEndEvent):
        builder.close()
    elif isinstance(event, events.AliasEvent):
        builder.alias(str(event.anchor), line)


def _whole_characters(text: str, line: int) -> str:
    """Join escaped surrogate pairs. Half of one could not be stored or printed."""
    if not _SURROGATE.search(text):
        return text
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise Refusal(line, "a \\u escape gives only half of a surrogate pair") from None


def _syntax_refusal(error: MarkedYAMLError, text: str) -> Refusal:
    mark: Any = error.problem_mark or error.context_mark
    line = mark.line + 1
    if "nesting depth" in (error.problem or ""):  # the parser's own limit, when it reads ahead
        return Refusal(line, f"nested more than {MAX_DEPTH} levels deep")
    cause = f"not valid YAML: {error.problem or error.context}"
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return Refusal(line, cause + _hint(text, line))


def _hint(text: str, line: int) -> str:
    lines = text.split("\n", line)[:line]
    if found := _NO_BREAK_SPACE.search("\n".join(lines)):
        number = text.count("\n", 0, found.start()) + 1
        return f"; line {number} has a no-break space (U+00A0) in place of a plain one"
    written = lines[-1][:500]
    return next((f"; {hint}" for pattern, hint in _HINTS if pattern.search(written)), "")
