"""No action reads a value as code, a path's way out, an address or a formula."""

import csv
import html
import json
from urllib.parse import parse_qsl, quote

import openpyxl
import pytest
from reports.kit import (
    AWKWARD,
    STALLED,
    attachments,
    cells,
    configure,
    errors_in,
    finished,
    refusal,
    run_job,
    smtp_of,
    steps_of,
)

SOURCES = {
    "parameter": ("[once]", "params.v", "PARAM_V", "v"),
    "cell": ("{file: rows.csv}", "row.cell", "ROW_CELL", "cell"),
    "file name": ("{glob: 'in/*'}", "row.name", "ROW_NAME", "name"),
}
EVERY_ACTION = """
    params: {v: {default: unused}}
    foreach: <rows>
    steps:
      - {name: shell, shell: 'printf %s "$<variable>"'}
      - {name: script, script: say.sh, env: {V: "{{ <value> }}"}}
      - {name: exec, exec: [printf, "%s", "{{ <value> }}"]}
      - {name: library, use: ./say.yaml, with: {text: "{{ <value> }}"}}
      - {name: other_job, trigger: {job: other, params: {text: "{{ <value> }}"}}}
      - name: gated
        when: {shell: '[ "$<variable>" = "$(cat expected)" ]'}
        python: builtins:str
        args: ["{{ <value> }}"]
      - name: query
        sql: {db: users, query: "select cast(:<column> as text) as v", to: "out/{{ <value> }}.xlsx"}
      - name: table
        sql:
          db: users
          query: create table :table (n integer); select count(*) from :table
          identifiers: {table: "{{ <value> }}"}
      - http:
          url: "<url>/{{ <value> }}?a={{ <value> }}"
          query: {b: "{{ <value> }}"}
          headers: {X-Value: "{{ <value> }}"}
          json:
            - "{{ steps.shell.output }}"
            - "{{ steps.script.output }}"
            - "{{ steps.exec.output }}"
            - "{{ steps.library.output }}"
            - "{{ steps.gated.result }}"
            - "{{ steps.query.result[0].v }}"
      - mail:
          to: one@example.org
          subject: "{{ <value> }}"
          text: "{{ <value> }}"
          html: "<p>{{ <value> }}</p>"
          attach: ["out/{{ <value> }}.xlsx"]
"""


@pytest.mark.parametrize(
    ("source", "database_url"),
    [*((source, "sqlite") for source in SOURCES), ("cell", "postgres")],
    indirect=["database_url"],
)
def test_an_awkward_value_reaches_every_action_unchanged(site, users_database, web, mailbox, source):
    configure(site, connections={"users": users_database}, smtp=smtp_of(mailbox))
    site.write("expected", AWKWARD)
    site.write(f"in/{AWKWARD}", "")
    site.write("rows.csv", 'cell\n"' + AWKWARD.replace('"', '""') + '"\n')
    site.write("say.sh", 'printf %s "$V"')
    site.write("say.yaml", 'params: {text: {}}\nshell: printf %s "$PARAM_TEXT"')
    site.client.apply({"name": "other", "params": {"text": {}}, "shell": 'printf %s "$PARAM_TEXT" > triggered'})
    text = EVERY_ACTION
    for mark, word in zip(("rows", "value", "variable", "column", "url"), (*SOURCES[source], web.url), strict=True):
        text = text.replace(f"<{mark}>", word)
    run_job(site, text, *(["-p", f"v={AWKWARD}"] if source == "parameter" else []))

    (request,), (message,) = web.requests, mailbox.messages
    path, _, query = request.path.partition("?")
    assert (path, parse_qsl(query)) == ("/" + quote(AWKWARD, safe=""), [("a", AWKWARD), ("b", AWKWARD)])
    assert [request.headers["X-Value"], *json.loads(request.body), *site.lines("triggered")] == [AWKWARD] * 8
    assert message["Subject"] == message.get_body(["plain"]).get_content().strip() == AWKWARD
    assert message.get_body(["html"]).get_content().strip() == f"<p>{html.escape(AWKWARD)}</p>"
    assert cells(attachments(message)[f"{AWKWARD}.xlsx"]) == [("v",), (AWKWARD,)]
    assert not list(site.folder.rglob("MARK"))


@pytest.mark.parametrize("name", [AWKWARD, "a[1] {% x"])
def test_the_jobs_own_folder_is_no_template_or_pattern(site, monkeypatch, name):
    configure(site, connections={"memory": "sqlite://"})
    site.write(f"{name}/in/a.txt", "")
    site.write(f"{name}/each.yaml", "foreach: {glob: 'in/*', expect: 1}\nshell: echo $ROW_NAME >> seen")
    job = """
        steps:
          - use: ./each.yaml
          - foreach: {glob: "in/*", expect: 1}
            sql: {db: memory, query: select 1, to: "out/{{ row.stem }}.csv"}
          - {dir: in, shell: echo in >> ../seen}
    """
    site.tockd("run", site.write(f"{name}/job.yaml", job))
    monkeypatch.chdir(name)
    site.serve()
    assert finished(site, {"shell": "echo client >> seen"})["state"] == "succeeded"
    site.tockd("wait", site.tockd("submit", "echo command >> seen").stdout.strip())
    assert site.lines(f"{name}/seen") == ["a.txt", "in", "client", "command"]
    assert (site.folder / name / "out/a.csv").exists()


def steps_with(path):
    return [
        {"dir": path, "shell": "true"},
        {"sql": {"db": "sqlite://", "query": "select 1", "format": "csv", "to": path}},
        {"mail": {"to": "one@example.org", "attach": [path]}},
        {"mail": {"to": "one@example.org", "html_file": path}},
        {"foreach": {"file": path}, "shell": "true"},
        {"foreach": {"glob": path}, "shell": "true"},
    ]


