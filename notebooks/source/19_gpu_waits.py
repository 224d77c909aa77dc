# %% [markdown]
# # 19 · Why does my GPU still wait?
#
# Your loader is fast enough, and the GPU is still idle for a part of every step. The cause is often
# an innocent line in the step itself, such as one that reads the loss. We find such lines, and work
# out what each one costs.
#
# After this lesson you can:
#
# - explain how the CPU runs ahead of the GPU, and what stops it;
# - find every line of your step that waits, on a machine with no GPU;
# - prepare the next batch on a second stream, and still resume exactly.
#
# **About 50 minutes**, and 40 more for "Going further", on moving work to the GPU. It builds on
# lessons 07 and 15. **You need no GPU.** The timelines are simulated, and the waits are counted. With
# a GPU, the cells that time something measure that GPU.

# %%
import random
from itertools import islice

import torch
from accelerate.data_loader import prepare_data_loader
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision.models import resnet18
from torchvision.transforms import v2
from transformers import AutoFeatureExtractor

import feedlab
from feedlab import check, compare, find_syncs, lanes_viewer, quiz, recipes, show_images, timings

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()
has_gpu = lab.device.type == "cuda"

# %%
feedlab.diagram("pipeline", here=["copy", "augment", "train"])

# %% [markdown]
# ## The CPU runs ahead
#
# A **kernel** is one small program for the GPU, such as one convolution. (It has nothing to do with
# a notebook's kernel.) When Python reaches
# `model(images)`, it computes nothing. It **launches** the kernels, which means that it adds them to
# a queue, and goes on to its next line. The GPU works through the queue by itself.
#
# Launching a kernel is usually quicker than running it. So the CPU gets ahead, and can fetch the
# next batch while the GPU is still busy with this one.
#
# ```text
# CPU   fetch 1 │ launch 1 │ fetch 2 │ launch 2 │ fetch 3 │ launch 3 │
# GPU           │ step 1 ................│ step 2 ................│ step 3 ......
# ```
#
# But sometimes Python needs a result, as in `loss.item()`. Then the CPU must wait until the queue
# is empty. This is a **synchronisation**, or *sync*.

# %%
quiz("19-item")

# %% [markdown]
# Two clocks are enough to simulate this. An operation takes some of the CPU's time, and then some
# of the GPU's. The GPU starts on it when it has been launched *and* the GPU is free.


# %%
def simulate(operations):
    cpu, gpu, bars = 0, 0, []  # the times at which each is free
    for name, cpu_ms, gpu_ms in operations:
        done = max(cpu, gpu) if name == "wait" else cpu + cpu_ms
        bars.append(("CPU", name, cpu, done))
        cpu = done
        if gpu_ms:
            start = max(cpu, gpu)
            gpu = start + gpu_ms
            bars.append(("GPU", name, start, gpu))
    return bars


# %% tags=["lanes"]
lanes_viewer(simulate)

# %% [markdown]
# The gaps in the lower lane are the time that you lose. Try these:
#
# 1. Switch `loss.item()` off. The gaps close, and the CPU finishes long before the GPU.
# 2. Switch on only "a blocking copy". It comes just *after* the fetch. Is there a gap?
# 3. With `loss.item()` on again, move the fetch to 0.
#
# ## What a wait costs
#
# The waiting itself costs nothing, because the GPU is working meanwhile. The cost comes
# *afterwards*: the queue is empty, and the GPU is idle until the CPU launches more. So **a wait costs
# the time that the CPU then needs to reach its next launch.**


# %% tags=["situations"]
def step_ms(fetch, launch, gpu, waits):
    step = [("fetch", fetch, 0), *[("kernel", launch / 100, gpu / 100)] * 100]
    step += [("wait", 0, 0)] if waits else []
    return max(end for *_, end in simulate(step * 100)) / 100


situations = {
    "a large model, with batches ready": (0.2, 10, 200),
    "a fast GPU, with work between steps": (10, 10, 20),
    "a small model: launching is slower": (2, 10, 3),
}
for name, times in situations.items():
    print(f"{name:36} {step_ms(*times, False):5.1f} → {step_ms(*times, True):5.1f} ms (simulated)")

# %% [markdown]
# Only the second situation loses much. In the first, the CPU launches again at once. In the third,
# the GPU has always caught up, so there is nothing to wait for.
#
# So one `loss.item()` in a large model's loop is harmless. Waits matter when the CPU has much to do
# between two steps, as on Colab's two cores, or when a step has many waits.
#
# ## Finding the waits

# %%
quiz("19-which")

