# %% [markdown]
# # 07 · How do I augment on the GPU?
#
# **Augmentation** changes each training sample a little, at random, so that the model never sees
# quite the same one twice. It has to be redone in every epoch, so it cannot be stored. In this
# lesson we move it off the loader's CPU and onto the model's device, without putting it in the
# model and without a training framework.
#
# After this lesson you can:
#
# - say where a dataset's transform runs;
# - flip, crop and add noise to a whole batch, with a separate draw for each sample;
# - wrap any loader with a transform per column, reproducibly, and leave it off for evaluation.
#
# **About 45 minutes**, and 10 more for "Going further". It builds on lessons 00 and 04. With no
# GPU, the same code runs on your CPU, and the text says what would differ.

# %%
import os

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchaudio.transforms import FrequencyMasking, MelSpectrogram, SpecAugment, TimeMasking
from torchvision.transforms import v2

import feedlab
from feedlab import batch_loader, check, compare, expect_error, quiz, show_images, timings

SOURCE = "galaxies"
lab = feedlab.setup()
galaxies = feedlab.load(SOURCE)
train = galaxies["train"]
train.features

# %% [markdown]
# These galaxies are **simulated**. Each row has an image, a spectrum (its brightness at 7,781
# wavelengths), and a redshift, which tells its distance and is what we want to predict. `targetid`
# only numbers it. The images are stored with the colour axis last.

# %%
stored = next(iter(batch_loader(train, 256)))
images = stored["image"].permute(0, 3, 1, 2).contiguous()  # to (N, C, H, W)
show_images(images[:6], [f"redshift {z:.2f}" for z in stored["redshift"][:6]])

# %% [markdown]
# There is no "up" in space, so a flipped galaxy is as good as the original. We have two jobs:
#
# - **A.** Flip each image at random, in both directions, and cut out the central 96 × 96.
# - **B.** Do that, and also add noise to the spectrum.
#
# ## Where does `set_transform` run?
#
# `set_transform` is `with_transform` done in place. Since only the image is to change, it is
# tempting to set it on that column, or on two.

# %%
with expect_error(AttributeError):
    train["image"].set_transform(v2.RandomHorizontalFlip())
with expect_error((TypeError, ValueError)):
    train["image", "spectrum"]

# %% [markdown]
# Neither works: a column is not a dataset, and a pair of names is taken for row numbers. A dataset
# has one transform, for all its columns, and your function picks out those that it wants. Here is
# job A written in that way. It crops first, so that there is less to flip, and it reports where it
# ran.

# %%
# %%writefile "{lab.scratch}/galaxy_transform.py"
import os

import torch
from torchvision.transforms import v2

flip_and_crop = v2.Compose([v2.CenterCrop(96), v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()])


def augment_rows(rows):
    images = [flip_and_crop(torch.tensor(image).permute(2, 0, 1)) for image in rows["image"]]
    return {
        "image": images,
        "where": [f"{image.device}, process {os.getpid()}" for image in images],
    }


# %%
quiz("07-where")

# %%
from galaxy_transform import augment_rows, flip_and_crop

few = train.select(range(8))
few.set_transform(augment_rows)
print(f"This notebook is process {os.getpid()}, and its models run on {lab.device}.")
for workers in (0, min(2, lab.cores)):
    places = {rows["where"][0] for rows in DataLoader(few, batch_size=4, num_workers=workers)}
    print(f"num_workers={workers}:", sorted(places))

# %% [markdown]
# A transform is ordinary Python, run by whichever process reads the rows, before they are collated.
# Moving tensors to the GPU inside it is no way out: a worker that starts as a copy of your process,
# as on Linux, cannot use a GPU that you have already used. One that starts afresh needs its own
# share of the GPU's memory.
#
# The place to augment on a GPU is later: in the main process, once the batch has been moved.
#
# ## A transform on a whole batch
#
# torchvision's transforms accept a batch, on any device. So let us move six copies of one galaxy
# there, and call the same `flip_and_crop` once.

# %%
quiz("07-one-call")

# %%
torch.manual_seed(0)
copies = images[:1].repeat(6, 1, 1, 1).to(lab.device)
one_call, a_call_each = flip_and_crop(copies), [flip_and_crop(copy) for copy in copies]
show_images([*one_call, *a_call_each], ["one call"] * 6 + ["a call each"] * 6)

# %% [markdown]
# torchvision draws its random numbers **once per call**. That is deliberate, so that the frames of
# a video flip together. For a batch it means that all the samples share one draw, and nothing tells
# you. A call per sample is right, but it is a Python loop, and it hands a GPU hundreds of tiny
# operations.
#
# ## A coin for each sample
#
# We want one call that tosses N coins. Give the coins the shape `(N, 1, 1, 1)`, and each one is
# broadcast over its own image. `torch.where` then takes the flipped or the plain version, as the
# coin says.


