# %% [markdown]
# # 00 · Is my model waiting for data?
#
# A training loop does two things in turn: it fetches a batch, then it learns from that batch. While
# the loop fetches, the model is idle. This course is about making that wait short without changing
# the data that the model receives.
#
# After this lesson you can:
#
# - say what a `DataLoader` does between a file and a batch;
# - time code reliably;
# - work out the largest speed-up that a faster loader could give, before you try to write one.
#
# **About 30 minutes.** You should have trained a small PyTorch model before. You do not need a GPU.
#
# You need not do all the lessons. Take 00 to 11 in order, or pick a route:
#
# | Your goal | Lessons |
# |---|---|
# | My GPU is idle | 00, 06, 13, 19 |
# | Fine-tune on my images | 00, 01, 02, 11, 12, 20 |
# | Speech | 00, 01, 03, 17 |
# | Several GPUs, and data far away | 00, 01, 08, 14, 15 |
#
# Each lesson runs by itself. Where it uses an idea that your route has skipped, it names the lesson.
#
# Run each cell with **Shift+Enter**. The first cell is folded. It installs this course's helper
# package, `feedlab`, if that is missing, as it is in Colab. The second cell describes your machine.
# Every timing in this course is measured on your machine, so your numbers will differ from other
# people's.

# %%
import time

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.utils.data import DataLoader, default_collate
from torchvision.models import resnet18

import feedlab
from feedlab import check, compare, quiz, show_images, timings

lab = feedlab.setup()
lab

# %% [markdown]
# `feedlab` supplies sample data, draws plots and checks your answers. Everything that you are here
# to learn is written out in the cells.
#
# ## From files to a batch
#
# Data reaches a model through a **pipeline** of stages. Under each stage, the diagram shows what it
# passes to the next one. Every later lesson starts with this diagram, with its own stages marked.

# %%
feedlab.diagram("pipeline")

# %% [markdown]
# In this lesson we build a small pipeline, and ask whether it keeps the last stage waiting.
#
# We start with images from telescopes, kept in one folder per class.

# %%
files = sorted(feedlab.sample_path("sky").glob("train/*/*.jpg"))
print(len(files), "files, such as", "/".join(files[0].parts[-3:]))

# %% [markdown]
# To PyTorch, a **dataset** is any object that has a length and returns one **sample** for an index.
# Our dataset opens a file, decodes the JPEG into pixels and resizes the image.
#
# The next cell starts with `%%writefile`, so Jupyter does not run its code. It saves the code as a
# Python module, in a temporary folder. You will see why when we come to worker processes.

# %% tags=["module"]
# %%writefile "{lab.scratch}/photos.py"
from PIL import Image
from torchvision.transforms.functional import to_tensor


class Photos:
    def __init__(self, files):
        self.files = files
        self.classes = sorted({file.parent.name for file in files})

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = self.files[index]
        image = Image.open(file).convert("RGB").resize((64, 64))
        return {"pixels": to_tensor(image), "label": self.classes.index(file.parent.name)}


# %% tags=["use-module"]
from photos import Photos

photos = Photos(files)
sample = photos[0]
print("pixels:", sample["pixels"].shape, " label:", sample["label"])

# %% [markdown]
# The three axes of this tensor are channels, height and width. The **channels** are the colours:
# red, green and blue.
#
# You can edit any cell. Try it: change `(64, 64)` to `(32, 32)` in `Photos`, and run that cell and
# the next. Then change it back. You can run any cell again, or scroll up to an earlier
# one. After an edit, also run the cells below it, to update their results.
#
# A model learns from several samples at once, a **batch**. Joining samples into a batch is called
# **collating**.
#
# Quizzes like the next one ask you to predict a result. Pick an answer before you go on: every
# option has an explanation.

# %%
quiz("00-collate")

# %% tags=["collate"]
batch = default_collate([photos[0], photos[100], photos[150], photos[200]])
print("pixels:", batch["pixels"].shape, " label:", batch["label"])
show_images(batch["pixels"], [photos.classes[label] for label in batch["label"]])

# %% [markdown]
# A `DataLoader` does the same for every batch:
#
# 1. Its **sampler** picks the indices.
# 2. It fetches those samples from the dataset.
# 3. It passes them to its `collate_fn`, which is `default_collate` unless you choose another
#    function, and gives you the result.
#
# One pass over all the samples is an **epoch**.

# %% tags=["epoch"]
sizes = [len(batch["label"]) for batch in DataLoader(photos, batch_size=32)]
print("batch sizes in one epoch:", sizes)

