import datetime
import glob
import re
import subprocess
import sys

import pytest

from tockd.model.dates import BusinessDate
from tockd.model.templates import (
    Expression,
    Row,
    TemplateError,
    column_key,
    compile_template,
    misplaced_template,
    truth,
)

SECRET = "hunter2-hunter2"
NASTY = 'it\'s "x" $(touch MARK) * {{ 7*7 }}'
SCOPE = {
    "row": Row({"n": "3", "ten": "10", "E-mail Address ": "a@example.org", "items": "7", "flag": "no", "tag": "<b>&"}),
    "params": {"count": 2, "nasty": NASTY, "none": None, "yes": True, "list": [1, "é"], "map": {"a": None}},
    "chunk": [Row(value="b"), Row(value="a")],
    "steps": {
        "a": {"file": "/runs/1/a[1].csv", "output": "x\r\n\ny\n", "result": [{"n": 1}, {"n": 5}]},
        "load-orders": {"output": '{"id": 4}', "file": None},
    },
    "date": BusinessDate("2027-01-29"),
    "trigger": {"file": "/inbox/x.csv"},
    "secrets": {"KEY": SECRET, "HOOK": "https://example.org/a?b=c"},
    "vars": {"big": "x" * 4_000_000},
}


def render(text, kind="text", **row):
    return compile_template(text, kind).render({**SCOPE, "row": Row(row)} if row else SCOPE)


def refusal(text, **options):
    with pytest.raises(TemplateError) as caught:
        render(text, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ params.nasty }}\n", NASTY + "\n"),
        ("a\r\n{{ row.n }}\nb\r", "a\r\n3\nb\r"),
        ("${#x} {# kept #} {{ row.n }}", "${#x} {# kept #} 3"),
        ("[{{ params.none }}] {{ params.yes }} {{ params.list }} {{ params.map }}", '[] true [1, "é"] {"a": null}'),
        ("{{ params.none ~ params.yes }} {{ [none, false] | join('-') }}", "true -false"),
        ("{{ row.e_mail_address }} {{ row['N'] }} {{ row.get('TEN') }} {{ row.items }}", "a@example.org 3 10 7"),
        ("{% for k, v in params.map.items() %}{{ k }}={{ v }}{% endfor %}", "a="),
        ("{% for row in chunk if row != 'z' %}{{ loop.index }}{{ row }}{{ row.value.upper() }}{% endfor %}", "1bB2aA"),
        ("{% for n in range(0) %}x{% else %}empty{% endfor %}", "empty"),
        ("{% if params.count > 2 %}a{% elif params.count == 2 %}b{% else %}c{% endif %}", "b"),
        ("{% raw %}{{ row.n }}{% endraw %}", "{{ row.n }}"),
        ("{{ chunk }} {{ chunk | sort | join(',') }} {{ chunk | map(attribute='value') | max }}", '["b", "a"] a,b b'),
        ("{{ steps.a.output | lines }} {{ (steps['load-orders'].output | fromjson).id }}", '["x", "y"] 4'),
        ("{{ steps.b.file | default('none') }} {{ row.x is defined }}{{ 'a' if false }}", "none false"),
        ("{{ steps.a.result | selectattr('n', 'gt', 2) | list }}", '[{"n": 5}]'),
        ("{{ steps.a.result | sum(attribute='n') }} {{ steps.a.result | sort(attribute='n') | last }}", '6 {"n": 5}'),
        ("{{ '%03d' % params.count }} {{ '%s' | format(none) }}{{ '{:,.2f}'.format(1234.5) }}", "002 1,234.50"),
        ("{{ '-' * 3 }} {{ row.n.zfill(3) }} {{ row.tag[1:2] }} {{ -params.count ** 2 }}", "--- 003 b 4"),
        ("{{ ' 007 ' | int }} {{ '2.50' | float | round(1) }} {{ '' | int(0) }}", "7 2.5 0"),
        ("{{ 'a\nb' | indent(2) }} {{ ' a b ' | trim | title | replace(' ', 1) }}", "a\n  b A1B"),
        ("{{ date }} {{ date.previous_day.compact }} {{ date.strftime('%d/%m') }}", "2027-01-29 20270128 29/01"),
    ],
)
def test_renders(text, expected):
    assert render(text) == expected


