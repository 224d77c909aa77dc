"""What slows a loader down."""

import math
import multiprocessing
import re
from collections.abc import Iterator
from statistics import fmean, median
from typing import Any

import torch

from feedlab.base.machine import usable_cores
from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.findings import NOTABLE_WAIT
from feedlab.diagnosis.parts import FEATURE, is_a, table_behind
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice
from feedlab.diagnosis.stages.naming import AUDIO, GPU, ROWS, STORAGE, THREADS, Stage
from feedlab.measuring.timing import format_seconds

ARRAYS = [f"{FEATURE}.Array{axes}D" for axes in range(2, 6)]
LARGE_ROW = 10_000  # bytes: shorter nested lists, such as boxes, cost too little to mention
SMALL_ARRAY = 5000  # values: below it, the fixed cost of slicing a row outweighs its copying
MOSTLY_PADDING = 0.5  # some padding is normal, but here most of the work is wasted
WHISPER_STEPS = 3000
HALF_SIZE = 4  # times the pixels
RESIZES, MAKES_FLOATS = re.compile("resiz|crop|scale", re.I), re.compile("Tensor|Dtype|Normali")

# The lesson and the fix, for one stage or else for its kind.
FIXES: dict[tuple[str, str] | str, tuple[str, str]] = {
    STORAGE: ("13", "Copy the data to a local disk, or read more files at once."),
    ROWS: ("04", "Store typed arrays, and read a whole batch at once, as `batch_loader` does."),
    AUDIO: ("03", "Convert the clips once, to WAV at the model's rate."),
    THREADS: ("13", "To see what the threads do, profile their function in a plain loop."),
    GPU: ("07", "Copy uint8 from pinned memory, and look at the transforms on the GPU."),
    "read": ("04", "Pack the small files into a few large ones, such as Arrow files."),
    "decode": ("04", "Decode once, and store the pixels as uint8."),
    "transform": (
        "07",
        "If it is random, run it after the crop, or on whole batches on the GPU. "
        "If it is not, apply it once, and store the result if that is small.",
    ),
    "collate": ("06", "Return tensors of one shape, in uint8 if you can, and stack them once."),
    "other": ("13", "Look inside it with a sampling profiler."),
}


@advice("waiting", "13", "Time the loader's stages, and speed up the slowest.")
def waiting(evidence: Evidence) -> Messages:
    """the step waits over a fifth of the time; the fix follows from the slowest stage"""
    if evidence.wait and (evidence.waiting or 0) > NOTABLE_WAIT:
        step, wait = format_seconds(evidence.step), format_seconds(evidence.wait)
        found = f"A step takes {step}, and then waits {wait} for its next batch."
        if (profile := evidence.profile) and (told := profile.advice(evidence.step)):
            (lesson, fix), place = _fix_for(profile.stages[0], evidence), profile.stages[0].place
            yield Tailored(f"{found} {told.evidence}", f"{fix} {told.outlook}", lesson, place)
        else:
            yield found


def _fix_for(stage: Stage, evidence: Evidence) -> tuple[str, str]:
    """The lesson and the fix, to suit these files and this order of transforms."""
    images, traces = evidence.calls.images, evidence.calls.traces
    kept = median([math.prod(one.size) for one in traces if one.size] or [math.inf])
    stored = median([math.prod(one.decoded[0].size) for one in traces if one.decoded] or [0])
    if stage.kind == "decode" and stored >= HALF_SIZE * kept:
        if 2 * images.formats["JPEG"] > images.formats.total():
            return "06", "Decode the JPEGs at a smaller size with `draft`, or store smaller ones."
        return "05", "Resize the images once, and store them small, as JPEG or as uint8."
    if stage.kind == "transform" and not RESIZES.search(stage.name):
        if (times := images.pixels_given.get(stage.name, 0) / kept) >= 2:
            return "12", f"Resize or crop first: it gets {times:,.0f} times the pixels you keep."
        if MAKES_FLOATS.search(stage.name):
            return "07", "Keep pixels uint8 here, and make floats of whole batches on the device."
    if stage.kind == "read" and "." in stage.name:
        return "13", "If it reads the same thing for every sample, do that once, in `__init__`."
    return FIXES.get((stage.kind, stage.name)) or FIXES[stage.kind]


@advice("nested-lists", "04", "Give `map` the column's type, such as `Array3D`, with `features=`.")
def nested_lists(evidence: Evidence) -> Messages:
    """large rows are stored as lists of lists"""
    for name, _, depth, row_bytes in _stored(evidence):
        if depth > 1 and row_bytes > LARGE_ROW:
            yield f"`{name}` is stored as lists, {depth} levels deep."


