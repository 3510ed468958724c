"""Compiles a template or an expression in Jinja's sandbox, and runs it on a budget."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tockd.model.sandbox import access, operators
from tockd.model.sandbox.filters import FILTERS, TESTS
from tockd.model.sandbox.rewriting import GUARD, OUTPUT, Rewriter, hyphen_hint, written_path
from tockd.model.sandbox.values import (
    BUDGET,
    MAX_ITERATIONS,
    Budget,
    Piece,
    TemplateError,
    Unparsable,
    check_size,
    kind_of,
    plain,
    spend,
    to_text,
    truth,
)

MAX_SOURCE = 1024 * 1024
MAX_TOKENS = 20_000
# Jinja turns every line ending into one kind, so a carriage return passes through it as other white space.
_RETURN = "\x1c"


class _Text:
    """Collects what a template writes."""

    def __init__(self, escape: Callable[[str], str], trust_opening: bool, has_returns: bool) -> None:
        self.pieces: list[Piece] = []
        self._escape = escape
        self._trust_opening = trust_opening
        self._has_returns = has_returns
        self._size = 0

    def write(self, text: str) -> None:
        self._add(text.replace(_RETURN, "\r") if self._has_returns else text, is_value=False)

    def show(self, value: Any) -> None:
        text = to_text(value)
        check_size(self._size + len(text))
        if self._trust_opening and not self.pieces:
            self._add(text, is_value=False)
        else:
            self._add(self._escape(text), is_value=True)

    def _add(self, text: str, is_value: bool) -> None:
        self._size += len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
        check_size(self._size)
        self.pieces.append(Piece(text, is_value))


class _Value:
    """Takes the one value that an expression gives."""

    value: Any = None

    def show(self, value: Any) -> None:
        if isinstance(value, str):
            check_size(len(value))
        BUDGET.get().work = Budget.work  # a large list that could be worked out can also be handed over
        self.value = plain(value)


def _iterate(items: Any, work_each: int) -> Any:
    if not isinstance(items, list | tuple | Mapping):
        advice = "; split it with `| lines` or read it with `| fromjson`" * isinstance(items, str)
        raise TemplateError(f"`for` needs a list or a mapping, not {kind_of(items)}{advice}")
    budget = BUDGET.get()
    budget.iterations -= len(items)
    if budget.iterations < 0:
        raise TemplateError(f"the loops run more than {MAX_ITERATIONS:,} times")
    spend(len(items) * work_each)
    return items


def _if_true(value: Any) -> Any:
    spend(characters=len(value) if isinstance(value, str) else 0)
    return value if truth(value) else False


def _range(*bounds: Any) -> list[int]:
    numbers = range(*(int(operators.number(bound, "range()")) for bound in bounds))
    if numbers[MAX_ITERATIONS:]:
        raise TemplateError(f"range() gives at most {MAX_ITERATIONS:,} numbers")
    spend(len(numbers))
    return list(numbers)


_GUARDS: dict[str, Callable[..., Any]] = {
    "calculate": operators.calculate,
    "call": access.call_method,
    "compare": operators.compare,
    "if_true": _if_true,
    "iterate": _iterate,
    "join": operators.join,
    "look_up": access.look_up,
    "percent_format": operators.percent_format,
    "plain": plain,
    "range": _range,
    "repeat": operators.repeat,
    "required": access.required,
    "show": lambda output, value: output.show(value),
    "slice": access.take_slice,
    "write": _Text.write,
}


class _Sandbox(ImmutableSandboxedEnvironment):
    """The overrides serve filters such as `map` and `selectattr`, which name keys, filters and tests in text."""

    def __init__(self) -> None:
        super().__init__(
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            comment_start_string="{\0#",  # no comments, since `${#x}` is shell
            optimized=False,  # folding constants would run them outside any budget
        )
        self.globals = {}
        self.filters = FILTERS | {GUARD + name: guard for name, guard in _GUARDS.items()}
        self.tests = {**TESTS}

    def getitem(self, obj: Any, argument: Any) -> Any:
        return access.look_up(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return access.look_up(obj, attribute)

    def call_filter(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name not in FILTERS:
            raise TemplateError("`map` was given an unknown filter")
        return super().call_filter(name, *arguments, **options)

    def call_test(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name not in TESTS:
            raise TemplateError("`select` or `reject` was given an unknown test")
        return super().call_test(name, *arguments, **options)


_SANDBOX = _Sandbox()


class Program:
    def __init__(self, source: str, tree: nodes.Template, is_expression: bool = False) -> None:
        opening = tree.body[0].nodes if tree.body and isinstance(tree.body[0], nodes.Output) else []
        self.is_one_value = len(tree.body) == len(opening) == 1 and not isinstance(opening[0], nodes.TemplateData)
        self.opening = written_path(opening[0]) if opening else ()  # the value that the text begins with
        if is_expression and not self.is_one_value:
            raise TemplateError("an expression is written without {{ }}, or wholly inside one pair")
        rewriter = Rewriter(source, is_expression)
        guarded = nodes.Template(rewriter.statements(tree.body))
        guarded.set_lineno(1)
        self._template = _SANDBOX.from_string(guarded)
        self.references = frozenset(rewriter.references)
        self._roots = {path[0] for path in self.references}
        self._has_returns = "\r" in source

    def render(self, scope: Mapping[str, Any], escape: Callable[[str], str], trust_opening: bool) -> list[Piece]:
        output = _Text(escape, trust_opening, self._has_returns)
        self._run(scope, output)
        return output.pieces

    def evaluate(self, scope: Mapping[str, Any]) -> Any:
        output = _Value()
        self._run(scope, output)
        return output.value

    def _run(self, scope: Mapping[str, Any], output: _Text | _Value) -> None:
        names = {root: _root(scope, root) for root in self._roots} | {OUTPUT: output}
        token = BUDGET.set(Budget())
        try:
            for _ in self._template.root_render_func(self._template.new_context(names, shared=True)):
                pass
        except TemplateError:
            raise
        except jinja2.UndefinedError as error:
            raise TemplateError(error.message) from None
        except RecursionError:
            raise TemplateError("the data is nested too deeply") from None
        except UnicodeError:
            raise TemplateError("a value is not valid Unicode text") from None
        except (TypeError, ValueError, ArithmeticError):  # Python's own messages quote values
            raise TemplateError("a value does not fit its use, such as a loop's variables or a mapping's key") from None
        finally:
            BUDGET.reset(token)


def _root(scope: Mapping[str, Any], name: str) -> Any:
    try:
        return scope[name]
    except KeyError:
        return access.Missing(lambda: f'there is no "{name}" here')


def template_program(source: str) -> Program:
    with _compiling(source):
        return Program(source, _parser(source.replace("\r", _RETURN)).parse())


@lru_cache(maxsize=4096)
def expression_program(source: str) -> Program:
    source = source.strip()
    with _compiling(source):
        if source.startswith("{{"):
            return Program(source, _parser(source).parse(), is_expression=True)
        parser = _parser(source, "variable")
        expression = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f'unexpected "{parser.stream.current.value}"')
        return Program(source, nodes.Template([nodes.Output([expression])]), is_expression=True)


def _parser(source: str, state: str | None = None) -> Parser:
    if len(source) > MAX_SOURCE:
        raise Unparsable(f"a template can be at most {MAX_SOURCE >> 20} MB")
    for count, (_, kind, _) in enumerate(_SANDBOX.lexer.tokeniter(source, None, state=state)):
        if count > MAX_TOKENS and kind != "data":
            raise Unparsable(f"a template can have at most {MAX_TOKENS:,} words and signs in its tags")
    return Parser(_SANDBOX, source, state=state)


@contextmanager
def _compiling(source: str) -> Iterator[None]:
    try:
        yield
    except TemplateError:
        raise
    except jinja2.TemplateSyntaxError as error:
        line = f" in line {error.lineno}" * ("\n" in source.strip())
        raise Unparsable(f"syntax error{line}: {str(error.message).rstrip('.')}{hyphen_hint(source)}") from None
    except (RecursionError, MemoryError, SyntaxError, ValueError):  # the limits of Python's own compiler
        raise TemplateError("this is nested too deeply, repeats an argument or has too long a number") from None
