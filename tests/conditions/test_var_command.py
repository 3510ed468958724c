import subprocess

import pytest
from conditions.kit import put, values

import tockd


def test_set_get_list_log_and_remove(live):
    site = live
    site.tockd("var", "set", "count", "0", "--description", "Files so far")
    assert site.tockd("var", "get", "count").stdout == "0\n"
    assert site.tockd("var", "add", "count", "-3").stdout == "-3\n"
    assert "Files so far" in site.tockd("var", "ls").stdout
    site.tockd("var", "rm", "count")
    assert [change["value"] for change in site.json("var", "log", "count")] == [0, -3, None]
    site.tockd("var", "get", "count", status=4)


def test_one_of_many_processes_wins_a_test_and_set(site):
    put(site, owner="nobody")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    rivals = [site.spawn("var", "set", "owner", f"p{n}", "--if", "owner = nobody", **quiet) for n in range(4)]
    adders = [site.spawn("var", "add", "count", **quiet) for _ in range(3)]
    statuses = [process.wait() for process in rivals + adders]
    assert sorted(statuses[:4]) == [0, 1, 1, 1]
    assert values(site) == {"owner": f"p{statuses.index(0)}", "count": 3}


def test_arithmetic_is_all_or_none(sqlite_site):
    site = sqlite_site

    def update(*assignments):
        return site.client.call("variable.update", {"assignments": assignments})["values"]

    assert update("a = -7", "a /= 2", "b = -7", "b %= 2", "c += 4", "c *= 3", "d = 007") == (
        before := {"a": -3, "b": -1, "c": 12, "d": "007"}
    )
    causes = {"d += 1": "text", "c /= 0": "zero", f"c *= {2**62}": "64 bits", f"d = '{'x' * 10_001}'": "at most"}
    for bad, cause in causes.items():
        with pytest.raises(tockd.Invalid, match=cause):
            update("a += 1", bad)
    site.tockd("var", "add", "a=b", status=2)
    assert values(site) == before


def test_bad_conditions_are_refused_on_load_with_their_place(sqlite_site):
    advice = {
        "wait_for: [ready]": "feed_ready = Yes",
        "wait_for: ['a = 1 and b = 2']": "as a list",
        "wait_for: ['a => 1']": ">=",
        "wait_for: ['a > 9.5']": "whole number",
        f"wait_for: ['a = {'x' * 201}']": "at most 200",
        "set: {suceeded: ['a = 1']}": 'did you mean "succeeded"',
        "set: {start: ['a = $exit_code']}": "not known until",
        "set: {failed: ['a = $exitcode']}": "$exit_code",
        "set: {failed: ['a /= 0']}": "zero",
    }
    files = [sqlite_site.write(f"job{n}.yaml", f"shell: 'true'\n{line}\n") for n, line in enumerate(advice)]
    told = sqlite_site.tockd("check", *files, status=2).stderr.splitlines()
    for file, wanted in zip(files, advice.values(), strict=True):
        assert any(f"{file.name}:2:" in line and wanted in line for line in told), (wanted, told)
