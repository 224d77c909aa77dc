# %% [markdown]
# # 13 · Where does the time go?
#
# Lesson 00 tells you *whether* your model waits for data. To fix that, you must know *why*, because
# each cause needs a different fix. Measuring where a program's time goes is called **profiling**.
# We take three loaders that are equally slow, and build the tools that find the bottleneck of each.
#
# After this lesson you can:
#
# - split a batch's time into stages, and distinguish waiting from computing;
# - read a sampling profiler, and say what `torch.profiler` and `nvidia-smi` cannot measure;
# - predict the speed-up from more workers, and how much memory they will need.
#
# **About 45 minutes**, 15 more for "Going further", and 10 for the review. It builds on lessons 00
# and 06.

# %%
import math
import os
import random
import shutil
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import psutil
import pyinstrument
import torch
from PIL import ImageOps
from torch.utils.data import DataLoader, default_collate

import feedlab
from feedlab import check, compare, diagnose, loader_simulator, quiz, stage_costs, timings

lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["read", "decode", "transform", "collate"])

# %% [markdown]
# ## Three slow loaders
#
# Every image loader has the same five stages:
#
# ```text
#  read  →  decode  →  transform  →  collate  →  copy
#  bytes    pixels     a sample      a batch     on the device
#  └─── once for each sample ───┘    └── once for each batch ──┘
# ```
#
# In the dataset below, the first three stages can be called separately. `delay` simulates the
# latency of a network drive, and `rounds` sets how much work the `Denoise` transform does.

# %%
# %%writefile "{lab.scratch}/stages.py"
import io
import time

from PIL import Image, ImageFilter
from torchvision.transforms import v2


class Denoise:
    def __init__(self, rounds):
        self.rounds = rounds

    def __call__(self, image):
        for _ in range(self.rounds):
            image = image.filter(ImageFilter.SMOOTH)
        return image


class Photos:
    def __init__(self, files, delay=0, rounds=0):
        self.files, self.delay = files, delay
        self.transform = v2.Compose([v2.RandomCrop(224), Denoise(rounds), v2.PILToTensor()])

    def __len__(self):
        return len(self.files)

    def read(self, index):
        time.sleep(self.delay)
        return self.files[index].read_bytes()

    def decode(self, encoded):
        return Image.open(io.BytesIO(encoded)).convert("RGB")

    def __getitem__(self, index):
        return self.transform(self.decode(self.read(index)))


# %% [markdown]
# We save the same 64 images in two sizes.

# %%
sky = feedlab.load("sky")["train"].shuffle(seed=0)[:64]["image"]
small = [lab.scratch / f"small-{number}.jpg" for number in range(len(sky))]
large = [lab.scratch / f"large-{number}.jpg" for number in range(len(sky))]
for photo, small_file, large_file in zip(sky, small, large):
    ImageOps.fit(photo, (256, 256)).save(small_file, quality=90)
    photo.resize((1600, 1200)).save(large_file, quality=90)

# %% [markdown]
# We time the large files first. Then we choose a delay and a number of rounds that each make the
# small files just as slow on your machine.

# %%
from stages import Photos

trials = {"plain": Photos(small), "large": Photos(large), "ten rounds": Photos(small, rounds=10)}
trial = compare({name: lambda one=one: [one[n] for n in range(16)] for name, one in trials.items()})
extra = {name: max(trial[name].median - trial["plain"].median, 1e-3) / 16 for name in trials}
three = {
    "far away": Photos(small, delay=extra["large"]),
    "large files": Photos(large),
    "denoised": Photos(small, rounds=math.ceil(10 * extra["large"] / extra["ten rounds"])),
}

# %%
loaders = {name: DataLoader(photos, batch_size=8) for name, photos in three.items()}
epochs = {name: lambda one=one: list(one) for name, one in loaders.items()}
timings(compare(epochs, repeats=3), per="epoch")

# %% [markdown]
# On a quiet machine, an epoch takes about as long with each loader. That time cannot show the
# cause.
#
# ## Time each stage
#
# The simplest method is a timer around each stage. We read two clocks:
#
# - `perf_counter` measures **wall time**, which always advances.
# - `thread_time` measures **CPU time**, which advances only while this thread is computing.
#
# Wall time minus CPU time is the time spent waiting.


