"""Checks a parsed template, notes what it reads, and turns each operation into a call of its guarded form."""

import re
from typing import Any

from jinja2 import nodes

from tockd.model.sandbox.access import METHODS
from tockd.model.sandbox.filters import ACCEPT_MISSING, FILTERS, TESTS
from tockd.model.sandbox.operators import bounded
from tockd.model.sandbox.values import ROOTS, TemplateError
from tockd.wire.errors import did_you_mean

GUARD = "guard "  # the guards are filters, under names that no template can spell
OUTPUT = "tockd_output"
_HYPHENATED = re.compile(rf"(?<![\w.])((?:{'|'.join(ROOTS)})(?:\.\w+)*)\.(\w+(?:-\w+)+)")


def hyphen_hint(source: str, part: str | None = None) -> str:
    for owner, key in _HYPHENATED.findall(source):
        if part is None or part in key.split("-"):
            return f'; a name with a hyphen is written {owner}["{key}"]'
    return ""


def written_path(node: nodes.Node) -> tuple[str, ...]:
    """`("steps", "a")` for `steps.a` and `steps["a"]`; empty for anything but a name and literal keys."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr | nodes.Getitem) and isinstance(key := _written_key(node), str):
        owner = written_path(node.node)
        return (*owner, key) if owner else ()
    return ()


def _written_key(node: nodes.Getattr | nodes.Getitem) -> Any:
    if isinstance(node, nodes.Getattr):
        return node.attr
    return node.arg.value if isinstance(node.arg, nodes.Const) else None


def _guard(name: str, first: nodes.Expr, *rest: Any, options: list[nodes.Keyword] | None = None) -> nodes.Expr:
    arguments = [part if isinstance(part, nodes.Node) else nodes.Const(part) for part in rest]
    return nodes.Filter(first, GUARD + name, arguments, options or [], None, None)


class Rewriter:
    """Builds a new tree from the nodes that it knows, so that anything else is refused."""

    def __init__(self, source: str, is_expression: bool) -> None:
        self.references: set[tuple[str, ...]] = set()
        self._source = source
        self._is_expression = is_expression
        self._loop_names: frozenset[str] = frozenset()

    def statements(self, body: list[nodes.Node]) -> list[nodes.Node]:
        return [new for node in body for new in self._statement(node)]

    def _statement(self, node: nodes.Node) -> list[nodes.Node]:
        match node:
            case nodes.Output():
                return [nodes.ExprStmt(self._output(part)) for part in node.nodes]
            case nodes.If():
                branches = (self.statements(list(part)) for part in (node.body, node.elif_, node.else_))
                return [nodes.If(self._value(node.test), *branches)]
            case nodes.For(recursive=False):
                return [self._loop(node)]
        raise TemplateError("a template can use only {{ }}, and the tags `if`, `for` (not recursive) and `raw`")

    def _output(self, node: nodes.Expr) -> nodes.Expr:
        if isinstance(node, nodes.TemplateData):
            return _guard("write", nodes.Name(OUTPUT, "load"), node.data)
        value = self._condition(node) if self._is_expression else self._value(node)
        return _guard("show", nodes.Name(OUTPUT, "load"), value)

    def _loop(self, node: nodes.For) -> nodes.For:
        size = sum(1 for part in [node.target, node.test, *node.body] if part for _ in part.find_all(nodes.Node))
        names = {name.name for name in [node.target, *node.target.find_all(nodes.Name)] if isinstance(name, nodes.Name)}
        if taken := names & {"loop", "self", OUTPUT}:
            raise TemplateError(f'a loop variable cannot be called "{min(taken)}"')
        items = _guard("iterate", self._value(node.iter), 1 + size // 2)
        otherwise = self.statements(node.else_)
        outer = self._loop_names
        self._loop_names = outer | names
        test = node.test and self._value(node.test)
        self._loop_names |= {"loop"}
        body = self.statements(node.body)
        self._loop_names = outer
        return nodes.For(node.target, items, body, otherwise, test, False)

    def _condition(self, node: nodes.Node) -> nodes.Expr:
        """As `_value`, but the outermost `not`, `and` and `or` read text as `when` does, so "no" is false."""
        match node:
            case nodes.Not():
                return nodes.Not(_guard("if_true", self._condition(node.node)))
            case nodes.And() | nodes.Or():
                return type(node)(_guard("if_true", self._condition(node.left)), self._condition(node.right))
        return self._value(node)

    def _value(self, node: nodes.Node | None) -> nodes.Expr:
        match node:
            case None:
                return nodes.Const(None)
            case nodes.Const():
                return nodes.Const(bounded(node.value) if isinstance(node.value, int | float) else node.value)
            case nodes.Name() | nodes.Getattr() | nodes.Getitem() | nodes.Filter() | nodes.Call():
                return _guard("required", self._maybe_missing(node))
            case nodes.Test():
                return self._applied(node)
            case nodes.List() | nodes.Tuple():
                items = [self._value(item) for item in node.items]
                return nodes.List(items) if isinstance(node, nodes.List) else nodes.Tuple(items, "load")
            case nodes.Dict():
                pairs = [(_guard("plain", self._value(pair.key)), self._value(pair.value)) for pair in node.items]
                return nodes.Dict([nodes.Pair(*pair) for pair in pairs])
            case nodes.CondExpr():
                return nodes.CondExpr(self._value(node.test), self._value(node.expr1), self._value(node.expr2))
            case nodes.Concat():
                return _guard("join", nodes.List([self._value(part) for part in node.nodes]))
            case nodes.Compare():
                chain = [part for operand in node.ops for part in (operand.op, self._value(operand.expr))]
                return _guard("compare", self._value(node.expr), *chain)
            case nodes.Not():
                return nodes.Not(self._value(node.node))
            case nodes.UnaryExpr():
                return _guard("calculate", nodes.Const(0), node.operator, self._value(node.node))
            case nodes.BinExpr():
                return self._binary(node)
        raise TemplateError("templates do not allow this kind of expression")

    def _binary(self, node: nodes.BinExpr) -> nodes.Expr:
        if isinstance(node, nodes.Sub):  # `steps.dry-run.output` and `row.order-date` subtract nothing
            left_path, right_path = written_path(node.left), written_path(node.right)
            is_step = len(left_path) == 2 and left_path[0] == "steps"
            is_root = len(right_path) == 1 and right_path[0] not in self._loop_names
            if left_path and (is_step or is_root) and (hint := hyphen_hint(self._source, left_path[-1])):
                raise TemplateError(f"`-` means minus here{hint}")
        left, right = self._value(node.left), self._value(node.right)
        if isinstance(node, nodes.And | nodes.Or):
            return type(node)(left, right)
        if isinstance(node, nodes.Mul) and _is_written_text(right):
            left, right = right, left
        if isinstance(node, nodes.Mul | nodes.Mod) and _is_written_text(left):
            return _guard("repeat" if isinstance(node, nodes.Mul) else "percent_format", left, right)
        return _guard("calculate", left, node.operator, right)

    def _maybe_missing(self, node: nodes.Node, is_noted: bool = False) -> nodes.Expr:
        path = written_path(node)
        if path and not is_noted and path[0] not in self._loop_names:
            self._note(path)
        match node:
            case nodes.Name():
                return nodes.Name(node.name, "load")
            case nodes.Getitem(arg=nodes.Slice() as part):
                return _guard("slice", *map(self._value, (node.node, part.start, part.stop, part.step)))
            case nodes.Getattr() | nodes.Getitem():
                owner = self._maybe_missing(node.node, is_noted=bool(path))
                key = nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else self._value(node.arg)
                place = ".".join(written_path(node.node)) or "the value"
                return _guard("look_up", owner, key, place, isinstance(key, nodes.Const))
            case nodes.Filter():
                return self._applied(node)
            case nodes.Call():
                return self._call(node)
        return self._value(node)

    def _note(self, path: tuple[str, ...]) -> None:
        if (name := path[0]) not in ROOTS:
            hint = hyphen_hint(self._source, name) or did_you_mean(name, [*ROOTS, *self._loop_names])
            otherwise = f"; use {', '.join(ROOTS)}, or put other programs' braces in {{% raw %}}...{{% endraw %}}"
            raise TemplateError(f'unknown name "{name}"{hint or otherwise}')
        self.references.add(path)

    def _applied(self, node: nodes.Filter | nodes.Test) -> nodes.Expr:
        noun, known = ("filter", FILTERS) if isinstance(node, nodes.Filter) else ("test", TESTS)
        if node.name not in known or node.node is None:
            raise TemplateError(f'unknown {noun} "{node.name}"{did_you_mean(node.name, known)}')
        subject = self._maybe_missing(node.node) if node.name in ACCEPT_MISSING else self._value(node.node)
        return type(node)(subject, node.name, *self._arguments(node), None, None)

    def _call(self, node: nodes.Call) -> nodes.Expr:
        arguments, options = self._arguments(node)
        match node.node:
            case nodes.Name(name="range") if arguments and not options:
                return _guard("range", *arguments)
            case nodes.Getattr(attr=name, node=owner) if name in METHODS:
                return _guard("call", self._maybe_missing(owner), name, *arguments, options=options)
            case nodes.Getattr(attr=name):
                raise TemplateError(f"templates cannot call {name}(){did_you_mean(name, METHODS)}")
        raise TemplateError("templates can call only range() and a few methods; a filter is written `value | int`")

    def _arguments(self, node: nodes.Call | nodes.Filter | nodes.Test) -> tuple[list[nodes.Expr], list[nodes.Keyword]]:
        if node.dyn_args or node.dyn_kwargs:
            raise TemplateError("arguments are written one by one, without * or **")
        options = [nodes.Keyword(option.key, self._value(option.value)) for option in node.kwargs]
        return [self._value(argument) for argument in node.args], options


def _is_written_text(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and isinstance(node.value, str)
