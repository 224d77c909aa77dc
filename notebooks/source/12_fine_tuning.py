# %% [markdown]
# # 12 · How do I feed a real fine-tune?
#
# To **fine-tune** is to go on training a pretrained model, all of it, on your own data. Its images
# are cropped and changed at random in every epoch, so the work cannot be done once and stored. We
# start from the pipeline that nearly everyone copies, and make it cheap without changing what it
# means. Then we add what a real run needs.
#
# After this lesson you can:
#
# - decode no more of a JPEG than its random crop needs, and prove that the crops are the same;
# - put RandAugment, MixUp, CutMix and a balanced sampler each in its right place;
# - evaluate in the way that a checkpoint expects.
#
# **About 50 minutes**, and 10 more for "Going further". It builds on lessons 02, 06, 07 and 08, and
# downloads a model of 47 MB.

# %%
import copy
import json
import math
import os
import random
import time
from collections import Counter
from pathlib import Path

import datasets
import matplotlib.pyplot as plt
import numpy as np
import torch
from accelerate import Accelerator
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy, interpolate, one_hot
from torch.utils.data import DataLoader, Dataset, Subset, WeightedRandomSampler, random_split
from torchvision import models, transforms
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

import feedlab
from feedlab import check, compare, quiz, show_images, stage_costs, stage_viewer, timings

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %% [markdown]
# If you use your own images, check in this report that the classes are those that you expect.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %% [markdown]
# All that we need is a list of files and a list of class numbers. To keep the lesson quick, we take
# at most 256 images to train on, and 64 to evaluate on: from your validation or test split, or else
# from a random fifth.

# %%
assert splits.report.counts.get("train"), "No classes to train on: see the report above."
names = splits["train"].features["label"].names
labelled = splits.filter(lambda label: label >= 0, input_columns="label").shuffle(seed=0)
held_out = [labelled[name] for name in ("validation", "test") if labelled.get(name)]
parts = {"train": labelled["train"], "test": held_out[0]} if held_out else None
parts = parts or labelled["train"].train_test_split(0.2, seed=0)


# %%
def files_and_labels(split, most):
    rows = parts[split].cast_column("image", datasets.Image(decode=False))[:most]
    for number, image in enumerate(rows["image"]):
        if image["bytes"]:  # it is inside a Parquet file, so give it a file of its own
            image["path"] = lab.scratch / f"{split}-{number}"
            image["path"].write_bytes(image["bytes"])
    return [image["path"] for image in rows["image"]], rows["label"]


files, labels = files_and_labels("train", 256)
test_files, test_labels = files_and_labels("test", 64)
print(f"{len(files)} files to train on, and {len(test_files)} to evaluate on")

# %% [markdown]
# ## The stock pipeline
#
# These are the stages of PyTorch's ImageNet example. `RandomResizedCrop` picks a box with 8% to
# 100% of the image's area, and sides in a ratio from 3:4 to 4:3. It stretches that box to a square.
# Move the `draw` slider to see what different epochs make of one image.

# %%
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's red, green and blue
stock = {
    "decode": pil_loader,
    "crop and resize": transforms.RandomResizedCrop(224),
    "flip": transforms.RandomHorizontalFlip(),
    "to float": transforms.ToTensor(),
    "normalise": transforms.Normalize(MEAN, STD),
}
stage_viewer(stock, files)

# %% [markdown]
# What does each stage cost? That depends on the size of the files, so we also make a large one: a
# mosaic of our images with 12 megapixels, like a photograph from a phone.