# %%
def random_flip(images, dim, p=0.5):
    coins = torch.rand(len(images), 1, 1, 1, device=images.device) < p
    return torch.where(coins, images.flip(dim), images)


def flips(images, p=0.5):
    return random_flip(random_flip(images, -1, p), -2, p)


crop = v2.CenterCrop(96)
show_images(flips(crop(copies)))

# %% [markdown]
# The coins are made on the images' device, and no `if` looks at them. That matters on a GPU:
# whenever Python needs a value, as in `if coin:` or `images[coins]`, it must wait for all the
# queued work to finish.
#
# Now time it against a call per sample.

# %%
on_device = images.to(lab.device)
ways = {
    f"a call per sample ({lab.device})": lambda: torch.stack(list(map(flip_and_crop, on_device))),
    f"flips ({lab.device})": lambda: flips(crop(on_device)),
    "one plain copy": lambda: crop(on_device).contiguous(),
}
timings(compare(ways, repeats=9), per=f"batch of {len(images)}")

# %% [markdown]
# The last bar is a yardstick: any method has to write its result once, so near it there is little
# left to gain.
#
# **Augmenting whole batches pays on a GPU, and often loses on a CPU.** On a GPU, moving pixels is
# cheap, and the time goes on launching operations: a handful for the batch, against a few for each
# sample. On a CPU, the time goes on moving pixels. `where` passes over the whole batch several
# times, while a call per sample flips only the images that need it. So if you train on a CPU, leave
# the augmentation in the dataset's transform, where workers can share it out. The rest of this
# lesson runs on either, and is written for the GPU.
#
# ### Exercise 1: a brightness for each sample
#
# *7 minutes · easy*
#
# Multiply each sample by its own random factor, drawn evenly between `low` and `high`. It must work
# for images `(N, C, H, W)` and for spectra `(N, L)`, on any device. Return a new tensor, and leave
# the batch as it is.
#
# <details><summary>Hint 1</summary>
#
# `torch.rand` draws from 0 to 1. Stretch and shift that range. Pass it the batch's `device`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The factors need N places on the first axis, and one place on each of the other `batch.ndim - 1`
# axes.
#
# </details>


# %%
def random_gain(batch, low, high):
    ### BEGIN SOLUTION
    shape = [len(batch)] + [1] * (batch.ndim - 1)
    return batch * (low + (high - low) * torch.rand(shape, device=batch.device))
    ### END SOLUTION


# %%
check("07-gain", random_gain)

# %% [markdown]
# ### Exercise 2: keep the mask with its image
#
# *7 minutes · medium*
#
# In segmentation, each image `(N, C, H, W)` comes with a mask `(N, H, W)` that labels its pixels.
# Flip about half of the samples from left to right, at random, each image together with its mask.
# Return `images, masks` as new tensors, and leave those that you were given as they are.
#
# <details><summary>Hint 1</summary>
#
# Two calls of `random_flip` would toss two sets of coins.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Toss N coins once, then reshape them in two ways: the masks have one axis fewer.
#
# </details>


# %%
def flip_together(images, masks):
    ### BEGIN SOLUTION
    coins = torch.rand(len(images), 1, 1, device=images.device) < 0.5
    images = torch.where(coins[:, None], images.flip(-1), images)
    return images, torch.where(coins, masks.flip(-1), masks)
    ### END SOLUTION


# %%
check("07-together", flip_together)

# %% [markdown]
# ## Crops and noise
#
# A random crop needs a different slice of each image. `unfold` offers every possible window as a
# view, without copying any:

# %%
windows = images.unfold(2, 96, 1).unfold(3, 96, 1)
print(tuple(windows.shape), "= (sample, channel, top, left, height, width)")

# %% [markdown]
# Indexing with three tensors of length N then picks one window for each sample. It is the loop
# `[windows[n, :, top[n], left[n]] for n in range(N)]` in one operation, and gives
# `(N, C, size, size)`. Noise is simpler, since `randn_like` already draws a number for every value.


# %%
def random_crop(images, size):
    windows, count = images.unfold(2, size, 1).unfold(3, size, 1), len(images)
    top = torch.randint(windows.shape[2], (count,), device=images.device)
    left = torch.randint(windows.shape[3], (count,), device=images.device)
    return windows[torch.arange(count, device=images.device), :, top, left]


def add_noise(batch, strength):
    return batch + strength * torch.randn_like(batch)