@pytest.mark.parametrize("text", ["plain", "{{.ID}}", "{{ .State.date }}", "printf '{%s}' $row", '{{index .L "run"}}'])
def test_other_programs_braces_are_literal(text):
    assert compile_template(text) is None


def test_literal_text_does_not_import_jinja():
    code = (
        "import sys, tockd.model.templates as t; t.compile_template('a'); t.misplaced_template('{{ row.x }}', 'sql');"
        "print('jinja2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ parms.count }}", 'did you mean "params"?'),
        ("{{ params.cuont }}", 'params has no "cuont"; did you mean "count"?'),
        ("{{ [params.cuont] | length }}", 'did you mean "count"?'),
        ("{{ date.yaer }}", 'did you mean "year"?'),
        ("{{ row.values }}", 'row has no "values"'),
        ("{{ run.id }}", 'no "run"'),
        ("{{ row.n | uper }}", 'did you mean "upper"?'),
        ("{{ row.n }", "syntax error"),
        ("{% if row.n %}", "syntax error"),
        ("{{ steps.load-orders.output }}", 'steps["load-orders"]'),
        ("{{ steps.dry-run.output }}", 'steps["dry-run"]'),
        ("{{ steps.step-1.output }}", 'steps["step-1"]'),
        ("{{ row.order-date }}", 'row["order-date"]'),
        ("{% for x in steps.a.output %}{% endfor %}", "| lines"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ [] | first }}", "empty"),
        ("{% set x = 1 %}", "only"),
        ("{% include 'x' %}", "only"),
        ("{% macro m() %}{% endmacro %}", "only"),
        ("{% for x in chunk recursive %}{% endfor %}", "recursive"),
        ("{{ row.n.__class__ }}", 'no "__class__"'),
        ("{{ date._is_open }}", 'no "_is_open"'),
        ("{{ params.list.append(1) }}", "cannot call append()"),
        ("{{ '{0.__class__}'.format(1) }}", "format()"),
        ("{{ chunk | map(attribute='__class__') | list }}", "nothing under"),
        ("{{ ['a'] | map('guard repeat', 2) | list }}", "unknown filter"),
    ],
)
def test_faults_are_explained(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    "use",
    ["@ | int", "@ | float", "@ | fromjson", "params[@]", "'%d' % @", "@.format(1) > 1", "('{:' ~ @ ~ '}').format(1)"],
)
def test_a_message_never_shows_a_value(use):
    assert "hunter" not in refusal("{{ " + use.replace("@", "secrets.KEY") + " }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ vars.big }}" * 3, "8 MB"),
        ("{{ 'x' * 10**10 }}", "8 MB"),
        ("{{ vars.big ~ vars.big ~ vars.big }}", "8 MB"),
        ("{{ vars.big.replace('x', vars.big) }}", "8 MB"),
        ("{{ range(9999) | join(vars.big) }}", "8 MB"),
        ("{{ ('{0}' * 9999).format(vars.big) }}", "8 MB"),
        ("{{ ('\n' * 99999) | indent(999) }}", "8 MB"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{{ '1e999' | int }}", "too large"),
        ("{{ '%999999999d' % 1 }}", "width"),
        ("{{ '{:>{}}'.format(1, 10**9) }}", "width"),
        ("{{ 'x'.ljust(10**9) }}", "width"),
        ("{{ 1 | round(10**9, 'ceil') }}", "width"),
        ("{{ range(10**30) }}", "at most"),
        ("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "200,000 times"),
        ("{% for a in range(999) %}{{ 'y' in vars.big }}{% endfor %}", "operations"),
        ("{{ range(9999) | map('string') | map('replace', '1', vars.big[:99999]) | list }}", "operations"),
        ("{{ " + "(" * 999 + "row.n" + ")" * 999 + " }}", "nested"),
        (
            "{% for a in [0] %}" + "{% for a in [(a,a,a,a,a,a,a,a)] %}" * 15 + "{{ {a: 1} }}" + "{% endfor %}" * 16,
            "operations",
        ),
        ("{{ row.n }}" * 9999, "at most"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_work_is_bounded(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        *("row.n > 3", "row.n == 3", "3 != row.n", "row.n in [1, 2]", "3 in ['3']", "0 < row.n < 9", "row.n is eq 3"),
        *("row.n * 2", "2 * row.n", "row.n + 1", "row.n % 2", "-row.n", "row.n is odd", "row.n | round"),
        *("row.ten > row.n", "row.ten + row.n", "[row.n] | sum", "[row] | selectattr('n', 'eq', 3) | list"),
    ],
)
def test_text_is_not_mistaken_for_a_number(text):
    with pytest.raises(TemplateError, match=re.escape("| int")):
        Expression(text).evaluate(SCOPE)


@pytest.mark.parametrize("cell", ["abc", "", "1,5", "nan", None])
def test_a_cell_that_is_no_number_is_not_zero(cell):
    assert "`| int` was given" in refusal("{{ row.n | int }}", n=cell)
    assert "`| float` was given" in refusal("{{ row.n | float }}", n=cell)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("row.n | int > 1", True),
        (" {{ params.count * 2 }}\n", 4),
        ("not row.flag", True),
        ("row.flag and params.yes", False),
        ("params.none or params.list", [1, "é"]),
        ("date == '2027-01-29' and date.is_last_business_day", True),
        ("date.month_end", "2027-01-31"),
        ("chunk", ["b", "a"]),
        ("params.map.items()", [["a", None]]),
        ("'N' in row", True),
    ],
)
def test_expressions_give_plain_data(text, expected):
    value = Expression(text).evaluate(SCOPE)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("text", ["", "row.n row.n", "{{ row.n }} > 1", "row.n = 1", "rwo.n", "row.n }} {{ 1"])