# %%
large, mosaic = lab.scratch / "large.jpg", Image.new("RGB", (4000, 3000))
for tile in range(48):
    corner = (tile % 8 * 500, tile // 8 * 500)
    mosaic.paste(ImageOps.fit(pil_loader(files[tile % len(files)]), (500, 500)), corner)
mosaic.save(large, quality=90)
samples = {"our files": files[:64], "12 megapixels": [large] * 8}


# %%
def costs(stages, files):
    """The seconds that each stage takes for an image, on average."""
    seconds = dict.fromkeys(stages, 0.0)
    for value in files:
        for name, stage in stages.items():
            start = time.perf_counter()
            value = stage(value)
            seconds[name] += (time.perf_counter() - start) / len(files)
    return seconds


stage_costs({kind: {"stock": costs(stock, some)} for kind, some in samples.items()})

# %% [markdown]
# There are two kinds of waste here. The first stage decodes every pixel at full size, and the
# second throws most of them away. The last two turn each byte into a float of four bytes, one image
# at a time, on the CPU. Here is a better order:
#
# ```text
# stock   decode it all → choose a box → resize → flip → float → normalise │ copy 602 kB │ model
#
# ours    read the header → choose a box → decode less → resize → flip │ copy 151 kB │ float, ...
#         └──────────────── the loader, an image at a time ────────────┘     the device, by batch
# ```
#
# ## Choose the crop first
#
# The box depends only on the image's width and height. Those are in the file's header, which is all
# that `Image.open` reads. So we can draw the box before we decode. This is torchvision's rule: try
# an area and a ratio until the box fits, and then place it anywhere. We write it out so that it can
# draw from a generator that we hand it, which threads will need.


# %%
def choose_crop(width, height, rng, scale=(0.08, 1.0)):
    """A box (left, top, right, bottom), drawn as RandomResizedCrop draws it."""
    for _ in range(10):
        area, ratio = width * height * rng.uniform(*scale), (4 / 3) ** rng.uniform(-1, 1)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            left, top = rng.randint(0, width - w), rng.randint(0, height - h)
            return left, top, left + w, top + h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - w) // 2, (height - h) // 2  # nothing fitted, so take the centre
    return left, top, left + w, top + h


# %% [markdown]
# Is it really the same rule? One box cannot tell us, but thousands can. We draw 5,000 in each way,
# for an image of 500 × 375.

# %%
torch.manual_seed(0)
blank, rng = Image.new("L", (500, 375)), random.Random(0)
drawn = [
    transforms.RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(5000)
]
boxes = {
    "torchvision": np.array([(left, top, left + w, top + h) for top, left, h, w in drawn]),
    "choose_crop": np.array([choose_crop(500, 375, rng) for _ in range(5000)]),
}

# %%
figure, plots = plt.subplots(1, 3, figsize=(8, 2.6), sharey=True, layout="constrained")
for (way, edges), line in zip(boxes.items(), ["-", "--"]):
    w, h = (edges[:, 2:] - edges[:, :2]).T
    measures = {
        "share of area": w * h / (500 * 375),
        "width / height": w / h,
        "left edge": edges[:, 0],
    }
    print(f"{way}:", ", ".join(f"mean {k} {v.mean():.2f}" for k, v in measures.items()))
    for plot, (measure, values) in zip(plots, measures.items()):
        plot.ecdf(values, linestyle=line, linewidth=2, label=way)
        plot.set_xlabel(measure)
plots[0].set_ylabel("share of boxes up to this")
plots[0].legend()
plt.show()

# %% [markdown]
# The curves lie on top of each other, as far as chance allows.
#
# ## Decode no more than the crop needs
#
# A JPEG can be decoded at 1/2, 1/4 or 1/8 of its width and height, for less work. Pillow's `draft`
# picks the smallest of these that is still at least the size that you ask for (lesson 06).

# %%
quiz("12-draft")

# %% [markdown]
# It is the *box* that must keep 224 pixels each way. If it spans a quarter of the image's width, we
# must ask for a width of 4 × 224. `draft` returns a mode, and the image's outline at the size that
# it chose. We shrink the box to match.
#
# `exif_transpose` turns the crop upright if the camera was held sideways. That is our one
# deliberate change: the stock pipeline leaves such images lying on their side.


# %%
def decode_crop(image, box, size):
    """That box of an image that is not yet decoded, as an upright RGB array."""
    (left, top, right, bottom), (width, height) = box, image.size
    enough = math.ceil(width * size / (right - left)), math.ceil(height * size / (bottom - top))
    if drafted := image.draft("RGB", enough):  # None for other formats than JPEG
        _, (_, _, drafted_width, _) = drafted
        box = [round(edge * drafted_width / width) for edge in box]
    crop = image.crop(box)
    ImageOps.exif_transpose(crop, in_place=True)
    return np.array(crop if crop.mode == "RGB" else crop.convert("RGB"))


# %% [markdown]
# Only the crop is resized, and it stays `uint8`. PyTorch has fast code for that, and with
# `antialias=True` it blends pixels in the way that Pillow does.


# %%
def to_square(crop, size):
    """An array (H, W, 3), stretched to a uint8 tensor (3, size, size)."""
    batch_of_one = torch.from_numpy(crop)[None].permute(0, 3, 1, 2)
    return interpolate(batch_of_one, (size, size), mode="bilinear", antialias=True)[0]


