"""Retake the README's screenshots from the learner edition, in the real JupyterLab."""

import tempfile
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Locator, Page

from jupyterlab_driver import jupyterlab, run_all_cells

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def cell_in(page: Page, lesson: str, code: str) -> Locator:
    page.goto(urljoin(page.url, f"/lab/tree/{lesson}.ipynb?reset"))
    cell = run_all_cells(page).locator(".jp-CodeCell", has_text=code).first
    cell.scroll_into_view_if_needed()
    return cell


def save(cell: Locator, name: str) -> None:
    cell.page.wait_for_timeout(1500)  # for the redraw
    cell.screenshot(path=IMAGES / f"{name}.png")


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as page:
        page.locator(".jp-Notebook").wait_for()
        save(cell_in(page, "02_image_processors", "processor_steps(steps"), "processor-steps")
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder), "Dark") as page:
        page.locator(".jp-Notebook").wait_for()
        cell = cell_in(page, "03_audio_features", "spectrogram_explorer(samples")
        cell.get_by_role("slider").first.press("ArrowRight")
        save(cell, "wrong-rate")


if __name__ == "__main__":
    main()
