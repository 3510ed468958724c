import os
import pty
import re
import subprocess

from harness import ScratchSite, eventually
from playwright.sync_api import expect
from web.console_kit import Console


def test_a_link_is_spent_only_by_its_button_and_only_once(console, open_page):
    console.call("user.add", {"name": "linked", "role": "viewer"})
    link = f"/login#{console.call('user.link', {'name': 'linked'})['secret']}"
    open_page(link, role=None).close()  # as a chat program's preview would
    page = open_page(link, role=None)
    assert "#" not in page.url
    page.get_by_role("button", name="Open the console").click()
    expect(page.get_by_role("heading", name="Today")).to_be_visible()
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_text("You are logged out.")).to_be_visible()
    stolen = console.stranger().get("/", headers={"cookie": f"{cookie['name']}={cookie['value']}"})
    assert stolen.headers["location"] == "/login"
    page.goto(link)
    page.get_by_role("button", name="Open the console").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer good")


def test_a_password_leads_to_the_page_that_was_asked_for_and_never_to_another_site(console):
    console.call("user.add", {"name": "ada", "role": "viewer"})
    console.call("user.password", {"name": "ada", "password": "a long enough one"})
    http, form = console.stranger(), {"do": "password", "name": "ada", "password": "a long enough one"}
    login = http.get("/nowhere?a=1", headers={"accept": "text/html"}).headers["location"]
    wrong = http.post(login, data=form | {"password": "a wrong guess"})
    assert wrong.status_code == 401
    assert 'value="ada"' in wrong.text
    assert "a wrong guess" not in wrong.text
    assert http.post(login, data=form).headers["location"] == "/nowhere?a=1"
    assert "There is no page" in http.get("/nowhere", headers={"accept": "text/html"}).text
    for elsewhere in ("//example.org", "/\\example.org", "https://example.org", "/\t/example.org"):
        assert http.post("/login", params={"next": elsewhere}, data=form).headers["location"] == "/"
    assert http.get("/api/v1/runs").status_code == 401  # a session is no token


def test_the_first_start_offers_a_link_to_a_terminal_and_not_to_a_log(tmp_path, monkeypatch):
    with ScratchSite(tmp_path, None, monkeypatch) as site:
        log = tmp_path / "serve.log"
        with log.open("w") as file:
            first = site.serve("--listen", "127.0.0.1:0", stdout=file, stderr=subprocess.STDOUT)
        eventually(lambda: "tockd user link" in log.read_text())
        first.terminate()
        first.wait()

        ours, theirs = pty.openpty()
        site.serve("--listen", "127.0.0.1:0", "--log-file", log, stdout=theirs)
        shown = b""
        while not (link := re.search(rb"http://\S+/login#tockd_\S+\s", shown)):
            shown += os.read(ours, 1000)
        assert link[0].decode().startswith(site.client.call("site.status")["url"])
        assert "#tockd_" not in log.read_text()
        os.close(ours)
        os.close(theirs)


def test_it_works_under_a_proxys_prefix_whether_or_not_the_proxy_takes_it_off(tmp_path, monkeypatch):
    with ScratchSite(tmp_path, None, monkeypatch) as site:
        site.write("home/config.yaml", "server: {url: https://example.org/batch}")
        site.home.chmod(0o700)
        console = Console(site)
        secret = console.call("user.link", {"name": console.call("user.me")["name"]})["secret"]
        http, origin = console.stranger(), {"origin": "https://example.org"}
        assert http.get("/batch").headers["location"] == "/batch/login"
        entered = http.post("/batch/login", data={"do": "link", "secret": secret}, headers=origin)
        assert entered.headers["location"] == "/batch/"
        assert {"Path=/batch", "Secure"} <= set(entered.headers["set-cookie"].split("; "))
        cookie = {"cookie": entered.headers["set-cookie"].partition(";")[0]}
        for path in ("/", "/batch/"):
            addresses = re.findall(r'(?:href|src|action)="([^"#]+)', http.get(path, headers=cookie).text)
            assert len(addresses) > 5
            assert all(address.startswith("/batch/") for address in addresses)
