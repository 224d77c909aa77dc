"""Lesson 18: a pipeline that is wrong and slow, drawn from a seed, and the repair's judge."""

import os
import random
import tempfile
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import fsspec.asyn
from IPython import get_ipython

from feedlab.exercises.challenges import gate, jobs, pool
from feedlab.exercises.challenges.running import EPOCHS, Counts, Run, ceiling, run
from feedlab.exercises.challenges.score import PLACEHOLDER, UNSET, Score, reference_counts
from feedlab.exercises.judging import Wrong
from feedlab.measuring.slow_server import serve

LATENCY = 0.03  # seconds, as in lesson 14
LEAST_SHARE = 0.25  # of the best count: no encoding that passes the gate is so much smaller
WRITEFILE = '%%writefile "{lab.scratch}/pipeline.py"\n'

if hasattr(os, "register_at_fork"):  # or Colab's fsspec hangs in a pipeline's forked workers
    os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)


class Challenge:
    """Made by `challenge`."""

    def __init__(self, seed: str, folder: Path) -> None:
        rng = random.Random(f"challenge {seed}")
        self.seed, self.file = seed, folder / "pipeline.py"
        self._job = rng.choice(jobs.JOBS)
        self.source = pool.source(self._job.kind, pool.draw(self._job.kind, rng))
        self._folder = Path(tempfile.mkdtemp(prefix="challenge-", dir=folder))

    @cached_property
    def address(self) -> str:
        """Where the data to practise on is served."""
        practice = jobs.write_store(self._job, self._folder / "practice", unseen=False)
        return serve(practice.folder, latency=LATENCY).address

    @cached_property
    def _unseen(self) -> jobs.Store:
        return jobs.write_store(self._job, self._folder / "unseen", unseen=True)

    @cached_property
    def _start(self) -> Run:
        (file := self._folder / "pipeline.py").write_text(self.source, encoding="utf-8")
        return run(file, self._unseen.folder, latency=0)

    def start(self) -> None:
        """Write `pipeline.py`, and put its source in the cell that called this, to be edited."""
        if self.file.exists() and self.file.read_text(encoding="utf-8") != self.source:
            print("You have edited pipeline.py, so it is kept. This is how it began:\n")
        else:
            self.file.write_text(self.source, encoding="utf-8")
            if shell := get_ipython():
                shell.set_next_input(WRITEFILE + self.source.rstrip(), replace=True)
        print(WRITEFILE + self.source)

    def score(self, *, latency: float = LATENCY) -> Score:
        """Run `pipeline.py` for three epochs on unseen data, judge its batches, and count."""
        if not self.file.exists():
            raise FileNotFoundError("There is no pipeline.py yet. Run the cell that writes it.")
        start, best = self._start.counts, reference_counts(self._job, self._unseen)
        scored: Any = {"seed": self.seed, "source": self.file.read_text(encoding="utf-8")}
        try:
            done = run(self.file, self._unseen.folder, latency)
        except Wrong as wrong:
            return Score([wrong], start, best, **scored)
        symptoms = gate.symptoms(self._job, self._unseen, done.epochs)
        symptoms = symptoms or [*map(Wrong, self._uncounted(done.counts, best))]
        fastest = ceiling(done.epochs)
        return Score(symptoms, start, best, done.counts, done.seconds, fastest, **scored)

    def _uncounted(self, counts: Counts, best: Counts) -> Iterator[str]:
        """Signs that the data travels by a way that is not counted."""
        afresh = run(self.file, self._unseen.folder, latency=0, count=1).counts["bytes fetched"]
        if afresh < LEAST_SHARE * best["bytes fetched"]:
            yield (
                f"Given a new, empty `folder`, an epoch fetched only {afresh:,} bytes. "
                "Keep data nowhere but in `folder`."
            )
        if (sent := counts["bytes in the batches"]) < LEAST_SHARE * best["bytes in the batches"]:
            yield (
                f"The batches have {sent:,} bytes, which is too few to hold the samples. "
                "`to_model` must get its data from the batch."
            )

    def __repr__(self) -> str:
        unset = f"{UNSET}\n\n" if self.seed == PLACEHOLDER else ""
        return f"{unset}The challenge for {self.seed!r}\n\n{self._job.brief(EPOCHS)}"


@cache
def _challenge(seed: str, folder: Path) -> Challenge:
    return Challenge(seed, folder)


def challenge(seed: object, folder: Path) -> Challenge:
    """The pipeline that this seed draws, such as a student's name. `folder` is `lab.scratch`.

    Letter case, and spaces around the words, do not change the draw.
    """
    return _challenge(" ".join(str(seed).casefold().split()), Path(folder))
