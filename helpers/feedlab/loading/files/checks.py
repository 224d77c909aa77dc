"""Decode every file once, and remember what was found."""

import json
import os
import stat
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import soundfile
from PIL import Image, ImageFile, ImageOps
from tqdm.auto import tqdm

from feedlab.base.paths import cache_dir, digest
from feedlab.base.scratch import replacing
from feedlab.loading.names import is_document, suffix_of
from feedlab.loading.notes import Notes
from feedlab.loading.scales import span_of
from feedlab.recipes import audio, images
from feedlab.recipes.audio_formats import CODEC_SLACK
from feedlab.recipes.sources import UnknownFormat, Unreadable

THREADS = 4  # decoders release the GIL, but the Python around them does not
QUIET_SECONDS = 2  # a bar for less than this would only flash
FILES_PER_TASK = 32  # handing a task to a thread costs about as much as a small file
FEWEST_TASKS = 100  # so that a few slow files are still shared out, and the bar moves
LARGE_PIXELS = 25_000_000  # 100 MB for each copy that Pillow makes: decoded one at a time
PILLOWS_LIMIT = 178_956_970  # `datasets` fails on an image with more pixels
ZEROED_END = bytes(64)  # compressed data has no such run; room kept for a download does
PLAIN_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "MPO", "PNG", "PPM", "TIFF", "WEBP"}
ARCHIVES = {".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip"}
SPREADSHEETS = {".ods", ".xls", ".xlsx"}


class FileFacts(NamedTuple):
    """`stamp` changes with the file. `deep` is (floats, width, height, darkest, brightest)."""

    stamp: str
    kind: str  # "grey", "colour", "audio" or "document"
    plain: bool = True
    deep: tuple[Any, ...] = ()
    large: bool = False
    huge: bool = False
    seconds: float = 0


def check_files(root: Path, paths: list[str], notes: Notes) -> dict[str, FileFacts]:
    """The facts of each sound image or clip. They are remembered, and failures never are."""
    record = folder_cache(root) / "verdicts.json"
    known: dict[str, FileFacts] = {}
    with suppress(OSError, ValueError, TypeError), record.open(encoding="utf-8") as lines:
        known = {(old := FileFacts(*json.loads(line))).stamp: old for line in lines}

    def judge(path: str, alone: bool) -> FileFacts | str | None:
        file = f"{root}/{path}"
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each file doubles the time)
            if not stat.S_ISREG(status.st_mode):
                return "It is not an ordinary file."
            changed = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            stamp = digest(path, changed, _version(), ImageFile.LOAD_TRUNCATED_IMAGES)
            return known.get(stamp) or (_judge_image(file, stamp) if alone else _judge(file, stamp))
        except Unreadable as error:
            return error.cause
        except OSError as error:
            return f"It cannot be opened ({error.strerror})."

    found: dict[str, Any] = {}
    try:
        found.update(in_threads(partial(judge, alone=False), paths, "Checking files"))
        large = [path for path in paths if found[path] is None]
        found.update(in_threads(partial(judge, alone=True), large, "Checking large files", 1))
    finally:  # an interrupted scan resumes where it stopped
        facts = {path: result for path, result in found.items() if isinstance(result, FileFacts)}
        with replacing(record) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(result) + "\n" for result in facts.values())
    notes.left_out |= {path: cause for path, cause in found.items() if isinstance(cause, str)}
    return {path: result for path, result in facts.items() if result.kind != "document"}


def _judge(file: str, stamp: str) -> FileFacts | None:
    """None stands for a large image, which must wait until it is the only one in memory."""
    try:
        return _judge_image(file, stamp, most_pixels=LARGE_PIXELS)
    except Unreadable as no_image:
        if is_document(file):
            return FileFacts(stamp, "document")
        if not isinstance(no_image, UnknownFormat):
            raise
        if suffix_of(file) in ARCHIVES:
            raise Unreadable(file, "It is an archive. To load its files, unpack it.") from None
        if suffix_of(file) in SPREADSHEETS:
            cause = f"If it holds labels, pass table=pandas.read_excel({file!r})."
            raise Unreadable(file, cause) from None
        try:
            with audio.opened(file) as recording:
                frames = sum(map(len, recording.blocks))
            plain = bool(recording.frames) or _soundfile_has(frames, file)
            return FileFacts(stamp, "audio", plain, seconds=frames / recording.rate)
        except UnknownFormat:
            if suffix_of(file) in Image.registered_extensions():
                raise no_image from None
            raise


def _soundfile_has(frames: int, file: str) -> bool:
    """Whether soundfile, which the lessons use too, finds as many frames as our decoder does."""
    with suppress(soundfile.LibsndfileError), Path(file).open("rb") as content:
        return abs(soundfile.info(content).frames - frames) <= CODEC_SLACK
    return False


def _judge_image(file: str, stamp: str, most_pixels: int = images.MOST_PIXELS) -> FileFacts | None:
    with images.opened(file) as image:
        size, pixels = image.size, image.width * image.height
        if pixels > most_pixels:
            return None
        is_deep = images.is_deep(image)
        deep: tuple[Any, ...] = ()
        if is_deep:
            values = images.deep_values(image)
            deep = (values.dtype.kind == "f", *size, *span_of(values))
        image.draft(image.mode, (1, 1))  # a JPEG is still read to its end, with far less work
        ImageOps.exif_transpose(image, in_place=True)
        kind = "grey" if Image.getmodebase(image.mode) == "L" else "colour"
        plain = image.mode in ("L", "RGB") and image.format in PLAIN_FORMATS
        plain = plain and not (image.has_transparency_data or is_deep or pixels > PILLOWS_LIMIT)
    if image.format == "JPEG" and _ends_in_zeros(file):
        raise Unreadable(file, "Its end is missing, as after a broken download. Replace the file.")
    return FileFacts(stamp, kind, plain, deep, pixels > LARGE_PIXELS, pixels > PILLOWS_LIMIT)


def _ends_in_zeros(jpeg: str) -> bool:
    """Such a file decodes without complaint, to an image whose lower part is grey."""
    content = Path(jpeg).read_bytes()
    return content.endswith(ZEROED_END) and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda")


def in_threads(
    work: Callable[[str], Any], paths: list[str], title: str, threads: int = THREADS
) -> Iterator[tuple[str, Any]]:
    """Each path with its result, in order. A progress bar appears if it takes a while."""
    if not paths:
        return
    bar = tqdm(desc=title, total=len(paths), unit=" files", delay=QUIET_SECONDS, leave=False)
    size = min(FILES_PER_TASK, 1 + len(paths) // FEWEST_TASKS)
    pending: deque[Any] = deque()
    with bar, ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
        for start in range(0, len(paths), size):
            some = paths[start : start + size]
            pending.append(pool.submit(lambda some: [(p, work(p)) for p in some], some))
            while pending and (len(pending) > threads or start + size >= len(paths)):
                results = pending.popleft().result()
                bar.update(len(results))
                yield from results


def folder_cache(root: Path) -> Path:
    folder = cache_dir() / "folders" / digest(str(root))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _version() -> str:
    """Changes with this code and with Pillow, so that an upgrade judges the files afresh."""
    folders = (Path(__file__).parent, Path(images.__file__).parent)
    sources = [file.read_bytes() for folder in folders for file in sorted(folder.glob("*.py"))]
    return digest(sources, Image.__version__, soundfile.__version__)