@advice("small-arrays", "04", "Read whole batches from Arrow, as `batch_loader` does.")
def small_arrays(evidence: Evidence) -> Messages:
    """small `Array2D` or `Array3D` rows are read one by one"""
    for name, feature, *_ in _stored(evidence):
        is_fixed = is_a(feature, *ARRAYS) and None not in feature.shape
        if is_fixed and (values := math.prod(feature.shape)) < SMALL_ARRAY:
            kind = f"an `{type(feature).__name__}` of {values:,} values"
            yield f"`{name}` is {kind}, and is sliced row by row."


@advice("float-storage", "05", "Store uint8, and scale each batch on the device.")
def float_storage(evidence: Evidence) -> Messages:
    """images are stored as floats"""
    pictures = evidence.seen.pictures
    for name, feature, _, row_bytes in _stored(evidence):
        dtype = getattr(feature, "dtype", "")
        if pictures and name == pictures.name and dtype in ("float32", "float64"):
            yield f"`{name}` is stored as {dtype}, at {row_bytes / 1e3:,.0f} kB a row."


@advice("padding", "06", "Pad to the longest in each batch, and batch samples of similar length.")
def padding(evidence: Evidence) -> Messages:
    """over half of each batch is padding, by its mask or by how its rows end"""
    for name, shares in evidence.seen.padding.items():
        if (share := fmean(shares)) > MOSTLY_PADDING:
            by = "`attention_mask`" if name == "attention_mask" else f"the ends of `{name}`"
            found = f"By {by}, {share:.0%} of each batch is padding."
            if evidence.seen.columns[name].shape[-1] == WHISPER_STEPS:
                yield Tailored(found, "Whisper always takes 30 s, so join short clips.", "03")
            else:
                yield found


@advice("too-many-workers", "06", "Use no more workers than cores, unless they wait for a network.")
def too_many_workers(evidence: Evidence) -> Messages:
    """there are more workers than usable cores"""
    if evidence.workers > usable_cores():
        yield f"{evidence.workers} workers share {usable_cores()} cores."


@advice("idle-workers", "06", "Give a stream at least as many shards as there are workers.")
def idle_workers(evidence: Evidence) -> Messages:
    """some workers get no shard of a stream, or no batch"""
    if (busy := evidence.busy_workers) and busy < evidence.workers:
        yield f"Only {busy} of the {evidence.workers} workers delivered anything."
    if evidence.order and (batches := evidence.order.batches) < evidence.workers:
        found = f"An epoch has {batches} batch(es) for {evidence.workers} workers."
        yield Tailored(found, "Use fewer workers: each makes whole batches.", "06")


@advice("workers-restart", "06", "Pass `persistent_workers=True`.")
def workers_restart(evidence: Evidence) -> Messages:
    """workers are spawned anew in each epoch"""
    if evidence.workers and not evidence.loader.persistent_workers:
        context = evidence.loader.multiprocessing_context or multiprocessing
        default = multiprocessing.get_all_start_methods()[0]
        if (method := context.get_start_method(allow_none=True) or default) != "fork":
            yield f"Workers start by {method} here, anew in each epoch."


@advice("not-pinned", "06", "Pass `pin_memory=True`, and move batches with `non_blocking=True`.")
def not_pinned(evidence: Evidence) -> Messages:
    """a GPU is in use, and workers' batches are not pinned"""
    from_workers = evidence.workers and evidence.seen.on_cpu
    if torch.cuda.is_initialized() and from_workers and not evidence.loader.pin_memory:
        yield "A GPU is in use, and the batches are in ordinary memory."


@advice("host-sync", "19", "If the GPU is idle between steps, remove them: `find_syncs` says how.")
def host_sync(evidence: Evidence) -> Messages:
    """on a GPU, PyTorch's own detector saw the step wait for it"""
    if evidence.syncs:
        places = ", ".join(dict.fromkeys(sync.place for sync in evidence.syncs))
        waits = sum(sync.count for sync in evidence.syncs)
        yield f"In one step the CPU waited for the GPU {waits} time(s): at {places}."


def _stored(evidence: Evidence) -> Iterator[tuple[str, Any, int, float]]:
    """Each column of a `datasets` table: its innermost feature, that one's depth, a row's bytes."""
    if (table := table_behind(evidence.loader)) is not None:
        for name in table.format["columns"] or table.column_names:
            feature, depth = table.features[name], 0
            while hasattr(feature, "feature"):
                feature, depth = feature.feature, depth + 1
            yield name, feature, depth, table.data[name].nbytes / table.data.num_rows