# %% [markdown]
# Try them together. How small can the crop get before some images lose their galaxy? An
# augmentation that destroys what the label describes does harm.


# %%
def augment(images, crop_size, flip_chance, noise):
    return add_noise(flips(random_crop(images, crop_size), flip_chance), noise)


feedlab.augmentation_explorer(
    augment, images, crop_size=(32, 152, 112), flip_chance=(0.0, 1.0, 0.5), noise=(0.0, 0.4, 0.04)
)

# %% [markdown]
# ### Exercise 3: erase a square
#
# *12 minutes · hard*
#
# Another common augmentation blanks out a square in each image. `slow_erase` is the
# specification: `tops` and `lefts` are tensors with one corner for each sample, on the same device
# as the batch. A square may hang over the bottom or the right edge. Write `erase` for any device,
# with no loop and no `if` on a tensor's values.
#
# <details><summary>Hint 1</summary>
#
# Compare `torch.arange(H, device=images.device)` with `tops[:, None]`. That gives an `(N, H)` table
# of which lines lie inside each square. Do the same for the columns.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A pixel is inside if its line is *and* its column is. Broadcast the two tables to `(N, 1, H, W)`.
#
# </details>


# %%
def slow_erase(images, tops, lefts, size):
    result = images.clone()
    for image, top, left in zip(result, tops, lefts):
        image[:, top : top + size, left : left + size] = 0
    return result


def erase(images, tops, lefts, size):
    ### BEGIN SOLUTION
    down = torch.arange(images.shape[2], device=images.device) - tops[:, None]
    across = torch.arange(images.shape[3], device=images.device) - lefts[:, None]
    lines, columns = (down >= 0) & (down < size), (across >= 0) & (across < size)
    return images.masked_fill(lines[:, None, :, None] & columns[:, None, None, :], 0)
    ### END SOLUTION


# %%
check("07-erase", erase)

# %% [markdown]
# ## Outside the model, outside the loop
#
# Where should these calls go? Inside the model, they would be saved and shipped with it. In the
# training loop, they have to be copied into every loop. The Lightning framework offers a place for
# them, `on_after_batch_transfer`, but all that you need is a loop around the loader. A dict says
# which function goes with which column.


# %%
def on_device_batches(loader, transforms):
    for batch in loader:
        batch = {name: values.to(lab.device) for name, values in batch.items()}
        for name, transform in transforms.items():
            batch[name] = transform(batch[name])
        yield batch


# %%
def centre(images):
    return crop(images.permute(0, 3, 1, 2))


job_a = {"image": lambda images: flips(centre(images))}
job_b = {**job_a, "spectrum": lambda spectra: add_noise(spectra, 0.2)}
augmented = next(on_device_batches(batch_loader(train, 32), job_b))
{name: (tuple(values.shape), str(values.device)) for name, values in augmented.items()}

# %%
plt.plot(augmented["spectrum"][0].cpu(), color="#E69F00", linewidth=0.3, label="with noise")
plt.plot(stored["spectrum"][0], linewidth=0.6, label="as stored")
plt.gca().set(xlabel="wavelength bin", ylabel="brightness (arbitrary units)")
plt.setp(plt.legend(loc="upper left").get_lines(), linewidth=2)
plt.show()

# %% [markdown]
# ## The recipe
#
# That generator is used up after one epoch, and has no length. The recipe is the same loop as a
# class. It also moves tensors that lie deeper, such as a detector's list of dicts, and it passes on
# the loader's attributes, such as `dataset` and `set_epoch`. `non_blocking=True` lets Python carry
# on during the copy (lesson 06).
#
# It has a seed of its own. `fork_rng` saves PyTorch's random state and restores it afterwards, so
# the augmentation neither depends on the model's randomness, such as dropout, nor disturbs it. If
# you give no seed, the wrapper draws one when it is made, so `torch.manual_seed` fixes it too. It
# mixes that with `RANK`, the number of this process when there is one for each GPU (lesson 08), so
# that no two of them make the same draws. It also mixes in a count of the batches, which is all that
# it must save to resume after a stop (lesson 15).

# %% tags=["recipe"]
import os
import random
from collections.abc import Mapping

import torch


