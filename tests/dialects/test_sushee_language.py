"""Sushee's NQL: criteria, modifiers, field operators, dates and refusals."""

import random
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from sushee_kit import Nql, info

from tockd.dialects.sushee.dates import span_of, spell
from tockd.dialects.sushee.objects import KINDS

BATCHES = {
    "a": {"domain": "Import", "notes": "red fox, 100% wild", "wishedstart": "2031-01-15 08:00:00", "timeout": 9},
    "b": {"domain": "export", "notes": "fox red", "wishedstart": "2031-01-31 23:59:59", "timeout": 10},
    "c": {"domain": "import 2", "wishedstart": "2031-02-01", "type": "shell", "command": "true", "status": "pending"},
}
CRITERIA = {
    "<DOMAIN>IMP</DOMAIN>": "ac",
    "<NOTES>fox red</NOTES>": "ab",
    '<NOTES>"red fox"</NOTES>': "a",
    "<NOTES>%</NOTES><DOMAIN/>": "a",
    "<DOMAIN>ex</DOMAIN><DOMAIN>2</DOMAIN>": "bc",
    '<DOMAIN>port</DOMAIN><DOMAIN op="NE">import</DOMAIN>': "bc",
    "<DOMAIN>ex</DOMAIN></INFO><INFO><STATUS>pend</STATUS>": "bc",
    '<NOTES operator="="/>': "c",
    '<NOTES op="not contains">wild</NOTES>': "bc",
    '<NOTES op="LT">g</NOTES>': "bc",
    '<DOMAIN op="IN">EXPORT, import</DOMAIN>': "ab",
    '<DOMAIN op="!starts-with">imp</DOMAIN>': "b",
    '<DOMAIN op="ends-with">port</DOMAIN>': "ab",
    '<DOMAIN op="match">_x%</DOMAIN>': "b",
    '<DOMAIN op="LIKE">t 2</DOMAIN>': "c",
    '<STATUS op="NOT IN">pending,running</STATUS>': "ab",
    "<TIMEOUT>0,10</TIMEOUT>": "bc",
    '<TIMEOUT op="GT">9</TIMEOUT>': "b",
    '<TIMEOUT op="between">1/10</TIMEOUT>': "ab",
    "<ACTIVITY>0</ACTIVITY>": "",
    "<WISHEDSTART>2031-01</WISHEDSTART>": "ab",
    '<WISHEDSTART op="between">2031-01-16/2031-01-31</WISHEDSTART>': "b",
    '<WISHEDSTART op="LT=">2031-01-15 08:00:00</WISHEDSTART>': "a",
    '<WISHEDSTART op="GT">2031-01-15 08:00:00</WISHEDSTART>': "bc",
    '<CREATIONDATE op="GT=">-2 days</CREATIONDATE><END op="="/>': "abc",
}
MODIFIERS = {
    '<SORT select="domain"/>': "bac",
    '<SORT select="INFO/TIMEOUT" order="descending"/>': "bac",
    '<SORT select="STATUS" order="descending"/><SORT select="NOTES" order="up"/>': "cba",
    '<PAGINATE display="2" page="last"/>': "c",
    '<PAGINATE display="2" page="5"/>': "",
    '<SLICE start="2" end="3"/><RETURN><NOTHING/></RETURN>': "bc",
}
REFUSALS = {
    "<QUERY><SEARCH>": "never closed",
    '<!DOCTYPE a [<!ENTITY b "c">]><QUERY/>': "DTD",
    "<SERCH><BATCH/></SERCH>": 'did you mean "SEARCH"',
    "<SEARCH><SERVERMAIL/></SEARCH>": "SERVERMAIL",
    '<SEARCH><BATCH colour="red"/></SEARCH>': "colour",
    '<SEARCH><BATCH response="x"/></SEARCH>': "RESPONSE",
    '<SEARCH><BATCH/><SORT select="SIZE"/></SEARCH>': "SIZE",
    '<SEARCH><BATCH/><SLICE end="1"/><PAGINATE display="1"/></SEARCH>': "beside",
    '<DELETE confirm="true"><BATCH ID="1"/></DELETE>': "confirm",
    '<DELETE><BATCH ID="1,999"/></DELETE>': "no BATCH 999",
    "<DELETE><BATCH><WHERE><INFO><DOMAIN/></INFO></WHERE></BATCH></DELETE>": "at least one",
    '<UPDATE><BATCH ID="1"><INFO><NOTES op="encrypt"/></INFO></BATCH></UPDATE>': "encrypt",
    '<UPDATE><BATCH ID="1"><INFO><NOTES op="/">0</NOTES></INFO></BATCH></UPDATE>': "zero",
    "<CREATE><SERVERMAIL><RECIPIENT>nobody</RECIPIENT></SERVERMAIL></CREATE>": "not a mail address",
    **{
        f"<CREATE><BATCH>{info(**fields)}</BATCH></CREATE>": cause
        for fields, cause in (
            ({"colour": "red"}, "COLOUR"),
            ({"timeout": -1}, "wants 0 to"),
            ({"start": "now"}, "filled in"),
            ({"status": "pending", "type": "url"}, "COMMAND is required"),
            ({"type": "url", "command": "/relative"}, "http://"),
            ({"type": "nql", "command": "words"}, "NQL commands"),
            ({"wishedstart": "2027-02-30"}, "no such date"),
        )
    },
}


def test_criteria_and_modifiers(site):
    site.write("home/config.yaml", "timezone: Asia/Tokyo")
    nql = Nql(site.client.call)
    names = {nql.create(denomination=name, **fields): name for name, fields in BATCHES.items()}
    site.client.submit({"shell": "true", "queue": "sushee"})

    def found(**search):
        return "".join(names[one] for one in nql.ids(**search))

    assert {one: found(criteria=f"<INFO>{one}</INFO>") for one in CRITERIA} == CRITERIA
    assert {one: found(modifiers=one) for one in MODIFIERS} == MODIFIERS
    assert (found(attributes='Domain="IMPORT"'), len(found(modifiers='<RANDOM display="2"/>'))) == ("a", 2)
    page = nql('<SEARCH><BATCH/><PAGINATE display="2"/><RETURN><INFO><STATUS/></INFO></RETURN></SEARCH>')
    assert page.attrib == {"hits": "3", "page": "1", "pages": "2", "last-page": "false"}
    assert [field.tag for field in page[0][0]] == ["ID", "STATUS"]
    assert nql('<COUNT name="n"><BATCH status="edition"/></COUNT>').attrib == {
        "name": "n",
        "totalCount": "2",
        "hits": "2",
    }
    assert site.client.call("run.show", {"id": int(nql.get("C").findtext("ID"))})["due_at"].startswith("2031-01-31T15")


def test_field_operators_and_refusals(sqlite_site):
    nql = Nql(sqlite_site.client.call)
    one = nql.create(notes="7", domain="ab &lt;i&gt;", timeout=4)
    for command, cause in REFUSALS.items():
        assert cause in nql.refused(command).text
    assert sqlite_site.client.count() == 1
    nql.call("run.edit", {"id": one, "priority": 5})
    changes = """<NOTES op="/">2</NOTES><NOTES op="*">20</NOTES><NOTES op="--"/><TIMEOUT op="+">2</TIMEOUT>
        <DOMAIN op="append"> c</DOMAIN><DOMAIN op="uppercase"/><ISLOCKED>1</ISLOCKED>"""
    update = f"<UPDATE><BATCH><WHERE>{info(notes=7)}</WHERE><INFO>{changes}</INFO></BATCH></UPDATE>"
    assert nql(update).get("elementID") == str(one)
    assert nql.fields(one, "NOTES", "TIMEOUT", "DOMAIN") == ["69", "6", "AB <I> C"]
    assert nql.call("run.show", {"id": one})["priority"] == 5
    assert nql.refused(update).get("errorCode") == "4"
    assert nql.refused(f'<DELETE><BATCH ID="{one}"/></DELETE>').get("msgType") == "3"


@pytest.mark.parametrize(
    ("text", "start", "hours"),
    [
        ("today", "2027-03-28 00:00:00", 23),
        ("this_week", "2027-03-22 00:00:00", 167),
        ("THIS_MONTH-1 months", "2027-02-01 00:00:00", 672),
        ("now+1 hours", "2027-03-28 03:00:00", 1),
        ("-2 days", "2027-03-26 00:00:00", 24),
        ("now + 45 minutes", "2027-03-28 03:15:20", 1 / 3600),
    ],
)
def test_date_keywords_across_a_clock_change(text, start, hours):
    zone = ZoneInfo("Europe/Brussels")
    low, high = span_of(text, datetime(2027, 3, 28, 1, 30, 20, tzinfo=zone))
    assert (spell(low, zone), high - low) == (start, round(hours * 3600e6))


def mutations(seed, count):
    chance = random.Random(seed)
    queries = [
        *(f"<SEARCH><BATCH><INFO>{one}</INFO></BATCH>{chance.choice([*MODIFIERS])}</SEARCH>" for one in CRITERIA),
        *(f'<UPDATE><BATCH ID="1"><INFO>{one}</INFO></BATCH></UPDATE>' for one in CRITERIA),
        *(f"<CREATE><BATCH>{info(**one)}</BATCH></CREATE>" for one in BATCHES.values()),
        f"<CREATE><CRON>{info(minute=5, day=3, weekday=2, callback='http://example.org/', timeout=1)}</CRON></CREATE>",
        *REFUSALS,
    ]
    fields = sorted({name for kind in KINDS.values() for name in kind.fields})
    odd = ["9" * 30, "\\", "é²", "0001", "9999-12-31", "+9999999 years", "{{", "", ",", "-1", "&lt;", "<a:b/>", "<"]
    # Each part is swapped for one of its own sort, so that most queries get past the envelope.
    sorts = {
        rf"\b(?:{'|'.join(fields)})\b": fields,
        r"\b(?:BATCH|CRON)\b": [*KINDS],
        r"\b(?:SEARCH|UPDATE|CREATE|DELETE)\b": ["SEARCH", "COUNT", "GET", "UPDATE", "CREATE"],
        r'(?<==")[^"]+(?=")': [*odd, "append", "++", *re.findall(r'="([^"]+)"', "".join(queries))],
        r"(?<=>)[^<>]+(?=</)": [*odd * 3, *re.findall(r">([^<>]+)</", "".join(queries))],
    }
    for _ in range(count):
        query = chance.choice(queries)
        for pattern, others in chance.choices(list(sorts.items()), k=chance.randint(1, 3)):
            if found := re.findall(pattern, query):
                query = query.replace(chance.choice(found), chance.choice(others), 2)
        yield query


def test_any_query_gets_a_well_formed_reply_and_a_refused_one_stores_nothing(sqlite_site):
    nql = Nql(sqlite_site.client.call)
    nql.create(notes="1")

    def stored():
        return [
            nql.call(name, {"fields": ["id", "revision"], "limit": 9999})["rows"]
            for name in ("run.select", "job.select")
        ]

    for query in mutations(seed=1, count=600):
        before = stored()
        if any(one.get("msgType", "0") != "0" for one in nql.reply(query)):
            assert stored() == before, query