def test_a_bad_expression_is_refused_at_once(text):
    with pytest.raises(TemplateError):
        Expression(text)


def test_a_large_result_can_be_filtered_for_a_foreach():
    rows = [{"id": number, "name": f"customer {number}"} for number in range(100_000)]
    assert Expression("steps.a | selectattr('id', 'ge', 1)").evaluate({"steps": {"a": rows}}) == rows[1:]


def test_references_are_the_literal_paths():
    text = "{{ steps.a.file ~ steps['b'].result[0].x ~ vars[params.p] ~ date.iso.upper() }}"
    text += "{% for row in row.list %}{{ row.x }}{{ loop.index }}{% endfor %}"
    assert compile_template(text).references == {
        *(("steps", "a", "file"), ("steps", "b", "result"), ("vars",)),
        *(("params", "p"), ("date", "iso"), ("row", "list")),
    }


def test_only_a_lone_value_keeps_its_type():
    assert compile_template("{{ params.list }}").value(SCOPE) == [1, "é"]
    assert compile_template("{{ row }}").value({"row": Row(value=5)}) == 5
    assert compile_template("{{ params.count }} ").value(SCOPE) == "2 "


def test_truth():
    assert not any(map(truth, ["false", "No", " 0 ", "", None, 0, [], Row(value="FALSE")]))
    assert all(map(truth, ["true", "YES", "1", "other", 2, [0]]))


def test_html_escapes_all_but_what_is_marked_safe():
    text = "<p>{{ row.tag }}{{ row.tag | safe }}{{ row.tag | e }}{{ '<i>' | safe ~ row.tag }}{{ ['<'] }}"
    assert render(text, "html") == "<p>&lt;b&gt;&amp;<b>&&lt;b&gt;&amp;<i>&lt;b&gt;&amp;[&quot;&lt;&quot;]"


def test_a_url_encodes_values_once():
    text = "https://example.org/{{ row.x }}?q={{ row.x | urlencode }}&up={{ row.up }}"
    assert render(text, "url", x="../é ?", up="..") == "https://example.org/..%2F%C3%A9%20%3F?q=..%2F%C3%A9%20%3F&up=.."
    assert render("{{ secrets.HOOK }}&d={{ row.x }}", "url", x="&") == "https://example.org/a?b=c&d=%26"
    assert render("/{{ secrets.HOOK }}", "url").startswith("/https%3A%2F%2F")


