import pytest


def changes(site, *options):
    return {change["name"]: change["change"] for change in site.json("apply", *options)}


def names(site):
    return [job["name"] for job in site.client.call("job.list")]


def test_a_project_is_rehearsed_and_pruned(site):
    site.client.apply({"name": "theirs", "shell": "true"})
    for name in "abc":
        site.write(f"jobs/{name}.yaml", "schedule: '@daily'\nshell: echo")
    site.tockd("apply", "jobs", "--project", "ours")
    site.client.call("job.pause", {"name": "a", "paused": True})
    site.write("jobs/a.yaml", "schedule: '@hourly'\nshell: echo")
    (site.folder / "jobs/c.yaml").rename(site.folder / "jobs/d.yaml")
    wanted = {"a": "updated", "b": "unchanged", "c": "removed", "d": "created"}
    before = site.client.call("job.list")
    assert changes(site, "jobs", "--project", "ours", "--prune", "--dry-run") == wanted
    assert site.client.call("job.list") == before
    assert changes(site, "jobs", "--project", "ours", "--prune") == wanted
    assert names(site) == ["a", "b", "d", "theirs"]
    assert site.client.call("job.show", {"name": "a"})["paused"]


def test_what_would_harm_other_jobs_changes_nothing(sqlite_site):
    site = sqlite_site
    a, b = (site.write(f"{name}.yaml", "shell: echo") for name in "ab")
    site.tockd("apply", a, "--project", "ours")
    site.client.apply({"name": "follower", "after": "a", "shell": "true"})
    for options, cause in [
        ((b, "--prune"), "needs a project"),
        ((b, a, "--project", "other"), 'belongs to the project "ours"'),
        ((b, "--project", "ours", "--prune"), "would wait for ever"),
    ]:
        done = site.tockd("apply", *options, status=None)
        assert done.returncode
        assert cause in done.stderr
    assert names(site) == ["a", "follower"]


def test_root_moves_paths_but_copies_from_here(sqlite_site):
    site = sqlite_site
    site.write("checkout/night/go.sh", "echo copied\n")
    site.write("checkout/night/a.yaml", "script: go.sh\nwatch: {dir: in}")
    site.tockd("apply", "checkout", "--root", site.folder / "live")
    job = site.client.call("job.show", {"name": "a"})
    assert (job["definition"]["dir"], job["watch"]) == (f"{site.folder}/live/night", [f"{site.folder}/live/night/in"])
    assert "echo copied" in str(job["definition"]["script"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("schedule: 0 0 30 2 *", ["schedule", "never"]),
        ("timezone: Europe/Stokholm", ["timezone", "Europe/Stockholm"]),
        ("calendar: NYSEE", ["calendar", '"NYSE"']),
        ("after: leder", ["after", '"leader"']),
        ("after: a", ["after", "cycle"]),
        ("deadline: 25:00", ["deadline"]),
        ("hooks: {on: faild, shell: x}", ["hooks.on", '"failed"']),
        ("hooks: [{on: failed, trigger: leder}]", ["hooks[0].trigger", '"leader"']),
        ("hooks: [{on: failed, trigger: {job: leader, params: {x: 1}}}]", ["hooks[0].trigger.params.x"]),
    ],
)
def test_refusals_name_the_place(sqlite_site, line, words):
    sqlite_site.write("leader.yaml", "shell: echo")
    sqlite_site.write("a.yaml", f"shell: echo\n{line}")
    said = sqlite_site.tockd("apply", "leader.yaml", "a.yaml", status=2).stderr
    assert all(word in said for word in ["a.yaml:2:", *words]), said
