"""Operations that show and change owners, groups and modes."""

from typing import Any

from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, RunId, Shape, VariableName
from tockd.model.modes import Mode, Owned, Right, Sharing, fault_in, spell_mode
from tockd.model.site_variables import DESCRIPTIONS
from tockd.model.variables import NameOfVariable
from tockd.ops.access import require_owner
from tockd.ops.lookup import job_named, top_level_run, variable_named
from tockd.ops.registry import operation
from tockd.ops.users import user_named
from tockd.store import jobs, secrets, sharing
from tockd.store.connection import Access
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Conflict, Forbidden, Invalid, NotFound


class Share(Shape):
    """Only what is given changes. A null `group` takes the group away."""

    group: Name | None = None
    mode: Mode | None = None

    def applied_to(self, tx: Transaction, thing: Owned, owner: str | None = None) -> Sharing:
        require_owner(tx, thing, "say who shares it")
        if owner not in (None, thing.owner) and not tx.caller.is_admin:
            raise Forbidden("only an admin may change an owner, since work runs as its owner")
        new = Sharing(
            user_named(tx, owner).name if owner else thing.owner,
            self.group if "group" in self.model_fields_set else thing.owner_group,
            thing.mode if self.mode is None else self.mode,
        )
        return usable(new)


def usable(new: Sharing) -> Sharing:
    if fault := fault_in(new.owner_group, new.mode):
        raise Invalid.listing([(("mode",), fault)])
    return new


class ShareJob(Share):
    name: Name
    owner: Name | None = None


class ShareRun(Share):
    id: RunId


class ShareVariable(Share):
    name: NameOfVariable
    owner: Name | None = None


class ShareSecret(Share):
    name: VariableName
    owner: Name | None = None


@operation("job.share", "PATCH /jobs/{name}/sharing", "author", Access.WRITE)
def share_job(tx: Transaction, request: ShareJob) -> Any:
    """The group and mode hold for its runs and batches too, past ones included."""
    job = job_named(tx, request.name, Right.READ)
    reshare_job(tx, job, request.applied_to(tx, job, request.owner))
    jobs.save(tx.db, job)
    return sharing_view(job)


def reshare_job(tx: Transaction, job: StoredJob, new: Sharing) -> None:
    if new != (old := Sharing.of(job)):
        job.owner, job.owner_group, job.mode = new
        job.changed_by, job.changed_at, job.revision = tx.actor, tx.now, job.revision + 1
        if new[1:] != old[1:]:
            sharing.set_on_work_of_job(tx.db, job.name, job.id, new)
        tx.record("job.shared", job=job.name, **sharing_view(new))


@operation("run.share", "PATCH /runs/{id}/sharing", "operator", Access.WRITE)
def share_run(tx: Transaction, request: ShareRun) -> Any:
    """A run keeps its owner, whose commands it holds."""
    run = top_level_run(tx, request.id, Right.READ)
    new = request.applied_to(tx, run)
    if run.kind == "message":
        raise Conflict("a message keeps the group and mode that it was published with")
    sharing.set_on_run(tx.db, run.id, new)
    tx.record("run.shared", runs=[[run.id, run.id]], **sharing_view(new))
    return sharing_view(new)


@operation("variable.share", "PATCH /variables/{name}/sharing", "operator", Access.WRITE)
def share_variable(tx: Transaction, request: ShareVariable) -> Any:
    return reshare_variable(tx, request.name, request, request.owner)


def reshare_variable(tx: Transaction, name: str, request: Share, owner: str | None) -> dict[str, Any]:
    if name in DESCRIPTIONS:
        raise Invalid(f"{name} is the site's own: all may read it, and only admins set it")
    variable = variable_named(tx, name, Right.READ)
    sharing.set_on_variable(tx.db, name, new := request.applied_to(tx, variable, owner))
    view, before = sharing_view(new), sharing_view(variable)
    tx.record("variable.shared", variable=name, changed=[key for key in view if view[key] != before[key]], **view)
    return view


@operation("secret.share", "PATCH /secrets/{name}/sharing", "admin", Access.WRITE)
def share_secret(tx: Transaction, request: ShareSecret) -> Any:
    """Says whose jobs may use it, besides the admins', under a scheduler run by root."""
    if secrets.find(tx.db, request.name) is None:
        raise NotFound(f'there is no secret "{request.name}"')
    new = request.applied_to(tx, sharing.of_secret(tx.db, request.name), request.owner)
    sharing.set_on_secret(tx.db, request.name, new)
    tx.record("secret.shared", secret=request.name, **sharing_view(new))
    return sharing_view(new)


def sharing_view(thing: Owned) -> dict[str, Any]:
    return {"owner": thing.owner or None, "group": thing.owner_group, "mode": spell_mode(thing.mode)}
