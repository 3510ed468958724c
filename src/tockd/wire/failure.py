"""How a built-in action reports that its work failed."""


class ActionFailed(Exception):
    """A failure that is no bug, so the worker records its message and result without a traceback."""

    expected = True

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result
