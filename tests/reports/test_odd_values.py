"""A value that cannot be used fails its own step, and the scheduler goes on."""

import pytest
from reports.kit import configure, errors_in, finished

FUNCTIONS = """
    def nested(depth, file=None):
        value = file and open(file).read()
        for _ in range(depth):
            value = [value]
        return value
"""


def after_printing(text, step):
    return {"steps": [{"name": "first", "exec": ["printf", "%s", text]}, step]}


@pytest.mark.parametrize("text", ["[NaN]", "[1e999]"])
def test_numbers_that_json_lacks(served, web, text):
    value = "{{ steps.first.output | fromjson }}"
    for step in [
        {"python": "builtins:str", "args": [value]},
        {"http": {"url": web.url, "json": value}},
        {"sql": {"db": "sqlite://", "query": "select :a", "params": {"a": value}}},
        {"foreach": {"from": value}, "shell": "true"},
    ]:
        assert "fromjson" in errors_in(finished(served, after_printing(text, step)))


@pytest.mark.parametrize("text", [r'"a\u0000b"', r'"a\ud800b"'])
def test_text_that_no_process_can_be_given(served, text):
    served.write("home/library/say.yaml", 'params: {text: {}}\nshell: echo "$PARAM_TEXT"')
    configure(served, library="library")
    value = "{{ steps.first.output | fromjson }}"
    for step in [
        {"exec": ["echo", value]},
        {"shell": "true", "env": {"V": value}},
        {"shell": "true", "dir": value},
        {"use": "say", "with": {"text": value}},
        {"foreach": {"from": "[steps.first.output | fromjson]"}, "shell": "true"},
    ]:
        run = finished(served, after_printing(text, step))
        assert (run["state"], "NUL" in errors_in(run)) == ("failed", True), (step, errors_in(run))


def test_a_deeply_nested_result(served):
    served.write("shapes.py", FUNCTIONS)
    served.write("token", "tell-nobody")
    served.client.call("secret.set", {"name": "token", "value": "tell-nobody"})
    for depth in (400, 900, 975, 985):
        first = {"name": "first", "python": "shapes:nested", "args": [depth, "token"]}
        second = {"python": "builtins:len", "args": ["{{ steps.first.result }}"]}
        run = served.client.submit({"steps": [first, second]}).wait(20)
        assert served.client.runs()[0]["state"] in ("succeeded", "failed")
        if depth <= 900:  # a deeper one is more than this process can parse
            assert "tell-nobody" not in str(run.info())
    assert served.client.call("site.status")["trouble"] is None


@pytest.mark.parametrize("template", ["{{ secret.db }}", "{{ params.db }}", "{{ secrets.db | nothing }}", "{{ 1/0 }}"])
def test_a_faulty_template_in_the_settings(served, template):
    configure(served, connections={"shop": f"sqlite:///{template}"}, smtp={"outbox": "out", "password": template})
    for job in ({"sql": {"db": "shop", "query": "select 1"}}, {"mail": {"to": "one@example.org"}}):
        run = finished(served, job)
        assert (run["state"], "config.yaml" in run["error"]) == ("failed", True)
