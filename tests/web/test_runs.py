"""In a browser: an operator's night, and pages that stay live without disturbing anyone."""

import re

from playwright.sync_api import expect

NIGHTLY = """
    name: nightly
    steps:
      - {name: fetch, shell: echo fetched >> fetches}
      - name: convert
        shell: |
          printf 'reading \\033[32mrates\\033[0m'
          until [ -e go ]; do sleep 0.02; done
          [ -e rates ] || { echo ': no such file'; exit 3; }
      - {name: publish, shell: echo published}
"""


def test_an_operator_triggers_a_job_watches_it_fail_and_resumes_it_and_a_viewer_cannot(console, open_page):
    console.apply(NIGHTLY)
    console.call("user.add", {"name": "olga", "role": "operator"})
    console.call("user.password", {"name": "olga", "password": "three in the morning"})
    page = open_page("/jobs/nightly", role=None)
    page.get_by_label("Name").fill("olga")
    page.get_by_label("Password").fill("three in the morning")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_role("dialog").get_by_role("button").first.click()
    page.wait_for_url(re.compile(r"/runs/\d+"))
    path, log = f"/runs/{page.url.rpartition('/')[2]}", page.get_by_role("region", name="Log")
    page.evaluate("window.neverReloaded = true")
    expect(log.locator("pre")).to_have_text("reading rates")
    console.site.write("go", "")
    expect(page.locator("#state")).to_have_text("failed")
    expect(log.locator("pre")).to_have_text("reading rates: no such file")
    expect(log.locator(".ink2")).to_have_text("rates")
    expect(page.locator("#fault")).to_contain_text("exit code 3")
    assert page.evaluate("window.neverReloaded")

    viewer = console.http("viewer")
    for shown in (path, "/", "/runs", "/jobs/nightly"):
        assert set(re.findall(r'name="do" value="(\w+)', viewer.get(shown).text)) == {"logout"}
    assert "no such file" in viewer.get(path).text
    assert viewer.post(path, data={"do": "resume"}).status_code == 403
    assert viewer.post("/jobs/nightly", data={"do": "trigger"}).status_code == 403
    assert [run["state"] for run in console.call("run.list", {"job": "nightly"})] == ["failed"]

    console.site.write("rates", "")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    expect(log).to_contain_text("published")
    assert console.site.lines("fetches") == ["fetched"]


def test_news_disturbs_neither_a_selection_nor_a_form_nor_the_scroll_position(console, open_page):
    steps = [{"name": "ask", "approve": "Pay them?", "needs": []}, {"name": "side", "approve": "And?", "needs": []}]
    run = console.site.client.submit({"name": "payroll", "steps": [*steps, {"shell": "true", "needs": ["ask"]}]})
    page = open_page(f"/runs/{run.id}", "operator", viewport={"width": 390, "height": 500})
    page.get_by_role("button", name="Approve").first.click()
    page.keyboard.type("half a no")
    page.evaluate("scrollTo(0, 40)")
    console.call("run.approve", {"id": run.id, "step": "side"})
    expect(page.locator(".box.succeeded")).to_have_count(1)
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [40, 390]
    page.keyboard.type("te\n")
    expect(page.locator("#state")).to_have_text("succeeded")
    assert console.call("run.show", {"id": run.id})["steps"][0]["result"] == {
        "by": "the-operator",
        "note": "half a note",
    }

    held = [console.held(name="batch", shell="true") for _ in range(2)]
    page.goto("/runs?name=batch")
    page.locator(f"#run-{held[0]} .name a").select_text()
    newest = console.ran(name="batch", shell="true")
    expect(page.locator(f"#run-{newest}")).to_contain_text("succeeded")
    assert page.evaluate("String(getSelection())") == "batch"
    page.get_by_label("Choose all").check()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled 2 runs. 1 had ended.")).to_be_visible()


def test_a_long_log_opens_at_its_end_and_pages_both_ways_without_a_gap(console, open_page):
    run_id = console.ran(shell="seq 60000")
    page = open_page(f"/runs/{run_id}", "viewer")
    log = page.locator(".log pre")

    def numbers():
        found = list(map(int, log.text_content().split()))
        assert found == list(range(found[0], found[-1] + 1))
        return found

    first, *_, last = numbers()
    assert first > 50_000
    assert last == 60_000
    assert page.locator(".log").evaluate("log => log.scrollTop") == 0  # which, reversed, is its end
    page.get_by_role("button", name="Show earlier lines").click()
    expect(log.locator("[data-start]")).to_have_count(2)
    assert numbers()[0] < first - 5000
    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Show later lines").click()
    expect(log.locator("[data-start]")).to_have_count(2)
    assert numbers()[0] == 1
    page.get_by_role("button", name="End").click()
    expect(log.locator("[data-start]")).to_have_count(1)
    assert numbers()[-1] == 60_000
    assert console.http("viewer").get(f"/runs/{run_id}/logs/1").text.split() == [str(n) for n in range(1, 60_001)]