# %% [markdown]
# The last batch holds the samples that are left over. For training we drop it, because batch
# normalisation can fail on a batch of one sample. We also shuffle, so that a different sample is
# left out in each epoch.

# %%
loader = DataLoader(photos, batch_size=32, shuffle=True, drop_last=True)

# %% [markdown]
# ### Exercise 1: collate by hand
#
# *5 minutes · easy*
#
# Write `collate(samples)` without calling `default_collate`. It gets a list of samples like those
# above and returns what `default_collate` would: a dict with two tensors, `"pixels"` and `"label"`.
#
# Then run the `check` cell, which tries your function on new inputs and tells you what is wrong. No
# later cell needs your answer.
#
# <details><summary>Hint 1</summary>
#
# First gather each key's values into a list of their own.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `torch.cat` joins tensors along an axis that they already have, and `torch.stack` along a new one.
# `torch.tensor` takes a list of plain numbers.
#
# </details>


# %%
def collate(samples):
    ### BEGIN SOLUTION
    return {
        "pixels": torch.stack([sample["pixels"] for sample in samples]),
        "label": torch.tensor([sample["label"] for sample in samples]),
    }
    ### END SOLUTION


# %%
check("00-collate", collate)

# %% [markdown]
# ## Timing code reliably
#
# A training **step** moves one batch to the model's device, computes the predictions and updates
# the weights. `make_step` returns a function that does this for any model.
#
# The second cell defines a very small classifier. We will only time the steps, so it does not
# matter what the model learns.


# %%
def make_step(model):
    optimizer = torch.optim.SGD(model.to(lab.device).parameters(), lr=0.01)

    def step(batch):
        pixels, labels = batch["pixels"].to(lab.device), batch["label"].to(lab.device)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pixels), labels).backward()
        optimizer.step()

    return step


# %%
small_model = nn.Sequential(
    nn.Conv2d(3, 16, 4, stride=4),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),  # one number for each channel, whatever the image's size
    nn.Flatten(),
    nn.Linear(16, 4),
)
small_step = make_step(small_model)

# %% [markdown]
# Timing a step on a GPU needs care, because a GPU works **asynchronously**: Python only adds work
# to the GPU's queue, and continues at once. A plain clock would measure only the time taken to
# queue the work.
#
# Our clock first **synchronises**, which means that it waits until the GPU has finished. On a CPU
# there is nothing to wait for.


# %%
def clock():
    if lab.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


# %%
quiz("00-first-run")

# %%
batch = next(iter(loader))
milliseconds = []
for _ in range(20):
    start = clock()
    small_step(batch)
    milliseconds.append(1000 * (clock() - start))

plt.bar(range(1, 21), milliseconds)
plt.gca().set(xlabel="call number", ylabel="time of one step (ms)", xticks=[1, 5, 10, 15, 20])
plt.show()

# %% [markdown]
# Every call did the same work, but the times differ. The first call has one-time costs: memory is
# allocated and code is loaded. (If you run the cell again, those costs do not return.)
#
# Later calls vary because your machine also runs other programs. This random variation in timings
# is called **noise**. Three rules follow:
#
# 1. **Warm up.** Run once without timing.
# 2. **Repeat, and take the median.** One slow run can raise the mean a lot, but hardly changes the
#    median.
# 3. **Look at the variation.** Do not trust a difference that is smaller than the noise.
#
# ### Exercise 2: a reliable timer
#
# *8 minutes · easy*
#
# Write `median_seconds(work, repeats, clock)`. It calls `work()` once to warm up, then times
# `repeats` more calls one by one with `clock()`, and returns the median time of a call, in seconds.
#
# <details><summary>Hint 1</summary>
#
# The cell above already times calls one by one. It lacks the warm-up and the median.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Python's `statistics` module has a `median`.
#
# </details>


# %%
def median_seconds(work, repeats, clock):
    ### BEGIN SOLUTION
    import statistics

    work()
    seconds = []
    for _ in range(repeats):
        start = clock()
        work()
        seconds.append(clock() - start)
    return statistics.median(seconds)
    ### END SOLUTION


# %%
check("00-stopwatch", median_seconds)

# %% [markdown]
# ## Where is an epoch's time spent?
#
# The time spent fetching is easy to overlook, because it is all inside the line
# `for batch in loader`. We can measure it by reading the clock before and after each step.


