"""Retake the README's screenshots from the learner edition, in the real JupyterLab."""

import tempfile
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Locator, Page

from editions import NOTEBOOKS
from jupyterlab_driver import jupyterlab, run_all_cells, tagged_cell

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def cell_in(page: Page, lesson: str, tag: str) -> Locator:
    page.goto(urljoin(page.url, f"/lab/tree/{lesson}.ipynb?reset"))
    run_all_cells(page)
    cell = tagged_cell(page, NOTEBOOKS / f"{lesson}.ipynb", tag)
    cell.scroll_into_view_if_needed()
    return cell


def save(cell: Locator, name: str) -> None:
    cell.page.wait_for_timeout(1500)  # for the redraw
    cell.screenshot(path=IMAGES / f"{name}.png")


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as page:
        page.locator(".jp-Notebook").wait_for()
        save(cell_in(page, "02_image_processors", "steps"), "processor-steps")
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder), "Dark") as page:
        page.locator(".jp-Notebook").wait_for()
        cell = cell_in(page, "03_audio_features", "spectrogram")
        cell.get_by_role("slider").first.press("ArrowRight")
        save(cell, "wrong-rate")


if __name__ == "__main__":
    main()