# %% [markdown]
# Here is an ordinary training step. `make_step(device)` builds everything on that device, and
# returns a function that runs one step. Count the lines of `step` that you expect to wait.


# %%
def model_and_batch(device, count, side):
    model = resnet18(num_classes=10).to(device)
    pixels = torch.randint(256, (count, 3, side, side), dtype=torch.uint8)
    labels = torch.arange(count) % 11 - 1  # -1 marks an image with no label
    batch = [part.pin_memory() if has_gpu else part for part in (pixels, labels)]
    return model, torch.optim.SGD(model.parameters(), lr=0.001), batch


# %%
def make_step(device, count=4, side=32):
    model, optimizer, batch = model_and_batch(device, count, side)
    normalise, history = v2.Normalize(recipes.MEAN, recipes.STD), []

    def step():
        pixels, labels = batch[0].to(device), batch[1].to(device)
        scores = model(normalise(pixels / 255))
        loss = cross_entropy(scores[labels >= 0], labels[labels >= 0])
        if loss.isnan():
            raise FloatingPointError("The loss is NaN.")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss.item())

    return step


# %% [markdown]
# `find_syncs` runs the step on the CPU, and tells Python that its tensors are on a GPU. It notes
# each operation that would wait there, going by a list of such operations. That list has not yet been
# compared with a real GPU.

# %% tags=["syncs"]
find_syncs(make_step)

# %% [markdown]
# `backward` is listed because it goes back through the boolean index. There are five kinds:
#
# | What waits | Why | Instead |
# |---|---|---|
# | `.item()`, `.cpu()`, `print` | Python needs the value. | Keep a tensor, and read it rarely. |
# | `if` on a tensor | Python needs the value, to choose. | `torch.where`, or test it when you log. |
# | a boolean mask as an index | The result's *shape* depends on the values. | Keep the shape, and mark the rest. |
# | `.to(device)` | By default, a copy waits for the whole queue. | `non_blocking=True` |
# | a constant made in the step | It is a copy too, however small. | Make it once. |
#
# Use `non_blocking=True` only on the way *to* the GPU. On the way back, Python would go on and read
# the copy before it has arrived.
#
# The last kind often hides in a library. `v2.Normalize` makes tensors from its two lists on every
# call. That is harmless in a worker, but on a GPU it is two waits. Here is the same step with none.


