"""A job's `webhook`: a call from outside that triggers it."""

from tockd.model.fields import Shape, VariableName


class Webhook(Shape):
    secret: VariableName
