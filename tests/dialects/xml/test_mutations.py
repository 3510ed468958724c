"""However a file is mangled, it is translated or refused with its line."""

import os
import random
import re
from xml.etree import ElementTree

import pytest

from tockd.dialects.foreign import translate
from tockd.jobfile.load import check_translated
from tockd.wire.errors import Invalid

SAMPLES = {
    "schedule-xml": """
        <schedule name="s" mustcomplete="no" bypassed="false" db="shop">
          <context><database name="a" connection="b"/><tag name="C">c</tag>
            <prereq type="shell">test @C</prereq></context>
          <variant name="V" default="1"/><variant>W=2</variant><init wait="no" parallel="yes">echo '@V'</init>
          <job name="r" type="sql" parallel="yes"><prereq>@V == '@W'</prereq>
            <sql>select @V from t_@W where a like '@C%'</sql>
            <sqlconverter name="html" target="@V.html"><option name="title">@V</option></sqlconverter></job>
          <job><prereq job="r" result="failure"/><forevery rowrule="1+" parallel="2"><row A="1"><B>x</B></row>
            </forevery>
            <job><forevery><sql>select * from t</sql></forevery><script name="m:f"><arg>@X</arg></script></job>
            <job><submit name="other" wait="no"><variant name="P" value="@A"/></submit></job>
            <guard name="sendmail"><tag name="TO" value="@B"/><tag name="THETABLE" job="r"/><tag name="BODY"/></guard>
          </job>
        </schedule>""",
    "aspire": """
        <application><component name="M"><maxThreads>2</maxThreads>
          <pipelines><pipeline name="p" default="true"><stages><stage component="a"/><stage component="b"/></stages>
          </pipeline></pipelines>
          <branches><branch event="onAdd" pipelineManager="/x/M" stage="b" batching="true" batchSize="2"
            batchTimeout="5" simultaneousBatches="1" batchPipeline="p" batchStage="b" batchMethod="process"/></branches>
        </component></application>""",
}
WORDS = [
    "",
    " ",
    "0",
    "²",
    "9" * 20,
    "@",
    "@V",
    "@{A}",
    "{{ x",
    "a/b",
    "..",
    "~",
    "~x",
    "é",
    "x" * 300,
    "yes",
    "r",
    "'",
    "\n",
]


def mangled(sample, chance):
    root = ElementTree.fromstring(sample)
    for _ in range(chance.randrange(1, 4)):
        one, other = chance.choices(list(root.iter()), k=2)
        match chance.randrange(6):
            case 0:
                one.set(chance.choice([*one.attrib, *other.attrib, "file"]), chance.choice(WORDS))
            case 1:
                one.text = chance.choice(WORDS)
            case 2:
                one.append(ElementTree.fromstring(ElementTree.tostring(other)))
            case 3:
                del one[chance.randrange(len(one) + 1) :]
            case 4:
                one.attrib.pop(chance.choice([*one.attrib, ""]), None)
            case 5:
                one.tag = chance.choice([other.tag, "include", "library"])
    data = ElementTree.tostring(root)
    at = chance.randrange(len(data))
    return data if chance.random() < 0.9 else data[:at] + chance.randbytes(1) + data[at + chance.randrange(9) :]


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_mangled_file(sqlite_site, kind):
    file = sqlite_site.write("f.xml", SAMPLES[kind])
    check_translated(translate(kind, [file], lambda _: None))
    chance = random.Random(int(os.environ.get("FUZZ_SEED", 1)))
    refusals = []
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150))):
        file.write_bytes(mangled(SAMPLES[kind], chance))
        try:
            check_translated(translate(kind, [file], lambda _: None))
        except Invalid as error:
            refusals.append(str(error))
    assert refusals
    assert [text for text in refusals if not re.match(r".*f\.xml:[1-9]\d*: ", text)] == []
