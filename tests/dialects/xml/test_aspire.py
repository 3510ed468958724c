import io

import yaml

from tockd.dialects.aspire.document import write_document
from tockd.dialects.xml_text import parse_xml

BRANCHES = """
    <branches>
      <branch event="onPublish" pipelineManager="/Search/Main"
        batching="true" batchSize="3" simultaneousBatches="5" batchTimeout="60000"
        batchPipeline="whenDone" batchPipelineManager="/Search/Main" MORE
    </branches>
"""
APPLICATION = """
    <application><components>
      <component name="Feeder">BRANCHES</component>
      <component name="Main"><maxThreads>1</maxThreads><pipelines>
        <pipeline name="whenDone"><stages><stage component="Early"/><stage component="Keep"/></stages></pipeline>
        <pipeline name="index" default="true"><stages><stage component="Post"/></stages></pipeline>
      </pipelines></component>
    </components></application>
"""


def test_branches_alone_and_their_faults(sqlite_site):
    site = sqlite_site
    said = site.tockd("import", "aspire", site.write("a.xml", BRANCHES.replace("MORE", "")), status=2).stderr
    assert (
        'a.xml:5: not well-formed XML: the tag <branch, which starts on line 2, is never closed; end it with "/>"'
        in said
    )
    said = site.tockd(
        "import", "aspire", site.write("a.xml", BRANCHES.replace("MORE", 'toFile="x"/>')), status=2
    ).stderr
    assert 'a.xml:2: <branch> does not support "toFile"' in said
    imported = site.tockd("import", "aspire", site.write("a.xml", BRANCHES.replace("MORE", "/>")))
    member, report = yaml.safe_load_all(imported.stdout)
    assert member["batch"] == {"size": 3, "max_wait": "60000ms", "parallel": 5, "report_to": report["name"]}
    assert "Search-Main, Search-Main-whenDone" in imported.stderr


def test_the_report_starts_at_its_stage_goes_first_and_gets_the_document(sqlite_site):
    site = sqlite_site
    branches = BRANCHES.replace("MORE", 'batchStage="Keep" batchMethod="process"/>')
    imported = site.tockd("import", "aspire", site.write("app.xml", APPLICATION.replace("BRANCHES", branches)))
    assert 'maxThreads is left out: set it as the "limit" of the queue "Main"' in imported.stderr
    site.write("home/config.yaml", "queues: {Main: {limit: 1}}")
    site.write("stages/Early", "#!/bin/sh\necho early >> log").chmod(0o755)
    site.write("stages/Keep", "#!/bin/sh\necho report >> log; cat > document.xml").chmod(0o755)
    site.write(
        "stages/Post",
        """
        #!/bin/sh
        grep -q plain "$TOCKD_INPUT" && exit
        tockd note data fetchUrl 'http://example.org/?a&b'
        grep -q bad "$TOCKD_INPUT" || exit 0
        tockd note --batch data server http://example.org/update
        tockd note warn 'it is <odd>'
        exit 3
        """,
    ).chmod(0o755)
    said = site.tockd("apply", site.write("jobs.yaml", imported.stdout.replace("from: Keep", "from: Kep")), status=2)
    assert 'has no step "Kep" of its own; did you mean "Keep"?' in said.stderr
    site.tockd("apply", site.write("jobs.yaml", imported.stdout))
    trigger = {"name": "Main-index-onPublish"}
    for key, data in (("one", "bad"), ("two", "good"), (None, "plain")):
        site.client.call("job.trigger", trigger | {"key": key, "data": data})
    site.client.submit({"shell": "echo waiting >> log", "queue": "Main"})
    site.serve()
    site.client.wait()
    assert site.lines("log") == ["report", "waiting"]
    [doc] = parse_xml((site.folder / "document.xml").read_bytes())
    assert [(part.tag, len(part)) for part in doc] == [("jobs", 3), ("server", 0), ("messages", 0)]
    plain, good, bad = doc.find("jobs")
    assert (plain.get("id").isdigit(), len(plain), good.get("id"), bad.get("id")) == (True, 0, "two", "one")
    assert [(field.tag, field.text) for field in good] == [("fetchUrl", "http://example.org/?a&b")]
    assert bad.findtext("messages/message[@type='warn']") == "it is <odd>"
    assert "3" in bad.findtext("messages/error[@code]/message")


def test_the_document_holds_any_text_and_lists_pages_newest_first():
    def member(number, state="succeeded", **more):
        return {"id": number, "key": None, "state": state, "data": {}, "messages": [], **more}

    error = {"level": "error", "code": 'a"b', "text": "x]]>\x1b", "trace": "<trace>\n  at"}
    data = {"a b": 1, "messages": False, "links": ["u", "v"], "deep": {"n": 0, "none": None}}
    pages = [[member(1, "failed", messages=[error], data=data), member(2, "cancelled")], [member(3, "running")]]
    write_document({"data": {}, "messages": [error]}, pages, output := io.BytesIO())
    doc = parse_xml(output.getvalue())[0]
    third, second, first = doc[0]
    assert third.attrib == {"id": "3", "state": "running"}
    assert second.find("messages/error").get("code") == "cancelled"
    assert [(one.get("name", one.tag), one.text) for one in first[:4]] == [
        ("a b", "1"),
        ("messages", "false"),
        ("links", "u"),
        ("links", "v"),
    ]
    assert [one.text for one in first.find("deep")] == ["0", None]
    for holder in (first, doc):
        assert [part.text for part in holder.find("messages/error")] == ["x]]>\\x1b", "<trace>\n  at"]
