# %% [markdown]
# # 06 · Which DataLoader settings matter?
#
# Sometimes you cannot convert once: the dataset is too large, or you will train on it only briefly.
# Then every epoch decodes every file, and the `DataLoader`'s settings decide how long the model
# waits.
#
# There are many settings, and much untested advice about them. We will record what a loader really
# does, and change one thing at a time.
#
# After this lesson you can:
#
# - read a timeline of waits and steps, and choose a number of workers from it;
# - decode JPEGs with much less work, on threads or in workers;
# - say what `persistent_workers`, `prefetch_factor` and `pin_memory` do, and when they do nothing.
#
# **About 45 minutes**, and 20 more for "Going further". It builds on lessons 00, 02 and 04.

# %%
import multiprocessing
import pickle
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import datasets
import matplotlib.pyplot as plt
import numpy as np
import soundfile
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms.v2 import functional as F

import feedlab
from feedlab import check, compare, quiz, record_epochs, show_images, timeline, timings

SOURCE = "sky"  # or a folder of your own images, or on the Hub: "timm/oxford-iiit-pet"
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()
cores = min(lab.cores, 4)

# %%
feedlab.diagram("pipeline", here=["decode", "collate", "copy"])

# %% [markdown]
# `lab.cores` counts the cores that this process may use. On a shared server that can be far fewer
# than `os.cpu_count()`, which counts them all. We use at most four.
#
# If you use your own images, check in this report that the files are those that you expect.

# %% tags=["report"]
loaded = feedlab.load(SOURCE, **LOAD_OPTIONS)
loaded.report

# %% [markdown]
# From these images we write 128 JPEGs, all of 720 × 480, so that every batch is the same amount of
# work. If there are fewer images, some are used more than once.

# %%
photos = loaded["train"].shuffle(seed=179)
files = [lab.scratch / f"{number}.jpg" for number in range(128)]
for number, file in enumerate(files):
    photo = photos[number % len(photos)]["image"].convert("RGB")
    ImageOps.fit(photo, (720, 480)).save(file, quality=90)

# %% [markdown]
# ## Per sample, and per batch
#
# This dataset and this collate function print a message whenever they are called.


# %%
class Verbose:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        print(f"  fetch sample {index}")
        return index


def verbose_collate(samples):
    print(f"  collate {samples}")
    return default_collate(samples)


# %% tags=["verbose-collate"]
for batch in DataLoader(Verbose(), batch_size=2, collate_fn=verbose_collate):
    print("train on", batch)

# %% [markdown]
# With no workers, nothing is fetched until the loop asks for a batch. `__getitem__` runs once per
# sample, and `collate_fn` runs once per batch. So if an operation can be applied to a whole batch
# at once, do it in `collate_fn`, or later.
#
# ### Exercise 1: collate samples of different shapes
#
# *7 minutes · easy*
#
# A detection model finds objects, and draws a box around each. Its sample is a dict with `pixels`
# and `boxes`, a tensor of shape `(k, 4)`. The number of boxes, `k`, varies and can be 0, so the
# default collation fails.
#
# Return a dict in which `pixels` is stacked, and `boxes` is a list with one tensor per sample.
#
# <details><summary>Hint 1</summary>
#
# A batch does not have to contain only tensors. The loader yields whatever you return.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Keep the empty tensors in the list, or its positions will not match the images.
#
# </details>


# %%
def collate_boxes(samples):
    ### BEGIN SOLUTION
    pixels = torch.stack([sample["pixels"] for sample in samples])
    return {"pixels": pixels, "boxes": [sample["boxes"] for sample in samples]}
    ### END SOLUTION


# %%
check("06-collate", collate_boxes)

# %% [markdown]
# ## Watch the workers
#
# With `num_workers=2`, the loader starts two worker processes. The main process still chooses the
# indices. It sends each batch's indices to one worker, and gets the finished batch back through a
# queue. The diagram shows the moment at which training has just taken batch 0.

# %%
feedlab.diagram("workers")

