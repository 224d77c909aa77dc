"""Which rank gets which sample, as Accelerate's own samplers decide it."""

from collections import Counter
from dataclasses import dataclass

from accelerate.data_loader import BatchSamplerShard
from torch.utils.data import BatchSampler, DistributedSampler


@dataclass(frozen=True)
class Shards:
    """`batches[rank][step]` lists the sample ids that a rank gets in a step."""

    samples: int
    batches: list[list[list[int]]]

    @property
    def counts(self) -> Counter[int]:
        """How often each sample is seen, over all the ranks."""
        return Counter(sample for rank in self.batches for batch in rank for sample in batch)

    @property
    def repeated(self) -> list[int]:
        """The samples that are seen more than once."""
        return sorted(sample for sample, count in self.counts.items() if count > 1)

    @property
    def missed(self) -> list[int]:
        """The samples that no rank gets."""
        return sorted(set(range(self.samples)) - set(self.counts))


def plan_shards(
    samples: int,
    batch_size: int,
    ranks: int,
    *,
    split_batches: bool = False,
    even_batches: bool = True,
    drop_last: bool = False,
    distributed_sampler: bool = False,
) -> Shards:
    """What `accelerator.prepare` makes of an unshuffled DataLoader."""
    plan = []
    for rank in range(ranks):
        ids: range | DistributedSampler = range(samples)
        if distributed_sampler:
            ids = DistributedSampler(ids, ranks, rank, shuffle=False)  # type: ignore[arg-type]
        batches = BatchSampler(ids, batch_size, drop_last)
        if ranks > 1:  # prepare leaves a lone process's loader as it is
            batches = BatchSamplerShard(batches, ranks, rank, split_batches, even_batches)
        plan.append([list(batch) for batch in batches])
    return Shards(samples, plan)