# %% tags=["quick-step"]
def make_quick_step(device, count=4, side=32):
    model, optimizer, batch = model_and_batch(device, count, side)
    mean, std = torch.tensor([recipes.MEAN, recipes.STD], device=device)[..., None, None]
    total = torch.zeros((), device=device)  # a NaN stays in the sum, for you to see when you log

    def step():
        pixels, labels = (part.to(device, non_blocking=True) for part in batch)
        loss = cross_entropy(model((pixels / 255 - mean) / std), labels, ignore_index=-1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total.add_(loss.detach())

    return step


find_syncs(make_quick_step)

# %% [markdown]
# A count of waits is no time, so measure too. Each run below is five steps, with some work for the
# CPU before each, in place of a loader. A CPU has no queue: there, expect no difference.


# %%
def five_steps(step):
    for _ in range(5):
        sorted(random.random() for _ in range(50_000))
        step()


size = {"count": 128, "side": 224} if has_gpu else {}
slow, quick = make_step(lab.device, **size), make_quick_step(lab.device, **size)
print(f"Measured on: {torch.cuda.get_device_name() if has_gpu else 'the CPU'}")
timings(compare({"with waits": lambda: five_steps(slow), "without": lambda: five_steps(quick)}))

# %% [markdown]
# On a real GPU, `torch.cuda.set_sync_debug_mode("warn")` makes PyTorch itself warn at each wait, and
# `feedlab.diagnose(loader, step)` lists them.
#
# ### Exercise 1: log without waiting in every step
#
# *8 minutes · easy*
#
# `losses` yields one loss for each step, as a tensor on the device. After each `every` steps, call
# `log` with the mean of those losses, as a Python number. Steps that are left over at the end are not
# logged. This version is right, but waits in every step:
#
# ```python
# recent = []
# for loss in losses:
#     recent.append(loss.item())
#     if len(recent) == every:
#         log(sum(recent) / every)
#         recent = []
# ```
#
# Write one that waits only once for each call of `log`. Leave the losses unchanged.
#
# <details><summary>Hint 1</summary>
#
# Adding two tensors on the GPU does not wait. Only reading the sum does.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Add `loss.detach()`, or the sum keeps every step's graph in memory.
#
# </details>


# %%
def log_losses(losses, every, log):
    ### BEGIN SOLUTION
    total = 0
    for step, loss in enumerate(losses, 1):
        total = total + loss.detach()
        if step % every == 0:
            log(total.item() / every)
            total = 0
    ### END SOLUTION


# %%
check("19-log", log_losses)

# %% [markdown]
# ## A second stream
#
# A queue of kernels is called a CUDA **stream**. Work in one stream runs in order, so the model waits
# while its batch is copied, even with `non_blocking=True`. Work in two streams can run at the same
# time. So we copy the *next* batch in a second stream.
#
# ```text
# one stream    copy 1 │ step 1 ......│ copy 2 │ step 2 ......│ copy 3 │ step 3 ......│
#
# main stream          │ step 1 ......│ step 2 ......│ step 3 ......│
# side stream   copy 1 │ copy 2 │     │ copy 3 │
# ```
#
# Two streams know nothing of each other, so you must arrange three things:
#
# - **Pinned memory** (lesson 06). Only from there can the GPU copy without the CPU's help.
# - **`wait_stream`** tells the main stream not to start on a batch until its copy is done. The GPU
#   does that waiting, and the CPU goes on.
# - **`record_stream`** tells PyTorch that the main stream uses the batch too. Otherwise the side
#   stream may reuse that memory for a later batch, while the model is still reading it.
#
# If you forget either call, nothing raises an error: now and then the model gets wrong pixels. With
# no GPU, this cell uses PyTorch's stand-in streams, which do nothing. Each turn of its loop starts
# to copy one batch, and hands over the batch of the turn before.


# %%
def copied_ahead(loader):
    streams = torch.cuda if has_gpu else torch.cpu
    main, side, ready = streams.current_stream(), streams.Stream(), None
    for batch in loader:
        main.wait_stream(side)  # for the batch that is in `ready`
        with streams.stream(side):
            coming = batch.to(lab.device, non_blocking=True)
        if has_gpu:
            coming.record_stream(main)
        if ready is not None:
            yield ready
        ready = coming
    main.wait_stream(side)
    yield ready


# %%
quiz("19-position")

# %% tags=["never-trained"]
stopped, resumed = (recipes.resumable_loader(range(12), 2, pin_memory=has_gpu) for _ in range(2))
trained_on = [batch.tolist() for batch in islice(copied_ahead(stopped), 3)]
resumed.load_state_dict(stopped.state_dict())
trained_on += [batch.tolist() for batch in resumed]
print("never trained on:", sorted(set(range(12)).difference(*trained_on)))

# %% [markdown]
# Those are the samples of the fourth shuffled batch: the loader is one batch further than the model.
# That also breaks evaluation on several ranks.
# Accelerate's `gather_for_metrics` removes the repeated samples from the *last* batch (lesson 08), and
# asks the loader which batch that is. Behind our wrapper, it gets the answer one batch early:

# %% tags=["last-batch"]
prepared = prepare_data_loader(DataLoader(range(8), batch_size=2))
for name, batches in {"directly": prepared, "one ahead": copied_ahead(prepared)}.items():
    print(f"{name:10} is it the last?", [prepared.end_of_dataloader for _ in batches])

# %% [markdown]
# ### "cannot pin 'torch.cuda.FloatTensor'"
#
# You get this error if your dataset or `collate_fn` moves tensors to the GPU, and the loader has
# `pin_memory=True`. Pinning is for the CPU's memory, and comes *before* the copy. Let the loader
# return CPU tensors, and move them afterwards, as our wrapper does.
#
# ## The recipe
#
# `OnDevice(..., ahead=True)` copies the next batch in a second stream, and runs its stages there too.
# Whenever you hold a batch, it puts the loader's position back to that batch, so a checkpoint is
# exact. It refuses a loader whose position it cannot put back, such as Accelerate's.
#
# `EncodedImages` goes one step further, and leaves the decoding of JPEGs to the GPU. "Going further"
# explains it. On a CPU, the same code runs, and gains nothing.
#
# **Neither has been run on a GPU yet,** only on a CPU. So each
# compares its first batch with the CPU's result, and neither is a default.

# %% tags=["recipe"]
import torch

import feedlab
from feedlab import recipes

my_device = "cuda" if torch.cuda.is_available() else "cpu"
my_rows = recipes.load_splits(feedlab.sample_path("sky"))["train"]  # or your own folder
my_crops = recipes.EncodedImages(my_rows, size=224)  # or CroppedImages, to decode in the workers
my_batches = recipes.resumable_loader(my_crops, 16, pin_memory=my_device == "cuda")
my_loader = recipes.OnDevice(my_batches, my_device, recipes.Normalise(), ahead=True)

my_batch = next(iter(my_loader))
print({name: tuple(values.shape) for name, values in my_batch.items()})
print("samples seen, by the saved position:", my_loader.state_dict()["loader"]["seen"])

# %% [markdown]
# ## Going further
#
# ### Exercise 2: a mean with no boolean index
#
# *8 minutes · medium*
#
# `losses` and `labels` have one shape. Return the mean of the losses whose label is not -100, as a
# tensor with no axes. If every label is -100, return a zero. An ignored loss may be NaN, and a counted NaN must show. This version
# is right, but waits:
#
# ```python
# counted = losses[labels != -100]
# return counted.mean() if len(counted) else losses.new_zeros(())
# ```
#
# Write one that never waits. Leave the inputs unchanged.
#
# <details><summary>Hint 1</summary>
#
# A mean is a sum divided by a count, and both can stay on the device. NaN times 0 is still NaN, so
# replace the ignored losses, and do not multiply them.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `count.clamp(min=1)` avoids a division by zero, with no `if`.
#
# </details>


# %%
def masked_mean(losses, labels):
    ### BEGIN SOLUTION
    counted = labels != -100
    return torch.where(counted, losses, 0).sum() / counted.sum().clamp(min=1)
    ### END SOLUTION


# %%
check("19-mask", masked_mean)

# %% [markdown]
# ### Exercise 3: constants that stay on the device
#
# *8 minutes · medium*
#
# OpenCV gives images in the order blue, green, red (BGR). Return a function that takes such a batch,
# `uint8` `(N, 3, H, W)` on `device`, and returns normalised RGB as `float32`. `mean` and `std` are lists
# for red, green and blue, on a scale of 0 to 1. This version is right, but waits three times:
#
# ```python
# return lambda pixels: v2.Normalize(mean, std)(pixels[:, [2, 1, 0]] / 255)
# ```
#
# Your function may wait while it is being made, but not when it is called.
#
# <details><summary>Hint 1</summary>
#
# A list that is used as an index is a constant too. `flip` reverses an axis with no index.
#
# </details>


# %%
def make_normalise(mean, std, device):
    ### BEGIN SOLUTION
    means, stds = torch.tensor([mean, std], device=device)[..., None, None]
    return lambda pixels: (pixels.flip(1) / 255 - means) / stds
    ### END SOLUTION


# %%
check("19-constants", make_normalise)

# %% [markdown]
# ### Decoding JPEGs on the GPU
#
# Most of a training crop's cost is decoding (lesson 12). If you have few cores, no loader can keep up.
# But NVIDIA's GPUs can decode JPEGs, with the library nvJPEG. The workers then only read each file,
# and choose its box.
#
# ```text
# CroppedImages   worker: read → decode → crop → resize → flip │ device:
# EncodedImages   worker: read → choose a box                  │ device: decode → crop → resize → flip
# ```
#
# We time the workers' share for one batch. That needs no GPU.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
rows = splits["train"].shuffle(seed=0).select_columns("image")
kinds = {"CroppedImages": recipes.CroppedImages, "EncodedImages": recipes.EncodedImages}


def first_batch(name):
    crops = kinds[name](rows, size=224, threads=1)
    return next(iter(recipes.resumable_loader(crops, 32)))["pixels"]


timings(compare({name: lambda name=name: first_batch(name) for name in kinds}), per="batch")

# %% [markdown]
# A GPU's decoder takes only JPEGs, and gets some of those wrong: it may ignore the EXIF orientation,
# for example. One bad file fails its whole batch. So the worker looks at each header, and crops any
# unusual or very large file in the ordinary way. If most of your files are such, you gain little.
#
# Both datasets draw the same boxes, so we can compare their crops. Moving the encoded batch to a
# device is what decodes it.

# %% tags=["crops"]
in_workers, encoded = (first_batch(name) for name in kinds)
on_device = encoded.to(lab.device).cpu()
print(f"{len(encoded) - len(encoded.finished)} of {len(encoded)} files were left to the device")
print(f"the crops differ by {(on_device - in_workers.float()).abs().mean():.1f} of 255 on average")
titles = ["in a worker"] * len(in_workers[:4]) + ["on the device"] * len(on_device[:4])
show_images([*in_workers[:4], *on_device[:4]], titles, columns=4)

# %% [markdown]
# **If you call a GPU's decoder yourself, first wait for the current stream,** with
# `torch.cuda.current_stream().synchronize()`. nvJPEG can otherwise overwrite memory that queued
# kernels are still reading, which corrupts unrelated tensors. In the main stream, that is one more
# wait in every step. In a second stream, it waits only for the previous batch's crops.
#
# **The model pays for sharing its GPU.** Some data-centre GPUs have a separate engine for JPEGs. On
# the others, decoding competes with the model, and on all of them the resizing does. Whole decoded
# images also take memory. So it helps only if the GPU was waiting for the loader. This is the most
# that it can cost, since nothing overlaps here. With no GPU, it shows the CPU's decoder.

# %%
small_step = make_quick_step(lab.device, count=32, side=224 if has_gpu else 32)
costs = {
    "the step alone": small_step,
    "with decoding": lambda: (encoded.to(lab.device), small_step()),
}
timings(compare(costs), per="step")

# %% [markdown]
# ### Whisper's spectrograms
#
# Whisper's extractor pads every clip to 30 seconds, and computes the log-mel spectrogram of all that
# (lesson 03). It needs only a few tensor operations, which work on a whole batch on any device.

# %%
feedlab.fetch("openai/whisper-tiny")
extractor = AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
clips = [feedlab.read_audio(clip) for clip in feedlab.load("prompts")["train"][:16]["audio"]]
window = torch.hann_window(400, device=lab.device)
filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32, device=lab.device)