# %% [markdown]
# Here is a dataset as it is often written: decode, convert to floats, resize.

# %%
# %%writefile "{lab.scratch}/jpegs.py"
from PIL import Image
from torchvision.transforms.v2 import functional as F


class Jpegs:
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        floats = F.pil_to_tensor(Image.open(self.files[index]).convert("RGB")) / 255
        return F.resize(floats, [224, 224], F.InterpolationMode.BICUBIC)


# %% [markdown]
# Our training step is a pause of 30 ms. It simulates a GPU, which takes time and leaves the CPU
# free.
#
# `record_epochs` builds a `DataLoader` with the options that you give it. For two epochs, it
# records when every fetch, wait and step starts and ends.

# %%
from jpegs import Jpegs


def record(**options):
    return record_epochs(Jpegs(files), lambda batch: time.sleep(0.03), batch_size=16, **options)


# %%
quiz("06-workers")

# %%
recordings = {
    "workers": record(num_workers=cores),
    "persistent workers": record(num_workers=cores, persistent_workers=True),
}
timeline({"no workers": record(), **recordings})

# %% [markdown]
# Each worker makes whole batches, and the workers take turns. Switch between the three recordings,
# and note that each has its own time axis. For a closer look, zoom in, and then move along the
# axis.
#
# - With **no workers**, fetching and stepping alternate, so their times add up.
# - With **workers**, fetching and stepping overlap, and the slower of the two is the bottleneck. An
#   epoch still begins with a wait, because no batch is ready yet.
# - Between epochs, at the dotted line, ordinary workers are stopped and new ones are started.
#   **Persistent workers** keep running. On Linux the difference can be small. On Windows and macOS,
#   each new worker has to import PyTorch again, which takes seconds in every epoch.
#
# ### Exercise 2: how many workers?
#
# *6 minutes · easy*
#
# One worker makes a batch in `fetch_ms`, and the model needs a batch every `step_ms`. Return the
# smallest number of workers that keeps up with the model, but no more than `cores`.
#
# <details><summary>Hint 1</summary>
#
# Together, `n` workers finish a batch every `fetch_ms / n`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# If you need 2.1 workers, two will not keep up.
#
# </details>


# %%
def workers_needed(fetch_ms, step_ms, cores):
    ### BEGIN SOLUTION
    return min(int(np.ceil(fetch_ms / step_ms)), cores)
    ### END SOLUTION


# %%
check("06-workers", workers_needed)

# %% [markdown]
# ## Two more settings
#
# Workers **prefetch**: they make batches before the loop asks for them, and put them in a queue.
#
# - `prefetch_factor` is the number of batches that each worker may have ready. The default is 2.
# - `in_order=False` lets the loop take whichever batch is finished first.

# %%
quiz("06-prefetch")


# %%
def epoch_of(dataset, **options):
    loader = DataLoader(dataset, batch_size=16, **options)
    return lambda: [len(batch) for batch in loader]


# %%
workers = {"num_workers": cores, "persistent_workers": True}
settings = {
    "defaults": epoch_of(Jpegs(files), **workers),
    "prefetch_factor=8": epoch_of(Jpegs(files), **workers, prefetch_factor=8),
    "in_order=False": epoch_of(Jpegs(files), **workers, in_order=False),
}
timings(compare(settings), per="epoch")

# %% [markdown]
# Neither setting makes a worker any faster. They help when some batches take much longer than
# others, because of an occasional huge file or a slow network read. Our batches all take about the
# same time.
#
# Both settings also have a cost. A longer queue needs more memory, and with `in_order=False` the
# order of the batches is not reproducible.
#
# ## Do less work
#
# Settings only change when and where the work is done. Two changes to the decoding remove much of
# the work.
#
# First, resize while the pixels are still `uint8`. The resize then reads a quarter as many bytes.
#
# Second, do not decode pixels that the resize will discard. A JPEG can be decoded directly at a
# half, a quarter or an eighth of its width and height. PIL's `draft` method picks the smallest of
# those sizes that is still at least as large as the size that you ask for.


