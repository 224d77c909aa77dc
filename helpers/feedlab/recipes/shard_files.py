"""The samples in a tar shard of WebDataset's layout, and how many each shard has."""

import hashlib
import io
import json
import os
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from tqdm import tqdm
from webdataset.tariterators import group_by_keys

from .ranks import rank_and_ranks
from .storage import Storage, without_secrets

Parts = dict[str, Any]  # such as {"__key__": "0007", "jpg": bytes, "cls": bytes}
Counts = Mapping[str, int] | Sequence[int]
NO_SAMPLE = re.compile(r"^(\./)?__[^/]*__($|/)|(^|/)\.[^/]*$")  # such as __meta__, or a hidden file
ASKED_AT_ONCE, COUNTED_AT_ONCE = 16, 4  # a shard that is being counted is in memory


def read_shard(url: str, storage: Storage) -> list[Parts]:
    name = without_secrets(url)
    try:
        runs = list(group_by_keys(members_of(storage.fetch(url), name)))
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise OSError(f"{name} is damaged or cut short, or is no tar file: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name} cannot be read ({error.args[0]}). Pack it again.") from None
    return joined(runs)


def members_of(content: bytes, url: str) -> Iterator[dict[str, Any]]:
    """A tar file's files, as `webdataset` takes them. Its own reader passes a cut shard."""
    tar: Any = tarfile.open(fileobj=io.BytesIO(content))  # noqa: SIM115 (it is only memory)
    for member in tar:
        if NO_SAMPLE.search(member.name) or member.isdir():
            continue
        try:
            file = tar.extractfile(member)  # tar stores a repeated file as a link to the first
        except KeyError:
            raise ValueError(f"{member.name} is only a link to a file elsewhere") from None
        yield {"fname": member.name, "data": file.read() if file else b"", "__url__": url}
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(512) != bytes(512):  # tarfile takes a cut for the end of the archive
        raise tarfile.ReadError("the zeros that end a tar file are missing")
    if tar.fileobj.read().strip(b"\0"):
        raise ValueError("more follows its end, as when tar files are joined with `cat`")


def joined(runs: Iterable[Parts]) -> list[Parts]:
    """Plain `tar` scatters a sample's files. A key is a new sample only if an extension repeats."""
    samples, latest = list[Parts](), dict[str, Parts]()
    for run in runs:
        earlier = latest.get(run["__key__"])
        if earlier and earlier.keys() & run.keys() == {"__key__", "__url__"}:
            earlier.update(run)
        else:
            samples.append(run)
            latest[run["__key__"]] = run
    return samples


def count_samples(urls: Any, storage_options: Mapping[str, Any] | None = None) -> list[int]:
    """The number of samples in each shard. A shard is read once, and its count is kept."""
    storage = Storage(storage_options)
    return [count for count, _ in survey(storage.expand(urls), storage)]


def survey(urls: Sequence[str], storage: Storage) -> list[tuple[int, int]]:
    """Each shard's count, and a checksum that changes if its samples are packed in another way."""
    with ThreadPoolExecutor(ASKED_AT_ONCE) as threads:
        notes = [*map(_note_for, threads.map(storage.stamp, urls))]

    def count(shard: int) -> tuple[int, int]:
        with suppress(OSError, ValueError):
            count, checksum = json.loads(notes[shard].read_text())
            return count, checksum
        samples, checksum = read_shard(urls[shard], storage), 0
        for part in (sample[end] for sample in samples for end in sample if end[:2] != "__"):
            checksum = zlib.crc32(part, checksum)
        with suppress(OSError):  # with a read-only home, the next run counts again
            notes[shard].parent.mkdir(parents=True, exist_ok=True)
            notes[shard].write_text(json.dumps([len(samples), checksum]))
        return len(samples), checksum

    # Each rank starts elsewhere, so that ranks with one disk soon find each other's counts.
    rank, ranks = rank_and_ranks()
    order = [(shard + rank * len(urls) // ranks) % len(urls) for shard in range(len(urls))]
    title = "Counting samples, once (give `counts` to skip this)"
    with ThreadPoolExecutor(COUNTED_AT_ONCE) as threads:
        found = tqdm(threads.map(count, order), title, len(urls), disable=rank > 0, delay=5)
        return [result for _, result in sorted(zip(order, found, strict=True))]


def kept_counts() -> Path:
    cache = os.getenv("FEEDLAB_CACHE") or platformdirs.user_cache_dir("feedlab", False)
    return Path(cache, "shard_counts").expanduser()


def _note_for(stamp: str) -> Path:
    return kept_counts() / f"{hashlib.sha256(stamp.encode()).hexdigest()}.json"


def counts_from_index(counts: Counts, urls: Sequence[str]) -> list[int]:
    """`counts` has a number for each shard in turn, or by the end of its address."""
    if isinstance(counts, str | os.PathLike | int):
        raise TypeError("Give `counts` as a list or a dict. Read an index with `json.load` first.")
    if not isinstance(counts, Mapping):
        if len(counts) != len(urls):
            raise ValueError(f"There are {len(urls)} shard(s), but {len(counts)} `counts`.")
        return [int(count) for count in counts]
    found = []
    for url in urls:
        parts = without_secrets(url).replace("\\", "/").split("/")
        endings = [url, *("/".join(parts[start:]) for start in range(len(parts)))]
        if (name := next((end for end in endings if end in counts), None)) is None:
            raise ValueError(f"`counts` has no number for {parts[-1]!r}. Add it.")
        found.append(int(counts[name]))
    return found
