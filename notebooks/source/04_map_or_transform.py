# %% [markdown]
# # 04 · Convert once, or on every batch?
#
# Images are stored compressed, and a model needs numbers. You can convert each image every time
# that it is read, or convert them all once and store the result.
#
# A common piece of advice says: "Convert once, to the type `Array2D`, because an array type makes
# reading fast. Then clean up with a second `map`." We call this the **two-map method**. It works,
# but not for the reason given. We will find the real reason, and use it to read much faster.
#
# After this lesson you can:
#
# - choose between `with_transform` and `map` from measurements;
# - read a dataset's `features` to see what a `map` really stored;
# - read a whole batch in one operation, without overhead for each row.
#
# **About 45 minutes**, and 10 more for "Going further". It builds on lessons 00 and 01.

# %%
import time
import uuid
import warnings

import numpy as np
import torch
from datasets import Array2D, Array3D, Features, List, Value
from torch import nn
from torch.utils.data import DataLoader, RandomSampler, Subset

import feedlab
from feedlab import batch_loader, break_even, check, compare, quiz, show_images, timings

SOURCE = "fashion"  # or all 60,000 rows from the Hub: "zalando-datasets/fashion_mnist"
lab = feedlab.setup()
fashion = feedlab.load(SOURCE)

# %%
feedlab.diagram("pipeline", here=["store", "read", "collate"])

# %% tags=["data"]
train, labels = fashion["train"], fashion["train"].features["label"]
print(len(train), "rows of", train.features["image"], "and a label")
show_images(train[:8]["image"], labels.int2str(train[:8]["label"]), columns=8)

# %% [markdown]
# ## A fair benchmark
#
# We will compare four methods of loading the data. Every loader trains its own copy of one small
# network, from the same initial weights, on the same rows in the same order. So if two loaders give
# different accuracies, one of them has changed the data.
#
# `shuffle=True` uses a `RandomSampler`. We make our own, so that we can set its random seed.


# %% tags=["shuffled"]
def shuffled():
    """The options that give every loader the same batches."""
    order = RandomSampler(range(len(train)), generator=torch.Generator().manual_seed(0))
    return {"batch_size": 1024, "sampler": order}


def new_model():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10))
    return model.to(lab.device)


# %% [markdown]
# Pixels may arrive as floats from 0 to 1, or as `uint8`: one byte each, from 0 to 255. The training
# loop accepts both, and scales `uint8` pixels after they have reached the device.


# %%
def train_epoch(model, loader):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for batch in loader:
        pixels = batch["pixels"].to(lab.device)
        pixels = pixels / 255 if pixels.dtype == torch.uint8 else pixels
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pixels), batch["label"].to(lab.device)).backward()
        optimizer.step()


# %%
def benchmark(loaders, repeats=3):
    """Time an epoch on each loader. Returns the timings and the trained models."""
    models = {name: new_model() for name in loaders}
    epochs = {name: lambda name=name: train_epoch(models[name], loaders[name]) for name in loaders}
    return compare(epochs, repeats=repeats), models


# %% [markdown]
# ## Method 1: convert on every batch
#
# As in lesson 02, `with_transform` stores nothing: its function runs whenever rows are read. We put
# the function in a module, so that workers can import it on any operating system.

# %% tags=["module"]
# %%writefile "{lab.scratch}/fashion_transform.py"
from torchvision.transforms.functional import to_tensor


def to_pixels(rows):
    return {"pixels": [to_tensor(image) for image in rows["image"]], "label": rows["label"]}


# %%
from fashion_transform import to_pixels

on_the_fly = train.with_transform(to_pixels)
workers = {"num_workers": min(4, lab.cores), "persistent_workers": True}
next(iter(DataLoader(on_the_fly, **shuffled())))["pixels"].shape

# %% [markdown]
# With this method, every epoch decodes every PNG again. Workers can divide that work between them,
# but it should be better not to repeat it at all.
#
# ## Method 2: convert once, to `Array2D`
#
# `map` does the work immediately, and writes the results to a new Arrow file. Its `features`
# argument gives the type of every column in the result.
#
# `Array2D` is the type for a matrix of a fixed shape. There is no `Array1D`, so the two-map method
# stores each image as a matrix of one row and 784 columns.


# %%
def timed_map(dataset, function, **options):
    """Map into a new file, so that the cache is never used. Returns the result and the seconds."""
    file, start = lab.scratch / f"{uuid.uuid4()}.arrow", time.perf_counter()
    mapped = dataset.map(function, cache_file_name=str(file), **options)
    return mapped, time.perf_counter() - start


