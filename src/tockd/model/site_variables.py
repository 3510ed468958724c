"""The variables that every site has. All may read them and wait on them, and only admins set them."""

from tockd.model.modes import Right, Sharing, mode_of
from tockd.model.variables import Value
from tockd.wire.errors import Invalid

LOAD_IN_USE, LOAD_LIMIT, NODE_NAME = "site.load", "site.load_limit", "site.node"
RUN_LOG, VARIABLE_LOG = "site.run_log", "site.variable_log"

USUAL_LOAD_LIMIT = 20_000
SHARING = Sharing("", None, mode_of(Right.READ, Right.READ))

DESCRIPTIONS = {
    LOAD_IN_USE: "The load of what is running on this node",
    LOAD_LIMIT: "The most load that a node takes",
    NODE_NAME: "The name of this node",
    RUN_LOG: "Where changes of runs are logged",
    VARIABLE_LOG: "Where changes of variables are logged",
}


def check(name: str, value: Value | None) -> None:
    """Raises `Invalid` if this is one of them and cannot take the value. None is a removal."""
    if name not in DESCRIPTIONS:
        return
    if value is None:
        raise Invalid(f"{name} is the site's own, and cannot be removed")
    if name in (LOAD_IN_USE, NODE_NAME):
        raise Invalid(f"{name} is kept by the scheduler, and cannot be set")
    if name == LOAD_LIMIT and (isinstance(value, str) or value < 0):
        raise Invalid(f'{name} wants a whole number, 0 or more; got "{value}"')
    if name != LOAD_LIMIT and (not isinstance(value, str) or value.strip() == "|"):
        raise Invalid(f'{name} wants a file, or "|" and a command, or "" for no log; got {value}')
