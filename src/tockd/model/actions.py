"""The settings of each kind of action."""

import re
import shlex
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tockd.model import plugins
from tockd.model.fields import FilledText, Name, PositiveDuration, Ranges, Shape, Text, VariableName, as_list
from tockd.model.problems import Misplaced
from tockd.wire.errors import did_you_mean

_FORMATS = ("html", "xlsx", "csv", "json")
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


def _known_format(name: str) -> str:
    if name.lower() in _FORMATS:
        return name.lower()
    if name not in (known := [*_FORMATS, *plugins.installed(plugins.CONVERTERS)]):
        raise ValueError(f'wants one of {", ".join(known)}; got "{name}"{did_you_mean(name, known)}')
    return name


def _url(text: str) -> str:
    if re.match(r"\{\{\s*secrets\b", text):
        return text
    parts = urlsplit(re.sub(r"\{\{.*?\}\}", "1", text))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('wants an address that starts with "http://" or "https://" and names a host')
    return text


def _http_token(text: str) -> str:
    if not _HTTP_TOKEN.fullmatch(text):
        raise ValueError(f'"{text}" holds a character that HTTP does not allow here')
    return text


def _true_or_secret(value: Any) -> Any:
    return {"true": True, "false": None}.get(str(value).lower(), value)


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise ValueError("holds a line break")
    return text


FunctionName = Annotated[Text, AfterValidator(_function_name)]
Arguments = Annotated[list[Text], Field(min_length=1), AfterValidator(_names_a_program)]
Interpreter = Annotated[Arguments, BeforeValidator(_words)]
HttpToken = Annotated[str, AfterValidator(_http_token)]
Several = Annotated[list[Text], BeforeValidator(as_list)]
OneLine = Annotated[Text, AfterValidator(_one_line)]


class Script(Shape):
    """A file's text, copied when the job was stored."""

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
    sign: Annotated[Literal[True] | str | None, BeforeValidator(_true_or_secret)] = None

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


class Query(Shape):
    db: FilledText | None = None
    query: FilledText | None = None
    params: dict[VariableName, Any] = Field(default_factory=dict)
    identifiers: dict[VariableName, FilledText] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_its_database(self) -> Self:
        if self.query and not self.db:
            raise Misplaced("is required", "db")
        if self.db and "{{" in self.db:
            raise Misplaced("a connection is never a template", "db")
        return self


class Sql(Query):
    file: Script | None = None
    format: Annotated[Name, AfterValidator(_known_format)] | None = None
    to: FilledText | None = None
    css: Script | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    transaction: bool = True

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        if (self.query is None) == (self.file is None):
            raise ValueError('wants either "query" or "file"')
        if not self.db:
            raise Misplaced("is required", "db")
        return self


class Mail(Shape):
    to: Several = Field(default_factory=list)
    cc: Several = Field(default_factory=list)
    bcc: Several = Field(default_factory=list)
    from_: Text | None = Field(None, alias="from")
    reply_to: Text | None = None
    subject: Text = ""
    text: Text | None = None
    html: Text | None = None
    html_file: FilledText | None = None
    attach: Several = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_recipient(self) -> Self:
        if not (self.to or self.cc or self.bcc):
            raise Misplaced("is required", "to")
        return self


class Trigger(Shape):
    job: Name
    params: dict[VariableName, Text] = Field(default_factory=dict)
    wait: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"job": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _named_outright(self) -> Self:
        if "{{" in self.job:
            raise Misplaced("a job's name is never a template", "job")
        return self


class Approve(Shape):
    message: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_message(cls, value: Any) -> Any:
        if value in (False, "false"):
            raise ValueError('wants true, or the question to ask; to make it optional, use "when"')
        return {} if value in (True, "true") else {"message": value} if isinstance(value, str) else value
