import datetime

import pytest
from reports.kit import STALLED, finished, refusal, run_job, steps_of

import tockd

TYPED = """
    name: typed
    params:
      count: {type: int, default: 007}
      share: {type: number, default: 0.50}
      dry: {type: bool, default: no}
      day: {type: date, default: 2027-02-03}
      unit: {choices: [kg, lb], default: kg}
      code: {pattern: "[A-Z]{2}", default: NO}
      version: 1.10
    steps:
      - shell: echo $PARAM_COUNT $PARAM_SHARE $PARAM_DRY $PARAM_DAY $PARAM_UNIT $PARAM_CODE $PARAM_VERSION >> trace
      - {name: values, python: "builtins:dict", args: ["{{ params }}"]}
"""


def test_templates_get_values_and_processes_their_plain_spelling(site):
    values = steps_of(run_job(site, TYPED))["values"]["result"]
    assert list(values.values()) == [7, 0.5, False, "2027-02-03", "kg", "NO", "1.10"]
    run_job(site, TYPED, "-p", "count=-3", "-p", "dry=YES", "-p", "version=a=b")
    assert site.lines("trace") == ["7 0.5 false 2027-02-03 kg NO 1.10", "-3 0.5 true 2027-02-03 kg NO a=b"]


def test_a_value_of_the_wrong_type_makes_no_run(site):
    site.tockd("apply", site.write("job.yaml", TYPED))
    wrong = {"count": "a[$(touch MARK)]", "share": "nan", "dry": "2", "day": "2027-02-30", "unit": "KG", "code": "NO\n"}
    for name, value in (wrong | {"cuont": "1"}).items():
        with pytest.raises(tockd.Invalid, match=f"params.{name}"):
            site.client.trigger("typed", {name: value})
    assert "whole number" in site.tockd("trigger", "typed", "-p", "count=1.5", status=2).stderr
    assert "needs a value" in site.tockd("run", site.write("b.yaml", "params: {a: {}}\nshell: ls"), status=2).stderr
    assert site.client.count() == 0


def test_the_client_takes_pythons_own_types(served):
    served.tockd("apply", served.write("job.yaml", TYPED))
    given = {"count": 2, "share": 1.5, "dry": True, "day": datetime.date(2027, 5, 6)}
    served.client.trigger("typed", given).wait(STALLED)
    assert served.lines("trace") == ["2 1.5 true 2027-05-06 kg NO 1.10"]
    run = finished(served, {"params": {"day": {"type": "date"}}, "shell": "true"}, params={"day": given["day"]})
    assert run["params"] == {"day": "2027-05-06"}


def test_faulty_declarations_and_uses_are_refused_on_load(site):
    jobs = """
        - {name: a, params: {n: {type: int, default: x}}, shell: ls}
        - {name: b, params: {n: {}}, schedule: "0 0 * * *", shell: ls}
        - {name: c, params: {area: a}, shell: echo $PARAM_AERA}
        - {name: d, params: {area: a}, exec: [echo, "{{ params.aera }}"]}
    """
    said = refusal(site, jobs)
    for cause in ("wants a whole number", "needs a default", 'mean "PARAM_AREA"', 'mean "area"'):
        assert cause in said