# %%
def timed(function, value, wall, cpu, stage):
    """Calls the function, and adds its times to the stage's."""
    wall_before, cpu_before = time.perf_counter(), time.thread_time()
    result = function(value)
    cpu[stage] += time.thread_time() - cpu_before
    wall[stage] += time.perf_counter() - wall_before
    return result


# %%
def by_stage(photos):
    """The wall time and the CPU time of each stage, over one epoch."""
    wall, cpu = Counter(), Counter()
    for start in range(0, len(photos), 8):
        samples = range(start, start + 8)
        for stage in ("read", "decode", "transform"):
            samples = [timed(getattr(photos, stage), one, wall, cpu, stage) for one in samples]
        batch = timed(default_collate, samples, wall, cpu, "collate")
        timed(lambda pixels: pixels.to(lab.device), batch, wall, cpu, "copy")
    return wall, cpu


# %%
measured = {name: by_stage(photos) for name, photos in three.items()}
each = {name: {k: v / len(sky) for k, v in wall.items()} for name, (wall, _) in measured.items()}
stage_costs({"three loaders": each})

# %%
for name, (wall, cpu) in measured.items():
    print(
        f"{name:12} slowest: {max(wall, key=wall.get):10} computing {cpu.total() / wall.total():.0%}"
    )

# %% [markdown]
# Each loader has a different bottleneck, and needs a different fix:
#
# - "far away" is **I/O-bound**: it waits for storage. Move the files to faster storage.
# - "large files" is **CPU-bound**: it computes all the time. Decode fewer pixels (lessons 06 and
#   12).
# - "denoised" is CPU-bound too. Transform whole batches, or on the device (lessons 04 and 07).
#
# The copy takes no time unless there is a GPU.
#
# Be careful when you time decoding. `Image.open` reads only the header, and Pillow decodes when the
# pixels are first needed. Without `convert` in our `decode`, that time would be counted in the
# first transform.
#
# ## Let a profiler do it
#
# Timers need code that is already divided into stages, and most code is not. A
# **sampling profiler** needs no change to the code.
#
# About once a millisecond, it records the **call stack**, or stack: the function that is running,
# the function that called it, and so on. A function that takes most of the time appears in most of
# the stacks.
#
# ```text
# time →    __getitem__   __getitem__   __getitem__   __getitem__
#           read          decode        decode        decode        so decode has 3/4 of the time
#                         convert       convert       open
# ```


# %%
def stacks_of(job):
    """Runs `job` on a thread, and records its stack, outermost first, until it ends."""
    thread, stacks = threading.Thread(target=job), []
    thread.start()
    while frame := sys._current_frames().get(thread.ident):
        names = []
        while frame:
            names.insert(0, frame.f_code.co_qualname)
            frame = frame.f_back
        stacks.append(names)
        time.sleep(0.001)
    return stacks


# %%
for name, epoch in epochs.items():
    stacks = stacks_of(epoch)
    innermost, count = Counter(stack[-1] for stack in stacks).most_common(1)[0]
    print(f"{name:12} {count / len(stacks):4.0%} of {len(stacks)} stacks end in {innermost}")

# %% [markdown]
# The share of the stacks in which a function is the innermost is its **self time**. The function
# with the most self time is often deep inside a library.
#
# A function's **total time**, or cumulative time, also includes the functions that it calls. Total
# time shows which part of your own code is responsible.
#
# ### Exercise 1: total time
#
# *7 minutes · medium*
#
# `stacks` is a list of stacks, and each stack is a list of function names. Return a dict from each
# name to the share of the stacks that contain it. A recursive function can appear in one stack
# several times, but counts only once for that stack.
#
# <details><summary>Hint 1</summary>
#
# `set(stack)` has each name once.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Count the names of all those sets with a `Counter`, and divide by `len(stacks)`.
#
# </details>


# %%
def total_shares(stacks):
    ### BEGIN SOLUTION
    counts = Counter(name for stack in stacks for name in set(stack))
    return {name: count / len(stacks) for name, count in counts.items()}
    ### END SOLUTION


# %%
check("13-total", total_shares)

# %% [markdown]
# The library **pyinstrument** is a sampling profiler that prints the total times as a tree. Follow
# the largest number downwards. It names a transform by its class, so you can see which transform in
# a `Compose` is slow.

# %% tags=["sampling-profile"]
with pyinstrument.Profiler(async_mode="disabled") as profiler:
    [three["denoised"][index] for index in range(len(sky))]
print(profiler.output_text(unicode=True, processor_options={"filter_threshold": 0.1}))

