# %% [markdown]
# # 13 · Where does the time go?
#
# Lesson 00 tells you *that* your model waits. To mend it you must know *why*, because each cause has
# its own cure, and the wrong cure gains nothing. We take three loaders that are equally slow, and
# build the instruments that tell them apart.
#
# After this lesson you can:
#
# - split a batch's time into stages, and tell waiting from computing;
# - read a sampling profiler, and say what `torch.profiler` and `nvidia-smi` cannot see;
# - predict what more workers will gain, and what they will cost in memory.
#
# **About 45 minutes**, and 15 more for "Going further". It builds on lessons 00 and 06.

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

# %% [markdown]
# ## Three slow loaders
#
# Every loader of images does the same five things:
#
# ```text
#  read  →  decode  →  transform  →  collate  →  copy
#  bytes    pixels     a sample      a batch     on the device
#  └─── once for each sample ───┘    └── once for each batch ──┘
# ```
#
# Here each of the first three has a method of its own. `delay` stands in for a network drive, and
# `rounds` sets how much work one transform does.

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
# We write the same 64 photographs in two sizes.

# %%
sky = feedlab.load("sky")["train"].shuffle(seed=0)[:64]["image"]
small = [lab.scratch / f"small-{number}.jpg" for number in range(len(sky))]
large = [lab.scratch / f"large-{number}.jpg" for number in range(len(sky))]
for photo, small_file, large_file in zip(sky, small, large):
    ImageOps.fit(photo, (256, 256)).save(small_file, quality=90)
    photo.resize((1600, 1200)).save(large_file, quality=90)

# %% [markdown]
# The large files set the pace. We then choose a delay and a number of rounds that make the small
# files just as slow on your machine.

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
# From the outside there is little to choose between them.
#
# ## Time each stage
#
# The simplest instrument is a stopwatch around each stage. We read two clocks. `perf_counter` is
# **wall time**, which always runs. `thread_time` is **CPU time**, which runs only while this thread
# is computing. The difference is time spent waiting.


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
# Three causes, and so three cures: bring the files nearer, decode less (lessons 06 and 12), or move
# the transform (lessons 04 and 07). The copy costs nothing unless there is a GPU.
#
# One trap is hidden in `decode`. `Image.open` reads only the header, and Pillow decodes when the
# pixels are first needed. Without our `convert`, the first transform would have been blamed.
#
# ## Let a profiler do it
#
# Stopwatches need code that is already cut into stages, and most code is not. A **sampling
# profiler** needs no change to the code. Every millisecond or so it notes the **stack**: the function
# that is running, the one that called it, and so on outwards. What takes most of the time is in most
# of the notes.
#
# ```text
# time →    __getitem__   __getitem__   __getitem__   __getitem__
#           read          decode        decode        decode        so decode has 3/4 of the time
#                         convert       convert       open
# ```


# %%
def stacks_of(job):
    """Runs `job` on a thread, and notes its stack, outermost first, until it ends."""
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
    print(f"{name:12} {count / len(stacks):4.0%} of {len(stacks)} notes end in {innermost}")

# %% [markdown]
# That is a function's **self time**: it was the innermost. It often names some library's insides.
# Its **total time** includes what it calls, and that is what leads back to your own code.
#
# ### Exercise 1: total time
#
# *7 minutes · medium*
#
# `stacks` is a list of stacks, each a list of names. Return a dict from each name to the share of
# the stacks that contain it. A function that calls itself is in a stack twice, and counts once.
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
# The library **pyinstrument** samples too, and draws the total times as a tree. Follow the largest
# number downwards. It names a transform by its class, so you can see which one of a `Compose` is slow.

# %%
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

# %%
os.environ["KINETO_LOG_LEVEL"] = "6"  # keeps the profiler's own log out of the notebook
for workers in (0, 1):
    with torch.profiler.profile(acc_events=True) as recording:
        list(DataLoader(three["denoised"], batch_size=8, num_workers=workers))
    events = {event.key: event for event in recording.key_averages()}
    longest = max(events.values(), key=lambda event: event.self_cpu_time_total)
    print(f"num_workers={workers}: sees the collating: {'aten::stack' in events}")
    print(f"  longest: {longest.key}, {longest.self_cpu_time_total / 1e6:.2f} s")

# %% [markdown]
# Pillow's work is no tensor operation, so even with no workers it is one unexplained block under
# `DataLoader`. With a worker, that block is only the wait: a profiler sees its own process, and no
# other. The same goes for pyinstrument. So **profile a loader with `num_workers=0`**, and work out
# from there what workers would do.
#
# ## What would workers gain?

# %%
quiz("13-workers")

# %% [markdown]
# We can answer without running anything, by playing an epoch through on paper. A batch must get
# past four gates:
#
# ```text
# it is asked for  →  its worker is free  →  a core is free  →  the last step is over
# (prefetch)          then it waits          then it computes   then it is trained on
# ```
#
# With workers, the loader keeps `workers × prefetch` batches on order. With none, it asks for a
# batch only when the last step is over. The step is taken to run on a GPU, and to need no core.