@pytest.mark.parametrize(("path", "x"), [("{{ row.x }}/b", ".."), ("{{ row.x }}", "."), (".{{ row.x }}?a", ".")])
def test_a_value_cannot_climb_a_url(path, x):
    assert "another address" in refusal("https://example.org/a/" + path, kind="url", x=x)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("out/{{ row.x }}.csv", "a/../b", "/jobs/out/b.csv"),
        ("../out/r-{{ row.x }}", "a", "/out/r-a"),
        ("{{ row.x }}", "a/b", "/jobs/a/b"),
        ("{% if row.x %}/a{% else %}/b{% endif %}/{{ row.x }}", "c", "/a/c"),
        ("{{ steps.a.file }}", "", "/runs/1/a[1].csv"),
        ("{{ trigger.file }}", "", "/inbox/x.csv"),
        ("out/{{ row.x }}", "../out2/a", None),
        ("out/r-{{ row.x }}", "/../../a", None),
        ("{{ row.x }}", "/etc/passwd", None),
        ("{{ row.x }}", "a\0b", None),
        ("{{ trigger.file }}.bak", "", None),
        ("{{ steps['load-orders'].file }}", "", None),
    ],
)
def test_a_path_stays_in_its_folder(text, x, expected):
    template, scope = compile_template(text, "path"), {**SCOPE, "row": Row(x=x)}
    if expected:
        assert template.path(scope, "/jobs") == expected
    else:
        with pytest.raises(TemplateError, match=r"out of /jobs|NUL|no file"):
            template.path(scope, "/jobs")


def test_only_the_written_part_of_a_glob_is_a_pattern(tmp_path):
    (folder := tmp_path / "[a]").mkdir()
    for name in ("*-1.csv", "b-1.csv"):
        (folder / name).touch()
    pattern = compile_template("{{ row.x }}-*.csv", "glob").path({"row": Row(x="*")}, str(folder))
    assert glob.glob(pattern) == [str(folder / "*-1.csv")]


@pytest.mark.parametrize(
    ("text", "language", "advice"),
    [
        ("echo {{ row.x }}", "shell", '"$ROW_X"'),
        ("echo {{row['E-mail'] | upper}}", "shell", '"$ROW_E_MAIL"'),
        ("echo {{ row }}", "shell", '"$ROW_VALUE"'),
        ("echo ${{{ 1 + params.n }}}", "shell", '"$PARAM_N"'),
        ("cat {{ steps.a.file }}", "shell", "env: {NAME: '{{ steps.a.file }}'}"),
        ("where a = '{{ row.x }}'", "sql", ":x"),
        ("{% if params.all %}", "sql", ":all"),
        ("where d = {{ date }}", "sql", "`params`"),
        ("docker ps --format '{{.ID}} {{ .run.x }}'", "shell", None),
        ("awk '{{ row[$1]++; print row }}'", "shell", None),
        ("select '{{date,run},{date},{a,b}}', '{{row},{a}}'", "sql", None),
        pytest.param("{{ " * 200_000 + "{{" + " " * 200_000 + "row['" * 200_000, "sql", None, id="long"),
    ],
)
def test_templates_in_shell_and_sql_get_the_right_spelling(text, language, advice):
    message = misplaced_template(text, language)
    assert advice in message if advice else message is None


def test_columns_answer_to_their_key():
    assert [column_key(name) for name in ("E-mail Address ", "Größe", "a__b", "नाम")] == [
        *("e_mail_address", "größe", "a_b", "नाम")
    ]
    row = Row({"A b": 1, "Total $": 2, "Total %": 3})
    assert (row["a_b"], row.get("A-B"), "a b" in row, row["Total %"], row.get("total_")) == (1, 1, True, 3, None)


def test_business_dates_follow_their_calendar():
    closed = {datetime.date(2027, 1, 1), datetime.date(2027, 1, 29)}
    date = BusinessDate("2027-01-04", lambda day: day.weekday() < 5 and day not in closed)
    assert (date.year, date.month, date.day, date.weekday, date.day_name) == (2027, 1, 4, 1, "Monday")
    assert (date.is_first_business_day, date.is_last_business_day, date.is_month_start) == (True, False, False)
    assert date.previous_business_day == "2026-12-31"
    assert (date.month_start.is_month_start, date.month_start.is_business_day) == (True, False)
    assert date.month_end.previous_business_day == "2027-01-28"
    assert date.month_end.previous_business_day.is_last_business_day
    assert BusinessDate("2028-02-29").is_month_end
    with pytest.raises(TemplateError, match="no business day"):
        Expression("date.previous_business_day").evaluate({"date": BusinessDate(date, lambda day: False)})
