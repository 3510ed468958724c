"""Output that is huge, binary, or leaves its pipe in a strange state."""

import sys

import pytest
from faults import functions
from faults.tools import ending, noted

import tockd

PEAK_MEMORY = "awk '/VmHWM/ {print $2}' /proc/$PPID/status >> peaks"


def test_huge_output_needs_no_memory_and_keeps_the_exit_code(sqlite_site):
    site = sqlite_site
    site.serve()
    flood = "head -c 300000000 /dev/zero; head -c 1000000 /dev/zero >&2"
    run = site.client.submit({"shell": f"{PEAK_MEMORY}; {flood}; {PEAK_MEMORY}; exit 7"})
    assert ending(run, "exit_code", "messages") == (7, [])
    assert [log.stat().st_size for log in site.home.glob("logs/*/*")] == [301_000_000]
    site.tockd("rm", run.id)
    kilobytes_before, kilobytes_after = noted(site, "peaks", 2)
    assert kilobytes_after - kilobytes_before < 10_000


def test_output_past_the_limit_is_marked_as_cut_and_keeps_its_end(sqlite_site):
    site = sqlite_site
    site.write("home/config.yaml", "log_limit: 1MB")
    site.serve()
    run = site.client.submit({"shell": "echo first; head -c 20000000 /dev/zero; echo last; exit 7"})
    assert ending(run, "exit_code") == (7,)
    log = run.log()
    assert (log[:6], log[-5:], b"log cut" in log) == (b"first\n", b"last\n", True)
    assert len(log) < 2_000_000
    assert "cut" in run.messages[0]["text"]


def test_nul_and_broken_text_reach_a_final_state(site):
    site.serve()
    binary, raising = site.client.submit({"shell": r"printf 'a\000b\377c'"}), functions.raise_unprintable.submit()
    assert ending(binary, "state") == ("succeeded",)
    assert site.tockd("logs", binary.id, text=False).stdout == b"a\0b\xffc"
    assert site.json("logs", binary.id)[0]["text"] == "a\0b\ufffdc"
    with pytest.raises(tockd.RunFailed, match=r"ValueError: a.+b.+c"):
        raising.result(20)
    assert site.json("show", raising.id)["state"] == "failed"
    values = ["a\0b\ud800c", None, {"\0": "\\u0000"}] * 20
    assert [run.result(20) for run in functions.echo.map(values)] == values


def test_a_job_that_makes_its_output_non_blocking_does_not_cut_the_next_jobs(sqlite_site):
    """Node.js and ssh do this."""
    site = sqlite_site
    site.serve("--slots", 1)
    site.client.submit({"exec": [sys.executable, "-c", "import os; os.set_blocking(1, False)"]}).wait(20)
    run = site.client.submit({"exec": ["dd", "if=/dev/zero", "bs=5000000", "count=1", "status=none"]})
    assert ending(run, "state") == ("succeeded",), run.log()[-100:]
    assert len(run.log()) == 5_000_000
