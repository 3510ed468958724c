import random

import pytest
import yaml

from tockd.config.yamltext import read_documents
from tockd.dialects.xml_text import MAX_BYTES, XmlError, cdata, escape, parse_xml, quote
from tockd.jobfile.writing import as_yaml


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("UTF-8", "Växjö"),
        ("Shift_JIS", "売上表"),
        ("EUC-KR", "판매"),
        ("GB18030", "销售"),
        ("ISO-2022-JP", "売上"),
        ("windows-1252", "5 €"),
        ("UTF-16", "売上"),
        ("UTF-16BE", "売上"),
        ("UTF-32", "売上"),
    ],
)
def test_any_declared_encoding_is_read_with_its_lines(encoding, word):
    text = f'<?xml version="1.0" encoding="{encoding}"?>\r\n<a>\r\n<!-- x -->\r\n<b\r\n c="{word}">{word}</b></a>'
    [inner] = parse_xml(text.encode(encoding))
    assert (inner.text, inner.get("c"), inner.line) == (word, word, 4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'\n<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', "f:2: a DTD is not allowed"),
        (b"<a>" * 65, "nested more than 64 levels"),
        (b" " * (MAX_BYTES + 1), "larger than the limit of 10 MB"),
        (b"<a>\n\xe5</a>", "f:2: the byte 0xe5 is not utf-8"),
        (b'<?xml version="1.0" encoding="klingon"?><a/>', '"klingon" is not known'),
        (b'<?xml version="1.0" encoding="UTF-16"?><a/>', "is not saved in it"),
        (b"<a>\n<b>\n</a>", "f:3: not well-formed XML: <b>, which starts on line 2, is never closed"),
        (b"<a>x && y</a>", "&amp;"),
        (b"<a>x < y</a>", "&lt;"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause(data, message):
    with pytest.raises(XmlError, match=message):
        parse_xml(data, "f")


def test_written_text_is_read_back():
    text = "a]]>b <&> \"' \r\n\t\U0001f600\x1b\x00\udc80"
    root = parse_xml(f"<a x={quote(text)}><b>{escape(text)}</b><c>{cdata(text)}</c></a>")
    assert {root.get("x"), root[0].text, root[1].text} == {text[:-3] + r"\x1b\x00\udc80"}


def test_imported_yaml_is_read_back_with_the_same_meaning(tmp_path):
    chance = random.Random(1)
    bits = [*"\n\n  \t\r:#-'\"{}\\é\x85\xa0\x7f\u2028\ufeff", "1e3", "007", "null", "true", "~", "<<", "---", ".5"]
    texts = ["".join(chance.choices(bits, k=chance.randrange(5))) for _ in range(1000)]
    job = {"args": [*texts, 7, 1.5, True, None], "steps": [{"shell": text} for text in texts]}
    (file := tmp_path / "job.yaml").write_text(as_yaml(job, "a\x85b\x00: c"), encoding="utf-8")
    assert read_documents(file)[0].data == yaml.load(file.read_bytes(), yaml.CSafeLoader) == job
