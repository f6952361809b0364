"""Opens pages in the system's Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium")
    assert program, "these tests need chromium, which ./dev browser installs"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """A function from an HTML file to its Playwright page.

    The test fails if a page throws, logs an error, opens a dialog or asks for anything but its own file.
    """
    context = browser.new_context(viewport={"width": 1500, "height": 900}, offline=True)
    faults = []

    def open_file(path):
        page = context.new_page()
        address = path.resolve().as_uri()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url != address and faults.append(f"a request: {request.url}"))
        page.goto(address)
        return page

    yield open_file
    context.close()
    assert not faults