# %%
def log_mel(audio):
    """Whisper's features for (N, 480000) samples."""
    energy = torch.stft(audio, 400, 160, window=window, return_complex=True)[..., :-1].abs() ** 2
    logs = (filters @ energy).clamp(min=1e-10).log10()
    loudest = logs.amax(dim=(1, 2), keepdim=True)  # of each clip, and not of the batch
    return (torch.maximum(logs, loudest - 8) + 4) / 4


# %% [markdown]
# The recipe `LogMel` does the same, with one shortcut. After the longest clip, every frame is silent,
# and has a value that is known in advance. So it computes only the frames before that, which pays on
# a CPU too.

# %% tags=["log-mel"]
audio, stage = nn.utils.rnn.pad_sequence(clips, batch_first=True), recipes.LogMel(extractor)
arrays, thirty_seconds = [clip.numpy() for clip in clips], (0, 480_000 - audio.shape[1])
ways = {
    "the extractor": lambda: extractor(arrays, sampling_rate=16_000)["input_features"],
    "log_mel": lambda: log_mel(nn.functional.pad(audio.to(lab.device), thirty_seconds)),
    "LogMel": lambda: stage({"audio": audio.to(lab.device)})["input_features"],
}
wanted, *others = (torch.as_tensor(way()).cpu() for way in ways.values())
print("equal within 0.0001:", [bool((wanted - other).abs().max() < 1e-4) for other in others])
print(f"to copy: {audio.nbytes / 1e6:.0f} MB of samples, or {wanted.nbytes / 1e6:.0f} of features")
timings(compare(ways), per="batch")

