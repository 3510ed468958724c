"""The docs against the product. A code block whose first line is `# NAME.EXT` is that file, in its page's folder."""

import configparser
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from harness import PATIENCE
from pydantic import BaseModel
from reports.kit import FENCE, ROOT, blocks, file_named_by

from tockd.config.settings import Settings, load_settings
from tockd.model.job import Job
from tockd.timing.durations import parse_duration
from tockd.timing.instants import parse_moment
from tockd.timing.zones import find_zone
from tockd.wire.home import Home

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
COPIED_IN = re.compile(r"\b(?:script|file|css): *([\w./-]+\.(?:sh|py|sql|css))\b")
NEXT_COMMAND = "<next command>"


def prose(page):
    return FENCE.sub("", page.read_text())


def write_named_files(site, page):
    for _, block in FENCE.findall(page.read_text()):
        if file_named_by(block) not in (None, "config.yaml"):
            site.write(file_named_by(block), block)


def install_plugins(site, page, monkeypatch):
    """The entry points that a page declares, as pip would record them."""
    for block in blocks(page, "toml"):
        recorded = configparser.ConfigParser()
        recorded.read_dict(tomllib.loads(block)["project"]["entry-points"])
        metadata = site.write("page-1.dist-info/METADATA", "Name: page\nVersion: 1\n")
        with metadata.with_name("entry_points.txt").open("w") as file:
            recorded.write(file)
        monkeypatch.setenv("PYTHONPATH", str(site.folder), prepend=os.pathsep)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_yaml_blocks_are_valid(sqlite_site, page, monkeypatch):
    site = sqlite_site
    write_named_files(site, page)
    install_plugins(site, page, monkeypatch)
    for number, block in enumerate(blocks(page, "yaml"), start=1):
        if file_named_by(block) == "config.yaml":
            # Not the site's own, which would then have to name every connection on the page.
            assert load_settings(Home(site.write("settings/config.yaml", block).parent)).model_fields_set
            continue
        job = site.write(file_named_by(block) or f"block{number}.yaml", block)
        for name in COPIED_IN.findall(block):
            if not (job.parent / name).exists():
                site.write(job.parent / name, "select 1\n" if name.endswith(".sql") else "\n")
        site.tockd("check", job)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", re.sub("`[^`\n]*`", "", prose(page))) if ":" not in link]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - set(links(ROOT / "README.md")) == set()


def comparable(output):
    return [" ".join(re.sub(r"\b[\d.]+m?s\b", "TIME", line).split()) for line in output.splitlines()]


@pytest.mark.parametrize("name", ["README.md", "docs/quick-start.md", "docs/python.md"])
def test_examples_run(sqlite_site, name, monkeypatch):
    """In one shell. Each command prints the lines under it, in order, and succeeds unless `echo $?` follows."""
    page = ROOT / name
    write_named_files(sqlite_site, page)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    session = "".join(blocks(page, "console"))
    commands = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session.replace("$ echo $?\n", "status "), re.MULTILINE)
    assert commands
    assert all(file_named_by(block) and file_named_by(block) in session for block in blocks(page, "python"))
    script = "".join(f'{command}\necho "status $?"; echo "{NEXT_COMMAND}"\n' for command, _ in commands)
    done = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE * 2,
    )
    for (command, shown), output in zip(commands, done.stdout.split(NEXT_COMMAND)[:-1], strict=True):
        wanted = shown if re.search(r"^status \d", shown, re.MULTILINE) else f"{shown}status 0"
        printed = iter(comparable(output))
        assert all(line in printed for line in comparable(wanted)), f"$ {command}{output}"


def test_every_command_and_option_is_documented(sqlite_site):
    page = (DOCS / "commands.md").read_text()

    def listed_in(text):
        return re.findall(r"^  ([a-z]+) +\S", text, re.MULTILINE)

    commands = listed_in(sqlite_site.tockd("--help").stdout)
    assert set(re.findall(r"`tockd ([a-z]+)", page)) == set(commands)
    for command in commands:  # grows as it goes
        usage = sqlite_site.tockd(*command.split(), "--help").stdout
        if usage.startswith(f"usage: tockd {command} {{"):
            commands += [f"{command} {word}" for word in listed_in(usage)]
        rows = [row for row in page.splitlines() if re.search(rf"`tockd {command}\b", row) or row.startswith("| `--")]
        assert any(f"`tockd {command}" in row for row in rows), command
        for spellings in re.findall(r"^  (-\S+)(?: \S+)?(?: (--\S+))?", usage.replace(",", ""), re.MULTILINE):
            options = set(spellings) - {""}
            assert options & {"-h", "--json", *re.findall(r"-[-\w]+", "".join(rows))}, (command, options)


def keys_of(annotation, seen):
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {key for inner in get_args(annotation) for key in keys_of(inner, seen)}
    if annotation in seen:
        return set()
    seen.add(annotation)
    annotation.model_rebuild()
    fields = {field.alias or name: field for name, field in annotation.model_fields.items() if not field.exclude}
    # What lies under `use` is copied in by tockd, and no user writes it.
    return set(fields).union(*(keys_of(fields[key].annotation, seen) for key in fields if key != "use"))


def table_rows(text):
    return "\n".join(line for line in text.splitlines() if line.startswith("|"))


def test_every_key_of_a_job_is_documented():
    keys = keys_of(Job, set())
    assert {"shell", "schedule", "missed", "ca_file", "with"} <= keys
    spans = re.findall("`([^`]*)`", table_rows(prose(DOCS / "job-files.md")))
    assert keys - set(re.findall(r"\w+", " ".join(spans))) == set()


def test_every_setting_is_documented():
    assert (
        set(Settings.model_fields) - set(re.findall(r"^\| `(\w+)`", prose(DOCS / "running.md"), re.MULTILINE)) == set()
    )


def test_durations_and_times_are_read_as_spelled():
    durations, times = prose(DOCS / "job-files.md").partition("## Durations")[2].split("## Times")
    assert [parse_duration(text) for text in re.findall(r"`(\d[^`]*)`", durations)] == [90, 5400, 5400, 172_800, 5400]
    assert min(parse_duration(f"1{unit}") for unit in re.findall(r"`(\w+)`", table_rows(durations))) == 0.001
    assert min(parse_moment(text, 1, find_zone("UTC")) for text in re.findall("`([^`]*)`", table_rows(times))) == 1
