import os
import random

import pytest

pytestmark = pytest.mark.parametrize("ubq", ["sqlite", "postgres"], indirect=True)

ODD = 'it\'s {{ 7*7 }} 100%_\\ "x" ї'


def test_a_queued_message_is_an_ordinary_one_and_success_completes_it(ubq):
    low = ubq.ok("addqueue", "operator", queueCode="index", msgCmd=ODD, msgData="aGk=")["ID"]
    high = ubq.ok("addqueue", queueCode="index", msgCmd={"document": 7}, msgPriority=1)["ID"]
    assert ubq.site.client.run(low).owner == "an-operator"
    first, second = (next(ubq.site.client.consume("index", wait=0)) for _ in range(2))
    assert (first.id, first.command, second.command, second.data) == (high, '{"document":7}', ODD, "aGk=")
    assert "with a consumer" in ubq.refusal(409, "update", execParams={"ID": high, "msgData": "late"})
    first.ack()
    second.fail("no", retry=False)
    pending = [("queueCode", "equal", "index"), ("completeDate", "isNull")]
    assert ubq.rows("ID completeDate mi_owner", *pending) == [[low, None, "an-operator"]]
    untouched = ubq.ok("addqueue", queueCode="index")["ID"]
    for message_id in (low, untouched, untouched):
        assert ubq.ok("success", "operator", ID=message_id)["result"] is True
    assert ubq.rows("ID", *pending) == []
    assert list(ubq.site.client.consume("index", wait=0)) == []


def test_add_new_insert_update_and_delete(ubq):
    new = ubq.ok("addNew", fieldList=["ID", "msgPriority", "queueCode"])["resultData"]
    ((reserved, *defaults),) = new["data"]
    assert (new["rowCount"], defaults, ubq.rows("ID", ID=reserved)) == (1, [0, None], [])
    neighbours = list(ubq.site.client.publish_many("edits", [{"data": {"n": n}} for n in range(3)]))
    row = {"ID": reserved, "queueCode": "edits", "msgCmd": "one", "msgData": "a"}
    assert "not reserved" in ubq.refusal(409, "insert", "author", execParams=row)
    assert "msgDate" in ubq.refusal(422, "insert", execParams=row, fieldList=["msgDate"])
    assert ubq.ok("insert", execParams=row, fieldList=["ID", "msgCmd"])["resultData"]["data"] == [[reserved, "one"]]

    middle = ubq.rows("ID", ("msgData", "like", "1"), ("queueCode", "equal", "edits"))[0][0]
    ((read_at,),) = ubq.rows("mi_modifyDate", ID=middle)
    change = {"ID": middle, "msgCmd": "two", "msgPriority": 1, "mi_modifyDate": read_at}
    assert "changed since" in ubq.refusal(409, "update", execParams=change | {"mi_modifyDate": "2020-01-01T00:00:00Z"})
    assert "queueCode" in ubq.refusal(422, "update", execParams=change | {"queueCode": "other"})
    changed = ubq.ok("update", execParams=change, fieldList=["msgCmd", "msgData", "mi_modifyUser"])
    assert changed["resultData"]["data"] == [["two", '{"n":1}', "an-admin"]]
    ubq.ok("update", execParams={"ID": reserved, "completeDate": "2027-01-01T00:00:00Z"})
    assert ubq.rows("ID", ("completeDate", "notIsNull"), ("queueCode", "equal", "edits")) == [[reserved]]
    ubq.ok("update", execParams={"ID": reserved, "completeDate": None})
    delivered = [message.data for message in ubq.site.client.consume("edits", wait=0) if not message.ack()]
    assert (len(neighbours), delivered) == (3, [{"n": 1}, {"n": 0}, {"n": 2}, "a"])

    ubq.ok("delete", execParams={"ID": reserved})
    assert ubq.rows("ID", ID=reserved) == []
    assert "has been used" in ubq.refusal(409, "insert", execParams=row)
    other_run = ubq.site.client.submit({"shell": "true"}, hold=True)
    ubq.refusal(404, "delete", execParams={"ID": other_run.id})
    ubq.refusal(404, "success", ID=other_run.id)
    assert other_run.state == "held"