# %% [markdown]
# ## What `torch.profiler` sees
#
# PyTorch's own profiler records each tensor operation, on the CPU and on the GPU. It is the right
# tool for a slow model.

# %%
quiz("13-profiler")

# %% tags=["torch-profiler"]
os.environ["KINETO_LOG_LEVEL"] = "6"  # keeps the profiler's own log out of the notebook
for workers in (0, 1):
    with torch.profiler.profile(acc_events=True) as recording:
        list(DataLoader(three["denoised"], batch_size=8, num_workers=workers))
    events = {event.key: event for event in recording.key_averages()}
    longest = max(events.values(), key=lambda event: event.self_cpu_time_total)
    print(f"num_workers={workers}: sees the collating: {'aten::stack' in events}")
    print(f"  longest: {longest.key}, {longest.self_cpu_time_total / 1e6:.2f} s")

# %% [markdown]
# Pillow's work is not a tensor operation. So even with no workers, it appears only as one block
# under `DataLoader`, with no detail.
#
# With a worker, that block is only the time that the main process waits. `torch.profiler` records
# its own process and no other, and so does pyinstrument.
#
# So **profile a loader with `num_workers=0`**, and use the result to predict what workers would do.
#
# ## How much would workers help?

# %%
quiz("13-workers")

# %% [markdown]
# We can answer without running the loader, by simulating an epoch. Each batch needs four
# conditions, in this order:
#
# ```text
# it is requested  →  its worker is free  →  a core is free  →  the previous step has ended
# (prefetch)          the worker reads       it computes        the model trains on the batch
# ```
#
# With workers, the loader requests `workers × prefetch` batches in advance. This is
# **prefetching**. With no workers, it requests a batch only when the previous step has ended.
#
# We assume that the step runs on a GPU, and needs no CPU core. `uneven` sets how much the time
# varies from batch to batch.


# %% tags=["simulate"]
def simulate(waiting, computing, step, workers, cores, prefetch=2, uneven=0, batches=48):
    """For each batch: when it was begun, when it was ready, and when its step began and ended."""
    worker_free, core_free, rng = [0] * max(workers, 1), [0] * cores, random.Random(0)
    in_advance, trained, step_began, rows = workers * prefetch, 0, [], []
    for n in range(batches):
        asked = 0 if workers else trained
        if workers and n >= in_advance:  # taking one batch requests another
            asked = step_began[n - in_advance]
        worker, core = n % len(worker_free), core_free.index(min(core_free))
        begun = max(asked, worker_free[worker])
        variation = rng.lognormvariate(-(uneven**2) / 2, uneven)  # 1 on average
        ready = max(begun + variation * waiting, core_free[core]) + variation * computing
        worker_free[worker] = core_free[core] = ready
        step_began.append(max(ready, trained))
        trained = step_began[n] + step
        rows.append((begun, ready, step_began[n], trained))
    return rows


# %% [markdown]
# Predict each answer before you move the slider.
#
# 1. Raise `workers`. How many are needed before the model stops waiting?
# 2. Set `read` to 0, and raise `decode` by the same amount. Why do workers stop helping sooner?
# 3. Set `prefetch` to 1, and raise it from there. Then raise `uneven`, so that some batches are much
#    slower, and do that again.

# %%
loader_simulator(simulate)

# %% [markdown]
# Any number of workers can wait at the same time, but the number of cores limits how many can
# compute.
#
# Prefetching does not raise the loader's average throughput. It keeps a buffer of finished batches,
# which the model uses while a slow batch is being made.
#
# ### Exercise 2: the time per batch, without a simulation
#
# *8 minutes · medium*
#
# Return the seconds per batch in a long epoch. Assume that all batches take the same time, and that
# `prefetch` is large enough. `simulate` is the specification.
#
# With no workers, nothing overlaps. With workers, the bottleneck is the slowest of three things:
# the workers, the cores and the step.
#
# <details><summary>Hint 1</summary>
#
# One worker needs `waiting + computing` for a batch. How often do `workers` of them finish one?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The cores finish a batch every `computing / cores` seconds. Take the `max` of the three times.
#
# </details>


# %%
def seconds_per_batch(waiting, computing, step, workers, cores):
    ### BEGIN SOLUTION
    if not workers:
        return waiting + computing + step
    return max((waiting + computing) / workers, computing / cores, step)
    ### END SOLUTION


# %%
check("13-pace", seconds_per_batch)

