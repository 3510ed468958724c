import base64
import html
import json
import random
import re
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest

from tockd.logs import masking
from tockd.logs.masking import Masker, spellings

SECRET = "p@ss wörd/'\"<&>\\?~~~x"


def in_pieces(masker, data, chance):
    stream, output, start = masker.stream(), b"", 0
    while start < len(data):
        end = start + chance.choice([0, 1, 1, 2, 5, 30, 200])
        output += stream.feed(data[start:end])
        start = end
    return output + stream.flush()


@pytest.mark.parametrize(
    "written",
    [
        *(SECRET, quote(SECRET), quote(SECRET, safe=""), quote_plus(SECRET), quote(SECRET).lower()),
        *(json.dumps(SECRET)[1:-1], json.dumps(SECRET, ensure_ascii=False)[1:-1]),
        *(repr(SECRET)[1:-1], repr(SECRET.encode())[2:-1], html.escape(SECRET)),
        *(base64.b64encode(SECRET.encode()).decode(), base64.urlsafe_b64encode(SECRET.encode() + b"\n").decode()),
    ],
)
def test_each_spelling_is_masked(written):
    assert Masker(spellings(SECRET)).text(f"a {written} b") == "a *** b"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [6, 20, 200])
def test_base64_is_masked_at_any_offset_and_wherever_it_wraps(newline, size):
    chance = random.Random(size)
    secret = chance.randbytes(size // 2).hex()
    masker = Masker(spellings(secret))
    for before in range(120):
        encoded = base64.encodebytes(b"u" * before + secret.encode() + b"tail").replace(b"\n", newline)
        masked = in_pieces(masker, encoded, chance)
        assert masked == masker.text(encoded.decode()).encode()
        head, tail = masked.replace(newline, b"").split(b"***")
        assert len(head) <= before * 4 / 3 + 1
        assert len(tail) <= 9


def test_the_lines_of_a_long_secret_are_masked_alone():
    masker = Masker(spellings("first line\n}\n  second line\n"))
    assert masker.text("second line } first line\r\n") == "*** } ***\r\n"


def test_nothing_short_is_a_spelling():
    assert spellings("") == []
    assert min(map(len, spellings("ab\ncd") + spellings("abc"))) == 4


def test_overlapping_secrets_leave_no_part_of_either():
    assert Masker(["abcdef", "defghi", "bcde", "0000"]).text("<abcdefghi> " + "0" * 999 + "1") == "<***> ***1"


def test_data_is_masked_in_keys_text_and_numbers():
    data = {"token": [1234, 912345.5, 12, True, None, "a token \udcff"], "1234": 1}
    assert Masker(["token", "1234", "True"]).value(data) == {
        "***": ["***", "9***5.5", 12, True, None, "a *** \udcff"],
        "****": 1,
    }


def test_only_what_could_begin_a_secret_is_held_back():
    stream = Masker(spellings("hunter2")).stream()
    assert stream.feed(b"a h\n\xff50% ") == b"a h\n\xff50% "
    assert stream.feed(b"the hun") == b"the "
    assert stream.feed(b"t is hunt") == b"hunt is "
    assert stream.feed(b"er2") == b"***"
    assert stream.feed(b" hunter") == b" "
    assert stream.flush() == b"hunter"
    assert Masker([]).stream().feed(b"as is") == b"as is"


def masked_slowly(secrets, text):
    output, done = "", 0
    spans = [(at, at + len(secret)) for secret in secrets for at in range(len(text)) if text.startswith(secret, at)]
    for start, end in sorted(spans):
        output += text[done:start] + "***" if start >= done else ""
        done = max(done, end)
    return output + text[done:]


def test_any_split_of_the_writes_gives_the_same_output():
    chance = random.Random(3)
    for _ in range(300):
        letters = chance.choice(["a", "a ", "ab \n", "abcdefgé "])
        shortest = chance.choice([4, 7, 11, 15, 23, 31])
        sizes = [shortest + chance.randrange(9) for _ in range(chance.choice([1, 3, 20]))]
        secrets = ["".join(chance.choices(letters, k=size)) for size in sizes]
        parts = [chance.choice(secrets)[: chance.choice([1, 3, 10, 99, 99])] for _ in range(chance.randrange(30))]
        text = "".join(part * chance.choice([1, 1, 9]) + chance.choice(["", "."]) for part in parts)
        assert not re.search(r"[a-g]{76}\n", text)  # that would count as wrapped base64
        masker, expected = Masker(secrets), masked_slowly(secrets, text)
        assert masker.text(text) == expected
        assert in_pieces(masker, text.encode(), chance) == expected.encode()


def test_it_works_when_loaded_by_path_with_the_standard_library_alone():
    code = (
        "import runpy, sys; m = runpy.run_path(sys.argv[1]); print(m['Masker'](m['spellings']('abcd')).text('abcde'))"
    )
    done = subprocess.run([sys.executable, "-IS", "-c", code, masking.__file__], capture_output=True, text=True)
    assert done.stdout == "***e\n"