# %%
def decode(file, draft=True):
    image = Image.open(file)
    if draft:
        image.draft("RGB", (224, 224))
    return F.resize(F.pil_to_tensor(image), [224, 224], F.InterpolationMode.BICUBIC)


# %%
dataset = Jpegs(files)
decoders = {
    "resize floats": lambda: [dataset[index] for index in range(16)],
    "resize uint8": lambda: [decode(file, draft=False) for file in files[:16]],
    "draft, then resize uint8": lambda: [decode(file) for file in files[:16]],
}
timings(compare(decoders), per="batch of 16")

# %% [markdown]
# `draft` and the resize shrink an image by different methods, so the pixels are not identical. The
# finer an image's detail, the more they differ. Look at the difference before you rely on `draft`.

# %% tags=["draft"]
exact, drafted = decode(files[0], draft=False), decode(files[0])
difference = (exact.int() - drafted.int()).abs()
print(f"difference, of 255: {difference.float().mean():.1f} on average, {difference.max()} at most")
show_images([exact, drafted, 10 * difference], ["full decoding", "draft", "difference × 10"])

# %% [markdown]
# ## Workers or threads?
#
# A worker is a separate **process**. It has to be started, it has its own memory, and each batch
# must be sent back from it. A **thread** runs inside your process, and has none of those costs.
#
# But only one thread at a time can run Python code, because it must hold the **GIL** (global
# interpreter lock). Libraries can release the GIL while they run C code.
#
# Threads give a speed-up only if some cores are free, so we first count the free cores.

# %%
quiz("06-threads")

# %% tags=["free-cores"]
free = lab.free_cores()
threads = min(max(free, 2), 4)
print(f"Cores free at the moment: {free} of {lab.cores}.")
if free == 1:
    print("With only one free core, even the decoding may be no faster.")

jobs = {"decode a JPEG": decode, "add in Python": lambda file: sum(n * n for n in range(30_000))}
with ThreadPoolExecutor(threads) as pool:
    for name, job in jobs.items():
        methods = {
            "one": lambda job=job: list(map(job, files)),
            "many": lambda job=job: list(pool.map(job, files)),
        }
        print(f"{name:14} on {threads} threads:", compare(methods)["many"].verdict)

# %% [markdown]
# PIL and PyTorch release the GIL, so decoding can use every free core with no workers at all. If
# only one core is free, the threads have to share it, and so would workers. If other programs kept
# your cores busy, run the cell again when they have finished.
#
# The Python loop holds the GIL, so its threads take turns, however many cores are free. If your
# samples need a lot of plain Python code, only workers will help.
#
# ## The recipe
#
# In `threaded_loader`, threads decode each batch's files at reduced size, and the batch stays
# `uint8`. As in lesson 04, its dataset's `__getitems__` gets all the indices of a batch, so it can
# divide them between the threads.
#
# It takes files and labels as you hold them: in lists, arrays or the columns of a pandas DataFrame.
# Labels can be numbers or the names of classes. Give every split the same `names`, so that a class
# has one number in all of them.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import threaded_loader

my_files = sorted(feedlab.sample_path("sky").glob("train/*/*.jpg"))  # or your own
my_labels = [file.parent.name for file in my_files]
my_names = sorted(set(my_labels))
my_loader = threaded_loader(my_files, my_labels, 224, names=my_names, batch_size=32, shuffle=True)
{name: (tuple(values.shape), values.dtype) for name, values in next(iter(my_loader)).items()}


# %% [markdown]
# Fetching still alternates with the training step. To overlap them, add `num_workers=1,
# persistent_workers=True`. With several workers, each uses one thread unless you set `threads`.
#
# `fit` says how an image becomes a square, as in lesson 04. Your own `transform` is applied to each
# sample after the threads have finished. Threads run in no fixed order. If the transform ran on
# them, a random seed would not determine which image gets which random numbers.
#
# Here is one file with each value of `fit`, and once more with a transform.

