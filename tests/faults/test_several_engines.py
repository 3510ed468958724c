"""Two schedulers on one home, and `tockd run` beside other engines."""

import signal
import subprocess

from faults.tools import AWAIT_GO, STUBBORN_TREE, crash, ending, noted
from harness import is_alive


def start_run(site, name, **keys):
    lines = [f"{key}: {value}" for key, value in keys.items()]
    file = site.write(
        f"{name}.yaml",
        "\n".join(
            [
                *lines,
                "steps:",
                f"  - shell: 'echo $$ >> started; echo first >> {name}; {AWAIT_GO}'",
                f"  - shell: 'echo second >> {name}'",
            ]
        ),
    )
    return site.spawn("run", file, stdout=subprocess.DEVNULL)


def test_a_second_scheduler_is_refused_and_harms_nothing(site):
    first = site.serve()
    assert "already running" in site.tockd("serve", status=2).stderr
    assert site.json("status")["pid"] == first.pid
    assert ending(site.client.submit({"shell": "true"}), "state") == ("succeeded",)


def test_lone_runs_on_a_new_home_each_drive_only_their_own_tree(site):
    lone = [start_run(site, name) for name in "abc"]
    noted(site, "started", 3)
    site.client.apply({"name": "tick", "schedule": "* * * * * *", "shell": "true"})
    bystander = site.client.submit({"shell": "true"})
    site.write("go", "")
    assert [process.wait(20) for process in lone] == [0, 0, 0]
    assert [site.lines(name) for name in "abc"] == [["first", "second"]] * 3
    assert (bystander.state, site.client.count(job="tick")) == ("waiting", 0)


def test_a_scheduler_that_starts_beside_a_lone_run_repeats_nothing(site):
    lone = start_run(site, "a")
    noted(site, "started")
    site.serve()
    site.client.submit({"shell": "true"}).wait(20)
    site.write("go", "")
    assert lone.wait(20) == 0
    assert site.lines("a") == ["first", "second"]


def test_a_run_under_a_scheduler_follows_it_across_a_restart(site):
    scheduler = site.serve()
    follower = start_run(site, "a")
    noted(site, "started")
    crash(scheduler)
    site.serve()
    site.write("go", "")
    assert follower.wait(20) == 0
    assert site.lines("a") == ["first", "second"]


def test_a_killed_lone_run_is_left_by_other_lone_runs_and_finished_by_a_scheduler(site):
    lone = start_run(site, "a")
    (job,) = noted(site, "started")
    crash(lone)
    assert is_alive(job)
    site.write("go", "")
    assert start_run(site, "b").wait(20) == 0
    assert site.lines("a") == ["first"]
    site.serve()
    site.client.wait(timeout=20)
    assert (site.lines("a"), site.client.count(state="succeeded")) == (["first", "second"], 2)


def test_a_running_scheduler_takes_over_from_a_killed_lone_run(site):
    lone = start_run(site, "a")
    noted(site, "started")
    site.serve()
    site.client.submit({"shell": "true"}).wait(20)
    crash(lone)
    site.write("go", "")
    site.client.wait(timeout=20)
    assert (site.lines("a"), site.client.count(state="succeeded")) == (["first", "second"], 2)


def test_lone_runs_share_a_queues_limit(site):
    site.client.call("queue.set", {"name": "narrow", "limit": 1})
    file = site.write("alone.yaml", "queue: narrow\nshell: mkdir inside; sleep 0.3; rmdir inside")
    lone = [site.spawn("run", file, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait(30) for process in lone] == [0, 0, 0]


def test_an_interrupted_lone_run_ends_its_tree(sqlite_site):
    site = sqlite_site
    site.write("tree.sh", STUBBORN_TREE)
    lone = site.spawn("run", site.write("tree.yaml", "script: tree.sh\ngrace: 0.1"), stdout=subprocess.DEVNULL)
    tree = noted(site, "tree", 3)
    lone.send_signal(signal.SIGTERM)
    assert lone.wait(20) == 1
    assert not any(map(is_alive, tree))
    assert site.client.count(state="cancelled") == 1
