"""The settings of each kind of action."""

import re
import shlex
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tockd.model.fields import FilledText, PositiveDuration, Ranges, Shape, Text
from tockd.model.problems import Misplaced

_HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def _function_name(text: str) -> str:
    module, colon, function = text.partition(":")
    if not (colon and all(module.split(".")) and all(part.isidentifier() for part in function.split("."))):
        raise ValueError(f'wants "module:function"; got "{text}"')
    return text


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _names_a_program(words: list[str]) -> list[str]:
    if not words[0]:
        raise ValueError("its first word, the program, is empty")
    return words


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('wants an address that starts with "http://" or "https://" and names a host')
    return text


def _http_token(text: str) -> str:
    if not _HTTP_TOKEN.fullmatch(text):
        raise ValueError(f'"{text}" holds a character that HTTP does not allow here')
    return text


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise ValueError("holds a line break")
    return text


FunctionName = Annotated[Text, AfterValidator(_function_name)]
Arguments = Annotated[list[Text], Field(min_length=1), AfterValidator(_names_a_program)]
Interpreter = Annotated[Arguments, BeforeValidator(_words)]
HttpToken = Annotated[str, AfterValidator(_http_token)]
OneLine = Annotated[Text, AfterValidator(_one_line)]


class Script(Shape):
    """A script's text, copied from its file when the job was stored."""

    file: Text
    text: Text

    @model_validator(mode="before")
    @classmethod
    def _copied(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError("the scheduler does not read the caller's files: send {file, text}")
        return value


class Http(Shape):
    url: Annotated[FilledText, AfterValidator(_url)]
    method: Annotated[HttpToken, AfterValidator(str.upper)] | None = None
    headers: dict[HttpToken, OneLine] = Field(default_factory=dict)
    query: dict[str, Text] = Field(default_factory=dict)
    json_body: Any = Field(None, alias="json")
    form: dict[str, Text] | None = None
    body: Text | None = None
    expect: Ranges = Field(default_factory=lambda: [(200, 299)])
    timeout: PositiveDuration = 300
    ca_file: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if len(self._bodies) > 1:
            raise Misplaced(f'a request has one body, and "{self._bodies[0]}" is given too', self._bodies[1])
        return self

    @property
    def _bodies(self) -> list[str]:
        given = {"json": self.json_body, "form": self.form, "body": self.body}
        return [key for key, value in given.items() if value is not None]

    def request(self) -> dict[str, Any]:
        return {**dict(self), "json": self.json_body, "method": self.method or ("POST" if self._bodies else "GET")}
