"""As on Windows: processes are spawned, text is not UTF-8 by default, and mapped files stay put."""

import errno
import locale
import multiprocessing
import os
import sys
from pathlib import Path

import multiprocess  # the copy that `datasets` uses, with a start method of its own


def mapped_files() -> set[Path]:
    lines = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return {Path(os.fsdecode(fields[5])) for fields in lines if len(fields) == 6}


def refuse_if_mapped(name: str | bytes | os.PathLike, folder_descriptor: int = -1) -> None:
    folder = "." if folder_descriptor == -1 else f"/proc/self/fd/{folder_descriptor}"
    path = Path(folder, os.fsdecode(name))
    path = path.parent.resolve() / path.name  # a link may go, even if its target is mapped
    if path.exists() and any(file.is_relative_to(path) for file in mapped_files()):
        raise PermissionError(errno.EACCES, "Windows keeps a file that is memory-mapped", str(path))


def keep_mapped_files(event: str, arguments: tuple) -> None:
    if event == "os.remove":
        refuse_if_mapped(*arguments)
    elif event == "os.rename":
        source, target, source_folder, target_folder = arguments
        refuse_if_mapped(source, source_folder)
        refuse_if_mapped(target, target_folder)
    elif event == "open" and arguments[2] & os.O_TRUNC:  # what shutil.move tries next
        name = arguments[0]  # it can also be a descriptor, or the folder of a temporary file
        if not isinstance(name, int) and Path(os.fsdecode(name)).is_file():
            refuse_if_mapped(name)


multiprocessing.set_start_method("spawn")
multiprocess.set_start_method("spawn")
locale.setlocale(locale.LC_CTYPE, "C")
assert "utf" not in locale.getpreferredencoding(False).lower()
sys.addaudithook(keep_mapped_files)