# %%
def plot_epoch(loader, step):
    waits, steps, asked = [], [], clock()
    for batch in loader:
        arrived = clock()
        step(batch)
        waits.append(1000 * (arrived - asked))
        asked = clock()
        steps.append(1000 * (asked - arrived))
    plt.bar(range(len(waits)), steps, label="training step")
    plt.bar(range(len(waits)), waits, bottom=steps, label="waiting for the batch")
    share = sum(waits) / (sum(waits) + sum(steps))
    plt.title(f"Waiting: {share:.0%} of the epoch")
    plt.gca().set(xlabel="batch number", ylabel="time (ms)")
    plt.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)


# %%
plot_epoch(loader, small_step)

# %% [markdown]
# The waiting is the time that it takes to open, decode and resize a batch of images.
#
# The usual first solution is **workers**: extra processes that prepare the next batches while the
# model trains on the current one.
#
# On Windows and macOS, and from Python 3.14 everywhere, a worker starts as a new Python process
# that cannot see your notebook's cells. It can import a module, and that is why we saved `Photos`
# in one.

# %%
workers = min(4, lab.cores)
worker_loader = DataLoader(
    photos,
    batch_size=32,
    shuffle=True,
    drop_last=True,
    num_workers=workers,
    persistent_workers=True,
)

# %% [markdown]
# `persistent_workers=True` keeps the worker processes running from one epoch to the next.
#
# ## Find the ceiling first
#
# Before you tune a loader, ask how fast training would be with a perfect one. You can build a
# perfect loader in one line: a list of batches that have already been fetched.
#
# When we **replay** that list, by training on it, the model never waits for data. The speed of the
# replay is the **ceiling**: the upper limit on what any loader can give. On a plot of times, the
# ceiling should be the shortest bar.

# %%
replayed = list(loader)


def epoch(batches, step):
    for batch in batches:
        step(batch)


# %% [markdown]
# `compare` runs a **benchmark**: it times several alternatives, following the three rules above.
# The alternatives take turns, so that a busy moment on your machine affects them all similarly.
# `timings` plots the result.

# %%
small_times = compare(
    {
        "no workers": lambda: epoch(loader, small_step),
        f"{workers} workers": lambda: epoch(worker_loader, small_step),
        "replayed (the ceiling)": lambda: epoch(replayed, small_step),
    }
)
timings(small_times, per="epoch")

# %% [markdown]
# Each tick mark is one run. If the runs of two alternatives overlap, the plot says "too close to
# call": it cannot tell which is faster.
#
# The **baseline** is the alternative that the others are compared with. Choose the ceiling under
# **compare with** to see how far the others are from it.
#
# No loader does less work than the replay. If a loader seems to be faster, the cause is noise from
# other programs on your machine. The plot warns you when the timings are too noisy to trust. In
# that case, close what you can, and run the cell again.
#
# Workers do not make decoding cheaper. They divide it among more CPU cores, so their speed-up is
# limited by the cores that you have. Most of this course is about the other solution: doing less
# work per sample.
#
# Next, keep the loader and change the model to a ResNet-18, which does far more arithmetic per
# image.

# %%
quiz("00-bigger-model")

# %%
large_step = make_step(resnet18(num_classes=4))
large_times = compare(
    {
        "no workers": lambda: epoch(loader, large_step),
        "replayed (the ceiling)": lambda: epoch(replayed, large_step),
    },
    repeats=3,
)
timings(large_times, per="epoch")

# %%
for name, times in [("small model", small_times), ("ResNet-18", large_times)]:
    print(f"{name:12} with a perfect loader:", times["replayed (the ceiling)"].verdict)

# %% [markdown]
# Both models use the same loader, so they wait for the same number of seconds. Those seconds are a
# smaller share of ResNet-18's epoch. So a perfect loader gives ResNet-18 a smaller speed-up,
# perhaps too small to measure.
#
# The stage that limits the speed of training is the **bottleneck**. Whether the loader is the
# bottleneck depends on *the model and the device*. A GPU shortens the step, but not the decoding,
# which runs on the CPU. So a loader that is good enough on a laptop can leave a fast GPU idle for
# most of each epoch.
#
# ### Exercise 3: the speed-up of a whole epoch
#
# *7 minutes · medium*
#
# An epoch spends `waiting` seconds waiting and `working` seconds in steps, with no workers. A
# colleague offers a loader that is `loader_gain` times as fast. Return the **speed-up** of the
# *whole epoch*: how many times as fast it becomes.
#
# With 6 s of waiting, 2 s of work and a loader 3 times as fast, the answer is 2.
#
# <details><summary>Hint 1</summary>
#
# A speed-up is the time before divided by the time after.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Only one of the two parts of the epoch gets shorter.
#
# </details>


