"""Templates and expressions, as the rest of tockd uses them. Jinja is imported only once a text needs it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from tockd.model.escaping import ESCAPES, addresses, confined_path, refuse_climbing, without_nul
from tockd.model.sandbox.values import ROOTS, Piece, Row, TemplateError, Unparsable, column_key, truth

if TYPE_CHECKING:
    from tockd.model.sandbox.program import Program

__all__ = [
    "ROOTS",
    "Expression",
    "Row",
    "Template",
    "TemplateError",
    "column_key",
    "compile_template",
    "misplaced_template",
    "truth",
]

Kind = Literal["text", "html", "url", "address", "path", "glob"]


class Expression:
    """`row.n | int > 1`, with or without `{{ }}` around it."""

    def __init__(self, text: str) -> None:
        from tockd.model.sandbox.program import expression_program

        self.text = text
        self._program = expression_program(text)
        self.references = self._program.references

    def evaluate(self, scope: Mapping[str, Any]) -> Any:
        return self._program.evaluate(scope)


class Template:
    def __init__(self, program: Program, kind: Kind) -> None:
        self._program = program
        self._kind = kind
        self._escape = ESCAPES[kind]
        self.references = program.references
        opening = program.opening
        self._opens_with_address = kind == "url" and len(opening) == 2 and opening[0] == "secrets"
        is_step_file = opening[:1] == ("steps",) and opening[2:] == ("file",)
        self._is_own_file = program.is_one_value and (is_step_file or opening == ("trigger", "file"))

    def render(self, scope: Mapping[str, Any]) -> str:
        pieces = self._pieces(scope)
        if self._kind == "url":
            refuse_climbing(pieces)
        elif self._kind == "address":
            return addresses(pieces)
        return "".join([piece.text for piece in pieces])

    def value(self, scope: Mapping[str, Any]) -> Any:
        """The value itself when the text is exactly one `{{ }}`, and otherwise the rendered text."""
        return self._program.evaluate(scope) if self._program.is_one_value else self.render(scope)

    def path(self, scope: Mapping[str, Any], folder: str) -> str:
        """An absolute path, or for a glob a pattern, inside the folder that is written before the first value."""
        if not self._is_own_file:
            return confined_path(self._pieces(scope), self._escape(folder))
        if path := self.render(scope):
            return os.path.join(self._escape(folder), without_nul(path))
        raise TemplateError(f"{'.'.join(self._program.opening)} is empty: there is no file")

    def _pieces(self, scope: Mapping[str, Any]) -> list[Piece]:
        return self._program.render(scope, self._escape, trust_opening=self._opens_with_address)


def compile_template(text: str, kind: Kind = "text") -> Template | None:
    """None means that the text is literal, as docker's `{{.ID}}` is."""
    return _compile(text, kind) if "{{" in text or "{%" in text else None


@lru_cache(maxsize=4096)
def _compile(text: str, kind: Kind) -> Template | None:
    from tockd.model.sandbox.program import template_program

    try:
        return Template(template_program(text), kind)
    except Unparsable:
        if any(_MENTION.search(_QUOTED.sub("", tag)) for tag in _tags(text)):
            raise
        return None


_ROOT = rf"(?<![\w.$])({'|'.join(ROOTS)})\b"
_MENTION = re.compile(_ROOT)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_TAG = re.compile(r"\{\{(?!\{)[-+]?([^{}]*(?:\}\})?)|\{%[-+]?\s*(?:if|elif|for)\b([^{}%]*)")
_READ = re.compile(rf"""{_ROOT}(?:\.([^\W\d]\w*)|\[\s*(?:"([^"\[]*)"|'([^'\[]*)'))""")
_WHOLE = re.compile(rf"\s*{_ROOT}(?:\[[\w.]+\][\w.]*)?\s*(?:\||-?\}}\}})")


def _tags(text: str) -> Iterator[str]:
    """What follows each opening mark. It stops at any brace, so that the whole search is linear."""
    return (found[1] or found[2] or "" for found in _TAG.finditer(text))


def misplaced_template(text: str, language: Literal["shell", "sql"]) -> str | None:
    """Says what to write instead, if shell or SQL text holds a template. Other programs' braces give None."""
    for tag in _tags(text):
        if found := _READ.search(tag) or _WHOLE.match(tag):
            root, *keys = filter(None, found.groups())
            written = "{{ " + " ".join(tag.rstrip("}-")[:200].split()) + " }}"
            key = keys[0] if keys else "value" if root == "row" and "[" not in found[0] else None
            if language == "shell":
                return f"shell text is never a template: instead of {written}, {_in_shell(root, key, written)}"
            return f"SQL text is never a template: instead of {written}, {_in_sql(root, key, written)}"
    return None


def _in_shell(root: str, key: str | None, written: str) -> str:
    if key and root in ("row", "params"):
        return f'write "${"ROW" if root == "row" else "PARAM"}_{column_key(key).upper()}"'
    advice = f"pass it through `env`, as in env: {{NAME: '{written}'}}, and write \"$NAME\""
    return f'write "$TOCKD_DATE", or {advice}' if (root, key) == ("date", None) else advice


def _in_sql(root: str, key: str | None, written: str) -> str:
    if key and root in ("row", "params"):
        return f"write :{key if key.isidentifier() else column_key(key)}, with no quotes around it"
    return f"pass it through the `sql`'s `params`, as in params: {{name: '{written}'}}, and write :name"