# %%
choices = {fit: {"fit": fit} for fit in ["squash", "crop", "pad"]}
choices["crop, then flip"] = {"fit": "crop", "transform": F.vertical_flip}
fitted = [threaded_loader(files[:1], [0], **choice).dataset[0] for choice in choices.values()]
show_images([sample["pixels"] for sample in fitted], list(choices))

# %%
fast = threaded_loader(files, [0] * len(files), threads=cores, batch_size=16)
loaders = {
    "the first dataset": epoch_of(Jpegs(files)),
    "the same, with workers": settings["defaults"],
    "the recipe": lambda: [batch["pixels"] / 255 for batch in fast],
}
timings(compare(loaders), per="epoch")

# %% [markdown]
# There are alternatives to PIL. PyTorch's decoding library, torchcodec, has a `decode_jpeg` that
# also releases the GIL. OpenCV and TensorFlow's `tf.data` can decode at reduced size. The course's
# benchmarks (`docs/performance.md`) compare them with this recipe, and say when they are faster.
#
# A GPU can also do the decoding itself (lesson 09). For random crops, see lesson 12.
#
# ## Copying to the GPU: `pin_memory` and `non_blocking`
#
# A GPU can read directly only from **pinned memory** (or page-locked memory), which the operating
# system will not move. A batch in ordinary memory is first copied to a pinned buffer, while Python
# waits. Two settings avoid the wait:
#
# - `DataLoader(pin_memory=True)` pins each batch in advance. If the loader has workers, a separate
#   thread does the pinning.
# - `.to(device, non_blocking=True)` then starts the transfer, and returns immediately.
#
# With no GPU, neither setting does anything.

# %%
if lab.device.type == "cuda":
    plain = torch.rand(64, 3, 224, 224)
    pinned = plain.pin_memory()
    sends = {"ordinary": lambda: plain.cuda(), "pinned": lambda: pinned.cuda(non_blocking=True)}
    print(compare(sends))
else:
    print("There is no GPU here, so there is no transfer to time.")

# %% [markdown]
# ## Going further
#
# ### Why workers need modules
#
# There are two **start methods** for a worker:
#
# - **Fork** copies your process, with everything that you have defined.
# - **Spawn** starts a new Python interpreter, and sends it the dataset, serialised with `pickle`.
#
# Windows and macOS use spawn, and from Python 3.14 Linux uses a variant of it. Here is what happens
# when a new interpreter receives an object whose class was defined in a cell.

# %% tags=["pickled"]
print("workers here start by", multiprocessing.get_start_method())
receive = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)"]
fresh = subprocess.run(receive, input=pickle.dumps(Verbose()), capture_output=True)
print(fresh.stderr.decode().splitlines()[-1])

# %% [markdown]
# `pickle` sends only the name of the class, not its code, and the new interpreter cannot import a
# class from a cell. In a notebook, all that you see is "DataLoader worker exited unexpectedly".
#
# ### Random numbers in workers
#
# Each worker gets a copy of everything, including random number generators. PyTorch gives a new
# seed to the global generators: its own, Python's and NumPy's. It cannot reseed a generator that
# you made yourself. Here we take a random integer below 100 from three generators.

# %% tags=["module"]
# %%writefile "{lab.scratch}/dice.py"
import numpy as np

own = np.random.default_rng(0)


def roll(indices):
    fresh = np.random.default_rng(np.random.randint(2**31))
    return {
        "own generator": int(own.integers(100)),
        "np.random": int(np.random.randint(100)),
        "fresh generator": int(fresh.integers(100)),
    }


# %% tags=["dice"]
from dice import roll

rolling = DataLoader(range(4), collate_fn=roll, num_workers=min(2, cores))
first, second = list(rolling), list(rolling)
for key in first[0]:
    print(f"{key:16} epoch 1: {[r[key] for r in first]!s:17} epoch 2: {[r[key] for r in second]}")