# %% [markdown]
# Does the simulation predict a real loader? We give it the times that we measured, and compare it
# with a real run. We time the second epoch, so that the workers have already started. Change the
# settings, and run the cell again.


# %%
def real_epoch(photos, step, workers, prefetch):
    options = {"persistent_workers": True, "prefetch_factor": prefetch} if workers else {}
    with warnings.catch_warnings(action="ignore"):  # we intend more workers than cores
        loader = DataLoader(photos, batch_size=8, num_workers=workers, **options)
        for _ in range(2):
            start = time.perf_counter()
            for _ in loader:
                time.sleep(step)  # like a step on a GPU, this leaves the cores free
    return time.perf_counter() - start


# %%
STEP, WORKERS, PREFETCH = 0.01, (0, 4), 2
for name, (wall, cpu) in measured.items():
    stages = max(wall.total() - cpu.total(), 0) / 8, cpu.total() / 8  # an epoch has 8 batches
    for workers in WORKERS:
        predicted = simulate(*stages, STEP, workers, lab.cores, PREFETCH, batches=8)[-1][3]
        real = real_epoch(three[name], STEP, workers, PREFETCH)
        print(f"{name:12} {workers} workers: predicted {predicted:.2f} s, measured {real:.2f} s")

# %% [markdown]
# If the real run is slower, the likely cause is something that the simulation omits:
#
# - the overhead of sending a batch from one process to another;
# - other programs that use the cores;
# - **hyper-threading**, which shows one physical core as two.
#
# ## What workers cost
#
# Each worker is a process with its own memory. To send a batch, it puts the tensors in
# **shared memory**, where the main process can read them without a copy.

# %% tags=["shared-memory"]
others = set(psutil.Process().children())
batches = iter(DataLoader(three["large files"], batch_size=8, num_workers=1))
first = next(batches)
worker = max(set(psutil.Process().children()) - others, key=lambda one: one.memory_info().rss)
memory = worker.memory_full_info()
print(f"the worker: {memory.rss / 1e6:,.0f} MB resident, {memory.uss / 1e6:,.0f} MB its own")
print(f"a batch: {first.nbytes / 1e6:.1f} MB, in shared memory: {first.is_shared()}")
del batches  # this ends the worker

# %% [markdown]
# `top` shows the **resident set size** (RSS), which includes all the memory that the worker shares
# with its parent process. So the sum over all workers is too high. A worker adds only its own
# memory, the **unique set size** (USS). That part can grow during an epoch (lesson 06).
#
# Shared memory is the tighter limit, because all the prefetched batches may be ready at the same
# time. On Linux they are files in `/dev/shm`, and **a Docker container has only 64 MB there** by
# default.

# %% tags=["one-batch"]
if Path("/dev/shm").exists():
    print(f"/dev/shm here: {shutil.disk_usage('/dev/shm').total / 1e6:,.0f} MB")
for dtype in (torch.float32, torch.uint8):
    one_batch = 256 * 3 * 224 * 224 * dtype.itemsize
    print(f"8 workers × 2 batches of 256 images, {dtype}: {8 * 2 * one_batch / 1e6:,.0f} MB")

# %% [markdown]
# When `/dev/shm` is full, training stops. The error is either `No space left on device`, although
# the disk is not full, or:
#
# ```text
# DataLoader worker (pid 1234) is killed by signal: Bus error.
# ```
#
# Start the container with `--shm-size=8g`. In Kubernetes, mount an `emptyDir` with `medium: Memory`
# at `/dev/shm`.
#
# If you cannot do that, send `uint8` batches, and lower `num_workers` or `prefetch_factor`. All the
# ranks on a machine use the same `/dev/shm`.
#
# ### Exercise 3: how much shared memory?
#
# *8 minutes · medium*
#
# Return the bytes of shared memory that one rank needs: for `workers × prefetch` prefetched
# batches, and for the batch that is being trained on. With no workers, nothing is shared.
#
# A batch is a tensor, or dicts, lists and tuples of tensors, nested to any depth. Other values,
# such as text or NumPy arrays, are pickled and sent through a pipe, so they count as 0.
#
# <details><summary>Hint 1</summary>
#
# A tensor has `.nbytes`. Write a recursive function that returns the size of one batch.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Test for `Mapping` and for `list | tuple`. A string is iterable too, but contains no tensors.
#
# </details>


