"""Submits jobs as a script would, and reads what the commands say of them."""

import email
import email.policy
import re

import pytest
from harness import PATIENCE, eventually
from xi.site_kit import outcome, xi

MAIL_TO_A_FOLDER = "timezone: UTC\nsmtp: {outbox: outbox}\n"


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def btr(*options, script="true\n", command="btr", **keywords):
    """The job's number."""
    status, output, complaint = outcome(command, "-v", *options, input=script, **keywords)
    assert (status, output) == (0, ""), complaint
    return int(re.search(r"job number (\d+)$", complaint, re.IGNORECASE)[1])


def shown(number, layout="%P"):
    return xi("btjlist", "-F", layout, number).removesuffix("\n")


def ended(site, number, layout="%P"):
    site.client.call("run.wait", {"ids": [number], "seconds": 30})
    return shown(number, layout)


def value(site, name):
    return site.client.call("variable.get", {"name": name})["value"]


def create(site, **values):
    for name, given in values.items():
        site.client.call("variable.set", {"name": name, "value": given})


def await_start(site, name="started"):
    eventually((site.folder / name).exists)
    (site.folder / name).unlink()


def mails(site):
    site.client.wait(timeout=PATIENCE)
    paths = sorted(site.home.glob("outbox/*.eml"))
    found = [email.message_from_bytes(path.read_bytes(), policy=email.policy.default) for path in paths]
    for path in paths:
        path.unlink()
    return found
