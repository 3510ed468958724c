import pytest
from harness import Clock


@pytest.fixture
def clock():
    # In the past, since workers report real times and a retry counts from the earlier of the two.
    return Clock("2026-06-01T09:00:00Z")


@pytest.fixture
def client(site, clock):
    """The client of a scheduler on each store, whose time stands still until the test moves it."""
    with site.serving_on(clock):
        yield site.client


@pytest.fixture
def sqlite_client(sqlite_site, clock):
    with sqlite_site.serving_on(clock):
        yield sqlite_site.client


@pytest.fixture
def gate(tmp_path):
    """`gate.shell` runs until `gate.open()`."""

    class Gate:
        shell = f"until [ -e {tmp_path}/open ]; do sleep 0.02; done"
        open = (tmp_path / "open").touch

    return Gate
