import pytest
from harness import ScratchSite, lacks
from web.console_kit import CHROMIUM, Console


@pytest.fixture(scope="module")
def browser(console):
    """It must close first: it has the site's environment, so the site would end it as one of its own processes."""
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        lacks("the console's tests need a browser: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """One scheduler for a whole file."""
    with pytest.MonkeyPatch.context() as patch, ScratchSite(tmp_path_factory.mktemp("web"), None, patch) as site:
        yield Console(site)


@pytest.fixture
def open_page(browser, console):
    """Opens a page as a user of some role. A script's error, or a breach of the content policy, fails the test."""
    contexts, faults = [], []

    def opened(path="/", role="admin", **options):
        contexts.append(context := browser.new_context(base_url=console.url, **options))
        context.set_default_timeout(20_000)
        if role:
            context.add_cookies(
                [{"name": name, "value": value, "url": console.url} for name, value in console.cookies(role)]
            )
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(path)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults
