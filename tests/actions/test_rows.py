import csv
import glob
import io
import json
import random
import sqlite3
import tracemalloc
import zipfile
from contextlib import closing
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from tockd.actions.rows import spool as spooling
from tockd.wire.failure import ActionFailed

CLEAN = [{"email": "a@example.org", "area": "007"}, {"email": "b@example.org", "area": "1.10"}]
BODY = "a@example.org,007\nb@example.org,1.10\n"
TABLE = "email,area\n" + BODY


@pytest.fixture
def spool(tmp_path):
    def spool(**request):
        to = tmp_path / "spool" / "run" / "rows.jsonl"
        to.unlink(missing_ok=True)
        try:
            result = spooling.spool({"to": str(to), "wanted": [], **request})
        except ActionFailed:
            assert list(to.parent.iterdir()) == []
            raise
        rows = [json.loads(line) for line in to.read_text("ascii").splitlines()]
        assert result == {"rows": len(rows)}
        return rows

    return spool


@pytest.fixture
def read(spool, tmp_path):
    def read(content, name="rows.CSV", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return spool(file=str(tmp_path / name), **options)

    return read


@pytest.mark.parametrize("wanted", [[], ["email"], ["area", "other"]])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", "\n\n"),
        "sep=,\n" + TABLE,
        "\n,\n" + TABLE + " \n,,,\n",
        "email,area\n\n" + BODY,
        "Recipients\n" + TABLE,
        "Area\n" + TABLE,
        "Sales by area,\nMay 2027,\n,\n" + TABLE,
        '"Sales, by area"\n\n' + TABLE,
        " EMail , Area \n" + BODY,
        TABLE.replace("\n", ",,\n"),
        "," + TABLE.replace("\n", "\n,"),
    ],
)
def test_a_file_as_people_save_it(read, text, delimiter, wanted):
    assert read(text.replace(",", delimiter), wanted=wanted) == CLEAN


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("", {}, []),
        ("email,area\n", {}, []),
        ("Sales by area\nemail,area\n", {}, []),
        ('a,b\r\n"x\r\ny", z \r\n1\r\n', {}, [{"a": "x\r\ny", "b": " z "}, {"a": "1", "b": ""}]),
        ("Sales, May\nname;sum\nA;1,5\n", {}, [{"name": "A", "sum": "1,5"}]),
        ("a,b\n1,x;y\n2,z;w\n", {}, [{"a": "1", "b": "x;y"}, {"a": "2", "b": "z;w"}]),
        (TABLE.replace(",", ", "), {}, CLEAN),
        ('a, b\n1, "x,y"\n', {}, [{"a": "1", "b": "x,y"}]),
        ("a, b\n1,2\n3, 4\n", {}, [{"a": "1", "b": "2"}, {"a": "3", "b": " 4"}]),
        ("note\nx\na;b\ny\n", {}, [{"note": "x"}, {"note": "a;b"}, {"note": "y"}]),
        ("name\nDoe, J\n", {"delimiter": ";", "header": 1}, [{"name": "Doe, J"}]),
        ("Our hosts\nhost\nalpha\n", {"wanted": ["host"]}, [{"host": "alpha"}]),
        (",a,b\n0,x,y\n", {}, [{"column_1": "0", "a": "x", "b": "y"}]),
        ("area,2026,2027\nN,1,2\n", {}, [{"area": "N", "2026": "1", "2027": "2"}]),
        ("Exported:,Monday\n" + TABLE, {"header": 2}, CLEAN),
        ("Exported:,Monday\n" + TABLE, {"wanted": ["email"]}, CLEAN),
        ("Exported:,Monday\na,b,c\n1,2,3\n", {}, [{"a": "1", "b": "2", "c": "3"}]),
        (TABLE.encode("utf-16"), {"encoding": "utf-16"}, CLEAN),
        ("a\nå\n".encode("cp1252"), {"encoding": "cp1252"}, [{"a": "å"}]),
    ],
)
def test_csv(read, text, options, rows):
    assert read(text, **options) == rows


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a, A\n1,2\n", {}, ':1: columns 1 and 2 are both named "a"'),
        ('a,b\n"1\n",2\n1,2,3\n', {}, ":4: the row has more cells"),
        ("name,city\nAda,London,UK\nBo,Paris,FR\n", {}, ":2: the row has more cells"),
        ("First name,Last name\nAda,King,x\nBo,Ek,y\n", {}, ":2: the row has more cells"),
        ("name\nDoe, J\nRoe, K\n", {}, 'line 1 or line 2.*"header"'),
        ("Full name\nDoe, J\nRoe, K\n", {}, 'line 1 or line 2.*"header"'),
        ("Tags\nred\nred;blue\ngreen;blue\n", {}, 'line 1 or line 3.*"header"'),
        ("Our customers\n\nname\nAda\n", {}, 'line 1 or line 3.*"header"'),
        ("Exported:,Monday\n" + TABLE, {}, 'line 1 or line 2.*"header"'),
        ("key,value\nx,y\narea,z\n", {"wanted": ["area"]}, 'line 1 or line 3.*"header"'),
        (BODY, {}, "looks like data"),
        ("a,b;c\n1,2;3\n", {}, '"delimiter"'),
        ('a,b\n1,"2\n3,4\n', {}, ":2: a quote .* never closed"),
        ('a,b\n1,"2\n3,"4"\n', {}, ":2: a quote is not closed"),
        ("a\nb\nå\n".encode("cp1252"), {}, ':3: .*"encoding"'),
        (TABLE.encode("utf-16-le"), {}, '"encoding"'),
        (TABLE, {"encoding": "klingon"}, '"encoding"'),
        (TABLE, {"header": 9}, "nothing on that line"),
        (TABLE, {"name": "a.xls"}, "files that end in"),
        (TABLE, {"name": "a.xlsx"}, "not an xlsx workbook"),
        pytest.param("a\n" + "é" * 200_000, {}, ":2: .*1 MB a row", id="long"),
    ],
)
def test_refusals_name_the_cause(read, text, options, cause):
    with pytest.raises(ActionFailed, match=cause):
        read(text, **options)


def test_any_cells_survive_any_delimiter(read):
    chance = random.Random(3)
    for _ in range(200):
        cells = [["x" + "".join(chance.choices('a1 ,;|\t"\nå', k=4)) for _ in "abc"] for _ in range(4)]
        text = io.StringIO()
        csv.writer(text, delimiter=chance.choice(",;\t|")).writerows(["abc", *cells])
        assert read(text.getvalue()) == [dict(zip("abc", row, strict=True)) for row in cells]


@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "more rows than the limit"), ("MAX_TOTAL_BYTES", "in all")])
def test_limits(read, monkeypatch, limit, cause):
    monkeypatch.setattr(spooling, limit, 1)
    with pytest.raises(ActionFailed, match=cause):
        read(TABLE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '\ufeff [{"A b": 1.5}, null,\r\n[7]] '),
        ("a.JSON", '{"n": {"x": []}, "items": [{"A b": 1.5}, null, [7]], "more": false}'),
        ("a.jsonl", '\ufeff{"A b": 1.5}\r\n\r\nnull\r[7]'),
    ],
)
def test_json(read, name, text):
    assert read(text, name) == [{"A b": 1.5}, {"value": None}, {"value": [7]}]
    assert read("", name) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [1],\n"b": []}', ':2: "b" is a second list'),
        ('{"a": 1}', "there is no list"),
        ('{"a": 1}\n{"a": 2}', ":2: .*jsonl"),
        ("[1,\n2", ":2: .*the end of the file"),
        ('[1,\n{"a":\n}]', ":3: not valid JSON"),
        ("[1,\nNaN]", ":2: .*NaN"),
        ('[{"a": 1, "a": 2}]', '"a" stands twice'),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('["' + "x" * 9_000_000 + '"]', "1 MB a row", id="long"),
    ],
)
def test_bad_json(read, text, cause):
    with pytest.raises(ActionFailed, match=cause):
        read(text, "a.json")


def test_json_larger_than_memory_use(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "x" * 5000}] * 10_000))
    tracemalloc.start()
    result = spooling.spool({"file": str(tmp_path / "a.json"), "to": str(tmp_path / "rows"), "wanted": []})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == {"rows": 10_000}
    assert peak < 35_000_000


