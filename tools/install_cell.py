# @title Install the course's helper if it is missing, as in Colab
import importlib.util
import subprocess
import sys
from pathlib import Path

REPOSITORY = ""

if not getattr(importlib.util.find_spec("feedlab"), "origin", None):
    clones = [package.parents[1] for package in Path.cwd().glob("*/helpers/feedlab")]
    uploads = sorted(clones) + sorted(Path.cwd().glob("feedlab-*.whl"))
    if not REPOSITORY and not uploads:
        raise RuntimeError(
            "This notebook needs the course's package, feedlab. In a clone of the course, run "
            "`python -m pip wheel --no-deps .` and upload the file feedlab-*.whl that it makes to "
            f"{Path.cwd()} (in Colab: the Files panel on the left). Or put the clone itself there. "
            "Then run this cell again."
        )
    source = f"git+{REPOSITORY}" if REPOSITORY else str(uploads[-1])
    command = [sys.executable, "-m", "pip", "install", "--no-deps", source]
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(f"Could not install {source}:\n{pip.stderr[-1500:]}")
    sys.modules.pop("feedlab", None)  # a clone's folder of that name may have been imported
    importlib.invalidate_caches()

importlib.import_module("feedlab.requirements").add_missing()
