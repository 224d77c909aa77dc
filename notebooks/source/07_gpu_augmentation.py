# %% [markdown]
# # 07 · How do I augment on the GPU?
#
# **Augmentation** changes each training sample a little, at random, so that the model never sees
# exactly the same sample twice. It has to be repeated in every epoch, so its result cannot be
# stored. In this lesson we move augmentation from the loader's CPU to the model's device, without
# putting it in the model and without a training framework.
#
# After this lesson you can:
#
# - say where a dataset's transform runs;
# - flip, crop and add noise to a whole batch, with separate random numbers for each sample;
# - wrap any loader with a transform per column, reproducibly, and turn augmentation off for
#   evaluation.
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

# %%
feedlab.diagram("pipeline", here=["copy", "augment"])

# %% [markdown]
# These galaxies are **simulated**. Each row has an image, a spectrum (the galaxy's brightness at
# 7,781 wavelengths), and a redshift. The redshift indicates the distance, and is what we want to
# predict. `targetid` is only an id. The images are stored with the channel axis last.

# %%
stored = next(iter(batch_loader(train, 256)))
images = stored["image"].permute(0, 3, 1, 2).contiguous()  # to (N, C, H, W)
show_images(images[:6], [f"redshift {z:.2f}" for z in stored["redshift"][:6]])

# %% [markdown]
# There is no "up" in space, so a flipped galaxy is as good as the original. We have two jobs:
#
# - **A.** Flip each image at random, in both directions, and cut out the central 96 × 96.
# - **B.** Do job A, and also add noise to the spectrum.
#
# ## Where does `set_transform` run?
#
# `set_transform` is the in-place version of `with_transform`. Only the images should change, so you
# might try to set the transform on that one column, or to select two columns for job B.

# %%
with expect_error(AttributeError):
    train["image"].set_transform(v2.RandomHorizontalFlip())
with expect_error((TypeError, ValueError)):
    train["image", "spectrum"]

# %% [markdown]
# Neither works. A column is not a dataset, and a pair of names is interpreted as row numbers. A
# dataset has one transform for all its columns, and your function selects the columns that it needs.
#
# Here is job A as such a function. It crops first, so that there are fewer pixels to flip. It also
# reports the device and the process in which it ran.

# %% tags=["module"]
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

# %% tags=["set-transform"]
from galaxy_transform import augment_rows, flip_and_crop

few = train.select(range(8))
few.set_transform(augment_rows)
print(f"This notebook is process {os.getpid()}, and its models run on {lab.device}.")
for workers in (0, min(2, lab.cores)):
    places = {rows["where"][0] for rows in DataLoader(few, batch_size=4, num_workers=workers)}
    print(f"num_workers={workers}:", sorted(places))

# %% [markdown]
# A transform is ordinary Python. It runs in the process that reads the rows, before they are
# collated. Moving tensors to the GPU inside the transform is not a good solution:
#
# - A forked worker, as on Linux, is a copy of your process. It cannot use a GPU that your process
#   has already used.
# - A spawned worker is a new Python process. It needs its own share of the GPU's memory.
#
# So augment later: in the main process, after the batch has been moved to the GPU.
#
# ## A transform on a whole batch
#
# torchvision's transforms accept a batch, on any device. So let us move six copies of one galaxy to
# the device, and call the same `flip_and_crop` once.

# %%
quiz("07-one-call")

# %%
torch.manual_seed(0)
copies = images[:1].repeat(6, 1, 1, 1).to(lab.device)
one_call, a_call_each = flip_and_crop(copies), [flip_and_crop(copy) for copy in copies]
show_images([*one_call, *a_call_each], ["one call"] * 6 + ["a call each"] * 6)

# %% [markdown]
# torchvision chooses its random parameters, such as whether to flip, **once per call**. This is
# deliberate, so that the frames of a video flip together. But in a batch, all the samples then get
# the same augmentation, and there is no warning.
#
# One call per sample gives the right result. But it needs a Python loop, and it sends hundreds of
# tiny operations to the GPU.
#
# ## A random mask for the batch
#
# We want one call that decides separately for each of the N samples. For that we make a **random
# mask**: a boolean tensor in which each value is `True` with probability `p`.
#
# The mask has the shape `(N, 1, 1, 1)`, so each value is broadcast over its own image. `torch.where`
# then takes the flipped image where the mask is `True`, and the original elsewhere.


