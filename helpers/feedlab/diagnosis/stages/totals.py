"""From the records of single batches to the stages of a typical one."""

import math
import sys
from collections import defaultdict
from statistics import fmean, median

from feedlab.diagnosis.stages.naming import GPU, LOOP, STORAGE, THREADS, WORKERS, Key, Stage
from feedlab.diagnosis.stages.recorder import Record, Spent

CPU_TICK = 1 / 64 if sys.platform == "win32" else 0.0  # seconds: Windows counts a core's time so
BEYOND_CHANCE = 3  # standard deviations of a count of such ticks


def steady(records: list[Record]) -> list[Record]:
    """Without the first batch, which pays for imports and for filling buffers."""
    return records[1:] or records


def stages_of(records: list[Record]) -> list[Stage]:
    """They add up to the mean batch, as long as it would be without the sampler."""
    sampled = [record for record in records if record.mode == "sampled"]
    plain = [record for record in records if record.mode == "plain"]
    if not sampled:
        return []
    added = _added_by_sampler(sampled, plain)
    batch = fmean([one.wall - added for one in sampled] + [one.wall for one in plain])
    totals: dict[Key, Spent] = defaultdict(Spent)
    for record in sampled:
        for key, spent in record.stages.items():
            totals[key].add(spent)
    computing, waiting = _split(totals)

    # Only computing is slowed, whether by the sampler or by other programs that take the core.
    whole = sum(one.wall - added for one in sampled)
    awake = max(whole - sum(waiting.values()), 0.0)
    stretch = awake / (sum(computing.values()) or 1)
    seconds = {key: computing[key] * stretch + waiting[key] for key in [*computing, *waiting]}
    if not any(seconds.values()):  # too quick for a single sample
        return [Stage(*LOOP, batch)]
    scale = batch / sum(seconds.values())
    asleep = max(totals.values(), key=lambda spent: spent.asleep)
    places = {key: (asleep if key == STORAGE else totals[key]).places for key in seconds}
    return [
        Stage(
            *key,
            seconds[key] * scale,
            waiting[key] * scale,
            max(lines, key=lines.__getitem__, default=""),
        )
        for key, lines in places.items()
    ]


def _added_by_sampler(sampled: list[Record], plain: list[Record]) -> float:
    """Seconds per batch. It shows on both clocks, where chance seldom does."""
    if not plain:
        return 0.0
    wall = median(one.wall for one in sampled) - median(one.wall for one in plain)
    cpu = median(one.cpu for one in sampled) - median(one.cpu for one in plain)
    return max(0.0, min(wall, cpu))


def _split(totals: dict[Key, Spent]) -> tuple[dict[Key, float], dict[Key, float]]:
    """Each stage's computing and waiting. A dataset that sleeps is waiting for its data."""
    computing, waiting = defaultdict[Key, float](float), defaultdict[Key, float](float)
    for key, spent in totals.items():
        certain = spent.asleep > BEYOND_CHANCE * math.sqrt(CPU_TICK * spent.wall)
        asleep = spent.asleep if certain else 0.0
        computing[key] += spent.wall - asleep if CPU_TICK else spent.cpu
        its_own = key[0] in ("transform", "collate") or key in (THREADS, WORKERS, GPU)
        waiting[key if its_own else STORAGE] += asleep
    return computing, waiting


def merged(stages: list[Stage]) -> list[Stage]:
    """One stage for each name, slowest first."""
    groups = defaultdict(list)
    for stage in stages:
        groups[stage.kind, stage.name].append(stage)
    sums = [
        Stage(
            *key,
            sum(one.seconds for one in group),
            sum(one.waiting for one in group),
            group[0].place,
        )
        for key, group in groups.items()
    ]
    return sorted((one for one in sums if one.seconds > 0), key=lambda one: -one.seconds)
