"""The dashboard of a workspace, in a real browser."""

import shutil
import threading
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from batchkit.web import app
from batchkit.web.background import Background
from tests.servers import require

_QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@contextmanager
def browsing(workspace, width=1366):
    """A page, for which addresses may begin with a slash. An error in any of its scripts fails the test."""
    chromium = require(shutil.which("chromium"), "Chromium: apt-get install chromium")
    expect.set_options(timeout=60_000)
    server, errors = app.server(app.create(workspace, None, Background(lambda work: work()))), []
    with app.listen("127.0.0.1", 0) as listener, sync_playwright() as playwright:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{x}" for x in _QUIET])
            page = browser.new_page(base_url=address, viewport={"width": width, "height": 800})
            page.on("pageerror", lambda error: errors.append(error))
            yield page
        finally:
            server.should_exit = True
            serving.join()
    assert errors == []
