"""The methods of `ubq_messages` that change messages."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from tockd.dialects.calling import Call
from tockd.dialects.ubq import mail
from tockd.dialects.ubq.conditions import parse_date
from tockd.dialects.ubq.entities import MESSAGES, as_text
from tockd.dialects.ubq.selecting import FieldList, Query, fields_of, result_data, select
from tockd.model.fields import Name, Priority, RunId, Shape
from tockd.model.messages import Command
from tockd.timing.instants import SECOND
from tockd.wire.errors import Conflict, Invalid, NotFound

_spelled = BeforeValidator(lambda value: None if value is None else as_text(value))


def _date(text: str) -> str:
    parse_date(text)
    return text


Date = Annotated[str, AfterValidator(_date)]


class Session(NamedTuple):
    call: Call  # as the caller
    start_mail_sender: Callable[[], None] | None  # None at a site with no mail server


class Contents(Shape):
    queueCode: Name | None = None
    msgCmd: Annotated[Command | None, _spelled] = None
    msgData: Annotated[str | None, _spelled] = None
    msgPriority: Priority | None = None


class NewMessage(Contents):
    queueCode: Name


class NewRow(NewMessage):
    ID: RunId | None = None
    completeDate: None = None


class OneMessage(Shape):
    ID: RunId


class Change(Contents):
    ID: RunId
    completeDate: Date | None = None
    mi_modifyDate: Date | None = None  # as it was read: the optimistic lock


class Reply(Shape):
    fieldList: FieldList = Field(default_factory=list)


class AddNew(Reply):
    execParams: Contents = Contents()


class Insert(Reply):
    execParams: NewRow


class Update(Reply):
    execParams: Change
    skip_lock: bool = Field(False, alias="__skipOptimisticLock")


class Delete(Shape):
    execParams: OneMessage


def addqueue(session: Session, request: NewMessage) -> dict[str, Any]:
    return {"result": True} | _publish(session, request, None)


def success(session: Session, request: OneMessage) -> dict[str, Any]:
    session.call("message.edit", {"id": request.ID, "done": True})
    return {"result": True}


def add_new(session: Session, request: AddNew) -> dict[str, Any]:
    names = [name for name, _ in fields_of(MESSAGES, request.fieldList or ["*"])]
    row = {"ID": session.call("message.reserve", {})["id"], "msgPriority": 0}
    row |= request.execParams.model_dump(exclude_none=True)
    return result_data(names, [[row.get(name.strip(" []")) for name in names]])


def insert(session: Session, request: Insert) -> dict[str, Any]:
    fields_of(MESSAGES, request.fieldList)  # so that a bad one stores nothing
    stored = _publish(session, request.execParams, request.execParams.ID)
    return stored | _row(session, stored["ID"], request.fieldList or ["ID"])


def update(session: Session, request: Update) -> dict[str, Any]:
    fields_of(MESSAGES, request.fieldList)
    change = request.execParams
    queue, revision, changed_at = _stored(session, change.ID)
    if change.queueCode not in (None, queue):
        raise Invalid.listing([(("execParams", "queueCode"), "cannot change; add a message to the other queue")])
    read_at = None if request.skip_lock or not change.mi_modifyDate else int(parse_date(change.mi_modifyDate))
    if read_at not in (None, changed_at // SECOND):
        raise Conflict(f"mi_modifyDate: message {change.ID} has been changed since it was read")
    given = change.model_dump(exclude_unset=True)
    if queue == mail.QUEUE and session.start_mail_sender and "msgCmd" in given:
        mail.parse_mail(change.msgCmd)
    keys = {"msgCmd": "command", "msgData": "data", "msgPriority": "priority"}
    edit = {ours: given[theirs] for theirs, ours in keys.items() if theirs in given}
    if "completeDate" in given:
        edit["done"] = change.completeDate is not None
    session.call("message.edit", edit | {"id": change.ID, "revision": revision if read_at else None})
    return _row(session, change.ID, request.fieldList or ["ID"])


def delete(session: Session, request: Delete) -> dict[str, Any]:
    _stored(session, request.execParams.ID)  # any other run is not this entity's to remove
    session.call("run.remove", {"ids": [request.execParams.ID]})
    return {"ID": request.execParams.ID}


def _publish(session: Session, new: NewMessage, reserved: int | None) -> dict[str, Any]:
    message = {"id": reserved, "command": new.msgCmd, "data": new.msgData, "priority": new.msgPriority or 0}
    request: dict[str, Any] = {"queue": new.queueCode, "messages": [message]}
    if new.queueCode != mail.QUEUE:
        return {"ID": session.call("message.publish", request)[0][0]}
    request["retry"] = mail.RETRIES
    if not session.start_mail_sender:
        warning = 'config.yaml has no "smtp", so this mail waits for a consumer of your own'
        return {"ID": session.call("message.publish", request)[0][0], "warning": warning}
    mail.parse_mail(new.msgCmd)
    message_id = session.call("message.publish", request)[0][0]
    session.start_mail_sender()  # after the caller has proved its right to publish
    return {"ID": message_id}


def _stored(session: Session, message_id: int) -> list[Any]:
    selection = {"ids": [message_id], "where": MESSAGES.where, "fields": ["queue", "revision", "changed_at"]}
    if not (rows := session.call("run.select", selection)["rows"]):
        raise NotFound(f"there is no message with the ID {message_id}")
    return list(rows[0])


def _row(session: Session, message_id: int, field_list: list[str]) -> dict[str, Any]:
    return select(session.call, MESSAGES, Query(fieldList=field_list, ID=message_id))