# %% [markdown]
# Lesson 17's `SpeechCollator` already uses `LogMel`, in the workers. To move it to the GPU, give the
# collator `waveforms=True`, and give `OnDevice` its `.log_mel` as a stage.
#
# ## What to remember
#
# - The CPU launches kernels, and runs ahead. Reading a value, a shape that depends on values, and a
#   blocking copy all stop it.
# - A wait costs the time that the CPU then needs to launch again. That can be nothing, so measure.
# - Keep sums on the device, keep shapes fixed, and make constants once.
# - A second stream needs pinned memory, `wait_stream` and `record_stream`. Looking ahead must not move
#   the position that you save.
# - Move decoding to the GPU only when the GPU waits for the loader.
#
# **When this does not hold.**
#
# - `find_syncs` follows a list of PyTorch's operations that are known to wait. It sees only the
#   branches that your step takes, and a GPU can also wait for other reasons, such as freeing memory.
# - Some waits cannot be avoided. Detectors, the CTC loss and `generate` have them, and so does
#   `GradScaler`, unless the optimizer has `fused=True`.
# - If launching is the bottleneck, removing waits gains nothing. Use larger batches, or `torch.compile`.
#
# **Read more:** PyTorch on [CUDA streams](https://docs.pytorch.org/docs/stable/notes/cuda.html#cuda-streams),
# on [`non_blocking` and `pin_memory`](https://docs.pytorch.org/tutorials/intermediate/pinmem_nonblock.html),
# and its [tuning guide](https://docs.pytorch.org/tutorials/recipes/recipes/tuning_guide.html).
#
# **Next:** [20 · Can I trust my validation score?](20_validation.ipynb)
