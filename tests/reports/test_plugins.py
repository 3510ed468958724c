"""The package of docs/plugins.md, as it is written there, in an environment of its own."""

import tomllib

import harness
import pytest
from actions.test_sheets import PRIVATE, drive, key_for, uploaded  # noqa: F401
from harness import eventually
from reports.kit import STALLED, blocks, configure, environment_with_tockd, file_named_by, refusal, run_job, steps_of

JOBS = {file_named_by(block): block for block in blocks("plugins.md", "yaml")}


@pytest.fixture
def plugged(site, tmp_path, monkeypatch):
    command, packages = environment_with_tockd(tmp_path / "environment")
    monkeypatch.setattr(harness, "TOCKD", str(command))
    for block in blocks("plugins.md", "python"):
        (packages / file_named_by(block)).write_text(block)
    project = tomllib.loads(blocks("plugins.md", "toml")[0])["project"]
    record = packages / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    with (record / "entry_points.txt").open("w") as file:
        for group, entries in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)
    configure(site, connections={"shop": "sqlite://"})
    site.packages = packages
    return site


def test_an_action(plugged):
    plugged.write("orders.csv", "a\nb\nc\n")
    run = run_job(plugged, JOBS["count.yaml"])
    assert steps_of(run)["orders"]["result"] == {"lines": 3}
    assert "3 lines" in plugged.tockd("logs", steps_of(run)["step2"]["id"]).stdout
    failed = run_job(plugged, JOBS["count.yaml"], "-p", "least=4", status=1)
    assert steps_of(failed)["orders"]["error"] == "orders.csv has 3 lines; expected at least 4"
    failed = run_job(plugged, "count_lines: {file: orders.csv, at_least: many}", status=1)
    assert failed["error"].startswith("count_lines.at_least: ")


def test_settings_are_checked_on_load(plugged):
    jobs = """
        - {name: a, count_lines: {file: a, at_lest: 1}}
        - {name: b, count_lines: {}}
        - {name: c, count_lines: {file: a}, shell: ls}
        - {name: d, new_file: {}, shell: ls}
        - {name: e, plugin: {anything: {}}}
        - {name: f, plugin_triggers: {anything: {}}, shell: ls}
    """
    said = refusal(plugged, jobs).splitlines()
    causes = ['mean "at_least"', "file: is required", "one thing", "folder: is required", "unknown key", "unknown key"]
    for line, cause in enumerate(causes, 1):
        assert any(f"job.yaml:{line}:" in one and cause in one for one in said), said
    (plugged.packages / "office_action.py").write_text("import what_is_missing")
    assert "cannot be loaded" in refusal(plugged, JOBS["count.yaml"])


def test_a_converter(plugged):
    run_job(plugged, JOBS["export.yaml"])
    assert plugged.lines("totals.txt") == ["north;12"]


def test_a_trigger_fires_once_for_each_key_across_a_restart(plugged):
    job = JOBS["intake.yaml"].replace("/srv/incoming", str(plugged.folder / "incoming"))
    plugged.write("incoming/a.csv", "")
    plugged.tockd("apply", plugged.write("intake.yaml", job))
    scheduler = plugged.serve()
    eventually(lambda: plugged.client.count(state="succeeded") == 1, STALLED)
    scheduler.terminate()
    scheduler.wait()
    plugged.write("incoming/b.csv", "")
    plugged.serve()
    eventually(lambda: plugged.client.count(state="succeeded") >= 2, STALLED)
    logs = [plugged.client.run(run["id"]).log() for run in plugged.client.runs()]
    assert logs == [b"arrived: b.csv\n", b"arrived: a.csv\n"]


def test_google_sheets(site, drive):  # noqa: F811
    configure(site, connections={"shop": "sqlite://"})
    site.tockd("secret", "set", "google", input=key_for(drive))
    job = """
        steps:
          - name: upload
            sql:
              db: shop
              query: select 1 as n, '=2' as text
              format: sheets
              options: {credentials: "{{ secrets.google }}", title: "On {{ date }}", folder: shared, api: "<api>"}
          - {name: link, python: "builtins:str", args: ["{{ steps.upload.url }}"]}
    """
    run = run_job(site, job.replace("<api>", drive.url), "--date", "2027-03-01")
    assert (drive.opened[2]["name"], uploaded(drive)) == ("On 2027-03-01", [("n", "text"), (1, "=2")])
    assert steps_of(run)["link"]["result"] == "https://docs.google.com/spreadsheets/d/new/edit"
    key_line = PRIVATE.splitlines()[3].encode()
    assert not [path for path in site.home.rglob("*") if path.is_file() and key_line in path.read_bytes()]
