"""Hooks. Each delivery is an ordinary run, so a hook is only a short way to write a small job."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from tockd.model.fields import FilledText, Shape, as_list
from tockd.model.problems import Misplaced

Event = Literal["started", "succeeded", "failed", "timed_out", "recovered", "late", "missed", "stranded"]

HOOK_QUEUE = "hooks"
_KINDS = ("http", "mail", "shell", "notify", "terminal", "trigger")
_BEFORE_OUTPUT = ("started", "late", "missed")
_FILE_KEYS = {"attach", "html_file", "ca_file"}
# With growing delays, twelve retries span over an hour.
_DEFAULTS = {"queue": HOOK_QUEUE, "priority": 1000, "on_lost": "retry", "retry": 12, "timeout": "10m"}


def _terminal(value: Any) -> bool | str:
    if str(value).lower() == "true":
        return True
    if not (isinstance(value, str) and value.startswith("/dev/")):
        raise ValueError('wants true, or one terminal such as "/dev/pts/3"')
    return value


class Hook(Shape):
    on: Annotated[list[Event], Field(min_length=1), BeforeValidator(as_list)]
    http: Any = None
    mail: Any = None
    shell: FilledText | None = None
    notify: FilledText | None = None
    terminal: Annotated[bool | str, PlainValidator(_terminal)] | None = None
    trigger: Any = None
    output: Literal["include", "required"] | None = None
    secret: FilledText | None = None  # signs an `http` hook, in place of the site's own key
    env: dict[str, Any] | None = None
    retry: Any = None
    timeout: Any = None

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def job_to_start(self) -> str | None:
        name: str | None = self.trigger.get("job") if isinstance(self.trigger, dict) else self.trigger
        return name

    @property
    def reads_files(self) -> bool:
        given = self.http or self.mail
        return bool(self.shell) or (isinstance(given, dict) and not _FILE_KEYS.isdisjoint(given))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(given) != 1:
            raise ValueError(f"wants exactly one of {', '.join(_KINDS)}")
        if self.secret and self.http is None:
            raise Misplaced('has a meaning only with "http"', "secret")
        if self.output == "required" and (early := [event for event in self.on if event in _BEFORE_OUTPUT]):
            raise Misplaced(f'"required" would never be met on "{early[0]}", when there is no output', "output")
        return self

    def as_job(self) -> dict[str, Any]:
        """The event is the run's trigger data."""
        own = {key: value for key in ("env", "retry", "timeout") if (value := getattr(self, key)) is not None}
        return _DEFAULTS | self._action() | own

    def _action(self) -> dict[str, Any]:
        if self.http is not None:
            request = self.http if isinstance(self.http, dict) else {"url": self.http}
            has_body = any(key in request for key in ("json", "form", "body"))
            body = {} if has_body else {"json": "{{ trigger }}"}
            return {"http": {"timeout": "1m", **body, **request, "sign": self.secret or True}}
        if self.mail is not None:
            mail = self.mail if isinstance(self.mail, dict) else {"to": self.mail}
            return {"mail": {"subject": "{{ trigger.title }}", "text": "{{ trigger.text }}", **mail}}
        if self.notify is not None:
            told = {"url": self.notify, **{key: f"{{{{ trigger.{key} }}}}" for key in ("event", "title", "text")}}
            return {"python": "tockd.actions.notify:send", "kwargs": told}
        if self.terminal:
            told = {"text": "{{ trigger.text }}"} | (
                {"device": self.terminal} if isinstance(self.terminal, str) else {}
            )
            return {"python": "tockd.actions.terminal:write", "kwargs": told}
        if self.trigger is not None:
            trigger = self.trigger if isinstance(self.trigger, dict) else {"job": self.trigger}
            return {"trigger": {"wait": False, **trigger}}
        return {"shell": self.shell}


Hooks = Annotated[list[Hook], BeforeValidator(as_list)]