# %%
def stock_crop(file, box):
    crop = pil_loader(file).crop(box).resize((224, 224), Image.Resampling.BILINEAR)
    return v2.functional.pil_to_tensor(ImageOps.exif_transpose(crop))


def our_crop(file, box):
    with Image.open(file) as image:
        return to_square(decode_crop(image, box, 224), 224)


# %%
small_box = (1000, 1000, 2000, 2000)  # about 8% of the mosaic
with Image.open(large) as image:
    image.draft("RGB", (224, 224))  # 1/8, whatever the box
    too_early = to_square(np.array(image.crop([edge // 8 for edge in small_box])), 224)
three_ways = [stock_crop(large, small_box), our_crop(large, small_box), too_early]
show_images(three_ways, ["stock", "draft for the box", "draft for the image: detail is lost"])

# %% [markdown]
# Eyes are not proof. Give both pipelines the same boxes, and subtract. The unit is a **level**: one
# step of the 255 between black and white.


# %%
def gap(file, rng):
    with Image.open(file) as image:
        full_size, box = image.size, choose_crop(*image.size, rng)
        pixels = to_square(decode_crop(image, box, 224), 224)
        decoded = "at full size" if image.size == full_size else "smaller"
    return decoded, (stock_crop(file, box).float() - pixels).abs()


# %%
box_rng = random.Random(0)
gaps = [gap(file, box_rng) for some in samples.values() for file in some]
for kind in sorted({decoded for decoded, _ in gaps}):
    levels = torch.stack([levels for decoded, levels in gaps if decoded == kind])
    print(f"{len(levels):2} decoded {kind}: mean {levels.mean():.2f}, largest {levels.max():.0f}")

# %% [markdown]
# So this is our tolerance. Decoded at full size, no value is more than 2 levels from stock: that is
# rounding. Decoded smaller, the box's edges can move by half a pixel of the result, and the
# decoder blends in its own way. Single values at sharp edges then differ by much more, but on
# photographs the mean stays within a few levels.
#
# ### Exercise 1: how much smaller?
#
# *5 minutes · easy*
#
# `box` is `(left, top, right, bottom)`. Return the largest of 1, 2, 4 and 8 by which it can be divided,
# and still be at least `size` wide and `size` high. If it is too small as it is, return 1.
#
# <details><summary>Hint 1</summary>
#
# The box's shorter side decides.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Go through the factors, and keep those for which `shorter / factor >= size`.
#
# </details>


# %%
def reduction(box, size):
    ### BEGIN SOLUTION
    left, top, right, bottom = box
    shorter = min(right - left, bottom - top)
    return max((factor for factor in (2, 4, 8) if shorter / factor >= size), default=1)
    ### END SOLUTION


# %%
check("12-reduction", reduction)

# %% [markdown]
# ## Leave the floats to the device
#
# Converting and normalising are the same sums for every image, so they can wait until a whole batch
# of bytes is on the device (lesson 07). The loader is left with three stages.


# %%
def decode_a_crop(file):
    with Image.open(file) as image:
        return decode_crop(image, choose_crop(*image.size, random), 224)


ours = {
    "decode and crop": decode_a_crop,
    "resize": lambda crop: to_square(crop, 224),
    "flip": v2.RandomHorizontalFlip(),
}
both = {"stock": stock, "ours": ours}
stage_costs({k: {way: costs(both[way], some) for way in both} for k, some in samples.items()})

# %% [markdown]
# `draft` helps only with JPEGs whose box is at least 448 pixels each way, so its gain grows with
# the files. The floats have been moved, not abolished: a GPU makes them quickly, but without one,
# your CPU still pays for them later.
#
# ## RandAugment belongs in the loader
#
# **RandAugment** applies two operations, picked at random from 14, such as a rotation or a change
# of contrast. torchvision draws once per call, so a call on a batch would give all its samples the
# same two. Call it for each sample, after the resize, when there are few pixels left. It does not
# change the label.

# %%
augmented = {**ours, "RandAugment": v2.RandAugment()}
stage_viewer(augmented, files)

# %%
stage_costs({"our files": {"ours": costs(augmented, samples["our files"])}})

# %% [markdown]
# Look at its bar before you add it to your run: it may call for more workers.
#
# ## MixUp and CutMix belong on the device
#
# **MixUp** blends each image with another. **CutMix** pastes in a box from another. In torchvision
# the other image is the one before it in the batch, so they need a whole batch, and a shuffled one.

# %%
quiz("12-labels")

# %%
one_of_each = [labels.index(label) for label in sorted(set(labels))][:4]
torch.manual_seed(0)
few = torch.stack([transforms.Compose(list(stock.values())[:4])(files[n]) for n in one_of_each])
mixes = [v2.MixUp(num_classes=len(names)), v2.CutMix(num_classes=len(names))]
mixed = [mix(few, torch.tensor(labels)[one_of_each]) for mix in mixes]
print("labels:", (len(few),), "→", tuple(mixed[0][1].shape), mixed[0][1].dtype)

# %%
rows = [row for _, soft in mixed for row in soft]
titles = [" + ".join(f"{p:.0%} {name}" for p, name in zip(row, names) if p) for row in rows]
show_images([image for images, _ in mixed for image in images], titles, columns=len(few))

# %% [markdown]
# The top row is MixUp, and the bottom row CutMix. Each label is now a **soft label**: a share for
# every class. `cross_entropy` accepts those as they are, but an accuracy that compares guesses with
# class numbers does not. Measure accuracy on held-out images, which are never mixed.
#
# MixUp needs floats, so both go on the device, after the normalising.
#
# ### Exercise 2: CutMix and its labels
#
# *12 minutes · medium*
#
# `slow_cut_mix` is the specification. Write `cut_mix`, which returns the same two tensors, with no
# loop over the samples. Leave the tensors that you were given as they are.
#
# <details><summary>Hint 1</summary>
#
# `tensor.roll(1, dims=0)` puts each sample's predecessor in its place, and the last one first.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `one_hot(labels, classes)` has a row for each sample. Blend it with its own roll.
#
# </details>


# %%
def slow_cut_mix(images, labels, box, classes):
    left, top, right, bottom = box
    share = (right - left) * (bottom - top) / (images.shape[2] * images.shape[3])
    pasted, soft = images.clone(), torch.zeros(len(labels), classes)
    for n in range(len(images)):
        pasted[n, :, top:bottom, left:right] = images[n - 1, :, top:bottom, left:right]
        soft[n, labels[n]] += 1 - share
        soft[n, labels[n - 1]] += share
    return pasted, soft


def cut_mix(images, labels, box, classes):
    ### BEGIN SOLUTION
    left, top, right, bottom = box
    share = (right - left) * (bottom - top) / (images.shape[2] * images.shape[3])
    pasted, hard = images.clone(), one_hot(labels, classes).float()
    pasted[..., top:bottom, left:right] = images[..., top:bottom, left:right].roll(1, dims=0)
    return pasted, (1 - share) * hard + share * hard.roll(1, dims=0)
    ### END SOLUTION


# %%
check("12-cutmix", cut_mix)

# %% [markdown]
# ## Balanced sampling
#
# A model that seldom sees a class learns to ignore it. `WeightedRandomSampler` takes the place of
# `shuffle=True`, and wants a weight for each *file*, not for each class. If a file's weight is one
# over the size of its class, the weights of every class add up to 1.

# %%
quiz("12-unseen")

# %%
torch.manual_seed(0)
class_sizes = Counter(labels)
balanced = WeightedRandomSampler([1 / class_sizes[label] for label in labels], len(labels))
one_epoch = list(balanced)
times_drawn = Counter(labels[index] for index in one_epoch)
for label, count in class_sizes.most_common():
    print(f"{names[label]:20} {count:3} files, drawn {times_drawn[label]:3} times")
print(f"This epoch saw {len(set(one_epoch))} of the {len(labels)} files.")

# %% [markdown]
# The classes now have equal chances. The price is that an epoch is only a number of draws: it
# misses some files and repeats others, most of all those of rare classes. Augmentation keeps those
# repeats from being identical. Never evaluate with such a sampler.
#
# ### Exercise 3: any balance that you like
#
# *7 minutes · easy*
#
# Equal chances can be too much for a class of three files. `labels` is a list of class numbers,
# and `shares[n]` is the share of the draws that class `n` should get. Return a weight for each
# file. Files of one class should be equally likely. A class with no files has a share of 0.
#
# <details><summary>Hint 1</summary>
#
# A class's chance is the sum of its files' weights, over the sum of all the weights.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Divide each class's share among its files. `Counter(labels)` counts them.
#
# </details>


# %%
def weights_for(labels, shares):
    ### BEGIN SOLUTION
    counts = Counter(labels)
    return [shares[label] / counts[label] for label in labels]
    ### END SOLUTION


# %%
check("12-weights", weights_for)

# %% [markdown]
# ## Evaluate as the checkpoint expects
#
# Evaluation draws nothing: it resizes the shorter side, and cuts out the centre. The stock example
# resizes to 256 and cuts 224, which keeps 0.875 of that side. But checkpoints differ in this share,
# `crop_pct`, in their interpolation, and in their mean and standard deviation. So read them from
# the checkpoint. We will use a ResNet-18 from the `timm` library, which fits torchvision's model.

# %%
CHECKPOINT = "timm/resnet18.a1_in1k"
feedlab.fetch(CHECKPOINT)
config = json.loads(Path(hf_hub_download(CHECKPOINT, "config.json")).read_text("utf-8"))
settings = config["pretrained_cfg"]
{key: settings[key] for key in ("input_size", "crop_pct", "interpolation", "mean", "std")}


# %%
def evaluation(size, crop_pct=settings["crop_pct"], interpolation=settings["interpolation"]):
    resize = v2.Resize(int(size / crop_pct), v2.InterpolationMode(interpolation))
    return v2.Compose([ImageOps.exif_transpose, resize, v2.CenterCrop(size), v2.PILToTensor()])


habits = {
    "this checkpoint": evaluation(224),
    "the stock example: closer in": evaluation(224, 0.875, "bilinear"),
    "Resize((224, 224)): squashed": v2.Resize((224, 224)),
}
show_images([transform(mosaic) for transform in habits.values()], habits)

# %% [markdown]
# No error tells you of a mismatch: the model just sees things at another size than it was tuned
# for. A `transformers` checkpoint has these settings in its processor (lesson 02).
#
# ### Two subsets, one transform
#
# Training and evaluation need different transforms. `Photos` is what torchvision's `ImageFolder`
# is, for a list of files. It is common to split such a dataset, and then set a transform on a part.


# %%
class Photos(Dataset):
    def __init__(self, files, labels, transform):
        self.files, self.labels, self.transform = files, labels, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        pixels = self.transform(pil_loader(self.files[index]))
        return {"pixels": pixels, "label": self.labels[index]}


# %%
quiz("12-subsets")

# %%
stock_transform = transforms.Compose(list(stock.values())[1:])
training, validation = random_split(Photos(files, labels, stock_transform), [0.8, 0.2])
validation.dataset.transform = evaluation(224)
print("one dataset behind both:", training.dataset is validation.dataset)
print("training is still random:", not torch.equal(training[0]["pixels"], training[0]["pixels"]))

# %% [markdown]
# A `Subset` is only a list of indices and a reference to the dataset. We have switched off the
# augmentation for training too. Had we set no transform, the fault would be the opposite: we would
# evaluate on random crops. Split the *lists*, as we did at the start, and make two datasets.
#
# ### Exercise 4: a transform for one subset
#
# *7 minutes · medium*
#
# Sometimes you are handed the subsets. Return a dataset with the samples of `subset`, in the same
# order, that uses `transform` in place of `subset.dataset.transform`. The subset that you were
# given must go on as before. The dataset behind it can be of any class.
#
# <details><summary>Hint 1</summary>
#
# You need a second dataset object. `copy.copy` makes one that shares the first one's lists.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Set the transform on the copy, and make a `Subset` of that with `subset.indices`.
#
# </details>


# %%
def with_own_transform(subset, transform):
    ### BEGIN SOLUTION
    dataset = copy.copy(subset.dataset)
    dataset.transform = transform
    return Subset(dataset, subset.indices)
    ### END SOLUTION


# %%
check("12-own-transform", with_own_transform)

# %% [markdown]
# ## The recipe
#
# It begins with our three functions, unchanged. The rest decodes a batch on threads, as in lesson
# 06. Each image gets a generator of its own, seeded from PyTorch's, so `torch.manual_seed` repeats
# a run whichever thread finishes first. It is a module, so that spawned workers can import it.
#
# Two names need a word. If a dataset has `__getitems__`, the `DataLoader` hands it a whole batch of
# indices, which we share among the threads. And `channels_last` stacks the images as they lie in
# memory, with each pixel's three values together. That saves reordering them, and changes neither
# their shape nor their values.

# %% tags=["recipe"]
# %%writefile "{lab.scratch}/cropping.py"
import math
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader, Dataset, default_collate


def choose_crop(width, height, rng, scale=(0.08, 1.0)):
    """A box (left, top, right, bottom), drawn as RandomResizedCrop draws it."""
    for _ in range(10):
        area, ratio = width * height * rng.uniform(*scale), (4 / 3) ** rng.uniform(-1, 1)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            left, top = rng.randint(0, width - w), rng.randint(0, height - h)
            return left, top, left + w, top + h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - w) // 2, (height - h) // 2  # nothing fitted, so take the centre
    return left, top, left + w, top + h


def decode_crop(image, box, size):
    """That box of an image that is not yet decoded, as an upright RGB array."""
    (left, top, right, bottom), (width, height) = box, image.size
    enough = math.ceil(width * size / (right - left)), math.ceil(height * size / (bottom - top))
    if drafted := image.draft("RGB", enough):  # None for other formats than JPEG
        _, (_, _, drafted_width, _) = drafted
        box = [round(edge * drafted_width / width) for edge in box]
    crop = image.crop(box)
    ImageOps.exif_transpose(crop, in_place=True)
    return np.array(crop if crop.mode == "RGB" else crop.convert("RGB"))


def to_square(crop, size):
    """An array (H, W, 3), stretched to a uint8 tensor (3, size, size)."""
    batch_of_one = torch.from_numpy(crop)[None].permute(0, 3, 1, 2)
    return interpolate(batch_of_one, (size, size), mode="bilinear", antialias=True)[0]


class CroppedImages(Dataset):
    def __init__(self, files, labels, size=224, threads=4, *, transform=None, scale=(0.08, 1.0)):
        if len(files) != len(labels):
            raise ValueError(f"There are {len(files)} files, but {len(labels)} labels.")
        self.files, self.labels = files, torch.as_tensor(labels)
        self.size, self.threads, self.transform, self.scale = size, threads, transform, scale

    def __len__(self):
        return len(self.files)

    def read(self, index, seed):
        rng = random.Random(seed)  # threads run in any order, so they cannot share a generator
        try:
            with Image.open(self.files[index]) as image:
                if image.mode.startswith(("I", "F")):  # convert("RGB") would clip its values
                    raise OSError("it has more than 8 bits a pixel, so scale it to 8 first")
                crop = decode_crop(image, choose_crop(*image.size, rng, self.scale), self.size)
        except OSError as error:
            raise OSError(f"Cannot use {self.files[index]}: {error}") from error
        pixels = to_square(crop, self.size)
        return pixels.flip(-1) if rng.random() < 0.5 else pixels

    def __getitems__(self, indices):
        seed = torch.randint(2**62, ()).item() + int(os.getenv("RANK", "0"))
        with torch.random.fork_rng(devices=[]), ThreadPoolExecutor(self.threads) as pool:
            torch.default_generator.manual_seed(seed)  # ranks differ, even if seeded alike
            seeds = torch.randint(2**62, (len(indices),)).tolist()
            images = list(pool.map(self.read, indices, seeds))
            if self.transform:  # not on the threads, since it draws from torch's generator
                images = [self.transform(pixels) for pixels in images]
        return [{"pixels": p, "label": self.labels[i]} for p, i in zip(images, indices)]

    def __getitem__(self, index):
        return self.__getitems__([index])[0]


def channels_last(samples):
    """Collates, and leaves each pixel's three values side by side in memory, as decoded."""
    batch = default_collate([{**s, "pixels": s["pixels"].permute(1, 2, 0)} for s in samples])
    return {**batch, "pixels": batch["pixels"].permute(0, 3, 1, 2)}


def cropped_loader(
    files, labels, size=224, threads=4, *, transform=None, scale=(0.08, 1.0), **options
):
    """Training batches {"pixels": uint8 (N, 3, size, size), "label"}: a random crop, and a flip.

    A crop covers `scale` of the area, with sides from 3:4 to 4:3, and is stretched to a square.
    `transform` then gets each sample, as uint8 (3, size, size). `options` go to the DataLoader.
    """
    images = CroppedImages(files, labels, size, threads, transform=transform, scale=scale)
    return DataLoader(images, **{"collate_fn": channels_last, **options})


# %%
from cropping import channels_last, cropped_loader

normalise = v2.Compose(
    [v2.ToDtype(torch.float32, scale=True), v2.Normalize(settings["mean"], settings["std"])]
)
plain = DataLoader(Photos(files[:64], labels[:64], stock_transform), batch_size=16)
cropped = cropped_loader(files[:64], labels[:64], threads=1, batch_size=16)
epochs = {
    "stock": lambda: [batch["pixels"].to(lab.device) for batch in plain],
    "the recipe, on one thread": lambda: [batch["pixels"].to(lab.device) for batch in cropped],
    f"and floats ({lab.device})": lambda: [normalise(b["pixels"].to(lab.device)) for b in cropped],
}
timings(compare(epochs), per=f"{len(plain.dataset)} images")

# %% [markdown]
# ## A complete fine-tune
#
# The device's part of the work goes into `OnDevice`. This is lesson 07's recipe, word for word.

# %%
# %%writefile "{lab.scratch}/on_device.py"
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
# Everything now has its place:
#
# ```text
# sampler → cropped_loader → accelerator.prepare → OnDevice → model
# balance   crop, flip,      a share of the        normalise,
#           RandAugment      batches for each rank MixUp or CutMix
# ```
#
# The sampler is `balanced` and the two mixes are `mixes`, from the sections above.
# Prepare first, and then wrap: `prepare` can shard a `DataLoader`, but not a wrapper (lesson 08).
# Without an NVIDIA GPU we stay on the CPU, also on a Mac, and train on smaller crops to save time.
# Evaluation must then use that size too.

# %%
from on_device import OnDevice

on_cpu = not torch.cuda.is_available()
SIZE, EPOCHS = 128 if on_cpu else 224, 5
for_a_gpu = {"num_workers": min(4, lab.cores), "persistent_workers": True, "pin_memory": True}
options = {"batch_size": 16, "sampler": balanced, **({} if on_cpu else for_a_gpu)}


def loaders(accelerator):
    train = cropped_loader(files, labels, SIZE, transform=v2.RandAugment(), **options)
    test = DataLoader(Photos(test_files, test_labels, evaluation(SIZE)), batch_size=16)
    train, test = accelerator.prepare(train, test)
    steps = {"pixels": normalise, ("pixels", "label"): v2.RandomChoice(mixes)}
    device = accelerator.device
    return OnDevice(train, device, steps), OnDevice(test, device, {"pixels": normalise})


# %%
def new_model():
    model = models.resnet18()
    model.load_state_dict(load_file(hf_hub_download(CHECKPOINT, "model.safetensors")))
    model.fc = torch.nn.Linear(model.fc.in_features, len(names))  # a new head, for our classes
    return model


@torch.no_grad()
def accuracy(model, loader, accelerator):
    model.eval()
    hits = (model(batch["pixels"]).argmax(dim=1) == batch["label"] for batch in loader)
    return torch.cat([accelerator.gather_for_metrics(some) for some in hits]).float().mean()


# %%
torch.manual_seed(0)
accelerator, model = Accelerator(cpu=on_cpu), new_model()
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=0.001))
train_loader, test_loader = loaders(accelerator)
print(f"always the commonest class: {max(Counter(test_labels).values()) / len(test_labels):.0%}")
for epoch in range(1, EPOCHS + 1):
    model.train()
    for batch in train_loader:
        optimizer.zero_grad()
        accelerator.backward(cross_entropy(model(batch["pixels"]), batch["label"]))
        optimizer.step()
    print(f"epoch {epoch}: held-out accuracy {accuracy(model, test_loader, accelerator):.0%}")

# %% [markdown]
# That shows that the parts fit, and no more. With so few held-out images the accuracy jumps about,
# and strong augmentation tends to pay only in longer runs. To judge one, compare several seeds.
#
# ## Going further: a cache at 256 pixels
#
# Random crops cannot be stored, but decoding can. We shrink each image until its shorter side is
# 256, keep its shape, and write the raw pixels into one file. The boxes are shares of an image, so
# their distribution stays as it was.


# %%
def write_cache(files, path, side=256):
    """Writes the pixels end to end. Returns the start, height and width of each image."""
    places = []
    with Path(path).open("wb") as cache:
        for file in files:
            with Image.open(file) as image:
                image.draft("RGB", (side, side))
                upright = ImageOps.exif_transpose(image).convert("RGB")
            small = ImageOps.cover(upright, (side, side)) if min(upright.size) > side else upright
            places.append((cache.tell(), small.height, small.width))
            cache.write(small.tobytes())
    return np.array(places)


# %%
class CachedImages(Dataset):
    def __init__(self, path, places, labels, size=224, *, transform=None):
        self.path, self.places, self.labels = path, places, torch.as_tensor(labels)
        self.size, self.transform = size, transform

    def __len__(self):
        return len(self.places)

    def __getitem__(self, index):
        rng = random.Random(torch.randint(2**62, ()).item() + int(os.getenv("RANK", "0")))
        start, height, width = self.places[index].tolist()
        left, top, right, bottom = choose_crop(width, height, rng)
        lines = np.empty((bottom - top, width, 3), np.uint8)
        with Path(self.path).open("rb") as cache:  # read only the lines that the crop covers
            cache.seek(start + top * width * 3)
            cache.readinto(lines)
        pixels = to_square(lines[:, left:right].copy(), self.size)
        pixels = pixels.flip(-1) if rng.random() < 0.5 else pixels
        pixels = self.transform(pixels) if self.transform else pixels
        return {"pixels": pixels, "label": self.labels[index]}


# %%
cache_file, start = lab.scratch / "cache.bin", time.perf_counter()
places = write_cache(files[:64], cache_file)
once = time.perf_counter() - start
cached = DataLoader(CachedImages(cache_file, places, labels[:64]), 16, collate_fn=channels_last)
before = sum(map(os.path.getsize, files[:64]))
print(f"the files: {before / 1e6:.1f} MB · the cache: {cache_file.stat().st_size / 1e6:.1f} MB")

# %%
race = compare({"from the files": lambda: list(cropped), "from the cache": lambda: list(cached)})
print(race)
costs_once = {"from the files": 0, "from the cache": once}
feedlab.break_even({way: (costs_once[way], race[way].median) for way in race})

# %% [markdown]
# That was the gain. The loss is detail: a small box of a small image has fewer pixels than the
# model is given, and has to be enlarged. Here is one box of the mosaic, from the file and from 256
# pixels.

# %%
shrunk = ImageOps.cover(mosaic, (256, 256))
its_box = [round(edge * shrunk.width / mosaic.width) for edge in small_box]
from_cache = to_square(np.array(shrunk.crop(its_box)), 224)
show_images([our_crop(large, small_box), from_cache], ["from the file", "from the cache"])

# %% [markdown]
# That is one of the smallest boxes. How many are enlarged, for an image of each size?

# %%
shorter_sides = (boxes["choose_crop"][:, 2:] - boxes["choose_crop"][:, :2]).min(axis=1) / 375
for side in (256, 375, 512, 1024):
    enlarged = [f"{(shorter_sides * side < size).mean():4.0%} to {size}" for size in (224, 128)]
    print(f"shorter side {side:4}:", ", ".join(enlarged))

# %% [markdown]
# So the cache is a different pipeline, not just a faster one. It is worth its loss when the model
# waits for the loader, you train for more epochs than the break-even, and your classes differ in
# shape or colour, not in fine texture. It costs less if you train on small crops, and nothing if
# your images are small already. A larger `side` loses less, but twice the side is four times the
# disk space. If you evaluate on the original files, you will see what the loss does to accuracy.
#
# ## What to remember
#
# - Choose the box from the header, `draft` for the box, resize only the crop, and stay in `uint8`.
# - Prove that a faster pipeline is the same: in its draws, and in its pixels for one draw.
# - RandAugment is for each sample, in the loader. MixUp and CutMix are for a batch of floats, and
#   make the labels soft.
# - A weighted sampler takes a weight for each file, and its epoch misses some.
# - Read the evaluation settings from the checkpoint, and give evaluation a dataset of its own.
#
# **When this does not hold.** If the model is the slow part, as it usually is on a CPU, a faster
# loader gains little: find the ceiling first (lesson 00). `draft` does nothing for PNG or WebP. And
# a box of 8% can miss a small object, as a flip can turn a left hand into a right one. Raise
# `scale`, or take the flip out, if your labels would not survive.
#
# **Read more:** PyTorch's [ImageNet example](https://github.com/pytorch/examples/tree/main/imagenet),
# torchvision on [transforms](https://docs.pytorch.org/vision/stable/transforms.html), and Pillow on
# [`draft`](https://pillow.readthedocs.io/en/stable/reference/Image.html#PIL.Image.Image.draft).
#
# **Next:** [13 · Where does the time go?](13_profiling.ipynb)