# %% tags=["matrices"]
matrices, matrix_seconds = timed_map(
    train,
    lambda row: {"pixels": np.asarray(row["image"], dtype=np.float32).reshape(1, 784)},
    features=Features(pixels=Array2D((1, 784), "float32"), label=labels),
    remove_columns="image",
)
matrices.set_format("torch")  # return tensors, not Python lists
matrices.features["pixels"]

# %% [markdown]
# The second `map` removes the axis of length one, and scales the values to the range 0 to 1.

# %%
quiz("04-second-map")

# %% tags=["squeezed"]
squeezed, squeeze_seconds = timed_map(
    matrices, lambda row: {"pixels": row["pixels"].squeeze() / 255}
)
squeezed.features["pixels"]

# %% [markdown]
# The `Array2D` is gone. The new values did not fit that type, so `map` **inferred** another one: it
# chose a type from the values, with no warning. The result is a flat `List` of floats. **Print
# `features` after every `map`.**
#
# `map` can also drop an array type when the values do fit, if your function returns tensors instead
# of NumPy arrays.
#
# So the two-map method avoids repeated decoding, but its result is not an `Array2D`. To measure the
# effect of that type, we need a third dataset that is scaled in the same way but stays an
# `Array2D`.

# %% tags=["still-2d"]
still_2d, _ = timed_map(
    matrices,
    lambda rows: {"pixels": rows["pixels"].numpy() / 255},
    features=matrices.features,
    batched=True,
)
still_2d.features["pixels"]

# %% [markdown]
# We time one epoch with each loader.

# %%
first_results, first_models = benchmark(
    {
        "with_transform": DataLoader(on_the_fly, **shuffled()),
        "with_transform, workers": DataLoader(on_the_fly, **shuffled(), **workers),
        "Array2D": DataLoader(still_2d, **shuffled()),
        "flat List (two maps)": DataLoader(squeezed, **shuffled()),
    }
)
timings(first_results, per="epoch")

# %% [markdown]
# Compare the last two bars. Those datasets hold the same numbers, and neither decodes anything. The
# difference is the cost of the `Array2D` type itself, which can be as high as the cost of decoding
# every PNG. The two-map method is fast only because its second `map` drops that type by accident.
#
# Why is the type slow? To fetch shuffled rows, `datasets` takes a one-row slice of the table for
# each index. For an `Array2D`, it also rebuilds the description of the type, in Python, for each
# slice.
#
# If this explanation is right, the time should depend on the number of slices, and not on the
# number of pixels. To test it, we read the same 1,024 rows as one slice, and as 1,024 slices.

# %%
backwards = list(reversed(range(1024)))
slices = {"one slice": lambda: still_2d[:1024], "1,024 slices": lambda: still_2d[backwards]}
timings(compare(slices), per="batch")

# %% [markdown]
# Both reads return the same rows and the same bytes. With samples this small, the time goes on
# **per-row overhead**: Python work that is repeated for every row, whatever its size.
#
# The flat list has this overhead too. Each row is sliced out and made into a tensor of its own, and
# then the tensors are stacked again.
#
# ### Exercise 1: the missing `Array1D`
#
# *10 minutes · medium*
#
# Make a flat column on purpose. `List(Value(dtype), length=n)` is the type for a vector of fixed
# length.
#
# Write `to_flat_bytes(dataset)`, for a dataset of 28 × 28 grey images with the columns `image` and
# `label`. Return a dataset with two columns:
#
# - `pixels`: a vector of the image's 784 `uint8` values, one row of pixels after another;
# - `label`: unchanged.
#
# <details><summary>Hint 1</summary>
#
# Start from the `map` that made `matrices`. Both the function's result and the `features` change.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `np.asarray(image)` is already `uint8`. Take the label's type from the dataset that you are given.
#
# </details>


# %%
def to_flat_bytes(dataset):
    vector = List(Value("uint8"), length=784)
    ### BEGIN SOLUTION
    return dataset.map(
        lambda row: {"pixels": np.asarray(row["image"]).reshape(784)},
        features=Features(pixels=vector, label=dataset.features["label"]),
        remove_columns="image",
    )
    ### END SOLUTION


# %%
check("04-flat-list", to_flat_bytes)

# %% [markdown]
# ## Method 3: read whole batches
#
# We can avoid the slicing completely. First, we store what the PNG held: `uint8` values, in the
# shape of the image. They take a quarter of the space of floats, and scaling a whole batch later is
# one quick operation.
#
# `Array2D` is not slow here, because we will never ask `datasets` to slice it.

