from conditions.kit import ended, running, submit, waits


def configure(site, text):
    site.write("home/config.yaml", text)
    site.clock.advance(0)


def test_load_stays_under_the_ceiling_and_light_runs_pass(live):
    configure(live, "load: 10")
    running(live, load=6)
    heavy, too_heavy = submit(live, load=5), submit(live, load=11)
    assert (ended(submit(live, load=4)), heavy.state) == ("succeeded", "waiting")
    assert "6 of 10 is in use" in waits(live, heavy)[0]["text"]
    live.write("go", "")
    assert ended(heavy) == "succeeded"
    assert "allows only 10" in waits(live, too_heavy)[0]["text"]
    configure(live, "load: 11")
    assert ended(too_heavy) == "succeeded"


def test_runs_that_start_in_one_turn_share_the_ceiling(lite):
    configure(lite, "load: 10")
    job = {"shell": "mkdir inside; sleep 0.02; rmdir inside", "dir": str(lite.folder), "load": 6}
    assert {ended(run) for run in lite.client.submit_many([job] * 4)} == {"succeeded"}


def test_a_rate_spaces_starts_and_a_new_one_counts_at_once(live):
    configure(live, "queues: {api: {rate: 2/h}}")
    runs = live.client.submit_many([{"shell": "true", "queue": "api"}] * 3)
    assert ended(runs[0]) == "succeeded"
    live.clock.advance(1799)
    assert runs[1].state == "waiting"
    live.clock.advance(1)
    assert (ended(runs[1]), runs[2].state) == ("succeeded", "waiting")
    configure(live, "queues: {api: {rate: 1/s}}")
    live.clock.advance(1)
    assert ended(runs[2]) == "succeeded"


def test_a_named_interpreter(lite):
    configure(lite, "interpreters: {greeter: [env, WORD=hello, sh]}")
    run = submit(lite, "echo $WORD", interpreter="greeter")
    assert (ended(run), run.log()) == ("succeeded", b"hello\n")
    missing = submit(lite, interpreter="greter")
    assert (ended(missing), "greter" in missing.error) == ("failed", True)
