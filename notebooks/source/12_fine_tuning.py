# %% [markdown]
# # 12 · How do I feed a real fine-tune?
#
# To **fine-tune** is to continue training all of a pretrained model on your own data. The images
# are augmented at random in every epoch, so the results cannot be stored. We start from the usual
# pipeline, remove its waste, and add what a real run needs.
#
# After this lesson you can:
#
# - decode no more of a JPEG than its random crop needs, and test that the crops are the same;
# - use RandAugment, MixUp, CutMix and a balanced sampler;
# - evaluate as a checkpoint expects.
#
# **About 50 minutes**, and 10 more for "Going further". It builds on lessons 02, 06, 07 and 08, and
# downloads a model of 47 MB.

# %%
import copy
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from IPython.display import display
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy, one_hot
from torch.utils.data import DataLoader, Dataset, Subset, WeightedRandomSampler, random_split
from torchvision import models, transforms
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

import feedlab
from feedlab import check, compare, quiz, show_images, stage_costs, stage_viewer, timings
from feedlab.recipes import as_tensor, train_and_validation

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["sample", "decode", "transform", "augment"])

# %% [markdown]
# We train on up to 256 images, and evaluate on up to 64. If you use your own, check the classes in
# this report.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %% tags=["files"]
train_split, test_split = train_and_validation(splits)  # holds out a fifth, if there is one split
names = train_split.features["label"].names
files, labels = feedlab.files_and_labels(train_split, lab.scratch, most=256)
test_files, test_labels = feedlab.files_and_labels(test_split, lab.scratch, most=64)
print(f"{len(files)} files to train on, and {len(test_files)} to evaluate on")

# %% [markdown]
# ## The stock pipeline
#
# Our baseline, "stock", is PyTorch's ImageNet example. `RandomResizedCrop` picks a box with 8% to
# 100% of the image's area, and an aspect ratio from 3:4 to 4:3. It stretches that box to a square.
#
# Move the `draw` slider for new random parameters. The last image looks wrong only because the
# figure clips values outside 0 to 1.

# %% tags=["stock-stages"]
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
# The cost of each stage depends on the image's size. So we also make a mosaic of 12 megapixels, as
# large as a photograph from a phone.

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
# There are two kinds of waste:
#
# - `decode` produces every pixel, but `crop and resize` keeps few of them if the image is large.
# - The last two stages work on floats of four bytes, one image at a time, on the CPU.
#
# Here is a better order:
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
# The box depends only on the image's width and height. `Image.open` reads those from the file's
# header, so we can choose the box before we decode.
#
# torchvision tries random areas and ratios until the box fits, and then places it uniformly. Our
# copy of that rule takes a random generator, `rng`, because threads will need their own.


# %%
from feedlab.recipes.crops import choose_crop  # shown  # isort: skip

# %% [markdown]
# Is it the same rule? We plot the cumulative distributions of 5,000 boxes from each function.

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

# %% tags=["boxes"]
figure, plots = plt.subplots(1, 3, figsize=(8, 2.6), sharey=True, layout="constrained")
for (method, edges), style in zip(boxes.items(), ["-", "--"]):
    w, h = (edges[:, 2:] - edges[:, :2]).T
    measures = {
        "share of area": w * h / (500 * 375),
        "width / height": w / h,
        "left edge": edges[:, 0],
    }
    print(f"{method}:", ", ".join(f"mean {k} {v.mean():.2f}" for k, v in measures.items()))
    for plot, (measure, values) in zip(plots, measures.items()):
        plot.ecdf(values, linestyle=style, linewidth=2, label=method)
        plot.set_xlabel(measure)
plots[0].set_ylabel("cumulative share of boxes")
plots[0].legend()
plt.show()

# %% [markdown]
# The curves match, apart from random noise.
#
# ## Decode no more than the crop needs
#
# A JPEG can be decoded faster at 1/2, 1/4 or 1/8 of its width and height. Pillow's `draft` picks
# the smallest of these that is at least the size that you ask for (lesson 06).

# %%
quiz("12-draft")

