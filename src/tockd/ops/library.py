"""The site's step library, for commands that cannot read its folders."""

from typing import Any

from tockd.config.library import expand_uses
from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, Shape, Text
from tockd.ops.registry import operation
from tockd.store.connection import Access
from tockd.wire.errors import Invalid


class LibraryStep(Shape):
    name: Text
    context: Name | None = None


@operation("library.step", "GET /library/{name}", "author", Access.READ)
def library_step(tx: Transaction, request: LibraryStep) -> Any:
    """The copy of the step that `use` is replaced by."""
    if request.name.startswith("/") or ".." in request.name.split("/"):
        raise Invalid.listing([(("name",), "wants a name within the library")])
    return expand_uses({"use": request.name, "context": request.context}, tx.site.settings, tx.site.home)["use"]
