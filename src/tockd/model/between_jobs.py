"""Checks of what jobs say about each other, through `trigger` steps and `after`."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from tockd.model.job import parse_job
from tockd.model.plan import Plan
from tockd.model.slots import Keys
from tockd.model.starting_from import why_not_start_from
from tockd.wire.errors import Invalid, did_you_mean


def jobs_named_by(plan: Plan) -> dict[str, Keys]:
    """Each with where it is named."""
    hooked: dict[str, Keys] = {
        name: ("hooks", index, "trigger") for index, hook in enumerate(plan.job.hooks) if (name := hook.job_to_start)
    }
    return hooked | _triggered_by(plan) | _followed_by(plan) | _reported_to_by(plan)


def _reported_to_by(plan: Plan) -> dict[str, Keys]:
    batch = plan.job.batch
    return {batch.report_to: ("batch", "report_to")} if batch and batch.report_to else {}


def _triggered_by(plan: Plan) -> dict[str, Keys]:
    return {node.step.trigger.job: (*keys, "trigger") for node, keys in plan.keys.items() if node.step.trigger}


def _followed_by(plan: Plan) -> dict[str, Keys]:
    return dict.fromkeys(plan.job.after, ("after",))


def undeclared_in_triggers(plan: Plan, plans: Mapping[str, Plan]) -> list[tuple[Keys, str]]:
    """The parameters that `plan` gives to one of `plans` and that it does not declare, or that a report needs."""
    triggers = {keys: node.step.trigger for node, keys in plan.keys.items() if node.step.trigger}
    for index, hook in enumerate(plan.job.hooks):
        if hook.trigger and (trigger := parse_job({"trigger": hook.trigger}).trigger):
            triggers["hooks", index] = trigger
    undefaulted = [
        (keys, f'"{job}" needs a default for its parameter "{name}"')
        for job, keys in _reported_to_by(plan).items()
        if job in plans
        for name, param in plans[job].job.params.items()
        if param.default is None
    ]
    report = plan.job.batch.report if plan.job.batch else None
    if report and report.from_ and report.job in plans and (why := why_not_start_from(plans[report.job], report.from_)):
        undefaulted.append((("batch", "report_to", "from"), why))
    return undefaulted + [
        ((*keys, "trigger", "params", name), f'"{trigger.job}" declares no such parameter{did_you_mean(name, known)}')
        for keys, trigger in triggers.items()
        if trigger.job in plans
        for name in trigger.params
        if name not in (known := plans[trigger.job].job.params)
    ]


def cycle_among(plans: Mapping[str, Plan]) -> tuple[str, Invalid] | None:
    """A job among these that would start itself or wait for itself, and the fault in it."""
    for named_by, verb, joint in (
        (_triggered_by, "trigger", "triggers"),
        (_followed_by, "wait for", "is after"),
        (_reported_to_by, "report to", "reports to"),
    ):
        graph = {name: named_by(plan) for name, plan in plans.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            text = f"the jobs {verb} each other in a cycle: {f' {joint} '.join(circle)}"
            return circle[0], Invalid.listing([(graph[circle[0]][circle[1]], text)])
    return None