# %%
stored, store_seconds = timed_map(
    train,
    lambda rows: {"pixels": [np.asarray(image) for image in rows["image"]]},
    features=Features(pixels=Array2D((28, 28), "uint8"), label=labels),
    remove_columns="image",
    batched=True,
)
stored.features["pixels"]

# %% [markdown]
# Arrow keeps a column in a few pieces, called **chunks**: one for each group of rows that `map`
# wrote.
#
# A chunk's `storage` attribute holds its data without the `Array2D` type, as nested lists. It is a
# list of images. Each image is a list of pixel rows, and each pixel row is a list of pixels.
#
# Arrow does not store those lists one by one. It stores all the values in one buffer, with
# **offsets** that say where each list starts. `flatten()` removes one level of nesting by ignoring
# its offsets, so it copies nothing.

# %%
feedlab.diagram("chunks")

# %%
images = stored.data["pixels"].chunks[0].storage
print(f"{len(images):,} images, {len(images.flatten()):,} pixel rows")
print(f"{len(images.flatten().flatten()):,} pixels")

# %% [markdown]
# A chunk's pixels are **contiguous** in the file: they follow each other with no gaps. So NumPy can
# read them where they are. An array that uses existing memory like this, without a copy, is a
# **view**.
#
# Remember that `.data` ignores `shuffle` and `select`. `stored` comes directly from `map`, so its
# `.data` holds exactly the dataset's rows.

# %%
views = [
    chunk.storage.flatten().flatten().to_numpy().reshape(-1, 28, 28)
    for chunk in stored.data["pixels"].chunks
]
print(len(views), "views of shape", views[0].shape)

# %% [markdown]
# Row 2,345 of the dataset is `views[2][345]`.
#
# Next, the `DataLoader` must ask for a whole batch at once. If a dataset has a method called
# `__getitems__`, with an *s*, the loader calls it once with all the indices of a batch. Our
# `__getitems__` returns the finished batch, so we give the loader a `collate_fn` that changes
# nothing.


