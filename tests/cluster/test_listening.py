"""Which node listens for a job's files, its plugins' events, and its boot."""

import signal
import subprocess

import psycopg
from harness import eventually, lacks

WHERE = '$(basename "$TOCKD_HOME")'
PLUGIN = """
    import os

    def listen(fire, stop, folder):
        def say(what):
            with open(f"{folder}/listeners", "a") as file:
                print(what, os.path.basename(os.environ["TOCKD_HOME"]), file=file)

        say("began")
        stop.wait()
        say("ended")
"""


def apply(site, name, text):
    site.tockd("apply", site.write(f"{name}.yaml", text))


def on_duty(cluster):
    with psycopg.connect(cluster.site.url) as db:
        sql = "SELECT name FROM tockd.posts JOIN tockd.nodes USING (home) WHERE on_duty = 1 AND plugin = 'watch'"
        return sorted(name for (name,) in db.execute(sql))


def test_one_node_listens_and_another_takes_over(cluster, monkeypatch):
    site = cluster.site
    site.write("plugins/bell.py", PLUGIN)
    site.write("plugins/bell-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: bell\nVersion: 1\n")
    site.write("plugins/bell-1.dist-info/entry_points.txt", "[tockd.triggers]\nbell = bell:listen\n")
    monkeypatch.setenv("PYTHONPATH", str(site.folder / "plugins"))
    (site.folder / "in").mkdir()
    cluster.start("a", labels="edge")
    apply(
        site,
        "job",
        f"""
        node: edge
        watch: {{dir: in, pattern: "*", settle: 0}}
        bell: {{folder: {site.folder}}}
        shell: echo $(basename "$TOCKD_FILE") {WHERE} >> seen
    """,
    )
    site.write("in/one", "1")
    eventually(lambda: site.lines("seen") and site.lines("listeners"))
    b = cluster.start("b")
    cluster.signal("a", signal.SIGSTOP)
    site.write("in/two", "2")
    eventually(lambda: cluster.events("node.silent"))
    assert on_duty(cluster) == ["a"], "the other lacks the label"
    b.write_settings({"silence": "2s", "labels": "edge"})
    eventually(lambda: len(site.lines("seen")) == 2)
    cluster.signal("a", signal.SIGCONT)
    eventually(lambda: "ended a" in site.lines("listeners"))
    cluster.client.call("node.drain", {"name": "b", "draining": True})
    eventually(lambda: on_duty(cluster) == ["a"])
    site.write("in/three", "3")
    eventually(lambda: len(site.lines("seen")) == 3 and len(site.lines("listeners")) == 5)
    assert site.lines("seen") == ["one a", "two b", "three a"]
    assert site.lines("listeners") == ["began a", "began b", "ended a", "ended b", "began a"]


def test_folders_of_one_name_on_two_disks_are_two_folders(cluster):
    site = cluster.site
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        lacks("this test needs `unshare -rm` to work")

    def start(name):
        own_disk = f'mount --bind {site.folder}/disk-{name} {site.folder}/in && exec "$@"'
        cluster.start(name, under=["unshare", "-rm", "sh", "-c", own_disk, "-"])

    for folder in ("in", "disk-a", "disk-b"):
        (site.folder / folder).mkdir()
    start("a")
    apply(
        site,
        "job",
        f"""
        watch: {{dir: in, pattern: "*", settle: 0, on: [arrival, deletion]}}
        shell: echo {WHERE} $(cat "$TOCKD_FILE" || echo gone) >> seen
    """,
    )
    site.write("disk-a/same", "of-a")
    site.write("disk-b/same", "of-b")
    start("b")
    eventually(lambda: len(site.lines("seen")) == 2)
    cluster.signal("a", signal.SIGKILL)
    site.write("disk-a/meanwhile", "waited")
    eventually(lambda: cluster.events("node.silent"))
    site.write("disk-b/later", "later")
    eventually(lambda: len(site.lines("seen")) == 3)
    start("a")
    eventually(lambda: len(site.lines("seen")) == 4)
    (site.folder / "disk-b/same").unlink()
    eventually(lambda: len(site.lines("seen")) == 5)
    assert sorted(site.lines("seen")) == ["a of-a", "a waited", "b gone", "b later", "b of-b"]
    assert len(cluster.client.runs(job="job")) == 5

    # Both machines have been restarted.
    apply(site, "boot", f"schedule: '@reboot'\nshell: echo {WHERE} >> booted")
    apply(site, "picky", f"schedule: '@reboot'\nnode: b\nshell: echo picky {WHERE} >> booted")
    with psycopg.connect(site.url) as db:
        db.execute("UPDATE tockd.boots SET boot = 'earlier'")
    for node in cluster.nodes.values():  # new settings bring the same look at the boot as a start does
        node.write_settings({"silence": "2s", "load": 9})
    eventually(lambda: len(site.lines("booted")) == 3)
    assert sorted(site.lines("booted")) == ["a", "b", "picky b"]