# %%
def shared_bytes(batch, workers, prefetch):
    ### BEGIN SOLUTION
    def size(value):
        if isinstance(value, Mapping):
            return sum(map(size, value.values()))
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        return value.nbytes if torch.is_tensor(value) else 0

    return size(batch) * (workers * prefetch + 1) if workers else 0
    ### END SOLUTION


# %%
check("13-shared", shared_bytes)

# %% [markdown]
# ## All these measurements in one call
#
# `diagnose` (lesson 10) does what we did by hand. It samples stacks with pyinstrument, reads both
# clocks, and makes predictions from the stages' times. If the loader has workers, it starts the
# profiler inside one of them. Try it on the other two loaders too.

# %% tags=["diagnose"]
shuffled = DataLoader(three["denoised"], batch_size=8, shuffle=True)
diagnose(shuffled, lambda batch: time.sleep(0.01), training=True)

# %% [markdown]
# From a terminal, `feedlab diagnose my_module:make_loader --training` prints the same report.
#
# ## The recipe
#
# `profile_loader` runs a loader in the main process, whatever its `num_workers`. It looks inside
# wrappers, such as `OnDevice` and Accelerate's, and leaves the loader as it was. It prints a profile,
# and says whether the loader waits or computes. Your `worker_init_fn` does not run.

# %% tags=["recipe"]
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import feedlab
from feedlab.recipes import profile_loader

my_transform = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
my_images = ImageFolder(feedlab.sample_path("sky") / "train", my_transform)
my_loader = DataLoader(my_images, batch_size=16, shuffle=True, num_workers=1)  # or your own
my_waiting, my_computing = profile_loader(my_loader)


# %% [markdown]
# That loader computes for nearly all of its time. Compare it with our loader whose files are far
# away.

# %% tags=["profile-loader"]
waiting, computing = profile_loader(loaders["far away"])

# %% [markdown]
# ## Going further
#
# ### What GPU utilisation means
#
# The first number that most people look at is "GPU-Util" in `nvidia-smi`.

# %%
quiz("13-utilisation")

# %% [markdown]
# A **kernel** is a function that runs on the GPU. **GPU utilisation** is the share of a short
# period, a second or less, in which *at least one* kernel was running. It does not say how much of
# the GPU that kernel used.
#
# ```text
#                            time →                  GPU-Util
# waiting for the loader     ████······████······      40%
# many tiny kernels          ▁·▁·▁·▁·▁·▁·▁·▁·▁·▁·      50%    the loader is not the cause
# waiting for another rank   ████▁▁▁▁▁▁████▁▁▁▁▁▁     100%    the wait runs as a kernel
# ```
#
# So low utilisation says that the GPU is often idle, but not why.
#
# High utilisation does not prove that the loader is fast enough. With several GPUs, one rank may
# wait for a slow batch, while all the other ranks run a kernel that waits for that rank.
#
# The reliable test is the one in lesson 00: replay batches that are already on the device, and
# compare the throughput.
#
# ### Exercise 4: utilisation by hand
#
# *8 minutes · medium*
#
# `kernels` is a list of `(start, end)` times, in any order. All the times are between 0 and
# `seconds`, and kernels can overlap. Return the share of `seconds` in which at least one kernel was
# running.
#
# <details><summary>Hint 1</summary>
#
# Sort the kernels by their start. As you go through them, remember the latest end so far.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A kernel adds only the time after that latest end, which may be 0.
#
# </details>


# %%
def utilisation(kernels, seconds):
    ### BEGIN SOLUTION
    busy = covered = 0
    for start, end in sorted(kernels):
        busy += max(0, end - max(start, covered))
        covered = max(covered, end)
    return busy / seconds
    ### END SOLUTION


# %%
check("13-utilisation", utilisation)

# %% [markdown]
# ### Cold and warm files
#
# The operating system keeps recently used files in spare memory, the **page cache**. A file in the
# page cache is **warm**, and one that must come from storage is **cold**.
#
# We have just written our files, so they are warm, and we have not yet timed the disk. On Linux, we
# can remove them from the page cache.


# %%
def read_all(files, cold):
    for file in files if cold else []:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())  # data must be on disk before it can leave the cache
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    size = sum(len(file.read_bytes()) for file in files)
    return size / 1e6 / (time.perf_counter() - start)


# %%
if hasattr(os, "posix_fadvise"):
    print(f"cold: {read_all(large, cold=True):,.0f} MB/s")
print(f"warm: {read_all(large, cold=False):,.0f} MB/s")

