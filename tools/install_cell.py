# Run this cell first. It installs the course's helper if that is missing, as in Colab.
# @title Install the course's helper
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

REPOSITORY = ""


def _find_course(spare: Path) -> Path:
    """The course's newest wheel, clone or ZIP, here or else on Drive, in a form that pip takes."""
    drive, mark = Path("/content/drive/MyDrive"), "helpers/feedlab/requirements.py"
    for place in (Path.cwd(), drive, drive / "Colab Notebooks"):
        found = [*place.glob("feedlab-*.whl"), *place.glob("*.zip")]
        found += [file.parents[2] for file in place.glob(f"*/{mark}")]
        for path in sorted(filter(Path.exists, found), key=lambda p: -p.stat().st_mtime):
            if path.is_dir() and (path / mark).exists():
                return path
            with suppress(zipfile.BadZipFile, IsADirectoryError), zipfile.ZipFile(path) as archive:
                if path.suffix == ".whl":  # pip refuses the "(1)" of a second upload
                    return shutil.copyfile(path, spare / re.sub(r" ?\(\d+\)", "", path.name))
                for name in archive.namelist():
                    if re.fullmatch(f"([^/]+/)?{mark}", name):
                        archive.extractall(spare)
                        return spare / name.removesuffix(mark)
    raise RuntimeError(
        "This notebook needs the course's package, feedlab. Upload the course's ZIP (on GitHub: "
        f"Code > Download ZIP), its wheel or a clone to {Path.cwd()} (in Colab: the Files panel on "
        "the left), and wait until all of it has arrived. Or keep it at the top of your Google "
        "Drive, and mount that. Then run this cell again."
    )


if not getattr(importlib.util.find_spec("feedlab"), "origin", None):
    with tempfile.TemporaryDirectory() as spare:
        source = f"git+{REPOSITORY}" if REPOSITORY else _find_course(Path(spare)).as_uri()
        command = [sys.executable, "-m", "pip", "install", "--no-deps", source]
        pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(f"Could not install feedlab. pip said:\n{pip.stderr[-1500:]}")
    sys.modules.pop("feedlab", None)  # a clone's folder of that name may have been imported
    importlib.invalidate_caches()

importlib.import_module("feedlab.requirements").add_missing()
