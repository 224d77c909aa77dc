"""Two sittings with lesson 00, in JupyterLab as `feedlab start` opens it."""

import os
import re
from urllib.parse import urljoin

import nbformat
import pytest
from playwright.sync_api import expect

from feedlab import progress
from feedlab.cli.server import VIEW
from jupyterlab_driver import find_chromium, in_front, jupyterlab, run_all_cells, tagged_cell
from lessons import NOTEBOOKS, position

pytestmark = [
    pytest.mark.browser,
    pytest.mark.slow,
    pytest.mark.skipif(
        not find_chromium() and not os.environ.get("CI"),
        reason="needs Chromium on the PATH, or its path in CHROMIUM",
    ),
]
expect.set_options(timeout=120_000)


def cell_with(page, tag):
    return tagged_cell(page, NOTEBOOKS / "00_start_here.ipynb", tag)


def run(page, cell):
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")


def retype(page, cell, code):
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(code)
    page.keyboard.press("Shift+Enter")


def first_screen_is_the_lesson(page):
    expect(page.locator(".jp-Notebook h1")).to_contain_text("waiting for data")
    expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("| Idle")
    expect(page.get_by_text(re.compile("Jupyter news|@title"))).to_have_count(0, timeout=1)
    stranger = page.context.browser.new_context().request
    assert stranger.get(urljoin(page.url, "/api/contents")).status == 403
    assert "/login" in stranger.get(urljoin(page.url, "/resume")).url


def widgets_answer(notebook):
    words = notebook.locator(".feedlab-option .widget-html", has_text="(4, 3, 64, 64)")
    words.scroll_into_view_if_needed()
    words.click(force=True, position={"x": 20, "y": 10})  # on the text, and not on its letter
    expect(notebook.get_by_text("stacked along a new first axis")).to_be_visible()
    chart = notebook.locator("img.widget-image").first
    before, source = chart.screenshot(), chart.get_attribute("src")
    notebook.get_by_label("log scale").first.check()
    expect(chart).not_to_have_attribute("src", source)
    assert chart.screenshot() != before
    menu = notebook.get_by_label("compare with").first  # its own arrow is black in a dark theme too
    expect(menu).to_have_css("background-image", "none")
    expect(menu).to_have_css("appearance", "auto")


def an_edited_module_takes_effect(page, file):
    cells = nbformat.read(file, 4).cells
    module = cells[position(cells, "module")].source
    retype(page, cell_with(page, "module"), module.replace("(64, 64)", "(32, 32)"))
    page.keyboard.press("Shift+Enter")
    expect(cell_with(page, "use-module")).to_contain_text("[3, 32, 32]")


def solve_an_exercise(page):
    answer = "def epoch_speedup(a, b, gain): return (a + b) / (a / gain + b)"
    retype(page, cell_with(page, "speedup"), answer)
    page.keyboard.press("Shift+Enter")
    expect(cell_with(page, "check-speedup")).to_contain_text("Passed.")


def as_another_server_saves_it(file):
    """The notebook with a view in each output that has a picture or a quiz."""
    notebook = nbformat.read(file, 4)
    assert VIEW not in str(notebook)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if re.search("<img|Predict", output.get("data", {}).get("text/html", "")):
            output.data[VIEW] = {"model_id": "gone", "version_major": 2, "version_minor": 0}
    nbformat.write(notebook, file)
    return file.read_bytes()


def save(page):
    with page.expect_response(lambda r: r.request.method == "PUT" and "/contents/" in r.url):
        page.keyboard.press("Control+s")


def restart(page):
    page.get_by_role("menuitem", name="Kernel", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Restart Kernel…", exact=True).click()
    page.locator(".jp-Dialog").get_by_role("button", name="Confirm Kernel Restart").click()


def the_last_cell_is_known_across_a_restart(page, file):
    """The cell that runs last gets a lower number than the one before it."""
    run(page, cell_with(page, "use-module"))
    expect(cell_with(page, "use-module").locator(".jp-InputPrompt")).to_have_text("[2]:")
    with page.expect_response(lambda response: "/restart" in response.url):
        restart(page)
    expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("| Idle")
    run(page, cell_with(page, "speedup"))
    expect(cell_with(page, "speedup").locator(".jp-InputPrompt")).to_have_text("[1]:")
    save(page)
    cells = nbformat.read(file, 4).cells
    assert progress(file.parent).stopped_at.cell == cells[position(cells, "speedup")].id


def a_restart_is_explained_in_words(page):
    restart(page)
    box = page.locator(".feedlab-frame.jupyter-widgets-disconnected", has_text="log scale").first
    laid_over = "part => getComputedStyle(part, '::before')"
    assert "Run this cell again" in box.evaluate(f"{laid_over}.content")
    part = box.locator(".jupyter-widgets-disconnected").first
    assert part.evaluate(f"{laid_over}.display") == "none"


def another_tab_is_left_in_front(page):
    page.locator(".jp-DirListing-item", has_text="01_datasets").dblclick()
    expect(page).to_have_url(re.compile("01_datasets"))
    workspace = urljoin(page.url, "/lab/api/workspaces/default")
    for _ in range(300):  # JupyterLab saves its layout a little later
        if '"current": "notebook:01' in page.request.get(workspace).text():
            return
        page.wait_for_timeout(200)
    pytest.fail("JupyterLab did not save its layout.")


def test_a_learner_works_saves_and_comes_back(tmp_path):
    file = tmp_path / "workbook" / "00_start_here.ipynb"
    with jupyterlab(tmp_path) as page:
        first_screen_is_the_lesson(page)
        notebook = run_all_cells(page)
        errors = notebook.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        expect(errors).to_have_count(0, timeout=1)
        expect(notebook.get_by_text("Not started.")).to_have_count(3)
        widgets_answer(notebook)
        an_edited_module_takes_effect(page, file)
        solve_an_exercise(page)
        pictures = notebook.locator(".jp-OutputArea img").count()
        a_restart_is_explained_in_words(page)
        save(page)
        another_tab_is_left_in_front(page)
    assert pictures >= 5
    assert progress(file.parent).lessons[0].passed == {"00-speedup"}
    saved = as_another_server_saves_it(file)

    with jupyterlab(tmp_path) as page:
        expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("| Idle")
        notebook = in_front(page)
        expect(notebook.locator("h1")).to_contain_text("waiting for data")
        expect(notebook.locator(".jp-OutputArea img")).to_have_count(pictures)
        expect(cell_with(page, "check-speedup")).to_be_in_viewport()
        assert notebook.locator(".jp-OutputArea img").evaluate_all(
            "images => images.every(image => image.naturalWidth > 100)"
        )
        expect(notebook.get_by_text("Predict.")).to_have_count(3)
        expect(notebook.get_by_text(re.compile("(displaying|Loading) widget"))).to_have_count(0)
        expect(notebook.get_by_text("log scale = on")).to_have_count(1)
        expect(notebook.locator("details[open]")).to_contain_text("(4, 3, 64, 64)")
        assert notebook.get_by_text("Run this cell again to use its controls.").count()
        assert file.read_bytes() == saved

        cell = cell_with(page, "collate")
        run(page, cell)
        expect(cell).to_contain_text(re.compile("NameError.*Run All Above Selected Cell", re.S))
        the_last_cell_is_known_across_a_restart(page, file)
