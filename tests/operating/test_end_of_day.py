import email
import email.policy
import shutil
from pathlib import Path

from harness import Clock, eventually
from mailbox_server import MailboxServer
from operating.moves import NOTHING, configure, go_to, history, settle

from tockd.triggers.listeners import listening

EXAMPLE = Path(__file__).parents[2] / "examples/end-of-day"


def test_the_shipped_example(site):
    shutil.copytree(EXAMPLE, site.home, dirs_exist_ok=True)
    # No load can end until all three have begun.
    load = site.home / "load.sh"
    meeting = 'touch "../began-$1"; until [ "$(ls ../began-* | wc -l)" = 3 ]; do sleep 0.01; done\n'
    load.write_text(meeting + load.read_text())
    (site.home / "incoming").mkdir()
    clock = Clock("2027-04-29T16:00Z")
    with site.serving_on(clock), listening(site.client):
        site.tockd("apply", site.home / "jobs")
        for date in ("2027-04-29", "2027-04-30"):
            go_to(site, clock, f"{date}T17:00")
            shutil.copy(EXAMPLE / "sample.csv", site.home / f"incoming/{date}.csv")
            eventually(lambda date=date: (date, "succeeded") in history(site, "reconcile", "date", "state"))
        made = sorted(str(path.relative_to(site.home / "days")) for path in site.home.glob("days/*/[mr]*ed"))
        assert made == ["2027-04-29/reconciled", "2027-04-30/month-closed", "2027-04-30/reconciled"]
        for time in ("05-01T23:00", "05-02T23:00", "05-03T17:59"):
            go_to(site, clock, f"2027-{time}")
        assert site.client.count(queue="hooks") == 0
        go_to(site, clock, "2027-05-03T18:00")
    (file,) = (site.home / "outbox").iterdir()
    mail = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
    assert (mail["to"], mail["subject"]) == ("ops@example.org", "[tockd] receive is late")
    assert "2027-05-03" in mail.get_body().get_content()


def test_a_job_that_uses_everything(site):
    site.write("books.py", "def close():\n    open('closed', 'w').write('yes')\n")
    site.write(
        "statements.yaml",
        """
        timezone: Europe/Stockholm
        calendar: SE
        schedule: "30 6 * * 1-5"
        after: [fetch-a, fetch-b]
        deadline: "08:00"
        hooks: [{on: [failed, late], mail: desk@example.org}]
        params: {unit: {choices: [kg, lb], default: kg}}
        steps:
          - {name: weigh, shell: 'echo "$PARAM_UNIT" > unit', retry: {times: 3, delay: 30s}, timeout: 1h}
          - {name: close, when: date.is_last_business_day, python: "books:close"}
          - name: each
            foreach: {db: main, query: "select 'n@example.org' email, 'N' zone union select 's@example.org', 'S'"}
            parallel: 4
            steps:
              - {name: sheet, sql: {db: main, query: "select :zone as zone", format: xlsx}}
              - name: send
                mail: {to: "{{ row.email }}", subject: "For {{ row.zone }}", attach: ["{{ steps.sheet.file }}"]}
        on_failure: [{shell: touch tidied}]
        set: {succeeded: ["sent += 1"]}
        """,
    )
    (site.folder / "main.db").touch()
    clock = Clock("2027-04-30T04:00Z")
    with MailboxServer() as box:
        smtp = f"smtp: {{host: {box.host}, port: {box.port}, security: none, from: t@example.org}}"
        configure(site, f"{smtp}\nconnections: {{main: 'sqlite:///{site.folder}/main.db'}}")
        with site.serving_on(clock):
            site.client.apply({"name": "fetch-a", **NOTHING}, {"name": "fetch-b", **NOTHING})
            site.tockd("apply", "statements.yaml")
            site.client.call("variable.set", {"name": "sent", "value": "0"})
            site.client.trigger("fetch-a")
            go_to(site, clock, "2027-04-30T04:30")
            go_to(site, clock, "2027-04-30T06:00")
            assert history(site, "statements", "state") == ["waiting"]
            site.client.trigger("fetch-b")
            settle(site, clock)
            assert history(site, "statements", "state") == ["succeeded"]
            assert site.tockd("var", "get", "sent").stdout == "1\n"
    told = sorted((mail["subject"], len(list(mail.iter_attachments()))) for mail in box.messages)
    assert told == [("For N", 1), ("For S", 1), ("[tockd] statements is late", 0)]
    assert (site.lines("unit"), site.lines("closed"), site.lines("tidied")) == (["kg"], ["yes"], [])
