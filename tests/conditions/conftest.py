import pytest
from harness import Clock


def serving(site, slots=4):
    clock = Clock("2027-03-01T12:00:00Z")
    with site.serving_on(clock, slots):
        site.clock = clock
        yield site


@pytest.fixture
def live(site):
    """A site on each store, with a scheduler on `live.clock`."""
    yield from serving(site)


@pytest.fixture
def lite(sqlite_site):
    """The same, for behaviour in which the store plays no part."""
    yield from serving(sqlite_site)
