"""The states of a run, and the moves between them."""

from typing import Final, Literal

State = Literal["held", "waiting", "running", "succeeded", "failed", "aborted", "cancelled", "skipped"]
Kind = Literal["action", "group", "message", "approval", "trigger"]

HELD: Final = "held"
WAITING: Final = "waiting"
RUNNING: Final = "running"
SUCCEEDED: Final = "succeeded"
FAILED: Final = "failed"
ABORTED: Final = "aborted"
CANCELLED: Final = "cancelled"
SKIPPED: Final = "skipped"

FINAL: Final[frozenset[State]] = frozenset({SUCCEEDED, FAILED, ABORTED, CANCELLED, SKIPPED})

TRANSITIONS: Final[dict[State, frozenset[State]]] = {
    # An approval is held until it is given, refused or out of time.
    HELD: frozenset({WAITING, SUCCEEDED, FAILED, ABORTED, CANCELLED}),
    # A run claimed ahead shows as waiting, so a quick one goes straight to its outcome, or to its next try.
    WAITING: frozenset({HELD, WAITING, RUNNING, *FINAL}),
    # Back to waiting: another attempt is due, or the claim never started.
    RUNNING: frozenset({WAITING, *FINAL}),
    # Only an operator's repair moves a run that has ended: `resume`, or `mark`.
    **dict.fromkeys(FINAL, frozenset({WAITING, SUCCEEDED})),
    SUCCEEDED: frozenset({WAITING, SUCCEEDED, FAILED}),  # or its batch's flush, which can fail it
}