# %% [markdown]
# It is the *box* that must keep 224 pixels in width and height, and `draft` knows only the whole
# image. Here is one photograph with one box, decoded at three sizes.

# %%
feedlab.diagram("draft")

# %% [markdown]
# So we ask `draft` for the size that the *image* has when the box is just large enough:
#
# 1. The photograph has 4,000 × 3,000 pixels, and the box has 1,000 × 1,000.
# 2. The box may shrink to 224 / 1,000 of its sides. The image then has 896 × 672, so we ask for that.
# 3. At 1/8 the image would have 500 × 375, which is too small. `draft` picks 1/4: 1,000 × 750.
# 4. We divide the box's edges by 4 as well. It now has 250 × 250 pixels, and the decoder has made
#    one pixel where the stock pipeline makes 16.
#
# In the code, step 2 is `enough`. `draft` returns a mode and the image's new bounds, from which
# step 4 scales the box.
#
# The last line uses the decoder that all the recipes share (lesson 02). `eight_bits` deals with
# palettes, transparency and 16-bit values. `upright` turns the crop if the camera was held sideways,
# which the stock pipeline does not.


# %%
from feedlab.recipes.crops import decode_crop  # shown  # isort: skip

# %% [markdown]
# We resize only the crop, and keep the dtype `uint8`, for which PyTorch has fast code. With
# `antialias=True`, its interpolation matches Pillow's.