class OnDevice:
    """Moves each batch to `device`, then applies `transforms`: a function for each column.

    Batches are dicts, or tuples whose columns are named 0, 1, ... Columns that must share a
    draw go together: {("image", "mask"): function} passes both, and expects both back.
    With no `seed`, each rank draws differently. A `seed` is used as it is, on any rank.
    """

    def __init__(self, loader, device, transforms, seed=None):
        self.rank = int(os.getenv("RANK", "0")) if seed is None else 0
        self.seed = torch.randint(2**62, ()).item() if seed is None else seed
        self.loader, self.transforms, self.count = loader, transforms, 0
        self.device = torch.empty(0, device=device).device  # "cuda" becomes "cuda:0"
        self.gpus = [self.device.index] if self.device.type == "cuda" else []

    def __len__(self):
        return len(self.loader)

    def __getattr__(self, name):  # called only for names that the wrapper itself lacks
        if name == "loader" or name.startswith("_"):  # pickle and copy ask before there is a loader
            raise AttributeError(name)
        return getattr(self.loader, name)

    def state_dict(self):  # for a loader that has one too
        return {"seed": self.seed, "count": self.count, "loader": self.loader.state_dict()}

    def load_state_dict(self, state):
        self.loader.load_state_dict(state["loader"])
        self.seed, self.count = state["seed"], state["count"]

    def move(self, value):
        if isinstance(value, Mapping):
            return {name: self.move(item) for name, item in value.items()}
        if hasattr(value, "to"):
            return value.to(self.device, non_blocking=True)
        if isinstance(value, list | tuple):
            rebuild = getattr(value, "_make", type(value))  # a named tuple has `_make`
            return rebuild([self.move(item) for item in value])
        return value

    def __iter__(self):
        for batch in self.loader:
            if not isinstance(batch, Mapping | tuple | list):
                raise TypeError(f"A batch must be a dict or a tuple, not {type(batch).__name__}.")
            named = batch if isinstance(batch, Mapping) else dict(enumerate(batch))
            columns = self.move(named)
            self.count += 1
            seed = random.Random(f"{self.seed} {self.rank} {self.count}").getrandbits(32)
            with torch.random.fork_rng(self.gpus):
                torch.default_generator.manual_seed(seed)
                for gpu in self.gpus:
                    torch.cuda.default_generators[gpu].manual_seed(seed)
                for key, transform in self.transforms.items():
                    if isinstance(key, tuple):
                        columns.update(zip(key, transform(*(columns[name] for name in key))))
                    else:
                        columns[key] = transform(columns[key])
            yield columns if named is batch else tuple(columns.values())


# %% [markdown]
# For evaluation, wrap the test loader with only the steps that are not random. The crop stays,
# because the model needs that size.

# %%
test_loader = OnDevice(batch_loader(galaxies["test"], 32), lab.device, {"image": centre})

# %%
quiz("07-seed")


# %%
def same(first, second):
    return all(torch.equal(a["image"], b["image"]) for a, b in zip(first, second))


one, other = (OnDevice(batch_loader(train, 32), lab.device, job_b, seed=7) for _ in range(2))
print("two wrappers, one seed: ", same(one, other))
print("one wrapper, two epochs:", same(list(one), list(one)))
print("evaluation, two epochs: ", same(list(test_loader), list(test_loader)))

# %% [markdown]
# The model and the training loop now contain no augmentation, and no moving of batches. This small
# model predicts the redshift from the image. To count as learning, it must beat a constant guess.


# %%
def new_model():
    torch.manual_seed(0)
    features = nn.Sequential(nn.Conv2d(3, 16, 8, stride=8), nn.ReLU(), nn.AdaptiveAvgPool2d(3))
    return nn.Sequential(features, nn.Flatten(), nn.Linear(144, 1), nn.Flatten(0)).to(lab.device)


constant = torch.tensor(galaxies["test"]["redshift"][:]) - stored["redshift"].mean()

# %%
model = new_model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
train_loader = OnDevice(batch_loader(train, 32, shuffle=True), lab.device, job_a)
print(f"guessing: mean test error {constant.abs().mean():.3f}")
for epoch in range(1, 13):
    for batch in train_loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch["image"]), batch["redshift"]).backward()
        optimizer.step()
    if epoch in (1, 6, 12):
        errors = [model(batch["image"]).detach() - batch["redshift"] for batch in test_loader]
        print(f"epoch {epoch:2}: mean test error {torch.cat(errors).abs().mean():.3f}")

# %% [markdown]
# ## Going further
#
# ### SpecAugment
#
# The same wrapper serves for audio. **SpecAugment** blanks a band of frequencies and a stretch of
# time in each spectrogram (lesson 03). torchaudio has it in two forms, with opposite defaults. The
# single steps, `FrequencyMasking` and `TimeMasking`, have the same trap as torchvision: they draw
# once per batch, unless you say `iid_masks=True`, for masks that are independent. The class
# `SpecAugment` does both steps, and there `iid_masks=True` is the default. It fills its masks with
# the batch's mean, unless you ask for zeros.

