"""Checks for lesson 14."""

import io
import os
import random
import tarfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from feedlab.base.scratch import scratch_folder
from feedlab.exercises.judging import (
    Answer,
    Judge,
    Wrong,
    expect,
    expect_type,
    hash_of_another_process,
    if_so,
)

OPEN = open
PATIENCE = 10  # seconds for a few threads to start, on the busiest machine
SLOW_STEP = 0.02  # seconds in which an answer that runs too far ahead is detected


def fetch_ahead(answer: Answer) -> str:
    for count, at_once in [(9, 3), (12, 5), (2, 4), (3, 1), (0, 2)]:
        _expect_fetched_ahead(answer, count, at_once)

    def failing(url: str) -> str:
        if url == "b":
            raise ConnectionError(url)
        return url

    try:
        list(answer(failing, ["a", "b", "c"], 2))
    except ConnectionError:
        return "A `DataLoader` prefetches `num_workers × prefetch_factor` batches in this way."
    raise Wrong("One call of `fetch` raised an exception, and your generator ignored it.")


def _expect_fetched_ahead(answer: Answer, count: int, at_once: int) -> None:
    urls, together = [f"file-{number}" for number in range(count)], min(count, at_once)
    begun: list[str] = []
    company, alone = threading.Event(), threading.Event()

    def fetch(url: str) -> bytes:
        begun.append(url)
        if len(begun) >= together:
            company.set()
        if not company.wait(PATIENCE):
            alone.set()
            company.set()
        time.sleep(SLOW_STEP * (url == urls[0]))  # so that later files are ready first
        return url.encode()

    results, got = answer(fetch, list(urls), at_once), []
    expect_type(results, Iterable, "a generator")
    for result in results:
        got.append(result)
        expect_type(result, bytes, "what `fetch` returned", "What you yield")
        expect(
            not alone.is_set(),
            f"With {at_once=}, there were never {together} calls of `fetch` running together.",
        )
        due, deadline = min(count, len(got) + at_once - 1), time.monotonic() + PATIENCE
        while len(begun) < due and time.monotonic() < deadline:
            time.sleep(SLOW_STEP)
        expect(
            len(begun) >= due,
            f"With {at_once=}, only {len(begun)} calls had started at your result {len(got)}. "
            "Start a new call for each result that is taken, and not in rounds.",
        )
        time.sleep(SLOW_STEP)
        expect(
            len(begun) <= len(got) + at_once,
            f"With {at_once=}, {len(begun)} calls had started when you had yielded {len(got)}.",
        )
    wanted = [url.encode() for url in urls]
    expect(len(got) == count, f"For {count} URLs and {at_once=}, you yield {len(got)} results.")
    expect(got == wanted, f"Your results come in this order: {b', '.join(got).decode()}.")
    expect(len(begun) == count, f"For {count} URLs, you called `fetch` {len(begun)} times.")


