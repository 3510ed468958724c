"""Calls a plugin's action."""

from typing import Any

from pydantic import ValidationError, validate_call

from tockd.model import plugins
from tockd.wire.errors import describe_problem
from tockd.wire.failure import ActionFailed


def call(request: dict[str, dict[str, Any]]) -> Any:
    """A job file's values are text, so they are converted to the types that the function's annotations name."""
    ((name, settings),) = request.items()
    function = plugins.load(plugins.ACTIONS, name)
    try:
        return validate_call(function)(**settings)
    except ValidationError as error:
        if error.title != function.__qualname__:  # the plugin's own
            raise
        problems = (describe_problem((name, *detail["loc"]), detail["msg"]) for detail in error.errors())
        raise ActionFailed("; ".join(problems)) from None