# %%
def simulate(waiting, computing, step, workers, cores, prefetch=2, uneven=0, batches=48):
    """For each batch: when it was begun, when it was ready, and when its step began and ended."""
    worker_free, core_free, rng = [0] * max(workers, 1), [0] * cores, random.Random(0)
    on_order, trained, step_began, rows = workers * prefetch, 0, [], []
    for n in range(batches):
        asked = 0 if workers else trained
        if workers and n >= on_order:  # taking one batch orders another
            asked = step_began[n - on_order]
        worker, core = n % len(worker_free), core_free.index(min(core_free))
        begun = max(asked, worker_free[worker])
        luck = rng.lognormvariate(-(uneven**2) / 2, uneven)  # 1 on average
        ready = max(begun + luck * waiting, core_free[core]) + luck * computing
        worker_free[worker] = core_free[core] = ready
        step_began.append(max(ready, trained))
        trained = step_began[n] + step
        rows.append((begun, ready, step_began[n], trained))
    return rows


# %% [markdown]
# Predict each of these before you move the slider.
#
# 1. Raise `workers`. At how many does the model stop waiting?
# 2. Put `read` to 0, and raise `decode` by as much. Why do workers stop helping sooner?
# 3. Raise `prefetch`. Then raise `uneven`, so that some batches are much slower, and try again.

# %%
loader_simulator(simulate)

# %% [markdown]
# Workers can wait side by side without limit, but they can compute only on the cores that there are.
# Prefetching makes no batch sooner on average. It is a store that carries the model over a slow one.
#
# ### Exercise 2: the pace, without a simulation
#
# *8 minutes · medium*
#
# Return the seconds for each batch in a long epoch, with even batches and ample prefetching.
# `simulate` is the specification. With no workers, everything happens in turn. With workers, the
# slowest of three things sets the pace: the workers, the cores and the step.
#
# <details><summary>Hint 1</summary>
#
# One worker needs `waiting + computing` for a batch. How often do `workers` of them finish one?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The cores finish a batch every `computing / cores`. Take the `max` of the three.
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
# A model is worth only as much as its predictions. We give it the stages that we measured, and then
# do the real thing. We time a second epoch, so that the workers have started. Change the settings,
# and run the cell again.


# %%
def real_epoch(photos, step, workers, prefetch):
    options = {"persistent_workers": True, "prefetch_factor": prefetch} if workers else {}
    with warnings.catch_warnings(action="ignore"):  # of more workers than cores, which we intend
        loader = DataLoader(photos, batch_size=8, num_workers=workers, **options)
        for _ in range(2):
            start = time.perf_counter()
            for _ in loader:
                time.sleep(step)  # as a step on a GPU does, it leaves the cores free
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
# Where the real run is slower, suspect what the model leaves out: handing a batch from one process
# to another, other programs, and "cores" that are two halves of one physical core.
#
# ## What workers cost
#
# Each worker is a process with memory of its own. And to hand a batch over, it puts the tensors in
# **shared memory**, where the main process can read them without a copy.

# %%
others = set(psutil.Process().children())
batches = iter(DataLoader(three["large files"], batch_size=8, num_workers=1))
first = next(batches)
worker = max(set(psutil.Process().children()) - others, key=lambda one: one.memory_info().rss)
memory = worker.memory_full_info()
print(f"the worker: {memory.rss / 1e6:,.0f} MB resident, {memory.uss / 1e6:,.0f} MB its own")
print(f"a batch: {first.nbytes / 1e6:.1f} MB, in shared memory: {first.is_shared()}")
del batches  # which ends the worker

# %% [markdown]
# `top` shows the resident figure, which includes all that the worker shares with its parent. Adding
# those up frightens people needlessly: a worker costs only what is its own. That part can grow
# during an epoch (lesson 06).
#
# The batches are the sharper limit. Every batch on order may be finished and waiting at once. On
# Linux they are files in `/dev/shm`, and **a Docker container has only 64 MB there** unless it is
# given more.

# %%
if Path("/dev/shm").exists():
    print(f"/dev/shm here: {shutil.disk_usage('/dev/shm').total / 1e6:,.0f} MB")
for dtype in (torch.float32, torch.uint8):
    one_batch = 256 * 3 * 224 * 224 * dtype.itemsize
    print(f"8 workers × 2 batches of 256 images, {dtype}: {8 * 2 * one_batch / 1e6:,.0f} MB")

# %% [markdown]
# When it is full, training stops with `No space left on device`, though the disk is not full, or with
#
# ```text
# DataLoader worker (pid 1234) is killed by signal: Bus error.
# ```
#
# Start the container with `--shm-size=8g`, or in Kubernetes mount an `emptyDir` with
# `medium: Memory` at `/dev/shm`. If you cannot, send `uint8`, and lower `num_workers` or
# `prefetch_factor`. Every rank on the machine draws on the same space.
#
# ### Exercise 3: how much shared memory?
#
# *8 minutes · medium*
#
# Return the bytes that one rank needs: `workers × prefetch` batches on order, and the one that is
# being trained on. With no workers nothing is shared. A batch is a tensor, or dicts, lists and
# tuples of them to any depth. Other values, such as text or NumPy arrays, travel another way and count for nothing.
#
# <details><summary>Hint 1</summary>
#
# A tensor has `.nbytes`. Write a function for one batch that calls itself on the parts.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Test for `Mapping` and for `list | tuple`. A string can be looped over too, but has no tensors.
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
# ## All of it in one call
#
# `diagnose` (lesson 10) does what we did by hand. It samples stacks with pyinstrument, reads both
# clocks, and predicts from the stages. If the loader has workers, it starts the profiler inside one.
# Try the other two loaders.

