import pytest


@pytest.fixture
def served(sqlite_site):
    sqlite_site.serve()
    return sqlite_site


@pytest.fixture(params=["up", "down"])
def up_or_down(request, sqlite_site):
    if request.param == "up":
        sqlite_site.serve()
    return sqlite_site