# %%
independent = {"iid_masks": True}
maskings = {
    "single steps": [FrequencyMasking(20), TimeMasking(40)],
    "iid_masks=True": [FrequencyMasking(20, **independent), TimeMasking(40, **independent)],
    "SpecAugment": [SpecAugment(1, 40, 1, 20, zero_masking=True)],  # 1 in time, 1 in frequency
}

# %% [markdown]
# We give each of them four copies of one clip. The spectrogram is computed on the device too.

# %%
clip = feedlab.read_audio(feedlab.load("speech")["train"][0]["audio"])
log_mel = nn.Sequential(MelSpectrogram(16_000, n_mels=64), v2.Lambda(torch.log1p)).to(lab.device)


def spec_augment(masks):
    batches = [{"audio": clip.repeat(4, 1, 1)}]  # as (N, 1, samples)
    (batch,) = OnDevice(batches, lab.device, {"audio": nn.Sequential(log_mel, *masks)}, seed=2)
    return batch["audio"][:, 0].cpu()


# %%
figure, plots = plt.subplots(3, 4, sharex=True, sharey=True, figsize=(8, 5), layout="constrained")
for row, (name, masks) in zip(plots, maskings.items()):
    masked = spec_augment(masks)
    print(f"{name:15} {len((masked == 0).unique(dim=0))} different mask(s)")
    for plot, mels in zip(row, masked):
        plot.imshow(mels.log(), origin="lower", aspect="auto", cmap="magma")  # blanks are white
    row[0].set_ylabel(f"{name}\nmel band")
figure.supxlabel("time (frames)", size=10)
plt.show()

# %% [markdown]
# ### Send bytes, not floats
#
# Every batch has to cross from the CPU's memory to the GPU's. Photographs start as `uint8`, so send
# them like that, and convert them in the wrapper: there is a quarter as much to carry.

# %%
as_bytes = (255 * images).to(torch.uint8)
print(f"float32: {images.nbytes / 1e6:.0f} MB a batch · uint8: {as_bytes.nbytes / 1e6:.0f} MB")
if lab.device.type == "cuda":
    sends = {
        "send float32": lambda: images.cuda(),
        "send uint8, then convert": lambda: as_bytes.cuda() / 255,
    }
    print(compare(sends))
else:
    print("There is no GPU here, so there is no transfer to time.")

# %% [markdown]
# Stay in bytes for as long as you can on the device, too. The recipes of lessons 04 to 06 yield
# `uint8` in a column called `pixels`, and crops and flips only move values about. Convert first,
# and each of them has four times the bytes to move, and makes a new tensor of that size. On a CPU
# that can cost more than decoding the JPEGs did.


# %%
def floats_first(pixels):
    return flips(random_crop(pixels / 255, 128))


def floats_last(pixels):
    return flips(random_crop(pixels, 128)) / 255


def augmented_by(transform):
    (batch,) = OnDevice([{"pixels": as_bytes}], lab.device, {"pixels": transform}, seed=0)
    return batch["pixels"]


# %%
print("the same values:", augmented_by(floats_first).equal(augmented_by(floats_last)))
orders = {"floats first": floats_first, "floats last": floats_last}
timings(compare({n: lambda f=f: augmented_by(f) for n, f in orders.items()}), per="batch")

# %% [markdown]
# If you train on a CPU, give the random steps to the `transform` of lesson 04's or 06's recipe,
# which calls it for each sample, and leave only the conversion to `OnDevice`.
#
# ## What to remember
#
# - `set_transform` runs on the CPU, in whichever process reads the rows.
# - torchvision's transforms draw once per call, and so by default do some of torchaudio's. Test
#   with copies of one sample: they should come out different.
# - Draw N numbers on the batch's device, and broadcast them. On a GPU, never branch on them in
#   Python.
# - That pays on a GPU. On a CPU, a call per sample is often faster.
# - Crop and flip while the pixels are `uint8`, and convert to floats last.
# - Wrap the loader. Give the evaluation loader only the steps that are not random.
#
# **When this does not hold.** Samples must have one size before they can be batched, so decoding
# and the first resize stay in the loader. And if your GPU is already the bottleneck while your
# CPUs idle, augmenting on it makes training slower. Find the ceiling first, as in lesson 00.
#
# **Read more:** torchvision on
# [transforms](https://docs.pytorch.org/vision/stable/transforms.html), torchaudio on
# [transforms](https://docs.pytorch.org/audio/stable/transforms.html), and PyTorch on
# [broadcasting](https://docs.pytorch.org/docs/stable/notes/broadcasting.html).
#
# **Next:** [08 · Who gets which sample?](08_sharding.ipynb)
