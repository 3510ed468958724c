import pytest
from harness import Clock


@pytest.fixture
def clock():
    # In the past, since workers report real times and a retry counts from the earlier of the two.
    return Clock("2026-06-01T09:00:00Z")


def served(site, clock, caplog):
    with site.serving_on(clock):
        yield site.client
    assert [record.message for record in caplog.get_records("call") if "turn failed" in record.message] == []


@pytest.fixture
def client(site, clock, caplog):
    """The client of a scheduler on each store. No turn may fail, since that stalls every run."""
    yield from served(site, clock, caplog)


@pytest.fixture
def sqlite_client(sqlite_site, clock, caplog):
    yield from served(sqlite_site, clock, caplog)