# %%
from feedlab.recipes.crops import to_square  # shown  # isort: skip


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
    too_early = to_square(as_tensor(image.crop([edge // 8 for edge in small_box])), 224)
three_crops = [stock_crop(large, small_box), our_crop(large, small_box), too_early]
show_images(three_crops, ["stock", "draft for the box", "draft for the whole image"])

# %% [markdown]
# The third crop has lost its finest detail. The first two look the same, so we subtract them, for
# many boxes. The unit is a **level**: one of the 255 steps from black to white.


# %%
def gap(file, rng):
    with Image.open(file) as image:
        full_size, box = image.size, choose_crop(*image.size, rng)
        pixels = to_square(decode_crop(image, box, 224), 224)
        decoded = "at full size" if image.size == full_size else "smaller"
    return decoded, (stock_crop(file, box).float() - pixels).abs()


# %% tags=["gaps"]
box_rng = random.Random(0)
gaps = [gap(file, box_rng) for some in samples.values() for file in some]
for kind in sorted({decoded for decoded, _ in gaps}):
    levels = torch.stack([levels for decoded, levels in gaps if decoded == kind])
    print(f"{len(levels):2} decoded {kind}: mean {levels.mean():.2f}, largest {levels.max():.0f}")

# %% [markdown]
# - **Decoded at full size**, values differ only by rounding: at most 2 levels.
# - **Decoded smaller**, the box can move by half a pixel of the result, and the decoder uses its
#   own interpolation. Values at sharp edges can differ greatly, but on photographs the mean stays
#   within a few levels.
#
# ### Exercise 1: how much smaller?
#
# *5 minutes · easy*
#
# `box` is `(left, top, right, bottom)`. Return the largest of 1, 2, 4 and 8 by which the box can be
# divided, and still be at least `size` wide and `size` high. If it is already too small, return 1.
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
# ## Convert to floats on the device
#
# Converting and normalising are the same for every image, so the device can do them for a whole
# batch (lesson 07). The loader keeps three stages.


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
stage_costs({k: {name: costs(both[name], some) for name in both} for k, some in samples.items()})

# %% [markdown]
# `draft` helps only with JPEGs whose box is at least 448 pixels wide and high, so the speed-up is
# greatest on large images. The chart omits our conversion to floats. A GPU does that quickly, but
# without one it still costs CPU time.
#
# ## RandAugment belongs in the loader
#
# **RandAugment** applies two operations, picked at random from 14, such as a rotation or a change
# of contrast. The label does not change.
#
# torchvision picks once per call, so a whole batch would get the same two operations. Call it for
# each sample, after the resize, when few pixels are left.

# %% tags=["augmented-stages"]
augmented = {**ours, "RandAugment": v2.RandAugment()}
stage_viewer(augmented, files)

# %%
stage_costs({"our files": {"ours": costs(augmented, samples["our files"])}})

# %% [markdown]
# Compare RandAugment's bar with the others: you may need more workers.
#
# ## MixUp and CutMix belong on the device
#
# **MixUp** blends each image with another. **CutMix** pastes in a box from another. torchvision
# uses the previous image in the batch, so both need a shuffled batch.

# %%
quiz("12-labels")

# %% tags=["mixes"]
one_of_each = [labels.index(label) for label in sorted(set(labels))][:4]
torch.manual_seed(0)
few = torch.stack([transforms.Compose(list(stock.values())[:4])(files[n]) for n in one_of_each])
mixes = [v2.MixUp(num_classes=len(names)), v2.CutMix(num_classes=len(names))]
mixed = [mix(few, torch.tensor(labels)[one_of_each]) for mix in mixes]
print("labels:", (len(few),), "→", tuple(mixed[0][1].shape), mixed[0][1].dtype)

# %% tags=["soft-labels"]
rows = [row for _, soft in mixed for row in soft]
titles = [" + ".join(f"{p:.0%} {name}" for p, name in zip(row, names) if p) for row in rows]
show_images([image for images, _ in mixed for image in images], titles, columns=len(few))

# %% [markdown]
# The top row is MixUp, and the bottom row is CutMix. MixUp needs floats, so both run after
# normalising.
#
# Each label has become a **soft label**: a probability for every class. `cross_entropy` accepts
# soft labels, but accuracy needs class numbers. Measure it on held-out images, which are never
# mixed.
#
# ### Exercise 2: CutMix and its labels
#
# *12 minutes · medium*
#
# `slow_cut_mix` is the specification. Write `cut_mix`, which returns the same two tensors with no
# loop over the samples. Do not change the input tensors.
#
# <details><summary>Hint 1</summary>
#
# `tensor.roll(1, dims=0)` moves each sample one place later, and the last one to the front.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `one_hot(labels, classes)` has a row for each sample. Mix it with a rolled copy.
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
# With **class imbalance**, a model learns to ignore the rare classes. `WeightedRandomSampler`
# replaces `shuffle=True`, and takes a weight for each *file*, not for each class. With a weight of
# 1 / (the size of the file's class), every class has the same total.

# %%
quiz("12-unseen")

# %% tags=["sampler"]
torch.manual_seed(0)
class_sizes = Counter(labels)
balanced = WeightedRandomSampler([1 / class_sizes[label] for label in labels], len(labels))
one_epoch = list(balanced)
times_drawn = Counter(labels[index] for index in one_epoch)
for label, count in class_sizes.most_common():
    print(f"{names[label]:20} {count:3} files, drawn {times_drawn[label]:3} times")
print(f"This epoch saw {len(set(one_epoch))} of the {len(labels)} files.")

# %% [markdown]
# The classes are equally probable. But the sampler picks files **with replacement**: an epoch
# misses some files and repeats others, especially from rare classes. Augmentation makes the repeats
# differ. Never evaluate with such a sampler.
#
# ### Exercise 3: any class balance
#
# *7 minutes · easy*
#
# Equal probabilities can repeat a tiny class too often. `labels` is a list of class numbers, and
# `shares[n]` is the probability that class `n` should have. Return a weight for each file. Files of
# one class should be equally likely. A class with no files has a share of 0.
#
# <details><summary>Hint 1</summary>
#
# A class's probability is the sum of its files' weights, divided by the sum of all weights.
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
# Evaluation is not random: it resizes the shorter side, and crops the centre. The stock example
# resizes to 256 and crops 224, which keeps 0.875 of that side.
#
# Checkpoints differ in this fraction (`crop_pct`), in interpolation, and in mean and standard
# deviation, so read these from the checkpoint. Ours is a ResNet-18 from `timm`, which fits
# torchvision's model.

# %% tags=["settings"]
CHECKPOINT = "timm/resnet18.a1_in1k"
feedlab.fetch(CHECKPOINT)
config = json.loads(Path(hf_hub_download(CHECKPOINT, "config.json")).read_text("utf-8"))
settings = config["pretrained_cfg"]
{key: settings[key] for key in ("input_size", "crop_pct", "interpolation", "mean", "std")}


# %%
def evaluation(size, crop_pct=settings["crop_pct"], interpolation=settings["interpolation"]):
    resize = v2.Resize(int(size / crop_pct), v2.InterpolationMode(interpolation))
    return v2.Compose([ImageOps.exif_transpose, resize, v2.CenterCrop(size), v2.PILToTensor()])


alternatives = {
    "this checkpoint": evaluation(224),
    "stock: a tighter crop": evaluation(224, 0.875, "bilinear"),
    "Resize((224, 224)): squashed": v2.Resize((224, 224)),
}
show_images([transform(mosaic) for transform in alternatives.values()], alternatives)

# %% [markdown]
# A mismatch raises no error: the model just sees objects at an unexpected size. A `transformers`
# checkpoint has these settings in its processor (lesson 02).
#
# ### Two subsets, one transform
#
# Training and evaluation need different transforms. People often split one dataset, and then set a
# transform on one part. `Photos` is like torchvision's `ImageFolder`, for a list of files.


# %%
class Photos(Dataset):
    def __init__(self, files, labels, transform):
        self.files, self.labels, self.transform = files, labels, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        pixels = self.transform(pil_loader(self.files[index]))
        return {"pixels": pixels, "labels": self.labels[index]}


# %%
quiz("12-subsets")

# %% tags=["shared-dataset"]
stock_transform = transforms.Compose(list(stock.values())[1:])
training, validation = random_split(Photos(files, labels, stock_transform), [0.8, 0.2])
validation.dataset.transform = evaluation(224)
print("one dataset behind both:", training.dataset is validation.dataset)
print("training is still random:", not torch.equal(training[0]["pixels"], training[0]["pixels"]))

# %% [markdown]
# A `Subset` holds only indices and a reference to the dataset, so training has lost its
# augmentation. Without the assignment, we would evaluate on random crops instead. Split the *lists*
# of files, and make two datasets.
#
# ### Exercise 4: a transform for one subset
#
# *7 minutes · medium*
#
# Return a dataset with the samples of `subset`, in the same order, that uses `transform` in place
# of `subset.dataset.transform`. `subset` itself must behave as before. Its dataset can be of any
# class.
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
# The recipe has a part for each stage of the pipeline:
#
# ```text
# CroppedImages   →   resumable_loader   →   OnDevice                      →   model
# crop, flip,         shuffle or balance,    Normalise: to pixel_values
# RandAugment         shard, seed            Mix: MixUp or CutMix
# ```
#
# - `resumable_loader` is lesson 08's recipe. In one process, it is a `DataLoader` with a seed.
# - `CroppedImages` runs our three functions on threads (lesson 06). Each image gets its own random
#   generator, so a seed reproduces a run, whichever thread finishes first.
# - `EvaluationImages` resizes and crops the centre. It takes the training set's `names`, so that a
#   class has one number in both.
# - `Mix` replaces the column `labels` with `soft_labels`.

# %% tags=["recipe"]
import torch
from torchvision.transforms import v2

import feedlab
from feedlab import recipes

my_device = "cuda" if torch.cuda.is_available() else "cpu"
my_splits = recipes.load_splits(feedlab.sample_path("sky"))  # or your own folder, or a Hub id
my_train, my_test = recipes.train_and_validation(my_splits)
my_crops = recipes.CroppedImages(my_train, size=224, transform=v2.RandAugment())
my_centres = recipes.EvaluationImages(my_test, size=224, names=my_crops.names, crop_pct=0.875)

my_stages = [recipes.Normalise(), recipes.Mix(classes=len(my_crops.names))]
to_train = recipes.OnDevice(recipes.resumable_loader(my_crops, 16), my_device, my_stages)
in_order = recipes.resumable_loader(my_centres, 16, shuffle=False)
to_evaluate = recipes.OnDevice(in_order, my_device, recipes.Normalise())
for my_loader in (to_train, to_evaluate):
    print({name: tuple(values.shape) for name, values in next(iter(my_loader)).items()})

# %% [markdown]
# `cropped_loader` is `CroppedImages` in an ordinary `DataLoader`. We time it on one thread, beside the
# stock pipeline and the simplest quick one: torchvision's `v2` transforms, kept in `uint8`.

# %%
on_bytes = v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
for kind, some in samples.items():
    zeros = [0] * len(some)
    rivals = {
        "stock": DataLoader(Photos(some, zeros, stock_transform), batch_size=8),
        "v2 on uint8": DataLoader(Photos(some, zeros, on_bytes), batch_size=8),
        "cropped_loader": recipes.cropped_loader(some, zeros, threads=1, batch_size=8),
    }
    epochs = {name: lambda loader=loader: list(loader) for name, loader in rivals.items()}
    display(timings(compare(epochs, repeats=3), per=f"{len(some)} images, {kind}"))

# %% [markdown]
# Only the stock pipeline's time includes making floats. On small JPEGs, decoding takes most of the
# time and `draft` rarely applies, so **plain `v2` transforms on `uint8` get most of the gain**. If your
# files are small and tidy, they are all that you need. Choosing the box first pays on large
# photographs.
#
# ## A complete fine-tune
#
# We put the parts together for this lesson's files, with the `balanced` sampler and the checkpoint's
# own `settings`. Without an NVIDIA GPU, we stay on the CPU, even on a Mac, and train on smaller crops
# to save time. Evaluation must use the same size.

# %%
on_cpu = lab.device.type == "cpu"
SIZE, EPOCHS = 128 if on_cpu else 224, 5
options = {} if on_cpu else {"num_workers": min(4, lab.cores), "pin_memory": True}
as_expected = {key: settings[key] for key in ("crop_pct", "interpolation")}


def loaders():
    crops = recipes.CroppedImages(files, labels, SIZE, transform=v2.RandAugment())
    centres = recipes.EvaluationImages(test_files, test_labels, SIZE, names=names, **as_expected)
    train = recipes.resumable_loader(crops, 16, sampler=balanced, **options)
    test = recipes.resumable_loader(centres, 16, shuffle=False, **options)
    normalise = recipes.Normalise(settings["mean"], settings["std"])
    stages = [normalise, recipes.Mix(len(names))]
    return recipes.OnDevice(train, lab.device, stages), recipes.OnDevice(
        test, lab.device, normalise
    )


# %%
def new_model():
    model = models.resnet18()
    model.load_state_dict(load_file(hf_hub_download(CHECKPOINT, "model.safetensors")))
    model.fc = torch.nn.Linear(model.fc.in_features, len(names))  # a new head, for our classes
    return model.to(lab.device)


@torch.no_grad()
def accuracy(model, loader):
    model.eval()
    hits = [model(batch["pixel_values"]).argmax(dim=1) == batch["labels"] for batch in loader]
    return torch.cat(hits).float().mean()


# %% tags=["fine-tune"]
torch.manual_seed(0)
model, (train_loader, test_loader) = new_model(), loaders()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.001)
print(f"always the commonest class: {max(Counter(test_labels).values()) / len(test_labels):.0%}")
for epoch in range(1, EPOCHS + 1):
    model.train()
    for batch in train_loader:
        optimizer.zero_grad()
        cross_entropy(model(batch["pixel_values"]), batch["soft_labels"]).backward()
        optimizer.step()
    print(f"epoch {epoch}: held-out accuracy {accuracy(model, test_loader):.0%}")

# %% [markdown]
# This shows only that the parts work together. Accuracy on so few images is noisy, and strong
# augmentation usually helps only in longer runs. To judge it, compare several random seeds.
#
# A real run also needs a schedule, mixed precision and checkpoints. The script `train_images.py` has
# those, for any `transformers` classifier. In a terminal:
#
# ```sh
# feedlab recipes my_project
# python my_project/train_images.py MY_FOLDER --output my_run
# ```
#
# ## Going further: a cache of decoded images
#
# We cannot store random crops, but we can store decoded images. We shrink each image to a shorter
# side of at most `side`, and write the raw pixels into one file. The aspect ratio stays, so the boxes
# keep their distribution.

# %%
from feedlab.recipes.crop_cache import write_cache  # shown  # noqa: F401  # isort: skip

# %% [markdown]
# `CachedImages` calls this function. For each crop, it then reads only the rows that the box covers.
# We try two sides, on the large image.

# %% tags=["cache"]
cache_folder, ways, once = Path(tempfile.mkdtemp(dir=lab.scratch)), {}, {}
ways["the files"], once["the files"] = recipes.CroppedImages([large] * 8, threads=1), 0
for side in (256, 512):
    name, path, start = f"a cache at {side}", cache_folder / f"{side}.bin", time.perf_counter()
    ways[name] = recipes.CachedImages([large] * 8, path=path, side=side)
    once[name] = time.perf_counter() - start
    print(f"{name}: {path.stat().st_size / 8e3:,.0f} kB for each image")

# %%
reads = compare({name: lambda way=way: list(DataLoader(way, 8)) for name, way in ways.items()})
print(reads)
feedlab.break_even({name: (once[name], reads[name].median) for name in reads})

# %% [markdown]
# A cache saves time, but loses detail: a small box has fewer pixels than the model's input, and must
# be enlarged. Here is one of the smallest boxes.


# %%
def from_cache(side):
    shrunk = ImageOps.cover(mosaic, (side, side))
    its_box = [round(edge * shrunk.width / mosaic.width) for edge in small_box]
    return to_square(as_tensor(shrunk.crop(its_box)), 224)


show_images([our_crop(large, small_box), from_cache(256), from_cache(512)], list(ways))

# %% [markdown]
# How many boxes are enlarged, for each side?

# %% tags=["enlarged"]
shorter_sides = (boxes["choose_crop"][:, 2:] - boxes["choose_crop"][:, :2]).min(axis=1) / 375
for side in (256, 375, 512, 1024):
    enlarged = [f"{(shorter_sides * side < size).mean():4.0%} to {size}" for size in (224, 128)]
    print(f"shorter side {side:4}:", ", ".join(enlarged))

# %% [markdown]
# So the model trains on blurred crops, and is then evaluated on sharp ones. **A small cache costs
# accuracy.** In the course's benchmark (`docs/performance.md`), a side of 256 cost about four points.
# At 512, the loss was too small to measure. So that is the default, for crops of 224.
#
# Twice the side takes four times the disk space. Use a cache when the loader is the bottleneck, and
# you train for more epochs than the break-even point. If your classes differ in fine texture,
# compare the accuracy with and without it.
#
# ## What to remember
#
# - Stay in `uint8`. For large JPEGs, choose the box first, and call `draft` for the box.
# - Test that a faster pipeline has the same distribution of boxes, and the same pixels for one box.
# - RandAugment runs on each sample, in the loader. MixUp and CutMix run on a batch of floats, and
#   make soft labels.
# - A weighted sampler takes a weight for each file, and misses some files in each epoch.
# - Read the evaluation settings from the checkpoint, and give evaluation its own dataset.
#
# **When this does not hold.** If the model is the bottleneck, as it usually is on a CPU, a faster
# loader helps little (lesson 00). `draft` does nothing for PNG or WebP, and little for small JPEGs.
# A small box can miss the object, and a flip turns a left hand into a right one. If that makes your
# labels wrong, raise `scale` or pass `flip=False`.
#
# **Read more:** PyTorch's [ImageNet example](https://github.com/pytorch/examples/tree/main/imagenet),
# torchvision on [transforms](https://docs.pytorch.org/vision/stable/transforms.html), and Pillow on
# [`draft`](https://pillow.readthedocs.io/en/stable/reference/Image.html#PIL.Image.Image.draft).
#
# **Next:** [13 · Where does the time go?](13_profiling.ipynb)
