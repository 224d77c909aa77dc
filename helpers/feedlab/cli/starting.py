"""Start JupyterLab with the workbook's settings."""

import os
import subprocess
import sys
from pathlib import Path

SETTINGS = {
    "--LabApp.default_url": "/resume",
    "--ServerApp.jpserver_extensions": "feedlab.cli.server=True",
    "--ServerApp.contents_manager_class": "feedlab.cli.server.Contents",
    "--MappingKernelManager.kernel_manager_class": "feedlab.cli.server.Kernel",
}


def open_jupyterlab(folder: Path, jupyter_args: list[str]) -> int:
    given = {argument.partition("=")[0] for argument in jupyter_args}  # Jupyter refuses a repeat
    ours = [f"{name}={value}" for name, value in SETTINGS.items() if name not in given]
    command = [sys.executable, "-m", "jupyterlab", *ours]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in jupyter_args:
        command.append("--allow-root")  # containers often have no other user
    command += jupyter_args
    # The environment need not be activated, but terminals and kernels should still find it.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.chdir(folder)
    if os.name == "nt":  # exec on Windows would return to the prompt with the server still running
        return subprocess.call(command)
    os.execv(sys.executable, command)