def share_shards(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [([10, 90, 20, 60], 2), ([5, 5, 5, 5, 5, 5], 3), ([7, 3], 3), ([4, 1, 2], 1)]
    cases += [([rng.randint(1, 99) for _ in range(n)], r) for n, r in [(9, 2), (11, 4), (14, 3)]]
    for counts, readers in cases:
        got, case = answer(list(counts), readers), f"For {counts=} and {readers=},"
        expect_type(got, list | tuple, "a list of lists")
        expect(len(got) == readers, f"{case} you return {len(got)} lists.")
        for share in got:
            expect_type(share, Iterable, "a list", "A reader's share")
        shares = [[int(shard) for shard in share] for share in got]
        used = sorted(shard for share in shares for shard in share)
        expect(
            used == list(range(len(counts))),
            f"{case} you return {shares}. Each number from 0 to {len(counts) - 1} should be there "
            "once." + if_so(used == sorted(counts), " Those are the shards' counts."),
        )
        fair = [0] * readers
        for count in sorted(counts, reverse=True):
            fair = sorted([fair[0] + count, *fair[1:]])
        totals = sorted(sum(counts[shard] for shard in share) for share in shares)
        expect(
            totals[-1] <= fair[-1] and totals[0] >= fair[0],
            f"{case} your readers get {totals} samples. The rule gives {fair}.",
        )
        again = [[list(share) for share in answer(list(counts), readers)] for _ in range(3)]
        expect(again == [shares] * 3, f"{case} a second call gave another result.")
    return "The reader with the most samples sets the length of the epoch."


class _Cut(BaseException):
    """Stands in for a kill, which no `except Exception` sees."""


@contextmanager
def _killed_while_writing_in(folder: Path) -> Iterator[None]:
    """Renaming is one step. Any file that the answer writes by itself is left half written."""

    def opening(file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        is_path = isinstance(file, str | os.PathLike)
        if "w" in mode and is_path and Path(file).resolve().is_relative_to(folder.resolve()):
            with OPEN(file, "w") as half:
                half.write("half")
            raise _Cut
        return OPEN(file, mode, *more, **options)

    with mock.patch("builtins.open", opening), mock.patch("io.open", opening):
        yield


def local_copy(answer: Answer) -> str:
    urls = [f"http://store/{part}/0.tar" for part in ("train", "test")] + ["s3://store/train/0.tar"]
    urls += [f"http://store/0.tar?version={version}" for version in (1, 2)]
    calls: Counter[str] = Counter()

    def download(url: str, path: Any) -> None:
        calls[url] += 1
        with OPEN(path, "w") as file:
            file.write(f"all of {url}")

    def cut_short(url: str, path: Any) -> None:
        Path(path).write_text("half")
        left.append(Path(path))
        raise _Cut

    def expect_copy(url: str, when: str) -> None:
        got = answer(url, folder, download)
        expect_type(got, str | os.PathLike, "a path")
        path = Path(got).resolve()
        expect(path.is_file(), f"You return {got}, and there is no such file.")
        expect(
            path.is_relative_to(folder.resolve()), f"You return {got}, which is not in `folder`."
        )
        expect(
            path.read_text() == f"all of {url}",
            f"{when}, your copy of {url} holds {path.read_text()!r}.",
        )

    left: list[Path] = []
    with scratch_folder("check") as folder:
        for url in urls * 2:
            expect_copy(url, "With several URLs that end in the same name")
        expect(max(calls.values()) == 1, "Asked twice for one URL, you downloaded it twice.")
        with hash_of_another_process():
            expect_copy(urls[0], "After a restart")
        expect(
            calls[urls[0]] == 1,
            "After a restart you would download it again: Python's `hash` of text is different "
            "in every process.",
        )
        with suppress(_Cut):
            answer("http://store/1.tar", folder, cut_short)
        for path in left:  # after a real kill, no `finally` would have cleared it away
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("half")
        expect_copy("http://store/1.tar", "After a download that was killed halfway")
        with suppress(_Cut), _killed_while_writing_in(folder):
            answer("http://store/2.tar", folder, download)
        expect_copy("http://store/2.tar", "After a kill while you copied the download to its name")
    return "Lesson 15 saves checkpoints in the same way."


def tar_index(answer: Answer) -> str:
    rng = random.Random(0)
    sizes = {"0.jpg": 700, "0.cls": 1, "empty.txt": 0, f"more/{'long' * 30}.jpg": 512, "2.jpg": 90}
    contents = {name: rng.randbytes(size) for name, size in sizes.items()}
    with scratch_folder("check") as folder:
        with tarfile.open(folder / "shard.tar", "w") as tar:
            tar.add(folder, "more", recursive=False)
            for name, content in contents.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        got, whole = answer(folder / "shard.tar"), (folder / "shard.tar").read_bytes()
    expect_type(got, Mapping, "a dict")
    expect("more" not in got, "Your index lists 'more', which is a folder.")
    expect(set(got) == set(contents), f"Your index lists {list(got)}, and not {list(contents)}.")
    for name, content in contents.items():
        expect_type(got[name], tuple | list, "(start, end)", f"The entry for {name!r}")
        start, end = got[name]
        expect(
            end - start == len(content),
            f"{name!r} has {len(content)} bytes, and ({start}, {end}) spans {end - start}.",
        )
        expect(
            whole[start:end] == content,
            f"The bytes from {start} to {end} are not the content of {name!r}.",
        )
    return "Lesson 09 makes the same kind of index for a TFRecord file."


CHECKS: dict[str, Judge] = {
    "14-ahead": fetch_ahead,
    "14-share": share_shards,
    "14-copy": local_copy,
    "14-index": tar_index,
}
