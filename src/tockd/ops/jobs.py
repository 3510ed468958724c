"""Operations on stored jobs."""

from typing import Annotated, Any, Self, cast

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from tockd.engine.creating import zone_of
from tockd.engine.schedules import catch_up, plan_next
from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition, Origin
from tockd.model.fields import Name, Shape, Text
from tockd.model.plan import trigger_cycle
from tockd.ops.lookup import definition_of, job_named
from tockd.ops.registry import operation
from tockd.ops.views import run_view, time_view
from tockd.store import definitions, jobs, listings
from tockd.store.connection import Access
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Invalid, did_you_mean


class GivenJob(Shape):
    job: Any
    source: Text | None = None


class Apply(Shape):
    jobs: Annotated[list[GivenJob], Field(min_length=1)]
    origin: Origin = Field(default_factory=Origin)
    dry_run: bool = False
    _definitions: dict[str, Definition] = PrivateAttr()

    @model_validator(mode="after")
    def _compile(self, info: ValidationInfo) -> Self:
        self._definitions = {}
        for given in self.jobs:
            definition = definition_of(given.job, self.origin, cast(Site, info.context))
            if not (name := definition.job.name):
                raise Invalid.listing([(("name",), "is required of a stored job")])
            if self._definitions.setdefault(name, definition) is not definition:
                raise Invalid.listing([(("name",), f'two jobs are called "{name}"')])
        return self


@operation("job.apply", "PUT /jobs", "author", Access.WRITE)
def apply(tx: Transaction, request: Apply) -> Any:
    """Stores all the jobs or none. A job that is paused stays paused."""
    _check_triggers(tx, request._definitions)
    changes = []
    for given, (name, definition) in zip(request.jobs, request._definitions.items(), strict=True):
        job = jobs.find(tx.db, name)
        old = tx.definition(job.definition) if job else None
        change = "created" if old is None else "unchanged" if old.body == definition.body else "updated"
        keys = _changed_keys(old.mapping, definition.mapping) if old else []
        if change != "unchanged" and not request.dry_run:
            job = _store(tx, name, job, definition, given.source)
            tx.record(f"job.{change}", job=name, version=job.version)
        next_at = time_view(job.next_at) if job and not request.dry_run else None
        changes.append({"name": name, "change": change, "keys": keys, "next_at": next_at})
    return changes


def _check_triggers(tx: Transaction, given: dict[str, Definition]) -> None:
    """Every job that these trigger must exist and take the parameters that it is given, and none may come round."""
    plans = {name: definition.plan for name, definition in given.items()}
    for name in (names := list(plans)):  # grows as it goes
        for trigger in (node.step.trigger for node in plans[name].keys if node.step.trigger):
            if trigger.job not in plans and (stored := jobs.find(tx.db, trigger.job)):
                plans[trigger.job] = tx.definition(stored.definition).plan
                names.append(trigger.job)
            if name in given and trigger.job not in plans:
                nearest = did_you_mean(trigger.job, {*given, *(job.name for job in jobs.every(tx.db))})
                raise Invalid(f'"{name}" triggers "{trigger.job}", and there is no such job{nearest}')
            for param in trigger.params if name in given else ():
                if param not in (declared := plans[trigger.job].job.params):
                    hint = did_you_mean(param, declared)
                    raise Invalid(
                        f'"{name}" gives "{trigger.job}" a parameter that it does not declare, "{param}"{hint}'
                    )
    if cycle := trigger_cycle(plans):
        raise Invalid(f"{cycle[0]}: {cycle[1]}")


def _changed_keys(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in new | old if old.get(key) != new.get(key)]


def _store(tx: Transaction, name: str, job: StoredJob | None, definition: Definition, source: str | None) -> StoredJob:
    tx.site.catalogue.store(tx.db, definition)
    if job is None:
        job = StoredJob(tx.db.new_ids(1)[0], name, definition.digest, tx.actor, tx.actor, tx.now)
        plan_next(tx, job, definition)
    else:
        if _timetable(tx.definition(job.definition)) != _timetable(definition):
            catch_up(tx, job, drop_all=True)
            plan_next(tx, job, definition)
        job.definition, job.version = definition.digest, job.version + 1
        _touch(tx, job)
    job.source = source and source.encode(errors="replace").decode()
    job.listens = int(bool(definition.job.plugin_triggers))
    jobs.save(tx.db, job)
    jobs.add_version(tx.db, job, tx.actor, tx.now)
    return job


def _timetable(definition: Definition) -> object:
    return definition.job.timezone, [schedule.cron for schedule in definition.job.schedule]


def _touch(tx: Transaction, job: StoredJob) -> None:
    job.changed_by, job.changed_at, job.revision = tx.actor, tx.now, job.revision + 1


class AllJobs(Shape):
    pass


class OneJob(Shape):
    name: Name


class Pause(OneJob):
    paused: bool


@operation("job.list", "GET /jobs", "viewer", Access.READ)
def list_jobs(tx: Transaction, request: AllJobs) -> Any:
    return [_job_view(tx, job) for job in jobs.every(tx.db)]


@operation("job.listeners", "GET /jobs/listeners", "admin", Access.READ)
def listeners(tx: Transaction, request: AllJobs) -> Any:
    """The plugins' triggers of every job that is not paused."""
    return [
        {"job": job.name, "plugin": plugin, "settings": settings}
        for job in jobs.listening(tx.db)
        for plugin, settings in tx.definition(job.definition).job.plugin_triggers.items()
    ]


@operation("job.show", "GET /jobs/{name}", "viewer", Access.READ)
def show_job(tx: Transaction, request: OneJob) -> Any:
    job = job_named(tx, request.name)
    versions = [{"version": number, "by": by, "at": time_view(at)} for number, by, at in jobs.versions(tx.db, job.id)]
    return _job_view(tx, job) | {"versions": versions, "definition": tx.definition(job.definition).mapping}


@operation("job.pause", "PATCH /jobs/{name}", "operator", Access.WRITE)
def pause(tx: Transaction, request: Pause) -> Any:
    """A paused job's schedule makes no runs. It can still be triggered, and its runs that exist go on."""
    job = job_named(tx, request.name)
    if job.paused != request.paused:
        catch_up(tx, job, drop_all=True)
        job.paused = int(request.paused)
        plan_next(tx, job, tx.definition(job.definition))
        _touch(tx, job)
        jobs.save(tx.db, job)
        tx.record("job.paused" if job.paused else "job.unpaused", job=job.name)
    return _job_view(tx, job)


@operation("job.remove", "DELETE /jobs/{name}", "author", Access.WRITE)
def remove(tx: Transaction, request: OneJob) -> Any:
    """Its runs stay, with the definitions that they had."""
    job = job_named(tx, request.name)
    definitions.delete_unused(tx.db, jobs.delete(tx.db, job.id))
    tx.record("job.removed", job=job.name)
    return {"name": job.name}


def _job_view(tx: Transaction, job: StoredJob) -> dict[str, Any]:
    definition = tx.definition(job.definition)
    latest = listings.newest(tx.db, listings.Filter(job=job.name), 1)
    return {
        "id": job.id,
        "name": job.name,
        "version": job.version,
        "description": definition.job.description,
        "labels": definition.job.labels or {},
        "schedule": [schedule.cron for schedule in definition.job.schedule],
        "timezone": str(zone_of(tx, definition)),
        "paused": bool(job.paused),
        "next_at": time_view(job.next_at),
        "last_run": run_view(latest[0]) if latest else None,
        "source": job.source,
        "owner": job.owner,
    }
