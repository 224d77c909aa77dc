"""Start the workbook with `feedlab start` and drive it in Chromium, for tests and screenshots."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def find_chromium() -> str | None:
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def jupyterlab(folder: Path, theme: str = "Light", *, every_cell: bool = True) -> Iterator[Page]:
    """A page on which JupyterLab shows what `feedlab start` opens, with its files in `folder`.

    With `every_cell`, cells that are off screen are drawn too, so that they can be found.
    """
    settings = {
        "apputils-extension/themes": {"theme": f"JupyterLab {theme}"},
        "notebook-extension/tracker": {"windowingMode": "none"} if every_cell else {},
    }
    for plugin, values in settings.items():
        file = folder / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    environment = {
        **os.environ,
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    start = [sys.executable, "-m", "feedlab", "start", str(folder / "workbook"), "--"]
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"]
    with subprocess.Popen([*start, *options], env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            _wait_for_port(port, server)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(
                    executable_path=find_chromium(), args=BROWSER_FLAGS
                )
                page = browser.new_page(viewport={"width": 1300, "height": 950})
                page.goto(f"http://127.0.0.1:{port}/?token={token}")
                yield page
        finally:
            server.terminate()


def _wait_for_port(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError("JupyterLab did not start. Its output is above.")


def in_front(page: Page) -> Locator:
    """The notebook whose tab is in front."""
    tab = page.locator("#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current[data-id^=id-]")
    return page.locator(f"#{tab.get_attribute('data-id')}")


def tagged_cell(page: Page, file: Path, tag: str) -> Locator:
    """The cell with this tag, in the notebook in front, which was opened from `file`."""
    cells = json.loads(file.read_text(encoding="utf-8"))["cells"]
    (number,) = [n for n, cell in enumerate(cells) if tag in cell["metadata"].get("tags", ())]
    return in_front(page).locator(".jp-Cell").nth(number)


def run_all_cells(page: Page) -> Locator:
    """Run the notebook in front, wait for the end, and return it."""
    expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("| Idle", timeout=120_000)
    notebook = in_front(page)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    last_prompt = notebook.locator(".jp-CodeCell .jp-InputPrompt").last
    page.wait_for_function(
        r"prompt => /\d/.test(prompt.textContent)",
        arg=last_prompt.element_handle(),
        timeout=600_000,
    )
    return notebook