# %%
from feedlab.recipes.augment import flips, random_flip  # shown  # noqa: F401  # isort: skip

# %%
crop = v2.CenterCrop(96)
show_images(flips(crop(copies)))

# %% [markdown]
# The random mask is made on the images' device, and no `if` reads it. This matters on a GPU, which
# works through a queue of operations while Python continues. Whenever Python needs a value, as in
# `if flipped[0]:` or `images[flipped]`, it must wait for all the queued work to finish. This wait is
# called **synchronisation**.
#
# Now compare the time of `flips` with one call per sample.

# %%
on_device = images.to(lab.device)
methods = {
    f"a call per sample ({lab.device})": lambda: torch.stack(list(map(flip_and_crop, on_device))),
    f"flips ({lab.device})": lambda: flips(crop(on_device)),
    "one plain copy": lambda: crop(on_device).contiguous(),
}
timings(compare(methods, repeats=9), per=f"batch of {len(images)}")

# %% [markdown]
# The last bar is a baseline. Every method has to write its result once, so a method that is close
# to one plain copy cannot become much faster.
#
# **Augmenting whole batches is faster on a GPU, and often slower on a CPU.**
#
# - On a GPU, moving pixels is cheap, and most of the time is the overhead of launching operations.
#   `flips` launches a few for the whole batch, and the loop launches a few for each sample.
# - On a CPU, most of the time is spent moving pixels. `flips` passes over the whole batch several
#   times, while the loop flips only the images that need it.
#
# So if you train on a CPU, leave the augmentation in the dataset's transform, where the workers can
# share the work. The rest of this lesson is written for a GPU, but runs on either device.
#
# ### Exercise 1: a brightness for each sample
#
# *7 minutes · easy*
#
# Multiply each sample by its own random factor, uniformly distributed between `low` and `high`. Your
# function must work for images `(N, C, H, W)` and for spectra `(N, L)`, on any device. Return a new
# tensor, and do not modify the batch.
#
# <details><summary>Hint 1</summary>
#
# `torch.rand` gives numbers from 0 to 1. Scale and shift that range. Pass it the batch's `device`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The tensor of factors needs length N on the first axis, and length 1 on each of the other
# `batch.ndim - 1` axes.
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
# In segmentation, each image `(N, C, H, W)` comes with a segmentation mask `(N, H, W)` that labels
# its pixels. Flip about half of the samples from left to right, at random, each image together with
# its mask. Return `images, masks` as new tensors, and do not modify the arguments.
#
# <details><summary>Hint 1</summary>
#
# Two calls of `random_flip` would make two different random choices of which samples to flip.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Make N random booleans once, and use them in two shapes: `masks` has one axis fewer than `images`.
#
# </details>


# %%
def flip_together(images, masks):
    ### BEGIN SOLUTION
    flipped = torch.rand(len(images), 1, 1, device=images.device) < 0.5
    images = torch.where(flipped[:, None], images.flip(-1), images)
    return images, torch.where(flipped, masks.flip(-1), masks)
    ### END SOLUTION


# %%
check("07-together", flip_together)

# %% [markdown]
# ## Crops and noise
#
# A random crop needs a different slice of each image. A **window** is one possible position of the
# crop. `unfold` returns every window as a view, so it copies no pixels. It changes only the
# **strides**: how far to move in memory for one step along each axis.

# %%
feedlab.diagram("windows")

# %%
windows = images.unfold(2, 96, 1).unfold(3, 96, 1)
print(tuple(windows.shape), "= (sample, channel, top, left, height, width)")

# %% [markdown]
# We then index `windows` with three tensors of length N: the sample numbers, `top` and `left`. This
# **advanced indexing** selects one window for each sample, and gives the shape `(N, C, size, size)`.
# It does the loop `[windows[n, :, top[n], left[n]] for n in range(N)]` in one operation.
#
# Noise is simpler, because `randn_like` already makes a separate random number for every value.


# %%
from feedlab.recipes.augment import add_noise, random_crop  # shown  # isort: skip

