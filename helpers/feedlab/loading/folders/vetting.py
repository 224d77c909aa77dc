"""Decode every file once, and convert those that plain decoding would misread."""

import json
import os
import shutil
import stat
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import soundfile
from PIL import Image, ImageFile, ImageOps
from tqdm.auto import tqdm

from feedlab.base.paths import cache_dir, digest, replacing
from feedlab.loading.decoding import audio, images
from feedlab.loading.decoding.sources import UnknownFormat, Unreadable

THREADS, QUIET_SECONDS = 4, 2
DOCUMENTS = {
    ".bib", ".cfg", ".csv", ".docx", ".htm", ".html", ".ini", ".ipynb", ".json", ".jsonl", ".lnk",
    ".log", ".md", ".parquet", ".pdf", ".py", ".rst", ".rtf", ".sh", ".toml", ".tsv", ".txt",
    ".url", ".xml", ".xmp", ".yaml", ".yml",
}  # fmt: skip
PLAIN_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "MPO", "PNG", "PPM", "TIFF", "WEBP"}
PILLOWS_LIMIT = 178_956_970  # `datasets` fails on an image with more pixels


class FileFacts(NamedTuple):
    """`stamp` changes with the file. `deep` is (floats, width, height, darkest, brightest)."""

    stamp: str
    kind: str  # "grey", "colour", "audio" or "document"
    plain: bool = True
    deep: tuple[Any, ...] = ()
    huge: bool = False


def vet(root: Path, paths: list[str], left_out: dict[str, str]) -> dict[str, FileFacts]:
    """A verdict on each sound file. Those on unchanged files are remembered, and failures never."""
    record = folder_cache(root) / "verdicts.json"
    known: dict[str, FileFacts] = {}
    with suppress(OSError, ValueError, TypeError), record.open(encoding="utf-8") as lines:
        known = {(verdict := FileFacts(*json.loads(line))).stamp: verdict for line in lines}

    def judge(path: str) -> FileFacts | str:
        file = f"{root}/{path}"
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each file doubles the time)
            if not stat.S_ISREG(status.st_mode):
                return "It is not an ordinary file."
            changed = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            stamp = digest(path, changed, _version(), ImageFile.LOAD_TRUNCATED_IMAGES)
            return known.get(stamp) or _judge(file, stamp)
        except Unreadable as error:
            return error.cause
        except OSError as error:
            return f"It cannot be opened ({error.strerror})."

    verdicts = {}
    try:
        for path, verdict in in_threads(judge, paths, "Checking files"):
            if isinstance(verdict, str):
                left_out[path] = verdict
            else:
                verdicts[path] = verdict
    finally:  # an interrupted scan resumes where it stopped
        with replacing(record) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(verdict) + "\n" for verdict in verdicts.values())
    return {path: verdict for path, verdict in verdicts.items() if verdict.kind != "document"}


def _judge(file: str, stamp: str) -> FileFacts:
    try:
        return _judge_image(file, stamp)
    except Unreadable as no_image:
        name = Path(file.lower())
        if name.suffix in DOCUMENTS or name.name in ("readme", "license", "licence", "copying"):
            return FileFacts(stamp, "document")
        if not isinstance(no_image, UnknownFormat):
            raise
        if name.suffix in (".xls", ".xlsx", ".ods"):
            raise Unreadable(file, "If it holds labels, save it as metadata.csv.") from None
        try:
            with audio.opened(file) as (sound, blocks):
                if not sum(map(len, blocks)):
                    raise Unreadable(file, "It holds no samples.") from None
                return FileFacts(stamp, "audio", plain=not isinstance(sound.name, str))
        except UnknownFormat:
            if name.suffix in Image.registered_extensions():
                raise no_image from None
            raise


