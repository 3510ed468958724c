from harness import Clock, eventually


def test_a_paused_site_starts_fires_and_prunes_nothing(site):
    call, clock = site.client.call, Clock("2030-01-01T00:30:00Z")
    site.write("home/config.yaml", "keep: 10m")
    site.write("jobs/hourly.yaml", "schedule: {every: 1h}\nshell: echo fired >> ../fired")
    site.write("jobs/watcher.yaml", "watch: {dir: .}\nexec: ['true']")

    def state(run):
        return call("run.show", {"id": run.id})["state"]

    with site.serving_on(clock):
        site.tockd("apply", "jobs")
        ended = site.client.submit({"exec": ["true"]})
        running = site.client.submit({"shell": f"until [ -e {site.folder}/go ]; do sleep 0.02; done"})
        eventually(lambda: (state(ended), state(running)) == ("succeeded", "running"))
        listening = call("job.listeners_revision")

        site.tockd("pause", "--reason", "new disks")
        waiting = site.client.submit({"exec": ["true"]})
        site.tockd("message", "publish", "orders", "--data", "one")
        site.write("go", "")
        eventually(lambda: state(running) == "succeeded")
        clock.advance(3600)

        assert (state(ended), state(waiting)) == ("succeeded", "waiting")
        assert call("run.list", {"job": "hourly"}) == []
        assert call("message.lease", {"queue": "orders"}) == []
        assert call("job.listeners") == []
        assert call("job.listeners_revision") != listening
        for command in (["status"], ["why", waiting.id], ["why", "hourly"], ["doctor"]):
            said = site.tockd(*command).stdout
            assert "(new disks)" in said
            assert "tockd unpause" in said

        site.tockd("unpause")
        eventually(lambda: state(waiting) == "succeeded" and site.lines("fired"))
        clock.advance(1)
        assert ended.id not in [run["id"] for run in call("run.list")]
