import json
from pathlib import Path

import pytest

from tockd.config.yamltext import MAX_FILE_BYTES, read_documents
from tockd.wire.errors import Invalid


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="job.yaml"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_documents(Path(name))

    return read


def test_scalars_stay_as_written(read):
    [document] = read("deadline: 20:15\ncalendar: NO\non: true\nenv: {V: 1.10, B: 0123, 1: ~, E: 'null', T: 1:2}\nx:")
    env = {"V": "1.10", "B": "0123", "1": None, "E": "null", "T": "1:2"}
    assert document.data == {"deadline": "20:15", "calendar": "NO", "on": "true", "env": env, "x": None}


def test_the_users_own_data_is_typed(read):
    [document] = read("args: [1, -1.5, 1e3, 0, true, NO, 007, 0x1F, 1_0, 2027-01-02, '1', null, {env: {a: 2}}]")
    right = [1, -1.5, 1000.0, 0, True, "NO", "007", "0x1F", "1_0", "2027-01-02", "1", None, {"env": {"a": 2}}]
    assert repr(document.data["args"]) == repr(right)


@pytest.mark.parametrize("key", ["env", "headers", "labels", "params", "query", "form"])
def test_a_name_is_not_a_data_key(read, key):
    assert read(f"{key}: {{json: 1.10}}")[0].data == {key: {"json": "1.10"}}


def test_anchors_and_merges(read):
    [document] = read("env: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nkwargs: *a")
    assert document.data["c"] == {"x": "3", "y": "1", "z": "2"}
    assert document.data["kwargs"] == {"x": 1, "y": 1}


def test_windows_files_and_empty_documents(read):
    documents = read("\ufeff---\r\nshell: |\r\n  a\r\n  b\r\n---\r\nshell: c\r\n---\r\n# the end\r\n")
    assert [(each.data, each.line_of(["shell"])) for each in documents] == [
        ({"shell": "a\nb\n"}, 2),
        ({"shell": "c"}, 6),
    ]
    assert read("") == read("\n", "job.json") == []


@pytest.mark.parametrize("name", ["job.json", "job.yaml"])
@pytest.mark.parametrize("style", [{"indent": "\t"}, {"separators": (",", ":")}, {"ensure_ascii": False}])
def test_json_as_tools_write_it(read, name, style):
    data = {"k" * 2000: '😀 a/b "\\\x85\u2028', "<<": "", "args": [1, 1e-7, True, None, {}, [], "1"]}
    assert read(json.dumps(data, **style).replace("/", "\\/"), name)[0].data == data


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.yaml", "name: x\nsteps:\n  - shell: a\n  - shell: b\n    timeuot:\n      5\n"),
        ("job.json", '{"name": "x",\n"steps": [\n{"shell": "a"},\n{"shell": "b",\n"timeuot":\n5}]}'),
    ],
)
def test_problems_get_their_lines(read, name, text):
    problems = [(("steps", 1, "timeuot"), "unknown key"), (("steps", 1, "dir", 0), "absent"), (("steps", 9), "gone")]
    assert str(read(text, name)[0].locate(Invalid.listing(problems))).splitlines() == [
        f"{name}:5: steps[1].timeuot: unknown key",
        f"{name}:4: steps[1].dir[0]: absent",
        f"{name}:2: steps[9]: gone",
    ]


def multiplied(first, levels):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(levels))


REFUSALS = [
    ("a: 1\nb: 2\na: 3", '3: duplicate key "a", first given on line 1'),
    ('{"a": 1,\n"a": 2}', '2: duplicate key "a"'),
    ("a: 1\nb: !!python/name:len x", "2: YAML tags"),
    ("shell: ! grep x y", "1: YAML tags.*in quotes"),
    ("a: &a\n  b: *a", "2: .*inside its own anchor"),
    ("a: *b", "1: .*no anchor"),
    ("a:\n  <<: x", "2: .*merges a mapping"),
    ("a:\n\tb: 1", "2: .*spaces, not tabs"),
    ("a: [1,\nb: 2\nc: 3", "3: not valid YAML.*starts on line 1"),
    ("a: 1\nb: {{ x }}", "2: .*starts with {{ in quotes"),
    ("a: 1\nb: {{ x }}/y", "2: .*starts with {{ in quotes"),
    ("schedule: */5 * * * *", r"1: .*starts with \* in quotes"),
    ("schedule:\n  - * * * * *", r"2: .*starts with \* in quotes"),
    ("schedule: @daily", "1: .*in quotes"),
    ("shell: [ -f x ] && y", "1: .*in quotes"),
    ('shell: "$X" --go', "1: .*one pair of quotes"),
    ("shell: echo note: this", '1: .*holds ": " in quotes'),
    ('dir: "C:\\data"', "1: .*backslash"),
    (b"\xef\xbb\xbfa: 1\nb: caf\xe9", "2: the byte 0xe9 is not UTF-8"),
    ("a:\xa01\nb: 2", "2: .*line 1 has a no-break space"),
    ("env:\n\xa0\xa0V: 1", "2: .*line 2 has a no-break space"),
    ("```yaml\na: 1\n```", "1: .*Markdown fence"),
    ("a: 1\nb: \0", r"2: the control character U\+0000"),
    ('{"a": "\\ud83d"}', "1: .*half of a surrogate pair"),
    ('a: "\\UFFFFFFFF"', "1: not valid YAML"),
    ("%YAML 1.9\n---\na: 1", "1: not valid YAML"),
    *[(f"args: [{number}]", "1: JSON cannot hold") for number in [".inf", "1e999", "9" * 5000]],
    ("[" * 100_000, "1: nested more than 64"),
    ("a: " + "[" * 100_000, "1: .*(nested more than 64|nesting depth)"),
    ("- " * 100_000, "1: nested more than 64"),
    (f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "2: nested more than 64"),
    (multiplied("x", 9), "7: more than 1,000,000 keys and values"),
    (multiplied("x" * 10_000, 4), "5: more than 50,000,000 characters"),
    ("#" * (MAX_FILE_BYTES + 1), " the file is larger than the limit of 10 MB"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(read, content, message):
    with pytest.raises(Invalid, match=f"^job.yaml:{message}"):
        read(content)


def test_the_deepest_allowed(read):
    text = "[" * 64 + "]" * 64
    assert read(text)[0].data == read(text + " # YAML")[0].data == json.loads(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a":\n  "x" "b": 1}', "column 7"), ('{\n"a": 1,}', "comma"), ('{\n// note\n"a": 1}', "no comments")],
)
def test_broken_json(read, text, cause):
    with pytest.raises(Invalid, match=f"^job.json:2: not valid JSON: .*{cause}"):
        read(text, "job.json")


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(Invalid, match=r"absent\.yaml: cannot read the file: No such file"):
        read_documents(tmp_path / "absent.yaml")
    with pytest.raises(Invalid, match="a folder, not a file"):
        read_documents(tmp_path)