def _judge_image(file: str, stamp: str) -> FileFacts:
    with images.opened(file) as image:
        size, huge = image.size, image.width * image.height > PILLOWS_LIMIT
        is_deep = image.mode[0] in "IF" or images.has_deep_colour(image)
        image.draft(image.mode, (1, 1))  # a JPEG is still read to its end, with far less work
        ImageOps.exif_transpose(image, in_place=True)
        kind = "grey" if Image.getmodebase(image.mode) == "L" else "colour"
        plain = image.mode in ("L", "RGB") and image.format in PLAIN_FORMATS
        plain = plain and not (image.has_transparency_data or is_deep or huge)
    if image.format == "JPEG" and _ends_in_zeros(file):
        raise Unreadable(file, "Its end is missing, as after a broken download. Replace the file.")
    deep: tuple[Any, ...] = ()
    if is_deep and (values := images.decode(file)[1]) is not None:
        deep = (values.dtype.kind == "f", *size, *images.span_of(values))
    return FileFacts(stamp, kind, plain, deep, huge)


def _ends_in_zeros(jpeg: str) -> bool:
    """Such a file decodes without complaint, to a picture whose lower part is grey."""
    content = Path(jpeg).read_bytes()
    return content.endswith(bytes(64)) and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda")


def choose_scales(
    verdicts: dict[str, FileFacts], white: float | None, notes: list[str]
) -> dict[str, images.Scale]:
    """Black and white for each deep image, shared so that a dark image stays darker.

    Images of one size are taken to come from one camera. If any of them uses the full scale, all
    get it. The rest share a guess.
    """
    cameras = defaultdict(list)
    for path, verdict in verdicts.items():
        if verdict.deep:
            cameras[tuple(verdict.deep[:3])].append(path)

    def guess(paths: list[str], floats: bool) -> images.Scale:
        darkest, brightest = zip(*(verdicts[path].deep[3:] for path in paths), strict=True)
        return images.guess_scale((min(darkest), max(brightest)), floats=floats)

    scales, unstated = dict[str, images.Scale](), defaultdict[bool, list[str]](list)
    for (floats, *_), paths in cameras.items():
        full = images.full_scale(floats=floats)
        if white or guess(paths, floats) == full:
            scales |= dict.fromkeys(paths, (0, white) if white else full)
        else:
            unstated[floats] += paths
    for floats, paths in unstated.items():
        scales |= dict.fromkeys(paths, scale := guess(paths, floats))
        notes.append(
            f"The scale of {len(paths):,} image(s), such as {paths[0]}, is not stated, so "
            f"{images.describe(scale)}. Pass white=... to set one scale for the whole dataset."
        )
    return scales


def usable_path(root: Path, path: str, verdict: FileFacts, scale: images.Scale | None) -> str:
    """The file itself, or a copy in our cache that any plain reader gets right."""
    file = f"{root}/{path}"
    storable = file == file.encode(errors="replace").decode()  # Arrow holds only valid UTF-8
    if verdict.plain and storable:
        return file
    suffix = "" if verdict.plain else ".wav" if verdict.kind == "audio" else ".png"
    copy = folder_cache(root) / f"{digest(verdict.stamp, scale)}{suffix}"
    if not copy.exists():
        with replacing(copy) as draft:
            if verdict.plain:
                shutil.copyfile(file, draft)
            elif verdict.kind == "audio":
                samples, rate = audio.read_audio_as_stored(file)
                soundfile.write(draft, samples.numpy(), rate, "FLOAT", format="RF64")
            else:
                image, deep = images.decode(file)
                if deep is not None and scale:
                    image = images.to_eight_bits(deep, scale)
                image = images.flatten(image).reduce(2 if verdict.huge else 1)
                image.info = {}
                image.save(draft, "PNG", compress_level=1)
    return str(copy)


def in_threads(
    work: Callable[[str], Any], paths: list[str], title: str
) -> Iterator[tuple[str, Any]]:
    """Each path with its result, in order. A progress bar appears if it takes a while."""
    bar = tqdm(desc=title, total=len(paths), unit=" files", delay=QUIET_SECONDS, leave=False)
    size = min(32, 1 + len(paths) // 100)
    pending: deque[Any] = deque()
    with bar, ThreadPoolExecutor(THREADS) as pool, warnings.catch_warnings(action="ignore"):
        for start in range(0, len(paths), size):
            some = paths[start : start + size]
            pending.append(pool.submit(lambda some: [(p, work(p)) for p in some], some))
            while pending and (len(pending) > THREADS or start + size >= len(paths)):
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
    sources = [Path(name).read_bytes() for name in (__file__, images.__file__, audio.__file__)]
    return digest(sources, Image.__version__, soundfile.__version__)
