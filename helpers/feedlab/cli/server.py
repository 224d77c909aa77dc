"""What `feedlab start` changes in Jupyter's server. This module is a server extension."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from jupyter_server.services.kernels.kernelmanager import ServerKernelManager
from jupyter_server.utils import url_path_join
from jupyterlab_server.workspaces_handler import WorkspacesManager
from tornado.web import authenticated

from feedlab.kernel.progress import carry_over, progress
from feedlab.widgets.saving import FOLDER, VIEW, make_static

STATE = "application/vnd.jupyter.widget-state+json"
NEWS = "@jupyterlab/apputils-extension:announcements"
EXTENSIONS = ("feedlab.kernel.restart_hint", "feedlab.kernel.run_times")


class Contents(AsyncLargeFileManager):
    """Opens and saves notebooks with each widget's picture in place of its dead view."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._looks = TemporaryDirectory(prefix="feedlab-widgets-")
        os.environ[FOLDER] = self._looks.name  # kernels inherit it

    async def get(self, *arguments: Any, **options: Any) -> Any:
        return without_dead_views(await super().get(*arguments, **options), Path(self._looks.name))

    async def save(self, model: Any, path: str = "") -> Any:
        if model.get("type") == "notebook" and model.get("content"):
            carry_over(Path(self.root_dir, path.strip("/")), model["content"])
        return await super().save(without_dead_views(model, Path(self._looks.name)), path)


def without_dead_views(model: dict[str, Any], looks: Path) -> dict[str, Any]:
    """A widget dies with its kernel. JupyterLab would then show an error, and not its picture."""
    if model.get("type") == "notebook" and (notebook := model.get("content")):
        kept = notebook.get("metadata", {}).get("widgets", {}).get(STATE, {}).get("state", {})
        for cell in notebook.get("cells", ()):
            for data in (output.get("data", {}) for output in cell.get("outputs", ())):
                if VIEW in data and data[VIEW].get("model_id") not in kept:
                    make_static(data, looks)
    return model


class Kernel(ServerKernelManager):
    """Loads our extensions into the kernels of this environment, which can import them."""

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        command = super().format_kernel_cmd(extra_arguments)
        is_ours = command[0] == sys.executable and "ipykernel_launcher" in command
        return [*command, *(f"--ext={name}" for name in EXTENSIONS)] if is_ours else command


class Resume(JupyterHandler):
    """Leads to the cell at which the reader stopped, or else to the first lesson."""

    @authenticated
    def get(self) -> None:
        done = progress(self.contents_manager.root_dir)
        place = done.stopped_at
        address = quote(place.file if place else done.lessons[0].file)
        if place and place.cell:
            address += f"#cell-id={quote(place.cell)}"
            self._put_in_front(place.file)
        self.redirect(url_path_join(self.base_url, "lab/tree", address))

    def _put_in_front(self, file: str) -> None:
        """JupyterLab looks for an address's cell only in the tab that it restores in front."""
        (lab,) = self.settings["serverapp"].extension_manager.extension_apps["jupyterlab"]
        workspaces = WorkspacesManager(lab.workspaces_dir)
        workspace, tab = workspaces.load("default"), f"notebook:{file}"
        workspace["data"][tab] = {"data": {"path": file, "factory": "Notebook"}}
        main = workspace["data"].setdefault("layout-restorer:data", {}).setdefault("main", {})
        area = main["dock"] = main.get("dock") or {"type": "tab-area", "widgets": []}
        if json.dumps(tab) not in json.dumps(area):
            while "children" in area:  # the window is split
                area = area["children"][0]
            area["widgets"].append(tab)
        main["current"] = tab
        workspaces.save("default", json.dumps(workspace))


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    server.web_app.add_handlers(".*$", [(url_path_join(server.base_url, "resume"), Resume)])
    server.web_app.settings.setdefault("page_config_hook", _without_news)


def _without_news(_: object, page: dict[str, Any]) -> dict[str, Any]:
    return {**page, "disabledExtensions": [*page.get("disabledExtensions", ()), NEWS]}
