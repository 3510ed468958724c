import email
import email.policy
import json
import shutil
import sys
import tomllib
from importlib.metadata import distribution

from packaging.requirements import Requirement
from reports.kit import ROOT, attachments, cells, new_environment, succeeds


def assert_mailed(folder):
    mails = [
        email.message_from_bytes(path.read_bytes(), policy=email.policy.default) for path in folder.glob("outbox/*")
    ]
    assert sorted(mail["To"] for mail in mails) == [f"{area}@example.org" for area in ("north", "south", "west")]
    for mail in mails:
        area = mail["To"].partition("@")[0].title()
        assert f"Sales in {area}" in mail.get_body(["html"]).get_content()
        assert len(cells(attachments(mail)[f"{area}.xlsx"])) == 22


def test_the_demo_leaves_the_users_site_alone(site):
    assert site.json("demo", "--dir", "demo")["state"] == "succeeded"
    assert_mailed(site.folder / "demo")
    assert not site.home.exists()
    assert "not an empty folder" in site.tockd("demo", "--dir", "demo", status=2).stderr


def link_requirements(requirements, packages):
    """Quicker than a download, and like one it leaves out whatever is not declared."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(installed.locate_file(top))
            link_requirements(installed.requires or (), packages)


def test_from_a_wheel_that_is_built_from_a_git_address(site):
    repository = site.folder / "repository"
    shutil.copytree(ROOT / "src", repository / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(lambda path: path.is_file() and path.name != ".git", ROOT.iterdir()):
        shutil.copy(file, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        succeeds(*git, *arguments)
    python, packages = new_environment(site.folder / "environment")
    pip = [sys.executable, "-m", "pip"]
    succeeds(*pip, "wheel", "--no-deps", "--wheel-dir", "wheels", f"git+{repository.as_uri()}")
    succeeds(*pip, "--python", python, "install", "--no-deps", "--no-compile", *site.folder.glob("wheels/*.whl"))
    shutil.rmtree(repository)
    link_requirements(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], packages)
    shown = succeeds(python.with_name("tockd"), "demo", "--dir", "demo", "--json", env={"PATH": "/usr/bin:/bin"})
    assert json.loads(shown)["state"] == "succeeded"
    assert_mailed(site.folder / "demo")
