import base64
import json
from urllib.parse import quote

import psycopg
from harness import eventually
from mailbox_server import MailboxServer
from reports.kit import configure, errors_in, finished, refusal, run_job, smtp_of, steps_of
from sqlalchemy import make_url

SECRET = "Zq7/kept+quiet:9@x"
SPELLINGS = [SECRET, quote(SECRET, safe=""), base64.b64encode(SECRET.encode()).decode()[:20]]


def store(site, value=SECRET, name="token"):
    site.tockd("secret", "set", name, input=value + "\n")


def assert_hidden(site, *shown, spellings=SPELLINGS):
    places = {str(path): path.read_bytes() for path in site.home.rglob("*") if path.is_file()}
    places["shown"] = repr([shown, site.client.call("event.list", {"limit": 1000})]).encode()
    assert [place for place, content in places.items() if any(one.encode() in content for one in spellings)] == []


def test_set_list_replace_and_remove(site):
    job = "env: {T: '{{ secrets.token }}'}\nshell: printf %s \"$T\" > seen"
    store(site, "an earlier one")
    store(site)
    listed = site.json("secret", "ls")
    assert [one["name"] for one in listed] == ["token"]
    run_job(site, job)
    assert site.lines("seen") == [SECRET]
    assert_hidden(site, listed)
    assert "cannot be masked" in site.tockd("secret", "set", "pin", input="123", status=2).stderr
    site.tockd("secret", "rm", "token")
    site.tockd("secret", "rm", "token", status=4)
    assert "tockd secret set token" in run_job(site, job, status=1)["error"]


def test_another_key_opens_nothing(site):
    store(site)
    assert (site.home / "key").stat().st_mode & 0o077 == 0
    (site.home / "key").unlink()
    assert "another key" in run_job(site, "exec: [echo, '{{ secrets.token }}']", status=1)["error"]


CARELESS = """
    import base64, os

    def tell(token):
        print(token, base64.b64encode(token.encode()))
        return {token: [os.environ["T"]]}

    def fail(token):
        raise ValueError(f"refused {token!r}")

    def read():
        print(open("token").read())
        return open("token").read()
"""
LEAKY = """
    env: {T: "{{ secrets.token }}"}
    steps:
      - name: command
        shell: echo "$T"; echo "$T" >&2; echo "$T" | base64; set -x; test -n "$T"
      - {name: argument, exec: [echo, "{{ secrets.token }}"]}
      - {name: function, python: "careless:tell", args: ["{{ secrets.token }}"]}
      - {name: exception, python: "careless:fail", args: ["{{ secrets.token }}"], allow_failure: true}
      - name: answer
        http: {url: "<url>/{{ secrets.token }}", headers: {Authorization: "{{ secrets.token }}"}}
      - name: refused
        http: {url: "<url>/fail", form: {token: "{{ secrets.token }}"}}
        allow_failure: true
      - name: query
        sql: {db: users, query: "select cast(:t as text) as t", params: {t: "{{ secrets.token }}"}}
      - name: bad_query
        sql: {db: users, query: "select json_extract('1', :t), cast(:t as integer)", params: {t: "{{ secrets.token }}"}}
        allow_failure: true
      - foreach: {db: users, query: "select cast(:t as text) as t", params: {t: "{{ secrets.token }}"}}
        shell: echo "$ROW_T"
      - mail:
          to: one@example.org
          subject: "{{ steps.argument.output }}"
          text: >
            {{ steps.command.output }} {{ steps.function.output }} {{ steps.function.result }}
            {{ steps.exception.error }} {{ steps.answer.result }} {{ steps.refused.result }}
            {{ steps.query.result }} {{ steps.bad_query.error }}
"""