# %% [markdown]
# If the two speeds are close, there is another cache below the page cache, as in many virtual
# machines, or the folder itself is in memory.
#
# In any case, a second run on the same few files measures a cache, not the disk. A dataset that
# fits in memory is cold only in the first epoch. A larger dataset is cold in every epoch. To
# profile that case, use samples that you have not just read: `shuffle=True` gives you those.
#
# ## What to remember
#
# - Find the bottleneck before you change anything. Equally slow loaders can have different causes.
# - Wall time minus CPU time is waiting. More workers hide waiting. Computing needs more cores, or
#   less work.
# - These profilers record one process, so profile with `num_workers=0`.
# - Each prefetched batch takes shared memory, and a container has little of it by default.
# - GPU utilisation says only whether a kernel was running.
#
# **When this does not hold.** If a loader decodes on threads, the profile shows only the wait for
# those threads. Profile their function in a plain loop instead. On a busy machine, waiting for a
# core looks like waiting for storage. And a training step on the CPU competes with the workers for
# cores, which our simulation omits.
#
# **Read more:** [pyinstrument](https://pyinstrument.readthedocs.io/en/latest/how-it-works.html),
# [`torch.profiler`](https://docs.pytorch.org/docs/stable/profiler.html), and NVIDIA's definition of
# [utilisation](https://docs.nvidia.com/deploy/nvml-api/structnvmlUtilization__t.html).

# %% [markdown]
# ## Review of lessons 12 and 13
#
# This review takes about 10 minutes. The next cell generates the records of an imaginary
# fine-tune. Answer each question by writing a few lines of code in the cell below it.
#
# | Key in `records` | What it holds |
# |---|---|
# | `"boxes"` | crop boxes, as `(left, top, right, bottom)`, in JPEGs of 1,000 × 750 pixels |
# | `"labels"`, `"weights"` | each file's class number, and its weight in a `WeightedRandomSampler` |
# | `"stacks"` | the stacks from a sampling profiler, with the outermost function first |
# | `"wall"`, `"cpu"` | each batch's wall time and CPU time in seconds, with `num_workers=0` |


# %%
def generate_records(rng):
    corners = [(rng.randrange(300), rng.randrange(200)) for _ in range(500)]
    labels = rng.choices(range(4), [60, 25, 10, 5], k=600)
    calls = ["read", "decode convert", "compose", "compose resize", "compose compose rotate"]
    sampled = rng.choices(calls, [rng.random() for _ in calls], k=800)
    return {
        "boxes": [(x, y, x + rng.randint(250, 700), y + rng.randint(250, 550)) for x, y in corners],
        "labels": labels,
        "weights": [labels.count(label) ** -0.5 for label in labels],
        "stacks": [["getitem", *call.split()] for call in sampled],
        "wall": [rng.triangular(0.18, 0.42, 0.18) for _ in range(100)],
        "cpu": [rng.triangular(0.07, 0.18, 0.07) for _ in range(100)],
    }


records = generate_records(random.Random(2))
{key: values[0] for key, values in records.items()}  # the first item of each list

# %%
quiz("13-review-draft")

# %% tags=["review", "shorter-sides"]
shorter_sides = [min(right - left, bottom - top) for left, top, right, bottom in records["boxes"]]
print(f"{sum(side >= 2 * 224 for side in shorter_sides)} boxes allow a smaller decode")

# %%
quiz("13-review-sampler")

# %% tags=["review", "class-weights"]
class_weights = Counter()
for label, weight in zip(records["labels"], records["weights"]):
    class_weights[label] += weight
rarest = min(class_weights, key=records["labels"].count)
print(f"the rarest class gets {class_weights[rarest] / class_weights.total():.0%} of the samples")

# %%
quiz("13-review-stacks")

# %% tags=["review", "in-compose"]
in_compose = ["compose" in stack for stack in records["stacks"]]
print(f"the total time of compose is {sum(in_compose) / len(in_compose):.0%}")

# %%
quiz("13-review-workers")

# %% tags=["review", "wall-and-cpu"]
mean_wall, mean_cpu = (sum(records[clock]) / len(records[clock]) for clock in ("wall", "cpu"))
enough = [n for n in range(1, 17) if max(mean_wall / n, mean_cpu / 4) <= 0.04]
print(f"{min(enough)} workers are enough")

# %% [markdown]
# **Next:** [14 · What if my data is far away?](14_remote_data.ipynb)
