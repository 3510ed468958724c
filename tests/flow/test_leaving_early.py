"""`skip_group`, `on_blocked`, `detach`, and counts of rows."""

import pytest

from tockd import Invalid


def test_a_lone_run_skips_a_group_passes_a_blocked_step_and_detaches(sqlite_site):
    site = sqlite_site
    file = site.write(
        "job.yaml",
        """
        params: {who: me}
        mode: private
        steps:
          - name: shut
            steps:
              - {name: ask, when: {shell: "false"}, otherwise: skip_group, shell: echo never >> log}
              - {name: rest, shell: echo never >> log}
          - {name: blocked, wait_for: feed = ready, on_blocked: skip, shell: echo never >> log}
          - foreach: {rows: [a, b], expect: 2-3}
            env: {WAS: "{{ steps.shut.state }} {{ steps.rest.reason }} {{ steps.blocked.reason }} {{ '{{ x }}' }}"}
            steps:
              - name: away
                shell: echo $PARAM_WHO $ROW_VALUE $WAS >> log; false
                detach: true
                retry: {times: 1, delay: 0}
        """,
    )
    site.tockd("run", file)
    said = [f"me {row} skipped earlier_step_skipped blocked {{{{ x }}}}" for row in "aabb"]
    assert sorted(site.lines("log")) == said
    *away, job = (site.client.call("run.show", {"id": run["id"]}) for run in site.client.call("run.list", {}))
    assert [(run["name"], run["state"], run["mode"]) for run in away] == [("away", "failed", job["mode"])] * 2
    assert (job["state"], job["mode"]) == ("succeeded", "private")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"detach": True, "lock": "a"}, "lock: cannot stand beside"),
        ({"on_blocked": "skip"}, "has a meaning only with"),
        *(
            ({"foreach": {"rows": [], "expect": rule}}, "wants a count")
            for rule in ("3-2", "rows >", "rows > date.day")
        ),
    ],
)
def test_what_is_refused(sqlite_site, keys, cause):
    with pytest.raises(Invalid, match=cause):
        sqlite_site.client.submit({"shell": "true"} | keys)