# %% [markdown]
# Try the three augmentations together. How small can the crop get before some images lose their
# galaxy? An augmentation is harmful if it removes what the label describes.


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
# Another common augmentation, **random erasing**, sets a square in each image to zero. `slow_erase`
# is the specification. `tops` and `lefts` are tensors with one corner for each sample, on the same
# device as the batch. A square may extend past the bottom or the right edge.
#
# Write `erase` for any device, with no loop and no `if` on a tensor's values.
#
# <details><summary>Hint 1</summary>
#
# Compare `torch.arange(H, device=images.device)` with `tops[:, None]`. That gives an `(N, H)` boolean
# mask of the rows that lie inside each square. Do the same for the columns.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A pixel is inside if its row *and* its column are. Broadcast the two masks to `(N, 1, H, W)`.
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
    rows, columns = (down >= 0) & (down < size), (across >= 0) & (across < size)
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)
    ### END SOLUTION


# %%
check("07-erase", erase)

# %% [markdown]
# ## Outside the model, outside the loop
#
# Where should the augmentation be called? Inside the model, it would be saved and deployed with the
# model. Inside the training loop, it would have to be copied into every loop that you write.
#
# The Lightning framework has a method for this purpose, `on_after_batch_transfer`. But all that you
# need is a generator that wraps the loader. A dict says which function to apply to which column.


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
# The generator `on_device_batches` is exhausted after one epoch, and has no length. `OnDevice` is
# the same loop as a class, which does three more things:
#
# - It moves nested tensors too, such as those in an object detector's list of dicts.
# - It forwards the loader's attributes, such as `dataset` and `set_epoch`.
# - It copies with `non_blocking=True`, so that Python can continue during the copy (lesson 06).
#
# It also seeds the random numbers of each batch, and restores the generators' states afterwards. So
# the augmentation and the model's randomness, such as dropout, do not affect each other. A batch's
# random numbers depend on three values:
#
# - **The seed.** If you give none, the wrapper takes one from PyTorch when it is created, so
#   `torch.manual_seed` fixes this seed too.
# - **The rank:** the number of this process, when there is one for each GPU (lesson 08). So no two
#   processes use the same random numbers.
# - **The position:** how many batches came before. Lesson 15 uses this to resume after a stop.

# %% tags=["recipe"]
import torch

import feedlab
from feedlab import recipes
from feedlab.recipes import OnDevice

my_device = "cuda" if torch.cuda.is_available() else "cpu"
my_loader = recipes.batch_loader(feedlab.load("galaxies")["train"], 32)  # or your own loader
my_transforms = {
    "image": lambda images: recipes.flips(recipes.random_crop(images.permute(0, 3, 1, 2), 96)),
    "spectrum": lambda spectra: recipes.add_noise(spectra, 0.2),
}
my_batch = next(iter(OnDevice(my_loader, my_device, my_transforms)))
{name: (tuple(values.shape), str(values.device)) for name, values in my_batch.items()}


# %% [markdown]
# For evaluation, wrap the test loader with only the steps that are not random. The crop stays,
# because the model needs that size.

# %%
test_loader = OnDevice(batch_loader(galaxies["test"], 32), lab.device, {"image": centre})

# %%
quiz("07-seed")


# %% tags=["same-draws"]
def same(first, second):
    return all(torch.equal(a["image"], b["image"]) for a, b in zip(first, second))


one, other = (OnDevice(batch_loader(train, 32), lab.device, job_b, seed=7) for _ in range(2))
print("two wrappers, one seed: ", same(one, other))
print("one wrapper, two epochs:", same(list(one), list(one)))
print("evaluation, two epochs: ", same(list(test_loader), list(test_loader)))

# %% [markdown]
# The model and the training loop now contain no augmentation, and do not move batches. This small
# model predicts the redshift from the image. To show that it learns, its error must be lower than
# that of a baseline which always predicts the mean redshift.


# %%
def new_model():
    torch.manual_seed(0)
    features = nn.Sequential(nn.Conv2d(3, 16, 8, stride=8), nn.ReLU(), nn.AdaptiveAvgPool2d(3))
    return nn.Sequential(features, nn.Flatten(), nn.Linear(144, 1), nn.Flatten(0)).to(lab.device)


constant = torch.tensor(galaxies["test"]["redshift"][:]) - stored["redshift"].mean()