def workbook(number_format=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        if number_format:
            sheet["A2"].number_format = number_format
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("007", None, "007"),
        (7.0, None, "7"),
        (0.1 + 0.7, None, "0.8"),
        (1e-7, None, "0.0000001"),
        (501, "00000", "00501"),
        (123456, "000\\-0000", "012-3456"),
        (1.1, "0.00", "1.10"),
        (1234.567, "#,##0.00", "1234.567"),
        (True, None, "TRUE"),
        (date(2027, 1, 2), "dd/mm/yy", "2027-01-02"),
        (datetime(2027, 1, 2, 3, 4), None, "2027-01-02T03:04:00"),
        (time(6, 30), None, "06:30:00"),
        (timedelta(hours=26), None, "26:00:00"),
    ],
)
def test_xlsx_cells(read, value, number_format, text):
    assert read(workbook(number_format, data=[["a"], [value]]), "a.xlsx") == [{"a": text}]


def test_xlsx_titles_and_sheets(read):
    table = [["Recipients"], [], [None, " Email", "AREA"], *([None, *row.values()] for row in CLEAN)]
    assert read(workbook(data=table, hidden=[["x"]]), "a.XLSX") == CLEAN
    two = workbook(notes=[["x"]], data=table)
    assert read(two, "a.xlsx", sheet="Data", header=3) == CLEAN
    assert read(workbook(), "a.xlsx") == []
    for sheet in [None, "other"]:
        with pytest.raises(ActionFailed, match=r'"sheet".*"notes", "data"'):
            read(two, "a.xlsx", sheet=sheet)


def test_xlsx_formulas(read):
    def saved(**value):
        with xlsxwriter.Workbook(content := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["a", "b"])
            sheet.write(1, 0, "x\r_x0041_")
            sheet.write_formula(1, 1, "=1+1", **value)
        return content.getvalue()

    assert read(saved(value=2), "a.xlsx") == [{"a": "x\r_x0041_", "b": "2"}]
    for content in [saved(), workbook(data=[["a", "b"], [1, "=1+1"]])]:
        with pytest.raises(ActionFailed, match=r":2: the formula in B2 .* no saved value"):
            read(content, "a.xlsx")


def test_xlsx_that_unpacks_too_far(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 20_000_000)
    with pytest.raises(ActionFailed, match="100 times its size"):
        read(content.getvalue(), "a.xlsx")


def test_glob(spool, tmp_path):
    folder = tmp_path / "in [1]"
    (folder / "sub.csv").mkdir(parents=True)
    (folder / "loop").symlink_to(folder)
    for name in ["b.csv", "a.x.csv", ".part.csv", "sub.csv/c.csv"]:
        (folder / name).touch()
    root = glob.escape(str(folder))
    assert spool(glob=f"{root}/a*") == [{"path": str(folder / "a.x.csv"), "name": "a.x.csv", "stem": "a.x"}]
    for pattern, stems in [("*.csv", ["a.x", "b"]), ("**/*.csv", ["a.x", "b", "c"]), ("**", ["a.x", "b", "c"])]:
        assert [row["stem"] for row in spool(glob=f"{root}/{pattern}")] == stems
    assert spool(glob=f"{root}/*.json") == []
    with pytest.raises(ActionFailed, match="typo does not exist"):
        spool(glob=f"{root}/typo/*.csv")
    with pytest.raises(ActionFailed, match="cannot read the file: No such file"):
        spool(file=str(folder / "absent.csv"))


def test_a_query_commits_only_if_its_rows_are_accepted(spool, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("create table t (id); insert into t values (7), (8)")
    url = f"sqlite:///{tmp_path}/shop.db"
    query = {"db": "shop", "url": url, "query": "delete from t returning id", "values": {}, "identifiers": {}}
    monkeypatch.setattr(spooling, "MAX_ROWS", 1)
    with pytest.raises(ActionFailed, match="the query, row 2: there are more rows"):
        spool(sql=query)
    monkeypatch.undo()
    assert spool(sql=query) == [{"id": 7}, {"id": 8}]
    assert spool(sql=query) == []
