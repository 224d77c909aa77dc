"""What is gathered about a loader, once. Nothing here decides that something is wrong."""

from dataclasses import dataclass, field
from typing import Any

from feedlab.diagnosis.evidence.calls import Calls
from feedlab.diagnosis.evidence.columns import Marks
from feedlab.diagnosis.evidence.draws import Copies
from feedlab.diagnosis.evidence.geometry import Fit
from feedlab.diagnosis.evidence.inspection import Inspection
from feedlab.diagnosis.evidence.order import Order, Spread
from feedlab.diagnosis.stages import StageProfile
from feedlab.measuring.syncs import Sync


@dataclass
class Evidence:
    """What could not be gathered stays empty."""

    parts: list[Any]  # the objects that the loader is made of
    loader: Any  # the DataLoader among them, or None
    training: bool
    sampling_rate: int | None
    seen: Inspection
    changed_by_reading: str = ""  # the column that differed when it was read again
    calls: Calls = field(default_factory=Calls)
    order: Order | None = None
    spread: Spread | None = None
    copies: dict[str, Copies] = field(default_factory=dict)
    draws: list[list[Marks]] = field(default_factory=list)  # by epoch, and then by worker
    stream: list[Marks] = field(default_factory=list)  # each batch, if several workers read it
    busy_workers: int | None = None
    starts_alike: bool = False  # whether two passes over a stream begin with the same samples
    profile: StageProfile | None = None
    wait: float | None = None  # seconds for each batch
    step: float = 0.0
    syncs: list[Sync] = field(default_factory=list)  # of one step, on a GPU
    fits: dict[str, list[Fit]] = field(default_factory=dict)  # by the column of the targets
    ranks: list[list[Any]] = field(default_factory=list)  # what stands for each rank's samples
    validation: "Evidence | None" = None
    shared: list[int] = field(default_factory=list)  # validation samples that training has too

    @property
    def workers(self) -> int:
        return getattr(self.loader, "num_workers", 0)

    @property
    def sampler(self) -> Any:
        return getattr(self.loader.batch_sampler, "sampler", self.loader.sampler)

    @property
    def likely_rate(self) -> int | None:
        """The rate at which the model will take the clips to be."""
        stated = min(self.seen.rates) if len(self.seen.rates) == 1 else None
        return self.sampling_rate or self.calls.audio.extractor_rate or stated

    @property
    def waiting(self) -> float | None:
        """The share of the time for which the step had no batch."""
        return self.wait and self.wait / (self.wait + self.step)
