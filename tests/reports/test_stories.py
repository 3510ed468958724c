"""Whole reports, from a database to a mailbox."""

import shutil

import pytest
from mailbox_server import MailboxServer
from reports.kit import ROOT, attachments, cells, configure, run_job, smtp_of, steps_of

LOGIN = ("reports", "a pass:word@1")


@pytest.fixture
def mailbox(site, users_database):
    with MailboxServer("starttls", LOGIN) as server:
        smtp = smtp_of(server, security="starttls", user=LOGIN[0], password="{{ secrets.smtp }}")
        configure(site, connections={"shop": users_database}, smtp=smtp)
        site.client.call("secret.set", {"name": "smtp", "value": LOGIN[1]})
        yield server
        assert set(server.logins) == {LOGIN}
        assert all(message.encrypted for message in server.messages)


def load_example(site, name):
    shutil.copytree(ROOT / "examples" / name, site.folder, dirs_exist_ok=True)
    site.tockd("run", "load.yaml")


def test_an_html_table_for_one_person(site, mailbox):
    load_example(site, "html-table")
    site.tockd("run", "report.yaml", "--date", "2027-03-01")
    (message,) = mailbox.messages
    assert (message.recipients, message["Subject"]) == (
        ["purchasing@example.org"],
        "2 products to reorder on 2027-03-01",
    )
    page = message.get_body(["html"]).get_content()
    assert all(part in page for part in ("#1d4e66", "Washers &lt;6 mm", "Nuts &amp; bolts"))
    assert message.get_body(["plain"]).get_content().splitlines()[-2:] == ["Washers <6 mm | 0", "Nuts & bolts | 12"]


def test_a_workbook_for_each_recipient(site, mailbox):
    load_example(site, "workbook-for-each")
    site.tockd("run", "report.yaml")
    assert sorted((str(message["To"]), cells(attachments(message)["orders.xlsx"])) for message in mailbox.messages) == [
        ("Coast office <coast@example.org>", [("product", "units"), ("Hinges", 40), ("Nuts & bolts", 250)]),
        ("Inland office <inland@example.org>", [("product", "units"), ("Hinges", 15)]),
    ]


MONTH_END = """
    name: branch-reports
    timezone: Europe/Lisbon
    schedule: "15 5 * * 1-5"
    params:
      unit: {choices: [boxes, pallets], default: boxes}
    steps:
      - name: recount
        shell: ./recount.sh "$PARAM_UNIT"
        retry: {times: 2, delay: 0s}
        timeout: 10m
      - name: close_books
        when: date.is_last_business_day
        python: books.closing:close
      - name: each_branch
        foreach: {db: shop, query: "select email, region from recipients"}
        parallel: 2
        steps:
          - name: orders
            sql: {db: shop, query: "select units from orders where region = :region order by 1", format: xlsx}
          - name: post
            mail: {to: "{{ row.email }}", subject: "{{ row.region }}", attach: ["{{ steps.orders.file }}"]}
    on_failure:
      - shell: echo tidied >> trace
"""


def test_a_job_with_every_kind_of_step(site, mailbox):
    load_example(site, "workbook-for-each")
    site.write("recount.sh", '#!/bin/sh\necho "$1" >> trace\n[ "$TOCKD_ATTEMPT" = 2 ]\n').chmod(0o755)
    site.write("books/closing.py", "def close():\n    return 'closed'\n")
    run = run_job(site, MONTH_END, "--date", "2027-01-29", "-p", "unit=pallets")
    assert (steps_of(run)["close_books"]["result"], site.lines("trace")) == ("closed", ["pallets", "pallets"])
    sent = {message["Subject"]: cells(attachments(message)["orders.xlsx"])[1:] for message in mailbox.messages}
    assert sent == {"Coast": [(40,), (250,)], "Inland": [(15,)]}

    mailbox.refused.add("coast@example.org")
    run = run_job(site, MONTH_END, "--date", "2027-01-28", status=1)
    assert steps_of(run)["close_books"]["state"] == "skipped"
    assert [message["Subject"] for message in mailbox.messages[2:]] == ["Inland"]
    assert site.lines("trace")[2:] == ["boxes", "boxes", "tidied"]


@pytest.mark.parametrize(("name", "mails"), [("html-table", 1), ("workbook-for-each", 2)])
def test_an_example_runs_with_its_own_settings(site, monkeypatch, name, mails):
    shutil.copytree(ROOT / "examples" / name, site.home)
    monkeypatch.chdir(site.home)
    site.tockd("run", "load.yaml")
    site.tockd("run", "report.yaml")
    assert len(list(site.home.glob("outbox/*.eml"))) == mails