# %%
class WholeBatches:
    def __init__(self, views, labels):
        self.views, self.labels, self.chunk_rows = views, labels, len(views[0])

    def __len__(self):
        return len(self.labels)

    def __getitems__(self, indices):
        rows = [self.views[i // self.chunk_rows][i % self.chunk_rows] for i in indices]
        return {"pixels": torch.from_numpy(np.stack(rows)), "label": self.labels[indices]}


# %%
whole_batches = WholeBatches(views, torch.tensor(stored["label"][:]))
by_hand = DataLoader(whole_batches, **shuffled(), collate_fn=lambda batch: batch)
{name: (tuple(values.shape), values.dtype) for name, values in next(iter(by_hand)).items()}

# %% [markdown]
# ### Exercise 2: one read per chunk
#
# *12 minutes · hard*
#
# `WholeBatches` still runs a little Python for each row. `slow_gather` below is the specification.
# Write `gather` to return the same array, with a loop over *chunks* instead of rows.
#
# - Do not concatenate the chunks: that would copy the whole dataset.
# - `indices` is a NumPy array, in any order and perhaps with repeats. Do not modify it.
# - All chunks except the last have the same number of rows.
#
# <details><summary>Hint 1</summary>
#
# `//` and `%` work on a whole array of indices at once, and `view[array_of_rows]` reads many rows.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Start with an empty result of the right shape and dtype. For each chunk, a boolean mask says which
# positions in the result it fills. Assigning through that mask keeps the order.
#
# </details>


# %%
def slow_gather(views, indices):
    return np.stack([views[i // len(views[0])][i % len(views[0])] for i in indices])


def gather(views, indices):
    ### BEGIN SOLUTION
    chunks, rows = np.divmod(indices, len(views[0]))
    batch = np.empty((len(indices), *views[0].shape[1:]), views[0].dtype)
    for number, view in enumerate(views):
        here = chunks == number
        batch[here] = view[rows[here]]
    return batch
    ### END SOLUTION


# %%
check("04-gather", gather)

# %% [markdown]
# ## Method 4: keep it all in memory
#
# `feedlab.batch_loader` is the finished version of `WholeBatches`. It takes any numeric columns,
# and stays correct after `shuffle`, `select` and `filter`. With `in_memory=True` it first copies
# each column into one array, so that a batch is a single read.
#
# As in lesson 00, we replay prepared batches to measure the ceiling: the speed of training when
# loading costs nothing.

# %%
second_results, second_models = benchmark(
    {
        "flat List (two maps)": DataLoader(squeezed, **shuffled()),
        "WholeBatches": DataLoader(whole_batches, **shuffled(), collate_fn=lambda batch: batch),
        "batch_loader": batch_loader(stored, **shuffled()),
        "batch_loader, in memory": batch_loader(stored, **shuffled(), in_memory=True),
        "replayed (the ceiling)": list(batch_loader(stored, **shuffled())),
    }
)
timings(second_results, per="epoch")

# %% [markdown]
# The first bar here is the last bar of the previous plot. Look at each bar's distance from the
# ceiling. When that distance is small, no loader can give much more speed-up.
#
# A faster loader is useless if it changes the data, so we compare the accuracies. Each model has
# trained for four epochs: one to warm up, and three timed. We leave out the ceiling, because it
# repeats the same order in every epoch.

# %%
test = next(iter(DataLoader(fashion["test"].with_transform(to_pixels), len(fashion["test"]))))


def accuracy(model):
    predictions = model(test["pixels"].to(lab.device)).argmax(1).cpu()
    return (predictions == test["label"]).float().mean().item()


# %% tags=["race"]
results, models = {**first_results, **second_results}, {**first_models, **second_models}
for name in list(results)[:-1]:
    speed_up = results["with_transform"].median / results[name].median
    print(f"{name:26} speed-up {speed_up:5.1f}×   test accuracy {accuracy(models[name]):.1%}")

# %% [markdown]
# Every loader reaches the same accuracy. A faster loader gives you more epochs in the same time:

# %%
model, loader = new_model(), batch_loader(stored, 1024, shuffle=True, in_memory=True)
reached, deadline = [], time.perf_counter() + results["with_transform"].median
while time.perf_counter() < deadline:
    train_epoch(model, loader)
    reached.append(accuracy(model))
print(f"After one epoch: test accuracy {reached[0]:.1%}")
print(f"After {len(reached)} epochs, in the time that method 1 needs for one: {reached[-1]:.1%}")

# %% [markdown]
# ## Count the cost of converting
#
# The plots so far left out the time that `map` takes. In the next plot, each line starts at the
# time of its `map`, and its slope is the time per epoch.
#
# A dot marks a **break-even point**, where two lines cross. After it, the method with the flatter
# line has saved more time than its `map` took. Move the slider to see which method finishes first.

# %%
two_map_seconds = matrix_seconds + squeeze_seconds
break_even(
    {
        "with_transform": (0, results["with_transform"].median),
        "flat List, two maps": (two_map_seconds, results["flat List (two maps)"].median),
        "batch_loader, one map": (store_seconds, results["batch_loader"].median),
    }
)

# %% [markdown]
# ### Exercise 3: when does converting save time?
#
# *6 minutes · easy*
#
# Converting takes `convert` seconds, and changes the time of an epoch from `before` to `after`
# seconds. Return the smallest whole number of epochs for which the total time is *strictly* less
# with converting than without. Return `None` if there is no such number.
#
# <details><summary>Hint 1</summary>
#
# How many seconds does each epoch save? What if it saves none?
#
# </details>
# <details><summary>Hint 2</summary>
#
# If converting takes 10 s and each epoch saves 5 s, the totals after two epochs are only equal.
#
# </details>


# %%
def epochs_to_pay_off(convert, before, after):
    ### BEGIN SOLUTION
    if after >= before:
        return None
    return int(convert // (before - after)) + 1
    ### END SOLUTION


# %%
check("04-pay-off", epochs_to_pay_off)

# %% [markdown]
# ## The recipe
#
# `converted_loader` is methods 3 and 4 in one call. It converts each image once to `uint8`, as an
# `Array3D`, which is `Array2D` with one more axis. Then it reads whole batches with the code of
# `batch_loader`.
#
# All the recipes name their columns alike: `pixels` is `uint8`, and the classes are `labels`. Divide
# by 255 on the device.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import converted_loader, load_splits

my_splits = load_splits(feedlab.sample_path("fashion"))  # or your own folder, or a Hub id
my_loader = converted_loader(my_splits["test"], (28, 28), "L", batch_size=256, shuffle=True)
for my_batch in my_loader:
    inputs, targets = my_batch["pixels"] / 255, my_batch["labels"]  # your training step goes here
print(f"{len(my_loader)} batches, and the last has the shape {tuple(inputs.shape)}")


# %% [markdown]
# `"L"` stores one grey channel, and the default is RGB. All images must be stored at one `size`, a
# height and a width. `fit` says what happens to an image with a different aspect ratio:
#
# - `"squash"`, the default, stretches it;
# - `"crop"` cuts off two edges;
# - `"pad"` adds black bars.

# %%
square, fits = feedlab.load("sky")["train"].select([100]), ["squash", "crop", "pad"]
fitted = [converted_loader(square, (120, 200), fit=fit).dataset[0]["pixels"] for fit in fits]
show_images([square[0]["image"], *fitted], ["original", *fits])

# %% [markdown]
# Your own `transform` is applied to each sample whenever it is read, so it may be random. It adds
# some per-row overhead, which matters only for tiny images.
#
# The loader's `dataset` works with `Subset` and with PyTorch's samplers. If you build your own
# `DataLoader` on it, pass `collate_fn=collate_once`. The default would try to collate a batch that
# is already finished.

# %% tags=["first-ten"]
from feedlab.recipes import collate_once

first_ten = Subset(my_loader.dataset, range(10))
[batch["labels"].tolist() for batch in DataLoader(first_ten, 4, collate_fn=collate_once)]

# %% [markdown]
# ## Going further
#
# ### The same comparison, with large images
#
# Our images had 784 values each. A colour image of 3 × 224 × 224 has 150,528, on three axes. We
# store 16 such images twice: as `Array3D`, and with the type that `map` infers.

# %% tags=["inferred-type"]
sky = feedlab.load("sky")["train"].select(range(16)).select_columns("image")


def to_array(row):
    return {"pixels": np.asarray(row["image"].resize((224, 224))).transpose(2, 0, 1)}


inferred = sky.map(to_array, remove_columns="image")
image_type = Features(pixels=Array3D((3, 224, 224), "uint8"))
typed = sky.map(to_array, remove_columns="image", features=image_type)
print(inferred.features, typed.features, sep="\n")

# %%
quiz("04-photographs")

# %%
rows = list(reversed(range(16)))
nested, shaped = inferred.with_format("torch"), typed.with_format("torch")
reads = {"nested List": lambda: nested[rows], "Array3D": lambda: shaped[rows]}
timings(compare(reads, repeats=3), per="batch")

# %% [markdown]
# In nested lists, any inner list might have a different length. So each of an image's 672 pixel
# rows (3 × 224) is converted separately. `Array3D` guarantees a shape, so an image is converted in
# one operation.
#
# ### Two surprises
#
# First, the torch format converts all integers to `int64`, which takes eight times the bytes of
# `uint8`. Code that takes its scale from the dtype, such as torchvision's `ToDtype(scale=True)`,
# then makes the image black.

# %% tags=["read-as"]
print("stored as", typed.features["pixels"].dtype, "· read as", shaped[0]["pixels"].dtype)
print("batch_loader gives", next(iter(batch_loader(typed, 4)))["pixels"].dtype)

# %% [markdown]
# Second, if you write tensors into a column whose type is `Image`, the column keeps its type. `map`
# encodes your tensors as image files again, so every read must still decode them. To prevent this,
# pass `features`.

# %% tags=["map-again"]
with warnings.catch_warnings(action="ignore"):  # hide an unrelated warning about dtypes
    again = train.take(4).map(lambda row: {"image": torch.tensor(np.asarray(row["image"])) / 255})
print(again.features["image"], "holds", type(again[0]["image"]).__name__)

# %% [markdown]
# ## What to remember
#
# - `with_transform` takes time in every epoch, and `map` takes time once. Count both.
# - Print `features` after a `map`, and pass `features` when the type matters.
# - Small samples are slow because of per-row overhead. Read whole batches.
# - Large arrays need `Array2D` or `Array3D`. Store `uint8`, and scale on the device.
#
# **When this does not hold.**
# - Never put random augmentation in `map`. Its random numbers would be generated once, and every
#   epoch would get the same images (lesson 07).
# - Decoded images are many times larger than their JPEGs, and may not fit on your disk (lesson 05).
# - With a large model, `with_transform` may already be so close to the ceiling that you need
#   nothing else.
#
# **Read more:** `datasets` on [`map` and formats](https://huggingface.co/docs/datasets/process),
# [feature types](https://huggingface.co/docs/datasets/about_dataset_features) and
# [use with PyTorch](https://huggingface.co/docs/datasets/use_with_pytorch).
#
# **Next:** [05 · Why did `map` fill my disk?](05_cache_size.ipynb)
