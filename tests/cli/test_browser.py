import os
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from jupyterlab_driver import find_chromium, jupyterlab, run_all_cells

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(
        not find_chromium() and not os.environ.get("CI"),
        reason="needs Chromium on the PATH, or its path in CHROMIUM",
    ),
]


def test_a_learner_opens_lesson_00_runs_it_and_moves_a_control(tmp_path):
    with jupyterlab(tmp_path) as page:
        expect(page.locator(".jp-Notebook h1")).to_contain_text("waiting for data", timeout=120_000)
        stranger = page.context.browser.new_context().request
        assert stranger.get(urljoin(page.url, "/api/contents")).status == 403

        notebook = run_all_cells(page)
        expect(notebook.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(
            0
        )
        expect(notebook.get_by_text("Not started.")).to_have_count(3)

        notebook.locator(".widget-hbox", has_text="(4, 3, 64, 64)").get_by_role("button").click()
        expect(notebook.get_by_text("stacked along a new first axis")).to_be_visible(timeout=30_000)

        chart = notebook.locator("img.widget-image").first
        before, source = chart.screenshot(), chart.get_attribute("src")
        notebook.get_by_label("log scale").first.check()
        expect(chart).not_to_have_attribute("src", source, timeout=30_000)
        assert chart.screenshot() != before
