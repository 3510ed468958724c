"""Any text is read or refused, and stays text on its way through the wrapper."""

import random
import subprocess

import pytest

from tockd.dialects.xi import job_launch, job_mapping, job_settings
from tockd.model.definition import Definition, Origin
from tockd.model.variables import parse_assignment, parse_condition
from tockd.wire.errors import Invalid

ROUNDS = 1500
SH = {"command": ["/bin/sh", "-s"], "load": 1000, "nice": 20, "titled": False}
TERMS = {"caller": "ada", "is_admin": True, "now": 1_900_000_000_000_000, "node": None, "sends_mail": True}
START = job_settings.USUAL | {"directory": "/"}
PIECES = [
    *"0123456789:/,-+=<>&|!%$`~{}\\'\" \n*_xNE\u00b2\u0663\udcff",
    "12",
    "31",
    "99999999999999999999",
    "Sat",
    "Hday",
]
PIECES += ["Minutes:", "Monthse:1", "monthsb:2:", "Years:", "v", "v=", "v+=", "exitcode", "{{", "%t", "$v", "30/2/28"]
WITH_VALUES = [option.name for option in job_settings.OPTIONS if option.value]
FLAGS = [(option.name, "") for option in job_settings.OPTIONS if not option.value]


def job_from(given):
    settings = job_settings.with_options(START, given, TERMS["now"] // 1_000_000, [])
    settings |= {"interpreter": "sh", "load": settings["load"] or 0}  # only a scheduler knows the interpreters
    job_mapping.place_in_time(settings, TERMS, is_given=True)
    return job_mapping.mapping(settings, "true", SH, {"group": None}, TERMS)


def test_options_are_refused_or_make_a_job_that_the_model_takes():
    chance, taken = random.Random(3), set()
    for _ in range(ROUNDS):
        text = "".join(chance.choices(PIECES, k=chance.randint(0, 4)))
        given = [(name := chance.choice(WITH_VALUES), text), *chance.sample(FLAGS, 2), ("repeat", "Monthsb:1")]
        try:
            job = job_from(given[: chance.randint(1, 4)])
        except Invalid:
            continue
        Definition(job, Origin())
        taken.add(name)
    assert {"input-output", "argument", "directory", "title", "repeat", "exit-code", "run-time"} <= taken


def test_arguments_and_titles_arrive_as_they_were_given(tmp_path):
    chance = random.Random(4)
    pieces = [*"'\";&|<>(){}*?[]#~! \n\t=-\udcff", "\\$", "\\`", "\\n", "touch MARK", "%%", "%t", "{{ 7*7 }}"]
    for _ in range(ROUNDS // 100):
        title, *texts = (chance.choices(pieces, k=chance.randint(0, 8)) for _ in range(12))
        meanings = {"\\$": "$", "\\`": "`", "%%": "%", "%t": "".join(title) + "$(touch MARK)"}
        settings = START | {"title": meanings["%t"], "arguments": list(map("".join, texts)), "directory": str(tmp_path)}
        wrapper = job_launch.wrapper(settings, SH | {"command": ["printf"]}, {"owner": "", "group": ""})
        output = subprocess.check_output([*wrapper, "printf", "%s\\0"], env={"TOCKD_RUN_ID": "1", "PATH": "/usr/bin"})
        wanted = ["".join(meanings.get(piece, piece) for piece in text) for text in texts]
        assert output.decode(errors="surrogateescape").split("\0")[:-1] == wanted
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("condition", "value", "holds"),
    [
        ("v -lt 1", "ten", True),
        ("v < 1", "ten", False),
        ("v -eq 0", "007", True),
        ("v -ge 9", 10, True),
        ("v ge 9", 10, False),
        ("v lt b", "B", True),
        ("v -ne 0", None, False),
        ({"name": "v", "sign": "=", "value": " a or b = c"}, " a or b = c", True),
    ],
)
def test_comparisons_that_convert(condition, value, holds):
    assert parse_condition(condition).holds(value) is holds


@pytest.mark.parametrize(
    "assignment",
    ["v += $before", {"name": "v", "sign": "<", "value": 1}, {"name": "v", "sign": "=", "value": 1.5}, {"name": "v"}],
)
def test_assignments_that_are_refused(assignment):
    with pytest.raises(ValueError, match="sign"):
        parse_assignment(assignment)