# %%
shuffled = DataLoader(three["denoised"], batch_size=8, shuffle=True)
diagnose(shuffled, lambda batch: time.sleep(0.01), training=True)

# %% [markdown]
# From a terminal, `feedlab diagnose my_module:make_loader --training` prints the same report.
#
# ## The recipe
#
# It profiles any `DataLoader` in this process, whatever its `num_workers`, and says whether the
# loader waits or computes. Your `worker_init_fn` does not run.

# %% tags=["recipe"]
import copy
import time
from itertools import islice

import pyinstrument


def profile_loader(loader, batches=20):
    """Prints where a DataLoader's time goes. Returns the seconds of waiting and of computing."""
    here = copy.copy(loader)
    here.num_workers = here.timeout = 0
    rest = iter(here)
    next(rest, None)  # the first batch pays for imports and for filling buffers
    wall, cpu = time.perf_counter(), time.process_time()
    with pyinstrument.Profiler(async_mode="disabled") as profiler:
        count = sum(1 for _ in islice(rest, batches))
    if not count:
        raise ValueError("The loader must have at least two batches.")
    wall, cpu = (time.perf_counter() - wall) / count, (time.process_time() - cpu) / count
    print(profiler.output_text(processor_options={"filter_threshold": 0.1}))
    print(f"A batch takes {1000 * wall:.1f} ms, and {1000 * cpu:.1f} ms of CPU time.")
    return max(wall - cpu, 0), cpu


# %%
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
# It is the share of the last second or less in which *at least one* **kernel**, a function on the
# GPU, was running. It does not say how much of the GPU that kernel used.
#
# ```text
#                            time →                  GPU-Util
# waiting for the loader     ████······████······      40%
# many tiny kernels          ▁·▁·▁·▁·▁·▁·▁·▁·▁·▁·      50%    the loader is innocent
# waiting for another rank   ████▁▁▁▁▁▁████▁▁▁▁▁▁     100%    waiting is a kernel too
# ```
#
# So a low figure says that the GPU is often idle, and not why. A high one does not clear the loader:
# with several GPUs, one rank's slow batch keeps all the others busy with waiting. The test that
# settles it is lesson 00's: replay batches that are already on the device, and compare.
#
# ### Exercise 4: utilisation by hand
#
# *8 minutes · medium*
#
# `kernels` is a list of `(start, end)` times, in any order, that all lie between 0 and `seconds`.
# They can overlap. Return the share of that time in which at least one was running.
#
# <details><summary>Hint 1</summary>
#
# Go through them in order of their start, and remember the latest end so far.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A kernel adds only the part of it that lies after that end, which may be nothing.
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
# The operating system keeps files that were just read or written in spare memory, its **page
# cache**. Such files are **warm**. Ours have been warm all along, so we have never timed the disk.
# On Linux we can ask it to forget them.


# %%
def read_all(files, cold):
    for file in files if cold else []:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())  # it cannot forget what it has not yet written
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    size = sum(len(file.read_bytes()) for file in files)
    return size / 1e6 / (time.perf_counter() - start)


# %%
if hasattr(os, "posix_fadvise"):
    print(f"cold: {read_all(large, cold=True):,.0f} MB/s")
print(f"warm: {read_all(large, cold=False):,.0f} MB/s")

# %% [markdown]
# If the two are close, there is another cache below, as in many virtual machines, or the folder is
# itself in memory. The lesson is the same: a second run on the same few files measures the cache. A
# dataset that fits in memory is cold for one epoch, and a larger one is cold in all of them. For
# that, profile on samples that you have not just read, which `shuffle=True` gives you.
#
# ## What to remember
#
# - Find the slowest stage before you change anything. Equal symptoms have different causes.
# - Wall time less CPU time is waiting. Workers hide waiting; computing needs cores, or less work.
# - Profilers see one process, so profile with `num_workers=0`.
# - Each batch on order takes shared memory, and a container has little.
# - GPU utilisation says whether a kernel was running, and no more.
#
# **When this does not hold.** A loader that decodes on threads shows only as a wait for them:
# profile their function in a plain loop. On a busy machine, waiting for a core looks like waiting for
# storage. And a step on the CPU competes with the workers, which our simulator leaves out.
#
# **Read more:** [pyinstrument](https://pyinstrument.readthedocs.io/en/latest/how-it-works.html),
# [`torch.profiler`](https://docs.pytorch.org/docs/stable/profiler.html), and NVIDIA's definition of
# [utilisation](https://docs.nvidia.com/deploy/nvml-api/structnvmlUtilization__t.html).
#
# **Next:** [14 · What if my data is far away?](14_remote_data.ipynb)