def test_no_action_lets_one_out(served, users_database, web, mailbox):
    configure(served, connections={"users": users_database}, smtp=smtp_of(mailbox))
    store(served)
    served.write("careless.py", CARELESS)
    done = served.tockd("run", served.write("job.yaml", LEAKY.replace("<url>", web.url)))
    run = served.client.run(served.client.runs()[0]["id"])
    (message,) = mailbox.messages
    assert web.requests[0].headers["Authorization"] == SECRET
    assert (message["Subject"], steps_of(run.info())["function"]["result"]) == ("***", {"***": ["***"]})
    assert "refused '***'" in message.get_content()
    assert_hidden(served, done.stdout, done.stderr, run.info(), run.log(), message.get_content())


def test_one_that_a_step_found_by_itself_is_masked_too(served):
    store(served)
    served.write("token", SECRET)
    served.write("careless.py", CARELESS)
    run = served.client.submit({"steps": [{"shell": "cat token"}, {"python": "careless:read"}]}).wait(20)
    assert (run.log(), run.steps[1]["result"]) == (b"******\n", "***")
    assert_hidden(served, run.info())


def test_one_written_in_two_parts(served):
    store(served)
    shell = 'printf "begun %s" "${T:0:6}"; until [ -e go ]; do sleep 0.01; done; echo "${T:6}"'
    run = served.client.submit({"env": {"T": "{{ secrets.token }}"}, "shell": shell})
    eventually(lambda: b"begun" in run.log())
    served.write("go", "")
    assert run.wait(20).log() == b"begun ***\n"


def test_a_whole_address(served, web):
    store(served, f"{web.url}/fail/Zq7unguessable?wait=true", "hook")
    run = served.client.submit({"http": "{{ secrets.hook }}"}).wait(20)
    assert web.requests[0].path == "/fail/Zq7unguessable?wait=true"
    assert_hidden(served, run.info(), run.log(), spellings=["Zq7unguessable"])


def test_in_a_connection(served, postgres):
    url = make_url(postgres.create_database())
    with psycopg.connect(url.render_as_string(False), autocommit=True) as connection:
        connection.execute(f"create role reader_{url.database} login password '{SECRET}'")
    whole = url.set(username=f"reader_{url.database}", password=SECRET).render_as_string(False)
    with_password = url.set(username=f"reader_{url.database}", password="P").render_as_string(False)
    with_password = with_password.replace(":P@", ":{{ secrets.token }}@")
    store(served)
    store(served, whole, "whole")
    missing = with_password.replace(f"/{url.database}", "/missing")
    configure(served, connections={"part": with_password, "whole": "{{ secrets.whole }}", "missing": missing})
    runs = [finished(served, {"sql": {"db": db, "query": "select 1"}}) for db in ("part", "whole", "missing")]
    assert [run["state"] for run in runs] == ["succeeded", "succeeded", "failed"]
    assert_hidden(served, runs)


def test_as_the_mail_servers_password(served):
    store(served)
    with MailboxServer("tls", ("reports", SECRET)) as server:
        runs = []
        for user in ("reports", "nobody"):
            configure(served, smtp=smtp_of(server, security="tls", user=user, password="{{ secrets.token }}"))
            runs.append(finished(served, {"mail": {"to": "one@example.org"}}))
    assert (runs[0]["state"], len(server.messages)) == ("succeeded", 1)
    assert "refused the login" in errors_in(runs[1])
    assert_hidden(served, runs)


def test_is_refused_where_it_would_be_stored_or_sent(site):
    site.write("say.yaml", "params: {text: a}\nshell: 'true'")
    secret = "{{ secrets.token }}"
    steps = [
        {"mail": {"to": "one@example.org", "text": secret}},
        {"trigger": {"job": "other", "params": {"a": secret}}},
        {"approve": secret},
        {"use": "./say.yaml", "with": {"text": secret}},
        {"shell": "true", "dir": secret},
        {"shell": "true", "when": secret},
        {"shell": "true", "foreach": {"from": secret}},
        {"sql": {"db": "a", "query": "select 1", "to": secret}},
    ]
    assert refusal(site, json.dumps({"steps": steps})).count("a secret cannot be used here") == len(steps)