# %% tags=["speedup"]
def epoch_speedup(waiting, working, loader_gain):
    ### BEGIN SOLUTION
    return (waiting + working) / (waiting / loader_gain + working)
    ### END SOLUTION


# %% tags=["check-speedup"]
check("00-speedup", epoch_speedup)

# %% [markdown]
# ## The recipe
#
# Every lesson ends with a **recipe**: a cell that runs as it stands in any new notebook. It uses the
# package `feedlab.recipes`, which holds the finished form of what the lessons build. To read a
# function's code, run its name with two question marks after it, as in `loader_headroom??`. To get a
# copy of the package for your own project, run `feedlab recipes FOLDER` in a terminal.
#
# `loader_headroom` finds the ceiling for any loader and step, and leaves the loader as it was. It
# takes real training steps, so use a model that you do not need to keep.
#
# It makes one exception to our rules: it goes through the loader only **once**. The reason is the
# **page cache**: the memory in which the operating system keeps files that have just been read. A
# file in the page cache is **warm**. A second pass would time warm reads, but a long epoch has to
# read most of its files **cold**, from the disk or the network.
#
# So the recipe warms up on the first batch alone, times the next batches as they arrive, and
# repeats only their replay.

# %% tags=["recipe"]
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import feedlab
from feedlab.recipes import loader_headroom

to_input = transforms.Compose([transforms.Resize((64, 64)), transforms.ToTensor()])
my_images = ImageFolder(feedlab.sample_path("sky") / "train", to_input)
my_loader = DataLoader(my_images, batch_size=16, shuffle=True)  # or your own loader
my_model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 64 * 64, 4))


def my_step(batch):  # or your own training step
    torch.nn.functional.cross_entropy(my_model(batch[0]), batch[1]).backward()


print(f"the ceiling is {loader_headroom(my_loader, my_step):.1f}× the present speed")


# %% [markdown]
# A result near 1, whether above or below, means that the loader is not the bottleneck. Workers
# fetch batches in advance during the warm-up. So with many workers, have it time more batches than
# they can fetch ahead, with an argument such as `batches=100`.
#
# ## Your progress
#
# Save this notebook (**Ctrl+S**, or **Cmd+S** on a Mac), then run the next cell. It reads the
# notebooks that are saved in this folder, and shows the exercises that you have passed and what
# comes next. In a terminal in the course's folder, `.venv/bin/feedlab progress` does the same.

# %% tags=["progress"]
feedlab.progress()

# %% [markdown]
# ## What to remember
#
# - A `DataLoader` picks indices, fetches each sample and collates them into a batch.
# - Warm up, repeat, take the median and look at the variation. Synchronise with the GPU before you
#   read a clock.
# - Replay fetched batches to find the ceiling. If you are already near it, do not tune the loader.
#
# **When this does not hold.** Our few files are in the page cache after the first epoch. A dataset
# that is larger than memory, or is on a network drive, also waits for storage. The recipe shows
# that wait only for files that nothing has read recently, so shuffle, with a new random seed each
# time.
#
# Also, the replay still copies each batch to the device, so it counts that copy as part of the
# step. Lesson 07 looks at the cost of the copy.
#
# **Read more:** PyTorch on [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html) and
# on
# [asynchronous execution](https://docs.pytorch.org/docs/stable/notes/cuda.html#asynchronous-execution).
#
# ## The rest of the course
#
# | Lessons | What they are about |
# |---|---|
# | 01 to 03 | getting the right numbers: datasets, image processors and audio feature extractors |
# | 04 to 06 | getting them fast: converting once, the size of the cache, and the `DataLoader`'s settings |
# | 07 to 09 | scaling up: augmenting on the GPU, sharing data between GPUs, and TFRecord with DALI |
# | 10 and 11 | on your own: a clinic for bugs that raise no error, and a project from a folder to a trained model |
# | 12 and 13 | the work that comes next: loading data for real fine-tuning, and finding a loader's slowest stage |
# | 14 to 17 | beyond a local folder of classes: remote storage, resuming a run, boxes and masks, and transcripts |
# | 18 | the challenge: a pipeline that is wrong and slow, to fix with no hints |
# | 19 | a step that makes the CPU wait for the GPU, and moving work to the GPU |
# | 20 | validation scores that mislead: copies, speakers, and loaders that disagree |
# | 21 | images with text for a vision-language model, and buckets of shapes |
#
# **Next:** [01 · What is in a dataset?](01_datasets.ipynb)