# %% [markdown]
# With your own generator, the second epoch repeats the first. If there are two workers, they also
# give the same numbers as each other. So use the global generators.
#
# If a library requires a generator, make one where you use it, and take its seed from a global
# generator, as we did for `fresh`. Try it: move the line that makes `own` into `roll`, seed it in
# the same way as `fresh`, and run both cells again.
#
# ### Memory that grows
#
# Forked workers share your memory until they write to it. This is called **copy-on-write**.
#
# But Python keeps a **reference count** *inside* each object, and updates it whenever the object is
# used. So reading a list of a million paths writes to every path, and each worker gets its own
# copy. A NumPy array or an Arrow table is a single object, so its data stays shared.

# %%
# %%writefile "{lab.scratch}/growth.py"
import psutil


class ReadEverything:
    """Its one sample is the memory that a worker stops sharing when it reads all the paths."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return 1

    def __getitem__(self, index):
        before = psutil.Process().memory_full_info().uss
        sum(len(path) for path in self.paths)
        return psutil.Process().memory_full_info().uss - before


# %% tags=["memory-growth"]
from growth import ReadEverything

if multiprocessing.get_start_method() == "fork":
    paths = [f"images/train/{number:09}.jpg" for number in range(1_000_000)]
    for name, held in [("list", paths), ("NumPy array", np.array(paths))]:
        (grown,) = DataLoader(ReadEverything(held), num_workers=1)
        print(f"{name:12} the worker grew by {grown.item() / 1e6:.0f} MB")
else:
    print("Workers do not fork here: each gets a full copy of the paths when it starts.")

# %% [markdown]
# ### Batches of similar length
#
# A batch of audio is padded to its longest clip (lesson 03), and the model computes on the padding
# too. **Length bucketing** puts clips of similar length together. A `batch_sampler` lets you choose
# the batches: it is any iterable of lists of indices.

# %%
clips = sorted(feedlab.sample_path("speech").rglob("*.flac"))
lengths = np.array([soundfile.info(clip).duration for clip in clips])
orders = {"shuffled": np.random.default_rng(0).permutation(len(clips)), "sorted": lengths.argsort()}

# %%
_, plots = plt.subplots(1, 2, sharey=True, layout="constrained")
for plot, (name, order) in zip(plots, orders.items()):
    batches = list(DataLoader(lengths, batch_sampler=order.reshape(-1, 30).tolist()))
    padded = torch.cat([batch.max().expand(len(batch)) for batch in batches])
    plot.stairs(padded, fill=True, color="#E69F00", label="padding")
    plot.stairs(torch.cat(batches), fill=True, label="sound")
    plot.set_title(f"{name}: {1 - lengths.sum() / padded.sum():.0%} padding")
    plot.set_xlabel("clip, in batches of 30")
plots[0].set_ylabel("length (s)")
plots[1].legend(loc="upper left")
plt.show()

# %% [markdown]
# Sorting removes nearly all the padding. But then every epoch has the same batches, from the
# shortest to the longest, which is bad for training.
#
# ### Exercise 3: sorted, and still random
#
# *12 minutes · hard*
#
# Return one epoch's batches, as lists of indices into the NumPy array `lengths`:
#
# 1. Shuffle the indices, and split them into pools. A pool holds enough indices for ten batches.
# 2. Sort each pool by length, and split it into batches.
# 3. Shuffle all the batches.
#
# Every index appears once. Take all randomness from `rng`.
#
# <details><summary>Hint 1</summary>
#
# `rng.shuffle` shuffles a list in place. `sorted(pool, key=...)` can sort indices by the lengths
# that they point to.
#
# </details>
# <details><summary>Hint 2</summary>
#
# You split a list into pieces twice. `range(0, len(things), size)` gives the start of each piece. A
# slice that goes past the end of the list gives a shorter last piece.
#
# </details>


# %%
def bucketed_batches(lengths, batch_size, rng: random.Random):
    ### BEGIN SOLUTION
    def pieces(things, size):
        return [things[start : start + size] for start in range(0, len(things), size)]

    indices, batches = list(range(len(lengths))), []
    rng.shuffle(indices)
    for pool in pieces(indices, 10 * batch_size):
        batches += pieces(sorted(pool, key=lambda index: lengths[index]), batch_size)
    rng.shuffle(batches)
    return batches
    ### END SOLUTION


# %%
check("06-buckets", bucketed_batches)

# %% [markdown]
# ## What to remember
#
# - Do less work first: decode at reduced size, and stay in `uint8`.
# - Then divide the work between your cores, with threads or workers. If you use workers, make them
#   persistent.
# - `prefetch_factor` and `in_order` help only when some batches take much longer than others.
# - With a GPU, use `pin_memory=True` together with `non_blocking=True`.
#
# **When this does not hold.**
# - If files come over a network, workers mostly wait, so more workers than cores can help.
# - Persistent workers keep their copy of the dataset, so they miss changes that you make between
#   epochs.
# - `draft` gives no speed-up unless the JPEG is at least twice the size that you need.
#
# **Read more:** PyTorch on
# [multi-process loading](https://docs.pytorch.org/docs/stable/data.html#multi-process-data-loading)
# and on [pinned memory](https://docs.pytorch.org/tutorials/intermediate/pinmem_nonblock.html), and
# Pillow on
# [`draft`](https://pillow.readthedocs.io/en/stable/reference/Image.html#PIL.Image.Image.draft).

# %% [markdown]
# ## Review of lessons 04 to 06
#
# This review takes about 10 minutes. Answer each question by writing a few lines of code in the
# cell below it.
#
# A colleague has 100,000 scanned images, and sends you 24 typical ones. The next cell makes them:
# `scan_files` is a list of JPEG files of different sizes, and `scans` is a `Dataset` of those files.

# %%
scan_rng = np.random.default_rng(46)
scan_files = [lab.scratch / f"scan-{number}.jpg" for number in range(24)]
for scan_file in scan_files:
    colours = Image.fromarray(scan_rng.integers(0, 256, (3, 4, 3), dtype=np.uint8))
    colours.resize(scan_rng.integers(200, 900, 2).tolist()).save(scan_file)
scans = datasets.Dataset.from_dict({"image": [str(path) for path in scan_files]})
scans = scans.cast_column("image", datasets.Image())

# %% [markdown]
# Your colleague has also written some code for `map`:
#
# - `icons` holds a small copy of each scan, as an `Array3D` of `uint8`, in the NumPy format.
# - `icon_edits` holds three functions to map over `icons`.
# - `to_preview` is a function to map over `scans`.

# %%
icons = scans.map(
    lambda row: {"pixels": np.asarray(row["image"].resize((16, 16))).transpose(2, 0, 1)},
    features=datasets.Features(pixels=datasets.Array3D((3, 16, 16), "uint8")),
    remove_columns="image",
).with_format("numpy")
icon_edits = {
    "invert": lambda row: {"pixels": 255 - row["pixels"]},
    "scale": lambda row: {"pixels": row["pixels"] / 255},
    "red": lambda row: {"pixels": row["pixels"][0]},
}


def to_preview(row):
    return {"pixels": np.asarray(row["image"].reduce(8), dtype=np.float32) / 255}


# %%
quiz("06-review-type")

# %% tags=["review", "icon-edits"]
for edit_name, icon_edit in icon_edits.items():
    print(f"{edit_name:7}", icons.map(icon_edit).features["pixels"])

# %%
quiz("06-review-size")

# %% tags=["review", "previews"]
previews = scans.map(to_preview, remove_columns="image")
print(f"for 100,000 scans: {previews.data.nbytes / len(previews) * 100_000 / 1e9:.1f} GB")

# %%
quiz("06-review-draft")

# %% tags=["review", "reduced-count"]
reduced_count = 0
for scan_path in scan_files:
    with Image.open(scan_path) as scan:
        full_size = scan.size
        scan.draft("RGB", (224, 224))
        reduced_count += scan.size != full_size
print(f"{reduced_count} of {len(scan_files)} files are decoded at a reduced size")

# %% [markdown]
# **Next:** [07 · How do I augment on the GPU?](07_gpu_augmentation.ipynb)