def test_a_value_cannot_lead_a_path_out_of_the_folder_before_it(served, mailbox):
    configure(served, smtp=smtp_of(mailbox))
    private = served.write("private.csv", "a\n1\n")
    served.write("open/north/public/keep", "")
    for path, value in [
        ("open/{{ params.v }}", "../private.csv"),
        ("open/{{ params.v }}.csv", "north/../../private"),
        ("{{ params.v }}", f"{served.folder}-beside/private.csv"),
        ("open/{{ params.area }}/public/{{ params.v }}", "../private.csv"),
    ]:
        for step in steps_with(path):
            run = finished(served, {"params": {"v": value, "area": "north"}, "steps": [step]})
            assert "leads the path out of" in errors_in(run), (step, value)
    assert (private.read_text(), mailbox.messages) == ("a\n1\n", [])


def test_a_triggers_file_stays_in_the_steps_folder(served, mailbox):
    configure(served, smtp=smtp_of(mailbox))
    served.write("private.csv", "a\n1\n")
    inside = served.write("open/inner/keep", "").parent
    for step in steps_with("{{ trigger.file }}"):
        served.client.apply({"name": "job", "dir": "open", "steps": [step]})
        run = served.client.trigger("job", data={"file": str(served.folder / "private.csv")}).wait(STALLED)
        assert "outside" in errors_in(run.info()), step
    served.client.apply({"name": "job", "dir": "open", "steps": [{"dir": "{{ trigger.file }}", "shell": "pwd"}]})
    assert served.client.trigger("job", data={"file": "inner"}).wait(STALLED).log().decode().strip() == str(inside)


def test_a_value_cannot_steer_a_request(served, web):
    def request(value, **http):
        return finished(served, {"params": {"v": value}, "http": http})

    assert request("../a?b=c#d&e", url=web.url + "/items/{{ params.v }}")["state"] == "succeeded"
    assert "another address" in request("..", url=web.url + "/items/{{ params.v }}/x")["error"]
    assert "line break" in request("a\r\nX-More: b", url=web.url, headers={"X-Value": "{{ params.v }}"})["error"]
    assert [request.path for request in web.requests] == ["/items/..%2Fa%3Fb%3Dc%23d%26e"]


def test_a_value_cannot_add_a_header_or_a_recipient(served, mailbox):
    configure(served, smtp=smtp_of(mailbox))
    for key in ("to", "cc", "bcc", "from", "reply_to", "subject"):
        mail = {"to": "one@example.org", key: "{{ params.v }}"}
        run = finished(served, {"params": {"v": "a@example.org\nBcc: b@example.org"}, "mail": mail})
        assert "line break" in run["error"]
    assert mailbox.messages == []
    for to in ("{{ params.v }} <one@example.org>", '"{{ params.v }}" <one@example.org>'):
        for name in ("other@example.org, Sales", 'x" <other@example.org>, "y', "Sales; North", AWKWARD):
            assert finished(served, {"params": {"v": name}, "mail": {"to": to}})["error"] is None
            message = mailbox.messages.pop()
            assert (message.recipients, message["To"].addresses[0].display_name) == (["one@example.org"], name)


def test_formulas_and_markup_stay_text(site):
    configure(site, connections={"memory": "sqlite://"})
    job = """
        params: {v: "=1+1<b>"}
        foreach: [csv, xlsx, html]
        sql: {db: memory, query: 'select :v as "=2+2", -3 as n', to: "out.{{ row }}"}
    """
    run_job(site, job)
    assert list(csv.reader(site.lines("out.csv"))) == [["'=2+2", "n"], ["'=1+1<b>", "-3"]]
    column = openpyxl.load_workbook(site.folder / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [("=2+2", "s"), ("=1+1<b>", "s")]
    assert "=1+1&lt;b&gt;" in (site.folder / "out.html").read_text()


def test_code_and_connections_are_never_templates(site):
    cases = {
        "shell: 'echo {{ params.v }}'": '"$PARAM_V"',
        "shell: 'true', when: {shell: 'test {{ params.v }}'}": '"$PARAM_V"',
        "sql: {db: a, query: 'select {{ params.v }}'}": ":v",
        "sql: {db: '{{ params.v }}', query: select 1}": "a connection is never a template",
        "exec: ['{{ params.v }}']": "a program is never a template",
        "exec: [sh, -c, 'echo {{ params.v }}']": "is code",
        "exec: [bash, -c, --, 'echo {{ params.v }}']": "is code",
        "exec: [python3, -Ic, 'print({{ params.v }})']": "is code",
        "exec: [perl, -ne, 'print {{ params.v }}']": "is code",
        "exec: [psql, '--command=select {{ params.v }}']": "is code",
        "http: '{{ params.v }}'": "wants an address",
        "trigger: '{{ params.v }}'": "never a template",
    }
    jobs = (f"- {{name: j{number}, params: {{v: a}}, {step}}}\n" for number, step in enumerate(cases))
    said = refusal(site, "".join(jobs))
    for line, advice in enumerate(cases.values(), 1):
        assert any(f"job.yaml:{line}:" in one and advice in one for one in said.splitlines()), (line, said)


def test_a_value_may_follow_the_code_as_an_argument(site):
    job = """
        params: {v: {}}
        steps:
          - {name: say, exec: [sh, -c, 'printf %s "$1"', --, "{{ params.v }}"]}
          - {name: heard, python: "builtins:str", args: ["{{ steps.say.output }}"]}
    """
    assert steps_of(run_job(site, job, "-p", f"v={AWKWARD}"))["heard"]["result"] == AWKWARD
