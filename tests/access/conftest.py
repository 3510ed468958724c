import contextlib
import os

import pytest
from harness import Clock, eventually

from tockd.ops.dispatch import dispatch
from tockd.ops.identities import authenticate
from tockd.ops.service import Service, identify


class Member:
    """One who calls with a token, as a server does for a request."""

    def __init__(self, team, token):
        self.team, self.token = team, token

    def __call__(self, operation, /, receipt=None, **payload):
        caller = authenticate(self.team.service, self.token, "test") if self.token else identify(os.geteuid())
        return dispatch(self.team.service, caller, operation, payload, receipt)

    def submit(self, key=None, hold=False, **job):
        return self("run.submit", entries=[{"job": {"dir": "/", **job}, "key": key, "hold": hold}])[0][0]

    def apply(self, **job):
        return self("job.apply", jobs=[{"job": {"dir": "/", **job}}])

    def ended(self, run_id):
        eventually(lambda: self("run.wait", ids=[run_id], seconds=5)["done"])
        return self("run.show", id=run_id)

    def ran(self, **job):
        return self.ended(self.submit(**job))


class Team:
    def __init__(self, site, engine, clock):
        self.site, self.clock = site, clock
        self.service = Service(engine.site, engine)
        self.admin = Member(self, None)

    def add(self, name, role, **more):
        self.admin("user.add", name=name, role=role, **more)
        return self.holding(self.admin("token.create", name=name, role=role)["token"])

    def holding(self, token):
        return Member(self, token)


@contextlib.contextmanager
def team_on(site):
    with site.serving_on(clock := Clock("2027-03-01T09:00:00Z")) as engine:
        yield Team(site, engine, clock)


@pytest.fixture
def team(site):
    with team_on(site) as made:
        yield made


@pytest.fixture
def sqlite_team(sqlite_site):
    with team_on(sqlite_site) as made:
        yield made
