"""How the scheduler serves HTTP."""

from tockd.model.fields import Shape


class ServerSettings(Shape):
    listen: str | None = None
