from harness import Clock
from operating.moves import NOTHING, alerts, configure, go_to, history, settle

LATE = {"hooks": [{"on": "late", "shell": "true"}]}


def test_the_date_is_inherited_and_has_fields(site):
    fields = "{{ date }} {{ date.is_month_end }} {{ date.is_last_business_day }} {{ date.previous_business_day }}"
    clock = Clock("2027-03-30T12:00Z")
    configure(site)
    with site.serving_on(clock):
        site.client.apply(
            {"name": "a", "day_starts": "06:00", "schedule": "0 2 * * *", **NOTHING},
            {"name": "b", "after": "a", "timezone": "Asia/Tokyo", "trigger": "c"},
            {"name": "c", "calendar": "SE", "env": {"F": fields}, "shell": 'echo "$F" >> seen'},
        )
        go_to(site, clock, "2027-03-31T02:00")
        go_to(site, clock, "2027-04-01T02:00")
    assert [line.lower() for line in site.lines("seen")] == [
        "2027-03-30 false false 2027-03-25",
        "2027-03-31 true true 2027-03-30",
    ]


def test_after_fires_once_for_each_date_through_removal_resume_and_mark(site):
    clock = Clock("2027-03-01T12:00Z")
    with site.serving_on(clock):
        client = site.client
        client.apply(
            {"name": "a", **NOTHING},
            {"name": "b", "shell": "test -e ok"},
            {"name": "c", "after": ["a", "b"], **NOTHING},
        )
        dates = ["2027-02-01", "2027-02-02"]
        leaders, failed = ([client.trigger(name, date=date) for date in dates] for name in "ab")
        settle(site, clock)
        assert history(site, "c", "date") == []
        site.tockd("rm", *(run.id for run in leaders))
        site.write("ok", "")
        client.call("run.resume", {"id": failed[0].id})
        settle(site, clock)
        client.call("run.mark", {"id": failed[1].id, "state": "succeeded"})
        client.trigger("a", date=dates[0])
        settle(site, clock)
        assert history(site, "c", "date", "state") == [(date, "succeeded") for date in dates]


def test_a_gate_opens_for_its_own_date_even_after_the_job_was_edited(site):
    clock = Clock("2027-03-01T08:00Z")
    configure(site)
    with site.serving_on(clock):
        gated = {"name": "b", "schedule": "0 9 * * *", **NOTHING}
        site.client.apply({"name": "a", **NOTHING}, gated | {"after": "a"})
        site.client.trigger("a", date="2027-02-28")
        go_to(site, clock, "2027-03-01T09:00")
        assert history(site, "b", "state") == ["waiting"]
        site.client.apply(gated)
        site.client.trigger("a")
        settle(site, clock)
        assert history(site, "b", "state") == ["succeeded"]


def test_a_trial_in_another_context_starts_no_follower(sqlite_site):
    site = sqlite_site
    configure(site, "contexts: {trial: {}}")
    site.client.apply({"name": "a", **NOTHING}, {"name": "b", "after": "a", **NOTHING})
    site.tockd("run", site.write("try.yaml", "trigger: a"), "--context", "trial")
    assert (history(site, "a", "state"), history(site, "b", "state")) == (["succeeded"], [])


def test_deadlines(site):
    clock = Clock("2027-03-05T07:00Z")  # a Friday
    configure(site)
    with site.serving_on(clock):
        night = {"schedule": "0 22 * * 1-5", "deadline": "06:00", **LATE}
        site.client.apply(
            {"name": "fine", **night, **NOTHING},
            {"name": "stuck", **night, "approve": "ok?"},
            {"name": "follower", "after": "stuck", "deadline": "23:00", **LATE, **NOTHING},
        )
        for time in ("05T22:00", "05T23:00", "06T05:59"):
            go_to(site, clock, f"2027-03-{time}")
        assert alerts(site) == [("follower late", "2027-03-05")]
    clock.set("2027-03-08T12:00Z")
    with site.serving_on(clock):
        for _ in range(4):
            settle(site, clock)
        assert alerts(site) == [("follower late", "2027-03-05"), ("stuck late", "2027-03-05")]
        assert history(site, "stuck", "state") == ["held"]


def test_a_date_is_late_once_even_if_its_calendar_is_gone_or_its_deadline_moves(sqlite_site):
    site, clock = sqlite_site, Clock("2027-03-01T07:00Z")
    configure(site, "calendars: {office: {}}")
    with site.serving_on(clock):
        site.client.apply({"name": "a", "calendar": "office", "deadline": "08:00", **LATE, **NOTHING})
        configure(site)
        site.client.count()
        go_to(site, clock, "2027-03-01T08:00")
        assert alerts(site) == [("a late", "2027-03-01")]
        site.client.apply({"name": "a", "deadline": "09:00", **LATE, **NOTHING})
        go_to(site, clock, "2027-03-01T09:00")
        assert len(alerts(site)) == 1


def test_a_deadline_below_many_layers_of_jobs(sqlite_site):
    site, clock = sqlite_site, Clock("2027-03-01T07:00Z")
    configure(site)
    layers = [[], *([f"j{depth}-{n}" for n in range(4)] for depth in range(18))]
    jobs = [{"name": name, "after": layers[at], **NOTHING} for at, layer in enumerate(layers[1:]) for name in layer]
    with site.serving_on(clock):
        site.client.apply(*jobs, {"name": "last", "after": layers[-1], "deadline": "08:00", **LATE, **NOTHING})
        go_to(site, clock, "2027-03-01T08:00")
        assert alerts(site) == [("last late", "2027-03-01")]
