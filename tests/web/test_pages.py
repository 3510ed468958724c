"""What the pages say and refuse, read as a browser would get them."""

import html
import os
import re
from pathlib import Path

import pytest

from tockd.web.terminal import to_html

MARKUP = "<img src=x onerror=alert(1)>\"'"


def words(reply):
    assert reply.status_code == 200, reply.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", reply.text.partition("<main")[2])).split())


def test_a_web_page_cannot_run_commands(console):
    run_id = console.ran(name="guarded", shell="true")
    path, form, http = f"/runs/{run_id}", {"do": "rerun"}, console.http("operator")
    assert console.stranger().post(path, data=form).status_code == 401
    for origin in ("https://example.org", "http://127.0.0.1:1", "null", "", f"{console.url}.example.org"):
        assert http.post(path, data=form, headers={"origin": origin}).status_code == 403
    assert http.post(path, data=form, headers={"sec-fetch-site": "same-site"}).status_code == 403
    assert (
        http.post(path, data=form, headers={"host": "example.org", "origin": "http://example.org"}).status_code == 400
    )
    assert http.post("/login", data={"do": "link"}, headers={"origin": "https://example.org"}).status_code == 403
    assert http.post("/api/v1/runs", json={"name": "guarded", "shell": "true"}).status_code == 401
    policy = http.get(path, params=form).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert len(console.call("run.search", {"name": "guarded"})["runs"]) == 1
    assert http.post(path, data=form).status_code == 303
    assert len(console.call("run.search", {"name": "guarded"})["runs"]) == 2


def test_logs_names_and_parameters_show_as_text(console, open_page):
    script = 'echo "<script>alert(1)</script> $PARAM_P"; exit 1'
    steps = [
        {"name": MARKUP, "shell": script, "needs": []},
        {"foreach": [{MARKUP: MARKUP}], "shell": "true", "needs": []},
    ]
    run_id = console.ran(name=MARKUP, params={"p": {"default": MARKUP}}, steps=steps)
    page = open_page(f"/runs/{run_id}")
    assert page.locator("h1").text_content() == page.locator("#given-Parameters dd").text_content() == MARKUP
    assert page.locator(".log pre").text_content() == f"<script>alert(1)</script> {MARKUP}\n"
    assert page.locator("main img, main script").count() == 0
    loop = console.call("run.show", {"id": run_id})["steps"][1]["id"]
    for path, query in (("/", {}), ("/runs", {"name": MARKUP}), ("/runs", {"since": MARKUP}), (f"/runs/{loop}", {})):
        text = console.http().get(path, params=query).text
        assert "&lt;img src=x" in text
        assert "<img src=x" not in text


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"\x1b[1;31m<b>\x1b[22m&\x1b[0m.", '<span class="ink1 bold">&lt;b&gt;</span><span class="ink1">&amp;</span>.'),
        (b"\x1b[38;5;46ma\x1b[38;2;0;0;200;41mb", '<span class="ink2">a</span><span class="ink4 paper1">b</span>'),
        (b"\x1b]8;;javascript:x\x1b\\link\x1b]8;;\x07\x1b[2J\x1b(B\x00\x07", "link"),
        (b"\x1b[32m1%\r50%\r100%\r\nnext\r", '<span class="ink2">100%\nnext</span>'),
        (b"\xff\xe2\x80\xaeok\x1b[38;5m\x1b", "\ufffdok"),
    ],
)
def test_terminal_sequences_become_colours_or_nothing(printed, shown):
    assert to_html(printed) == shown


def test_an_output_file_is_only_ever_a_download_of_what_its_step_wrote(console):
    report = {"db": "sqlite://", "query": "select 'only this' as a", "to": str(console.site.folder / "förra året.html")}
    run_id = console.ran(steps=[{"name": "report", "sql": report}, {"shell": "true"}])
    (link,) = re.findall(r"/runs/\d+/file", console.http("viewer").get(f"/runs/{run_id}").text)
    reply, file = console.http("viewer").get(link), Path(report["to"])
    assert reply.content == file.read_bytes()
    assert reply.headers["content-type"] == "application/octet-stream"
    assert re.fullmatch("attachment; .*''f%C3%B6rra%20%C3%A5ret.html", reply.headers["content-disposition"])
    assert reply.headers["content-security-policy"].startswith("sandbox")

    console.call("run.share", {"id": run_id, "mode": "private"})
    for path in (link, f"/runs/{run_id}", link.replace("file", "logs/1"), link.replace("file", "logs/1/piece")):
        assert console.http("viewer").get(path).status_code == 404
    file.symlink_to(file.rename(file.with_name("another")))
    assert console.http().get(link).status_code == 404
    file.with_name("another").replace(file)
    assert console.http().get(link).status_code == 200
    os.utime(file, (0, file.stat().st_mtime + 3600))
    assert "replaced since" in words(console.http().get(f"/runs/{run_id}"))


