"""One node of a compiled job. Every run is of one node."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from tockd.model.policies import ExitCodes, Retry
from tockd.model.states import Kind
from tockd.model.step import Step

if TYPE_CHECKING:
    from tockd.model.params import Param
    from tockd.model.slots import Slot

DEFAULT_GRACE = 10.0
ANY_NODE = "any"

# A user's step is a "step". The others are the parts that `when`, `foreach`, `use` and the handlers compile to.
Role = Literal["step", "context", "gate", "source", "body", "row", "on_failure", "always"]

GROUPS = ("steps", "parts", "loop", "use")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(GROUPS, "group"),
    "approve": "approval",
    "trigger": "trigger",
    "message": "message",
}


@dataclass(frozen=True, slots=True)
class Inherited:
    """The settings that a group hands down to its steps."""

    dirs: "tuple[str | Slot, ...]" = ()  # each counts from the one before
    env: "dict[str, str | Slot]" = field(default_factory=dict)
    interpreter: list[str] | None = None
    account: str | None = None
    grace: float = DEFAULT_GRACE
    timeout_signal: int | None = None
    on_lost: str = "abort"
    leftovers: str = "end"
    exit_codes: ExitCodes | None = None
    load: int = 0
    labels: tuple[str, ...] = ()  # that a node must have
    placed_at: str = ""  # the path of the step whose actions share one node
    queues: frozenset[str] = frozenset()  # those in which an enclosing run holds a place

    def below(self, step: Step) -> "Inherited":
        """All but `dir` and `env`, which may be templates."""
        given = step.model_fields_set & _PLAIN_KEYS
        own = {key: value for key in given if (value := getattr(step, key)) is not None}
        return replace(self, **own) if own else self


_PLAIN_KEYS = frozenset(
    {"interpreter", "account", "grace", "timeout_signal", "on_lost", "leftovers", "exit_codes", "load"}
)


@dataclass(slots=True, eq=False)
class Node:
    step: Step
    parent: "Node | None"
    path: str  # made of names, so that it outlasts edits to the job
    name: str | None
    role: Role
    action: str
    settings: Inherited
    index: int = 0
    work: Any = None  # the action's settings, with a `Slot` for each template
    when: "Slot | None" = None
    otherwise: str | None = None
    retry: Retry | None = None
    timeout: float | None = None
    queue: str | None = None
    priority: int | None = None
    parallel: int | None = None
    allow_failure: bool = False
    params: "dict[str, Param] | None" = None  # declared here: by the job, or by a step of the library
    admission: dict[str, Any] | None = None  # `wait_for`, `locks`, and the assignments of each stage
    wait_timeout: float | None = None
    is_dynamic: bool = False  # its order differs from run to run
    read_by_others: set[str] = field(default_factory=set)  # "output", "result": kept only when wanted
    columns_used: set[str] = field(default_factory=set)  # of a loop's rows
    children: list["Node"] = field(default_factory=list)
    needs: list[int] = field(default_factory=list)  # indexes among its siblings
    followers: list[int] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.action, "action")

    @property
    def load(self) -> int:
        """Only what a worker does weighs on the node."""
        return self.settings.load if self.settings.load and self.kind == "action" and not self.is_gate else 0

    @property
    def is_gate(self) -> bool:
        return self.role in ("gate", "context")

    @property
    def closes_group(self) -> bool:
        """If it is skipped, so is the group that holds it."""
        return self.is_gate or (self.role == "step" and self.step.otherwise == "skip_group")

    @property
    def body(self) -> "Node | None":
        """The part whose outcome is this step's own."""
        return next((child for child in self.children[:5] if child.role == "body"), None)

    def contains(self, path: str) -> bool:
        return path.startswith(f"{self.path}/")


def is_part(path: str) -> bool:
    """Parts are tockd's own, and users are shown the step that they make up. A loop's row is shown as itself."""
    last = path.rpartition("/")[2]
    return last.startswith("@") and last != "@row"
