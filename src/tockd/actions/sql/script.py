"""Splits a script into statements and finds the `:name` placeholders in each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tockd.wire.failure import ActionFailed

_COMMENT_EDGE = re.compile(r"/\*|\*/")
_QUERY_VERBS = ("select", "values", "table", "with")
_CHANGING_WORDS = {"insert", "update", "delete", "merge", "into"}
_ROUTINES = {"trigger", "procedure", "function"}


@dataclass(frozen=True)
class Placeholder:
    name: str
    membership: str = ""
    """`in` or `not in` where it follows that operator, which it then stands for too, brackets and all."""


@dataclass(frozen=True)
class Statement:
    number: int
    line: int
    parts: list[str | Placeholder]
    words: list[str]
    """Keywords and unquoted names, in lower case."""

    def __str__(self) -> str:
        return f"statement {self.number} (line {self.line})"

    @property
    def verb(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def is_query(self) -> bool:
        """It gives rows and changes none, so a cursor can be declared for it."""
        return self.verb in _QUERY_VERBS and not any(
            word in _CHANGING_WORDS and before not in ("for", "key") for before, word in pairwise(self.words)
        )


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def split(script: str, dialect: str) -> list[Statement]:
    script = script.removeprefix("\ufeff")
    statements: list[Statement] = []
    line, counted = 1, 0
    for number, tokens in enumerate(_group(tokens_of(script, dialect), dialect), 1):
        line += script.count("\n", counted, tokens[0].start)
        counted = tokens[0].start
        words = [token.text for token in tokens if token.kind == "word"]
        statements.append(Statement(number, line, _parts(script, tokens), words))
    return statements


@cache
def _token_pattern(dialect: str) -> re.Pattern[str]:
    comment, quoted, openers = r"--[^\r\n]*", [r"'(?:[^']++|'')*+'", r'"(?:[^"]++|"")*+"'], "['\"]"
    if dialect == "postgresql":
        quoted += [r"[eE]'(?:[^'\\]++|\\.|'')*+'", r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"]
        openers += r"|[eE]'|\$(?:[^\W\d]\w*)?\$"
    elif dialect in ("mysql", "mariadb"):
        comment += r"|#[^\r\n]*"
        quoted = [r"'(?:[^'\\]++|\\.)*+'", r'"(?:[^"\\]++|\\.)*+"', r"`[^`]*`"]
    elif dialect in ("sqlite", "mssql"):
        quoted += [r"`[^`]*`", r"\[[^\]]*\]"]
        openers += r"|[`\[]"
    return re.compile(
        rf"(?P<blank>\s+|{comment})|(?P<comment>/\*)|(?P<quoted>{'|'.join(quoted)})|(?P<unclosed>{openers})"
        r"""|(?P<word>\w[\w$]*)|(?P<placeholder>(?<![\w'"]):[^\W\d]\w*)|(?P<mark>::|.)""",
        re.DOTALL,
    )


def tokens_of(script: str, dialect: str) -> Iterator[_Token]:
    """Everything but blanks and comments."""
    pattern = _token_pattern(dialect)
    position = 0
    while match := pattern.match(script, position):
        kind, start, position = str(match.lastgroup), match.start(), match.end()
        if kind == "comment":
            position = _end_of_comment(script, start, nests=dialect in ("postgresql", "mssql"))
        elif kind == "unclosed":
            raise _never_closed(script, start, match[0])
        elif kind != "blank":
            yield _Token(kind, match[0].lower() if kind == "word" else match[0], start, position)


def _end_of_comment(script: str, start: int, nests: bool) -> int:
    if nests:
        depth = 0
        for edge in _COMMENT_EDGE.finditer(script, start):
            depth += 1 if edge[0] == "/*" else -1
            if depth == 0:
                return edge.end()
    elif (end := script.find("*/", start + 2)) >= 0:
        return end + 2
    raise _never_closed(script, start, "/*")


def _never_closed(script: str, start: int, opener: str) -> ActionFailed:
    line = script.count("\n", 0, start) + 1
    return ActionFailed(f"the {opener} on line {line} of the SQL is never closed")


def _group(tokens: Iterator[_Token], dialect: str) -> Iterator[list[_Token]]:
    current: list[_Token] = []
    depth, in_body = 0, False
    for token in tokens:
        if token.text == ";" and depth <= 0 and not in_body:
            if current:
                yield current
            current, depth = [], 0
            continue
        current.append(token)
        depth += (token.text == "(") - (token.text == ")")
        if in_body:
            # The END of a CASE never follows a semicolon.
            in_body = not (token.text == "end" and current[-2].text in (";", "atomic"))
        elif token.text in ("begin", "atomic") and depth == 0:
            in_body = _opens_body(current, dialect)
    if current:
        yield current


def _opens_body(tokens: list[_Token], dialect: str) -> bool:
    if tokens[0].text != "create" or not any(token.text in _ROUTINES for token in tokens[1:4]):
        return False
    if dialect == "postgresql":
        return (tokens[-2].text, tokens[-1].text) == ("begin", "atomic")
    return tokens[-1].text == "begin"


def _parts(script: str, tokens: list[_Token]) -> list[str | Placeholder]:
    parts: list[str | Placeholder] = []
    position = tokens[0].start
    in_subscript = [False]
    for index, token in enumerate(tokens):
        before = tokens[index - 1] if index else token
        if token.text == "(":
            in_subscript.append(False)
        elif token.text == "[":
            in_subscript.append(before.text != "array" and _ends_operand(before))
        elif token.text in (")", "]") and len(in_subscript) > 1:
            in_subscript.pop()
        elif token.kind == "placeholder":
            if in_subscript[-1] and (before.text == "[" or _ends_operand(before)):
                continue  # the upper bound of a slice
            first, last, membership = _extent(tokens, index)
            parts += [script[position : tokens[first].start], Placeholder(token.text[1:], membership)]
            position = tokens[last].end
    return [*parts, script[position : tokens[-1].end]]


def _ends_operand(token: _Token) -> bool:
    return token.kind != "mark" or token.text in (")", "]")


def _extent(tokens: list[_Token], index: int) -> tuple[int, int, str]:
    """The first and last token that a placeholder replaces, and the membership operator among them."""

    def text(at: int) -> str:
        return tokens[at].text if 0 <= at < len(tokens) else ""

    brackets = int((text(index - 1), text(index + 1)) == ("(", ")"))
    operator = index - 1 - brackets
    if text(operator) != "in" or (not brackets and text(operator - 3) == "position"):
        return index, index, ""
    if text(operator - 1) == "not":
        return operator - 1, index + brackets, "not in"
    return operator, index + brackets, "in"
