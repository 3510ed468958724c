"""The examples of the pages about reports are whole files, which `check` accepts with the page's own settings."""

import pytest
from reports.kit import blocks, file_named_by


@pytest.mark.parametrize("page", ["templates.md", "secrets.md", "sql.md", "mail.md", "row-files.md"])
def test_examples(site, page):
    jobs = []
    for number, block in enumerate(blocks(page, "yaml")):
        name = file_named_by(block) or f"job{number}.yaml"
        if name == "config.yaml":
            site.write("home/config.yaml", block)
        else:
            jobs.append(site.write(name, block))
    assert jobs
    site.tockd("check", *jobs)