# %% tags=["baseline"]
model = new_model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
train_loader = OnDevice(batch_loader(train, 32, shuffle=True), lab.device, job_a)
print(f"baseline: mean test error {constant.abs().mean():.3f}")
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
# The same wrapper works for audio. **SpecAugment** masks (blanks out) a band of frequencies and an
# interval of time in each spectrogram (lesson 03). torchaudio has it in two forms, with opposite
# defaults:
#
# - The single steps, `FrequencyMasking` and `TimeMasking`, behave like torchvision's transforms:
#   the whole batch gets the same mask. Pass `iid_masks=True` for an independent mask per sample.
# - The class `SpecAugment` does both steps, and there `iid_masks=True` is the default. It fills the
#   masked areas with the batch's mean, unless you ask for zeros.

# %%
independent = {"iid_masks": True}
maskings = {
    "single steps": [FrequencyMasking(20), TimeMasking(40)],
    "iid_masks=True": [FrequencyMasking(20, **independent), TimeMasking(40, **independent)],
    "SpecAugment": [SpecAugment(1, 40, 1, 20, zero_masking=True)],  # 1 in time, 1 in frequency
}

# %% [markdown]
# Each method gets four copies of one clip. The spectrogram is computed on the device too.

# %%
clip = feedlab.read_audio(feedlab.load("speech")["train"][0]["audio"])
log_mel = nn.Sequential(MelSpectrogram(16_000, n_mels=64), v2.Lambda(torch.log1p)).to(lab.device)


def spec_augment(masks):
    batches = [{"audio": clip.repeat(4, 1, 1)}]  # as (N, 1, samples)
    (batch,) = OnDevice(batches, lab.device, {"audio": nn.Sequential(log_mel, *masks)}, seed=2)
    return batch["audio"][:, 0].cpu()


# %% tags=["masks"]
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
# These clips all have one length, and are spectrograms already. For waveforms, or for clips that
# are padded, masks need more care: see lesson 17.
#
# ### Send bytes, not floats
#
# Every batch has to be copied from the CPU's memory to the GPU's. Decoded images have the dtype
# `uint8`, which takes a quarter of the bytes of `float32`. So send them as `uint8`, and convert them
# in the wrapper.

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
# On the device too, keep `uint8` for as long as you can. The recipes of lessons 04 to 06 yield
# `uint8` in a column called `pixels`. Crops and flips only move values, so they work on any dtype.
#
# If you convert to floats first, each crop or flip has four times as many bytes to move, and
# allocates a new tensor of that size. On a CPU, this can take longer than decoding the JPEGs.


# %%
def floats_first(pixels):
    return flips(random_crop(pixels / 255, 128))


def floats_last(pixels):
    return flips(random_crop(pixels, 128)) / 255


def augmented_by(transform):
    (batch,) = OnDevice([{"pixels": as_bytes}], lab.device, {"pixels": transform}, seed=0)
    return batch["pixels"]


# %% tags=["same-values"]
print("the same values:", augmented_by(floats_first).equal(augmented_by(floats_last)))
orders = {"floats first": floats_first, "floats last": floats_last}
timings(compare({n: lambda f=f: augmented_by(f) for n, f in orders.items()}), per="batch")

# %% [markdown]
# If you train on a CPU, pass the random steps as the `transform` argument of lesson 04's or 06's
# recipe, which calls it for each sample. Leave only the conversion to floats to `OnDevice`.
#
# ## What to remember
#
# - `set_transform` runs on the CPU, in the process that reads the rows.
# - torchvision's transforms choose their random parameters once per call. By default, so do some of
#   torchaudio's. Test with copies of one sample: the results should differ.
# - Make N random numbers on the batch's device, and broadcast them. On a GPU, never use them in a
#   Python `if`.
# - Augmenting whole batches is faster on a GPU. On a CPU, a call per sample is often faster.
# - Crop and flip while the pixels are `uint8`, and convert to floats last.
# - Wrap the loader. Give the evaluation loader only the steps that are not random.
#
# **When this does not hold.** Samples must have one size before they can be batched, so decoding
# and the first resize stay in the loader. And if your GPU is already the bottleneck while your CPUs
# are idle, augmenting on the GPU makes training slower. Find the ceiling first, as in lesson 00.
#
# **Read more:** torchvision on
# [transforms](https://docs.pytorch.org/vision/stable/transforms.html), torchaudio on
# [transforms](https://docs.pytorch.org/audio/stable/transforms.html), and PyTorch on
# [broadcasting](https://docs.pytorch.org/docs/stable/notes/broadcasting.html).
#
# **Next:** [08 · Who gets which sample?](08_sharding.ipynb)
