"""Carries out a query's commands in order, and writes the reply. One that fails does not stop the rest."""

from typing import NamedTuple

from tockd.dialects.calling import Call
from tockd.dialects.sushee import mail, reading, writing
from tockd.dialects.sushee.markup import attributes, children, name_of, tag, unknown
from tockd.dialects.sushee.objects import KINDS
from tockd.dialects.sushee.session import Session
from tockd.dialects.xml_text import Element, escape, parse_xml
from tockd.wire.errors import Conflict, Error, Forbidden

MAX_COMMANDS = 10_000

_READS = {"SEARCH": reading.search, "GET": reading.get, "COUNT": reading.count}
_WRITES = {"CREATE": writing.create, "UPDATE": writing.update, "DELETE": writing.delete, "KILL": writing.delete}
_SUCCESS = {"msgType": 0, "errorCode": 0}


class Reply(NamedTuple):
    parts: list[str]
    errors: list[Error]

    def text(self, user: str | None = None) -> str:
        return tag("RESPONSE", {"userID": user}, "".join(f"\n  {part}" for part in self.parts) + "\n") + "\n"


def answer(call: Call, query: bytes | str, source: str = "NQL", allowance: int | None = None) -> Reply:
    """Only a stored query has an `allowance`."""
    try:
        commands = _commands(parse_xml(query, source))
    except Error as error:
        return refusal(error)
    # At least halved, so that a line of queries that start each other soon ends.
    starters = max(2, sum(name_of(command) in ("CREATE", "UPDATE") for command in commands))
    session, reply = Session(call, None if allowance is None else allowance // starters), Reply([], [])
    for command in commands:
        session.begin_command()
        try:
            reply.parts.append(_carry_out(session, command))
        except Error as error:
            reply.parts.append(_message(error, command.get("name")))
            reply.errors.append(error)
    return reply


def refusal(error: Error) -> Reply:
    return Reply([_message(error, None)], [error])


def _commands(root: Element) -> list[Element]:
    if name_of(root) != "QUERY":
        return [root]
    attributes(root)
    if len(root) > MAX_COMMANDS:
        raise root.fault(f"a QUERY holds at most {MAX_COMMANDS:,} commands")
    return children(root, set(map(name_of, root)))


def _carry_out(session: Session, command: Element) -> str:
    if (verb := name_of(command)) not in _READS | _WRITES:
        raise unknown(command, "the command", command.tag, [*_READS, *_WRITES])
    name = {"name": attributes(command, "name").get("name")}
    objects = [*KINDS, "SERVERMAIL"] if verb == "CREATE" else [*KINDS]
    parts = children(command, [*objects, *(reading.MODIFIERS if verb in _READS else ())], f"for {verb}, the object")
    subjects = [part for part in parts if name_of(part) in objects]
    if len(subjects) != 1:
        raise command.fault(f"{verb} wants exactly one of {', '.join(objects)}")
    if name_of(subject := subjects[0]) == "SERVERMAIL":
        run_id, outcome = mail.send(session, subject)
        return tag("MESSAGE", _SUCCESS | name | {"elementID": run_id}, escape(outcome))
    kind = KINDS[name_of(subject)]
    if verb in _READS:
        told, content = _READS[verb](session, kind, subject, [part for part in parts if part is not subject])
        return tag("RESULTS", name | told, content)
    told, content = _WRITES[verb](session, kind, subject)
    return tag("MESSAGE", _SUCCESS | name | told, content)


def _message(error: Error, name: str | None) -> str:
    code = 3 if isinstance(error, Conflict) else 4 if isinstance(error, writing.NothingMatched) else 0
    told = {"msgType": 3 if isinstance(error, Forbidden) else 1, "errorCode": code, "name": name}
    return tag("MESSAGE", told, escape(str(error)))