def test_select_filters_sorts_and_pages(ubq):
    for command, priority in (("alpha", 0), ("Beta", 2), (ODD, 1), (None, 1)):
        ubq.ok("addqueue", queueCode="query", msgCmd=command, msgPriority=priority)
    here = ("queueCode", "equal", "query")
    ((first_at,), *_) = ubq.rows("mi_createDate", here)
    for condition, expected in [
        (("msgCmd", "notEqual", "alpha"), ["Beta", ODD]),
        (("msgCmd", "like", "%_\\"), [ODD]),
        (("msgCmd", "notLike", "ET"), ["alpha", ODD]),
        (("msgCmd", "startWith", "a"), ["alpha"]),
        (("msgCmd", "isNull"), [None]),
        (("msgPriority", "more", "1"), ["Beta"]),
        (("msgPriority", "notIn", [1, 2]), ["alpha"]),
        (("msgCmd", "in", []), []),
        (("mi_createDate", "less", first_at), []),
        (("completeDate", "less", "#maxdate"), []),
    ]:
        assert [row[0] for row in ubq.rows("msgCmd", here, condition)] == expected, condition
    assert ubq.rows("msgCmd", here, ("mi_createDate", "equal", first_at))[0] == ["alpha"]
    page = ubq.ok(
        "select",
        "viewer",
        fieldList=["msgCmd"],
        whereList={"q": {"expression": "[queueCode]", "condition": "equal", "values": {"q": "query"}}},
        orderList={"0": {"expression": "msgPriority", "order": "DESC"}, "1": {"expression": "[msgCmd]"}},
        options={"start": 1, "limit": 2, "totalRequired": True},
    )
    assert page["resultData"] == {"fields": ["msgCmd"], "rowCount": 2, "data": [[None], [ODD]]}
    assert (page["entity"], page["__totalRecCount"]) == ("ubq_messages", 4)


def test_refusals_name_their_cause_and_store_nothing(ubq):
    before = ubq.site.client.count()
    assert "Bearer" in ubq.refusal(401, "addqueue", None, queueCode="q")
    assert "operator" in ubq.refusal(403, "addqueue", "viewer", queueCode="q")
    assert "queueCode: is required" in ubq.refusal(422, "addqueue", msgCmd="x")
    assert '"addqueue"' in ubq.refusal(404, "addQueue")
    assert "no method" in ubq.refusal(404, "insert", entity="ubq_runstat")
    assert "groupList" in ubq.refusal(422, "select", fieldList=["ID"], groupList=["ID"])
    assert "expressions" in ubq.refusal(422, "select", fieldList=["COUNT([ID])"])
    custom = {"c": {"expression": "1=1", "condition": "custom"}}
    assert "custom" in ubq.refusal(422, "select", fieldList=["ID"], whereList=custom)
    assert ubq.site.client.count() == before


def test_any_query_is_answered_or_refused(ubq):
    rng = random.Random(2)
    values = [None, True, -1, 2**70, 1.5, "", "7", ODD, "\0", "\\", "#currentdate", "0001-01-01T00:00+14:00", [], {}]
    conditions = "equal notEqual more lessEqual in notIn like notStartWith isNull notIsNull match".split()  # noqa: SIM905
    statuses = set()
    for entity in ("ubq_messages", "ubq_runstat", "ubq_scheduler"):
        names = [*ubq.ok("select", entity=entity, fieldList=["*"])["resultData"]["fields"], "0", "[x"]
        for _ in range(int(os.environ.get("FUZZ_ROUNDS", "40"))):
            value = rng.choice([rng.choice(values), rng.sample(values, 2), rng.randrange(9)])
            body = {
                "fieldList": rng.sample(names[:-2], 2),
                "whereList": {
                    "c": {"expression": rng.choice(names), "condition": rng.choice(conditions), "value": value}
                },
                "orderList": [{"expression": rng.choice(names), "order": rng.choice(["asc", "desc"])}],
                "options": {"limit": rng.choice([0, 1, 5, rng.choice(values)])},
            }
            statuses.add(status := ubq.post("select", body, entity=entity).status_code)
            assert status in (200, 422), body
    assert statuses == {200, 422}
