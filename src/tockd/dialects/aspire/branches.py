"""Each `<branch>` becomes a job with `batch` settings, and each pipeline that gets batch jobs a report job."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count as numbers
from pathlib import Path
from typing import Any

from tockd.dialects.xml_shapes import choice, count, every, expect, flag, required
from tockd.dialects.xml_text import Element, read_xml
from tockd.jobfile.translated import Translated
from tockd.wire.errors import did_you_mean

_TARGET = ("pipelineManager", "pipeline", "stage")
_REPORT_TARGET = ("batchPipelineManager", "batchPipeline", "batchStage")
_BATCHING = ("batchSize", "batchTimeout", "simultaneousBatches", "batchMethod", *_REPORT_TARGET)
_MANAGER_SETTINGS = {
    "maxThreads": 'set it as the "limit" of the queue "{queue}" in config.yaml',
    "queueSize": "a queue has no bound",
    "queueTimeout": "a submit never waits for room",
    "shutdownTimeout": "running jobs outlive the scheduler",
}
_GIVE_DOCUMENT = """\
document=$(mktemp)
trap 'rm -f "$document"' EXIT
tockd batch show "$TOCKD_BATCH" --xml > "$document"
./stages/{stage} < "$document"
"""


@dataclass(frozen=True)
class _Target:
    queue: str
    name: str
    stages: list[str]
    first: int


def translate(paths: Sequence[Path], note: Callable[[str], None]) -> list[Translated]:
    application = _Application([read_xml(path) for path in paths], note)
    for branch, around in application.branches:
        application.add(branch, around)
    stages = ", ".join(dict.fromkeys(application.stages))
    note(f"components are not translated; write a program for each in the folder ./stages beside the XML: {stages}")
    return list(application.jobs.values())


class _Application:
    def __init__(self, roots: list[Element], note: Callable[[str], None]) -> None:
        self.jobs: dict[str, Translated] = {}
        self.stages: list[str] = []
        self.branches: list[tuple[Element, Element | None]] = []
        self._managers: dict[str, list[Element]] = {}
        self._reports: dict[tuple[str, ...], str] = {}
        self._noted: set[Element] = set()
        self._note = note
        for root in roots:
            self._collect(root, None)
        if not self.branches:
            raise roots[0].fault("there is no <branch> inside a <branches> to import")

    def _collect(self, element: Element, manager: Element | None) -> None:
        if every(element, "pipelines"):
            manager = element
            self._managers.setdefault(element.get("name", ""), []).append(element)
        if element.tag == "branches":
            expect(element, (), ("branch",))
            self.branches += [(branch, manager) for branch in element]
        for child in element:
            self._collect(child, manager)

    def add(self, branch: Element, around: Element | None) -> None:
        expect(branch, ("event", "batching", *_TARGET, *_BATCHING))
        event, target = required(branch, "event"), self._target(branch, _TARGET, around)
        steps = [{"name": name, "exec": [f"./stages/{stage}"]} for name, stage in _named(target.stages)][target.first :]
        self.stages += target.stages[target.first :]
        job = self._new_job(f"{target.name}-{_slug(event)}", target, steps, branch, f"Trigger it for each {event}.")
        if flag(branch, "batching", False):
            job["batch"] = self._batch(branch, around)
        elif unused := [attribute for attribute in _BATCHING if attribute in branch.attrib]:
            self._note(f'{branch.source}:{branch.line}: without batching="true", {", ".join(unused)} has no effect')

    def _batch(self, branch: Element, around: Element | None) -> dict[str, Any]:
        timeout = count(branch, "batchTimeout")
        batch: dict[str, Any] = {
            "size": count(branch, "batchSize"),
            "max_wait": timeout and f"{timeout}ms",
            "parallel": count(branch, "simultaneousBatches"),
        }
        is_first = choice(branch, "batchMethod", ("enqueue", "process"), "enqueue") == "process"
        if any(attribute in branch.attrib for attribute in _REPORT_TARGET):
            target = self._target(branch, _REPORT_TARGET, around)
            how: dict[str, Any] = {"from": _named(target.stages)[target.first][0]} if target.first else {}
            how |= {"first": True} if is_first else {}
            report = self._report(target, branch)
            batch["report_to"] = {"job": report, **how} if how else report
        elif "batchMethod" in branch.attrib:
            raise branch.fault(f"batchMethod has no batch job to send; add one of {', '.join(_REPORT_TARGET)}")
        return {key: value for key, value in batch.items() if value}

    def _report(self, target: _Target, branch: Element) -> str:
        if (key := (target.name, *target.stages)) not in self._reports:
            steps = [{"name": name, "shell": _GIVE_DOCUMENT.format(stage=one)} for name, one in _named(target.stages)]
            comment = "Each stage gets the batch's document on its standard input."
            self._reports[key] = self._new_job(target.name, target, steps, branch, comment)["name"]
            self.stages += target.stages
        return self._reports[key]

    def _new_job(self, wanted: str, target: _Target, steps: Any, branch: Element, comment: str) -> dict[str, Any]:
        name = _unused(wanted, self.jobs)
        job = {"name": name, "queue": target.queue, "steps": steps}
        self.jobs[name] = Translated(job, Path(branch.source), branch.line, comment=comment)
        return job

    def _target(self, branch: Element, attributes: Sequence[str], around: Element | None) -> _Target:
        address, pipeline_name, stage = (branch.get(attribute, "").strip() for attribute in attributes)
        if address in ("", ".") and around is not None:
            address, managers = around.get("name", ""), [around]
        else:
            address = address or required(branch, "pipelineManager")
            managers = self._managers.get(address.rstrip("/").rpartition("/")[2], [])
        if len(managers) > 1:
            lines = " and ".join(f"{manager.source}:{manager.line}" for manager in managers[:2])
            raise branch.fault(f'"{address}" could be the pipeline manager at {lines}; import them one at a time')
        queue = _slug(managers[0].get("name", "") if managers else address)
        if not managers:  # it is in another file, so what it does is one program
            name = "-".join([queue, *map(_slug, filter(None, [pipeline_name]))])
            return _Target(queue, name, [_slug(stage) if stage else name], 0)
        self._note_settings(managers[0], queue)
        pipeline = _pipeline(managers[0], pipeline_name, branch)
        stages = _stages(pipeline)
        if stage and stage not in stages:
            raise branch.fault(
                f'the pipeline on line {pipeline.line} has no stage "{stage}"{did_you_mean(stage, stages)}'
            )
        name = f"{queue}-{_slug(pipeline.get('name', ''))}"
        return _Target(queue, name, list(map(_slug, stages)), stages.index(stage) if stage else 0)

    def _note_settings(self, manager: Element, queue: str) -> None:
        for setting in manager if manager not in self._noted else ():
            if why := _MANAGER_SETTINGS.get(setting.tag):
                self._note(f"{setting.source}:{setting.line}: {setting.tag} is left out: {why.format(queue=queue)}")
        self._noted.add(manager)


def _pipeline(manager: Element, name: str, branch: Element) -> Element:
    pipelines = [pipeline for group in every(manager, "pipelines") for pipeline in every(group, "pipeline")]
    for pipeline in pipelines:
        if pipeline.get("name") == name if name else len(pipelines) == 1 or flag(pipeline, "default", False):
            return pipeline
    wanted = f'pipeline "{name}"' if name else "default pipeline"
    near = did_you_mean(name, (pipeline.get("name", "") for pipeline in pipelines))
    raise branch.fault(f"the pipeline manager on line {manager.line} has no {wanted}{near}")


def _stages(pipeline: Element) -> list[str]:
    expect(pipeline, ("name", "default"), ("stages", "branches"))
    stages = []
    for group in every(pipeline, "stages"):
        expect(group, (), ("stage",))
        for stage in group:
            expect(stage, ("component",))
            stages.append(required(stage, "component"))
    if not stages:
        raise pipeline.fault("the pipeline has no <stage>")
    return stages


def _named(stages: list[str]) -> list[tuple[str, str]]:
    """A pipeline may go through one component twice."""
    names: dict[str, str] = {}
    for stage in stages:
        names[_unused(stage, names)] = stage
    return list(names.items())


def _unused(name: str, taken: dict[str, Any]) -> str:
    return name if name not in taken else next(one for n in numbers(2) if (one := f"{name}-{n}") not in taken)


def _slug(text: str) -> str:
    """Safe as the name of a job and of a file, and as a word of shell."""
    return re.sub(r"[^\w.]+", "-", text).strip("-.") or "main"
