"""Tokens, passwords, sessions and links."""

import time

import pytest
from harness import eventually

from tockd.engine.site import Site
from tockd.ops.identities import authenticate
from tockd.ops.logins import log_in, log_in_by_link, log_out
from tockd.ops.service import Service
from tockd.store.users import account_of
from tockd.wire.errors import Conflict, Forbidden, Invalid, NotFound, TooManyTries, Unauthenticated
from tockd.wire.home import Home


def test_a_token_follows_its_user_and_ends_everywhere(team):
    admin, site = team.admin, team.site
    token = site.tockd("token", "create", "ci", "--role", "author").stdout.removesuffix("\n")
    ci = team.holding(token)
    assert ci("user.me") == {"name": "ci", "role": "author", "groups": []}
    if not site.url:
        assert token.encode() not in b"".join(file.read_bytes() for file in site.home.glob("tockd.db*"))
    with pytest.raises(Conflict, match="above its user"):
        admin("token.create", name="ci", role="admin")
    admin("user.change", name="ci", role="viewer", groups=["night"])
    assert ci("user.me") == {"name": "ci", "role": "viewer", "groups": ["night"]}
    admin("user.change", name="ci", role="admin")
    assert ci("user.me")["role"] == "operator"  # as an author it would now define what runs as an admin

    lesser = team.holding(admin("token.create", name="board", user="ci", role="viewer")["token"])
    with pytest.raises(NotFound):
        lesser("token.revoke", name="ci")
    other_node = Service(Site(Home(site.home), site.url, clock=team.clock))
    authenticate(other_node, token, "there")
    admin("token.revoke", name="ci")
    with pytest.raises(Unauthenticated):
        ci("user.me")
    time.sleep(1.05)
    with pytest.raises(Unauthenticated):
        authenticate(other_node, token, "there")
    other_node.site.database.close()

    brief = team.holding(admin("token.create", name="brief", role="viewer", expires="1h")["token"])
    team.clock.advance(3600)
    with pytest.raises(Unauthenticated, match="expired at 2027-03-01T10:00"):
        brief("user.me")
    eventually(lambda: [one["name"] for one in admin("token.list") if one["expired"]] == ["brief"])


def test_only_an_admins_work_gets_the_schedulers_account(sqlite_team):
    admin = sqlite_team.admin

    def account(owner):
        return sqlite_team.service.read(lambda tx: account_of(tx.db, owner))

    me = admin("user.me")["name"]
    admin("token.create", name="daemon", role="author")
    admin("user.add", name="ada", role="author", account="bin")
    admin("user.add", name="bo", role="admin")
    assert [*map(account, (me, "tockd", "bo", "ada", "daemon", "who"))] == [None, None, None, "bin", *["nobody"] * 2]
    for name in (me, "root", "tockd", "bo"):
        with pytest.raises(Conflict):
            admin("token.create", name=name, role="author")
    for taken in ("root", me, "nobody", "bin"):
        with pytest.raises((Invalid, Conflict)):
            admin("user.add", name="cy", role="author", account=taken)
    admin("user.change", name="bo", role="author")
    admin("user.remove", name="ada")
    assert account("bo") == account("ada") == "nobody"
    with pytest.raises(Conflict, match="was removed"):
        admin("user.add", name="ada", role="author")


def test_passwords_links_and_the_limit_on_guesses(sqlite_team):
    team, service = sqlite_team, sqlite_team.service
    ada = team.add("ada", "operator")
    team.site.tockd("user", "password", "ada", input="först lösenord\n")
    session = log_in(service, "ada", "först lösenord", "here")
    assert authenticate(service, session, "here", "session")[:2] == ("ada", "operator")
    for secret, kind in ((session, "api"), (ada.token, "session")):
        with pytest.raises(Unauthenticated):
            authenticate(service, secret, "here", kind)
    with pytest.raises(Forbidden):
        ada("user.password", name="root", password="x" * 10, current="först lösenord")
    ada("user.password", name="ada", password="second password", current="först lösenord")
    with pytest.raises(Unauthenticated):
        authenticate(service, session, "here", "session")

    for _ in range(5):
        with pytest.raises(Unauthenticated):
            log_in(service, "ada", "först lösenord", "afar")
    with pytest.raises(TooManyTries):
        log_in(service, "ada", "second password", "afar")
    assert log_in(service, "ada", "second password", "here")
    assert [one["via"] for one in team.admin("event.list") if one["what"] == "login.failed"] == ["afar"] * 5

    link, stale = (team.admin("user.link", name="ada")["secret"] for _ in range(2))
    session = log_in_by_link(service, link, "here")
    log_out(service, authenticate(service, session, "here", "session"), session)
    with pytest.raises(Unauthenticated):
        authenticate(service, session, "here", "session")
    with pytest.raises(Unauthenticated):
        log_in_by_link(service, link, "here")
    team.clock.advance(15 * 60)
    with pytest.raises(Unauthenticated, match="expired"):
        log_in_by_link(service, stale, "here")