def test_today_lists_the_failures_that_no_later_run_has_made_good(console):
    console.apply("""
        - name: import
          params: {file: {}}
          steps: [{name: try, shell: exit 9, allow_failure: true}, {name: load, shell: 'test -e "$PARAM_FILE"'}]
        - {name: secret-plan, mode: private, schedule: "0 * * * *", shell: "false"}
    """)

    def triggered(name, **params):
        run_id = console.call("job.trigger", {"name": name, "params": params})["id"]
        console.site.tockd("wait", run_id, status=None)
        return run_id

    undone, _ = triggered("import", file="a"), triggered("import", file="b")
    assert "load · exit code 1 · 2 times" in words(console.http().get("/"))
    console.site.write("b", "")
    triggered("import", file="b")
    triggered("secret-plan")
    assert re.search(f"import #{undone} load · exit code 1 (?!·)", words(console.http().get("/")))
    assert "secret-plan" in console.http().get("/").text
    assert "secret-plan" not in console.http("viewer").get("/").text


def test_large_loops_and_graphs_show_as_counts_with_the_failures_first(console):
    loop = console.ran(
        name="rows", foreach=[{"n": f"n{n}"} for n in range(120)], parallel=8, shell="test $ROW_N != n110"
    )
    http = console.http("operator")
    assert re.search("120 rows All 1 failed 119 succeeded n110 .* 1 to 50 of 120", words(http.get(f"/runs/{loop}")))
    pages = " ".join(words(http.get(f"/runs/{loop}", params={"skip": skip})) for skip in (0, 50, 100))
    assert sorted(map(int, re.findall(r" n(\d+) #", pages))) == list(range(120))

    chain = console.ran(steps=[{"shell": "false" if n == 20 else "true"} for n in range(1000)])
    reply = http.get(f"/runs/{chain}")
    labels = re.findall('class="label"[^>]*>([^<]*)', reply.text)
    assert labels == ["step1", "18 steps", "step20", "step21", "step22", "977 steps", "step1000"]
    step = re.search(r'name="id" value="(\d+)"', reply.text)[1]
    assert http.post(f"/runs/{chain}", data={"do": "mark", "id": step, "note": "by hand"}).status_code == 303
    assert "by the-operator: by hand" in words(http.get(f"/runs/{chain}", params={"step": step}))
    assert http.get(f"/runs/{loop}", params={"step": step}).status_code == 404


def test_a_run_says_why_it_waits_and_a_wrong_form_keeps_what_was_typed(console):
    run_id = console.held(name="feed", shell="true", wait_for=["ready = Yes"])
    path, http = f"/runs/{run_id}", console.http("operator")
    assert "someone to release it" in words(http.get(path))
    assert "It waits for ready = Yes" in words(http.post(path, data={"do": "release"}, follow_redirects=True))
    partly = http.post("/runs", data={"do": "rerun", "ids": [run_id, console.ran(shell="true")]})
    assert f"Started 1 new run. These were not run again:\nrun {run_id} is still waiting" in partly.text
    http.post(path, data={"do": "release", "force": "true"})
    console.site.tockd("wait", run_id)

    wrong = http.get("/runs", params={"name": "feed", "since": "teatime"})
    assert wrong.status_code == 422
    assert re.search('value="teatime".*role="alert".*Since: ', wrong.text, re.DOTALL)
    assert http.get("/runs", params={"name": f"#{run_id}"}).headers["location"] == path


def test_every_kind_of_step_has_a_page_whatever_the_query(console):
    inner = [{"name": "gated", "when": {"shell": "false"}, "shell": "true"}, {"name": "broken", "shell": "exit 4"}]
    handlers = {"on_failure": [{"name": "tidy", "shell": "true"}], "always": [{"name": "sweep", "shell": "true"}]}
    root = console.ran(
        steps=[{"name": "each", "foreach": [{"n": 1}], "steps": inner, **handlers}, {"shell": "true"}], **handlers
    )
    last, http = console.ran(foreach=[], shell="true"), console.http()
    assert "Step broken failed · exit code 4" in words(http.get(f"/runs/{root}"))
    assert {http.get(f"/runs/{run_id}").status_code for run_id in range(root, last + 1)} == {200}
    for odd in ("-1", "²", "9" * 5000, "\0", "1.0"):
        query = dict.fromkeys(("skip", "attempt", "before", "hours", "find", "name"), odd)
        for path in ("/", "/runs", f"/runs/{root}", f"/runs/{root}/logs/1/piece"):
            assert http.get(path, params=query).status_code < 500
    assert http.get(f"/runs/{'9' * 5000}").status_code in (404, 422)
