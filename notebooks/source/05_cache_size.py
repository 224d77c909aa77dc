# %% [markdown]
# # 05 · Why did `map` fill my disk?
#
# Someone has 16,500 microscopy images, about 1 GB in all. They want to train a model in Keras,
# TensorFlow's high-level library. So they use `map` to resize the images to 256 × 256, and to scale
# them to the range -1 to 1.
#
# The `map` **stalls** again and again: it pauses, and then continues. Then the disk is full, with
# 33 GB of cache files. On a larger disk, the next step hangs. That step is `to_tf_dataset`, which
# passes batches to TensorFlow.
#
# Their code has no bug. We will reproduce each symptom at a safe scale, explain it, and fix it.
#
# After this lesson you can:
#
# - predict the size of a `map` before you run it;
# - store images in a fifth of the space, or in none;
# - tell when the cache is used, and delete the files that you no longer need.
#
# **About 45 minutes**, and 15 more for "Going further". It builds on lesson 04. It writes about 350
# MB to a scratch folder, which is removed when the kernel stops.

# %%
import importlib.util
import inspect
import io
import os
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from datasets import Array3D, Features, load_from_disk
from PIL import Image
from torch.utils.data import DataLoader

import feedlab
from feedlab import cache_chart, check, compare, forecast, quiz, show_images, timings

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["store"])

# %% [markdown]
# We use the sample set's telescope images in place of the microscopy images. If you use your own
# images, check in this report that the files and classes are those that you expect.

# %% tags=["report"]
loaded = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
loaded.report

# %% [markdown]
# `map` writes its cache files beside the files of its input. So we copy 96 rows to an empty folder,
# where we can watch the cache grow. If the dataset has fewer rows, some are repeated.


# %%
def in_new_folder(dataset):
    path = tempfile.mkdtemp(dir=lab.scratch)
    dataset.save_to_disk(path)
    return load_from_disk(path)


def list_cache(dataset):
    folder = Path(dataset.cache_files[0]["filename"]).parent
    for file in sorted(folder.glob("cache-*.arrow"), key=os.path.getmtime):
        print(f"{file.name}  {file.stat().st_size / 1e6:6.1f} MB")


# %% tags=["mixed-sizes"]
mixed = loaded["train"].select_columns(["image", "label"]).shuffle(seed=0)
photos = in_new_folder(mixed.select(np.arange(96) % len(mixed)))
print(
    f"{len(photos)} images, in files of {photos.data.nbytes / len(photos) / 1e3:,.0f} kB on average"
)

# %% [markdown]
# ## The first version: store floats
#
# Here is their function. We have added a column that records the time of each call.


# %%
def to_floats(row):
    image = row["image"].convert("RGB").resize((256, 256))
    pixels = np.asarray(image, dtype=np.float32) / 127.5 - 1
    return {"pixels": pixels, "time": time.perf_counter()}


# %%
quiz("05-size")

# %% tags=["floats"]
options, FULL_SIZE = {"remove_columns": "image", "writer_batch_size": 32}, 16_500
floats = photos.map(to_floats, **options)
list_cache(photos)
print(f"for {FULL_SIZE:,} images: {floats.data.nbytes / len(floats) * FULL_SIZE / 1e9:.1f} GB")

# %% [markdown]
# ### Symptom 1: it stalls
#
# `map` holds its results in memory until it has `writer_batch_size` of them. Then it converts them
# all to Arrow and writes them to disk. During that write, your function is not called. We set
# `writer_batch_size` to 32.

# %%
plt.bar(range(1, len(floats)), 1000 * np.diff(floats.data["time"].to_numpy()))
plt.gca().set(xlabel="row number", ylabel="time since the previous row (ms)", xticks=[0, 32, 64])
plt.show()

# %% [markdown]
# The default is 1,000 rows, which suits text. With rows like ours, 1,000 rows take a gigabyte, and
# each pause is about thirty times as long as here.
#
# The stall itself is harmless, but you may run out of memory. For large rows, set
# `writer_batch_size` lower, or `batch_size` if the `map` is batched.
#
# ### Symptom 2: the size
#
# A JPEG or a PNG is compressed, and an array is not. Count the bytes of one image, and compare
# them with what Arrow stored.

# %% tags=["row-size"]
print(f"256 × 256 × 3 values of 4 bytes: {256 * 256 * 3 * 4:9,}")
print(f"stored for each row:             {floats.data['pixels'].nbytes // len(floats):9,}")

# %% [markdown]
# Arrow stored a third more than the values need. It stores an array as nested lists, and for every
# list it keeps a 4-byte **offset**: the position at which that list starts. We can count the lists
# at each level of nesting.

# %%
level = floats.data["pixels"].chunks[0].slice(0, 1)
for name in ["image", "rows", "pixels"]:
    print(f"{len(level):7,} {name:7} need {4 * len(level):7,} bytes of offsets")
    level = level.flatten()

# %% [markdown]
# The number of offsets depends on the order of the axes, which is called the **layout**:
#
# - **HWC** (height, width, channel) has the colour axis last. Every pixel is a list of three
#   values, with an offset of its own.
# - **CHW** has the colour axis first. The innermost lists are whole rows of pixels, so there are
#   very few offsets.
#
# ### Exercise 1: predict the bytes
#
# *8 minutes · medium*
#
# Return the bytes that Arrow needs for one row, given the array's `shape` and the bytes per value,
# `itemsize`. It must work for any number of axes. For `(256, 256, 3)` and 4, you should get the
# number printed above.
#
# <details><summary>Hint 1</summary>
#
# A shape `(a, b, c)` makes 1 outer list, `a` lists inside that, and `a × b` lists inside those.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Loop over the shape, and keep the product of the lengths so far. Before each axis, that product is
# a number of lists. After the last axis, it is the number of values.
#
# </details>


# %%
def row_bytes(shape, itemsize):
    ### BEGIN SOLUTION
    lists, count = 0, 1
    for length in shape:
        lists += count
        count *= length
    return 4 * lists + itemsize * count
    ### END SOLUTION


# %%
check("05-bytes", row_bytes)

# %% [markdown]
# ### Symptom 3: the cache doubles
#
# The values and offsets explain about half of the 33 GB. The rest appeared when they made a small
# edit to the function, and ran `map` again.


# %%
def edited(row):
    image = row["image"].convert("RGB").resize((256, 256), Image.Resampling.BILINEAR)
    return {"pixels": np.asarray(image, dtype=np.float32) / 127.5 - 1}


# %%
quiz("05-edit")

# %% tags=["edited-map"]
photos.map(edited, **options)
list_cache(photos)

# %% [markdown]
# The code in each file name is a **fingerprint**: a hash that is computed from the input dataset,
# the function and `map`'s arguments.
#
# If a file with that fingerprint exists, `map` reuses it. Otherwise `map` writes a new file. Old
# files are never deleted automatically.
#
# ### Symptom 4: it hangs
#
# We gave `map` no `features`, so it stored plain nested lists, with one list for each of an image's
# 65,536 pixels. `to_tf_dataset` reads rows in the NumPy format, which converts each of those lists
# separately. Here is the time for *one* image.

# %%
start = time.perf_counter()
floats.with_format("numpy")[0]
seconds = time.perf_counter() - start
print(f"one image: {seconds:.2f} s · 20 images: {20 * seconds:.0f} s")
print(f"one epoch: {seconds * FULL_SIZE / 3600:.1f} hours")

# %% [markdown]
# Before it returns, `to_tf_dataset` reads 20 rows to find their shape. So it had not hung: it was
# working very slowly.
#
# ## Forecast first
#
# You can predict these problems in seconds: map a few rows into a temporary file, and scale the
# result up to the whole dataset. `feedlab.forecast` does that. It takes rows from all parts of the
# dataset, in case they are sorted by size.

# %% tags=["forecast"]
forecast(photos, edited, map_kwargs=options, rows=FULL_SIZE)

# %% [markdown]
# ## The fixes
#
# Scaling to the range -1 to 1 adds no information, and makes every value take four times the bytes.
# So store `uint8`, and scale each batch when you use it. You can then store arrays in either
# layout, smaller image files, or nothing.
#
# The torch format would convert `uint8` to `int64`, so we pass a `dtype`. We apply it only to the
# `pixels` column, because a label of 300 would overflow in `uint8` and become 44.
# `output_all_columns` returns the other columns unchanged.


# %%
def shrunk(row):
    return row["image"].convert("RGB").resize((256, 256))


def store_arrays(shape, axes):
    features = Features(pixels=Array3D(shape, "uint8"), label=photos.features["label"])
    stored = photos.map(
        lambda row: {"pixels": np.asarray(shrunk(row)).transpose(axes)},
        features=features,
        **options,
    )
    return stored.with_format("torch", ["pixels"], output_all_columns=True, dtype=torch.uint8)


# %%
hwc, chw = store_arrays((256, 256, 3), (0, 1, 2)), store_arrays((3, 256, 256), (2, 0, 1))
pngs = photos.map(lambda row: {"image": shrunk(row)})  # an Image column encodes them as PNG

# %% [markdown]
# We read the same batch with each method, as `uint8` of shape `(N, 3, 256, 256)`.


# %%
def from_files(dataset, rows):
    images = [np.asarray(shrunk(dataset[row])) for row in rows]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


# %% tags=["same-pixels"]
rows = list(range(0, len(photos), 3))
readers = {
    "no cache": lambda: from_files(photos, rows),
    "small PNG files": lambda: from_files(pngs, rows),
    "uint8 HWC": lambda: hwc[rows]["pixels"].permute(0, 3, 1, 2),
    "uint8 CHW": lambda: chw[rows]["pixels"],
}
print("all the same pixels:", all(read().equal(readers["no cache"]()) for read in readers.values()))
read_times = compare(readers)

# %% [markdown]
# The plot scales those measurements up to the full dataset. It assumes 10 GB of free disk space.
# Type your own number of rows and your own free space into the two boxes.

# %% tags=["saving"]
sizes = [0] + [dataset.data.nbytes / len(dataset) for dataset in (pngs, hwc, chw)]
print(f"uint8 CHW takes {sizes[-1] * len(floats) / floats.data.nbytes:.0%} of the space of floats")
costs = {name: (size, read_times[name].median / len(rows)) for name, size in zip(readers, sizes)}
cache_chart({"float32 HWC": (floats.data.nbytes / len(floats), seconds), **costs}, rows=FULL_SIZE)

# %% [markdown]
# Each method has a different cost:
#
# - **Arrays** need no decoding. CHW takes less than half the space of HWC.
# - **PNG files** are lossless, so their size depends on how much detail the images have. They are
#   decoded again in every epoch.
# - With **no cache**, you decode the originals at their full size in every epoch. That costs little
#   if they are small, and a lot if they come straight from a camera.
#
# ### Exercise 2: smaller still
#
# *10 minutes · medium*
#
# JPEG changes the pixels slightly, but a photograph is far smaller as JPEG than as PNG.
#
# Write a function for `map` that shrinks `row["image"]` just enough for its *longer* side to be at
# most `side`. Keep its aspect ratio, and never enlarge it. The input can have any mode of up to 8
# bits per channel, such as grey, palette, RGBA or CMYK (lesson 02).
#
# Return `{"image": {"bytes": ..., "path": None}}`, with the bytes of an RGB JPEG. An `Image` column
# stores such a dict unchanged, but it would encode a PIL image as PNG.
#
# <details><summary>Hint 1</summary>
#
# PIL's `image.thumbnail((side, side))` shrinks in place, keeps the aspect ratio and never enlarges.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `image.save(file, "JPEG")` writes to the `file` below, and `file.getvalue()` gives its bytes.
#
# </details>


# %%
def to_small_jpeg(row, side):
    file = io.BytesIO()
    ### BEGIN SOLUTION
    image = row["image"].convert("RGB")
    image.thumbnail((side, side))
    image.save(file, "JPEG")
    return {"image": {"bytes": file.getvalue(), "path": None}}
    ### END SOLUTION


# %%
check("05-jpeg", to_small_jpeg)

# %% [markdown]
# ## The recipe
#
# `store_small` stores `uint8` in CHW order, and writes a few rows at a time, so its memory use does
# not grow with the dataset. Scale each batch on the device.
#
# All images must be stored at one `size`. So far we have **squashed** each image: stretched it to
# that size, whatever its aspect ratio. That is the default here too. To keep the aspect ratio,
# `fit="crop"` cuts off two edges, and `fit="pad"` adds black bars.
#
# The result is still a `Dataset`, with your other columns. It has a format, which `with_transform`
# would erase (lesson 02). For your own transform on each sample, or if reading is your bottleneck,
# use lesson 04's `converted_loader`. It calls `store_small`, and reads with less overhead.

# %% tags=["recipe"]
from torch.utils.data import DataLoader

import feedlab
from feedlab.recipes import load_splits, store_small, to_model_range

my_device = feedlab.setup().device
my_splits = load_splits(feedlab.sample_path("sky"))  # or your own folder, or a Hub id
my_stored = store_small(my_splits["test"], (256, 256))
my_batch = next(iter(DataLoader(my_stored, batch_size=8)))
my_pixels = to_model_range(my_batch["pixels"], my_device)
print(
    my_stored.features["pixels"], f"takes {my_stored.data.nbytes / len(my_stored):,.0f} bytes a row"
)


# %% [markdown]
# Here it is on this lesson's images.

# %% tags=["store-small"]
small = store_small(photos)
batch = next(iter(DataLoader(small, batch_size=6)))
pixels = to_model_range(batch["pixels"], lab.device)
print(pixels.shape, f"from {pixels.min():.1f} to {pixels.max():.1f}")
show_images(batch["pixels"], photos.features["label"].int2str(batch["label"]))

# %% [markdown]
# ## Clean up
#
# `dataset.cache_files` lists the files that a dataset uses. `dataset.cleanup_cache_files()` deletes
# every *other* `cache-*.arrow` file in that folder, including any that another variable or another
# notebook is using.
#
# Remove your references to those other datasets first, because Windows refuses to delete a file
# that is memory-mapped. We still need our datasets, so we practise in a new folder, on three
# versions of a `map`.

# %% tags=["cleanup"]
practice = in_new_folder(photos.take(4))
for side in (64, 128, 256):
    latest = practice.map(lambda row, side=side: {"image": shrunk(row).resize((side, side))})
list_cache(latest)
print("deleted", latest.cleanup_cache_files(), "files, and kept:")
list_cache(latest)

# %% [markdown]
# ### Exercise 3: what is safe to delete?
#
# *8 minutes · easy*
#
# You often have several datasets in use from one folder. Return the paths of the `cache-*.arrow`
# files in `folder` that none of `datasets_in_use` needs. Delete nothing. Other files, such as the
# original table, must not be listed.
#
# <details><summary>Hint 1</summary>
#
# `cache_files` is a list of dicts, each with a `"filename"`. A dataset can have several.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Those names are strings, and `folder.glob` gives `Path` objects. A string never equals a `Path`.
#
# </details>


# %%
def unused_files(folder, datasets_in_use):
    ### BEGIN SOLUTION
    used = {Path(file["filename"]) for dataset in datasets_in_use for file in dataset.cache_files}
    return [path for path in folder.glob("cache-*.arrow") if path not in used]
    ### END SOLUTION


# %%
check("05-unused", unused_files)

# %% [markdown]
# ## Going further
#
# ### When the fingerprint is wrong
#
# A fingerprint can change although the result would be the same. The hash covers the whole value of
# every global variable that your function uses. Here the function reads one key of a dict, and we
# change another key.


# %% tags=["fingerprint"]
def fingerprint(function):
    return Path(photos.take(4).map(function).cache_files[0]["filename"]).name


settings = {"class": 1, "learning_rate": 0.1}
for learning_rate in (0.1, 0.1, 0.01):
    settings["learning_rate"] = learning_rate
    print(settings, fingerprint(lambda row: {"wanted": row["label"] == settings["class"]}))

# %% [markdown]
# Each unnecessary `map` wastes time and disk space. Give the function only the values that it
# needs:
# `photos.map(function, fn_kwargs={"wanted": 1})` calls `function(row, wanted=1)`.
#
# The opposite problem is worse: the result should change, but the fingerprint stays the same. We
# put a function in a module, map with it, edit the module, and map again.

# %%
quiz("05-module")

# %% tags=["stale-cache"]
few, module_file = in_new_folder(photos.take(4)), lab.scratch / "preparation.py"
module_file.write_text("def tag(row): return {'version': 'old'}")
preparation = importlib.reload(importlib.import_module("preparation"))
print("before the edit:", few.map(preparation.tag)[0]["version"])

module_file.write_text("def tag(row): return {'version': 'edited'}")
importlib.reload(preparation)
print("after the edit: ", few.map(preparation.tag)[0]["version"])

# %% [markdown]
# A function from a module is hashed by its *name* alone. So you get **stale** data, made by the old
# code, with no warning.
#
# To fix this, wrap the function in a `lambda`, and pass the module's source text as a default
# argument. Default arguments are hashed, so each edit then changes the fingerprint:

# %% tags=["source-hash"]
source = inspect.getsource(preparation)
few.map(lambda row, source=source: preparation.tag(row))[0]["version"]

# %% [markdown]
# ### More processes
#
# `num_proc` splits the rows between processes. Each process has its own cache file, and holds its
# own `writer_batch_size` rows in memory. The total size stays the same.
#
# Starting the processes takes time, and on a dataset as small as ours they may save less time than
# that. For this benchmark we keep the results in memory.


# %%
def to_png(row):
    return {"image": row["image"].convert("RGB").resize((256, 256))}


def map_uncached(num_proc):
    photos.map(to_png, num_proc=num_proc, keep_in_memory=True, load_from_cache_file=False)


cores = min(lab.cores, 4)
methods = {
    "one process": lambda: map_uncached(None),
    f"num_proc={cores}": lambda: map_uncached(cores),
}
timings(compare(methods, repeats=3), per="map")

# %% [markdown]
# Why does `to_png` not just call `shrunk`? On Windows and macOS, each process starts as a new
# Python interpreter. It receives the function, but none of the notebook's other names, not even
# `np`. So import what the function needs inside it, or put the function in a module.
#
# On Linux, the processes can start as copies of your process. A copy can hang if it uses PyTorch's
# threads after your process has used them. So use only PIL and NumPy in the function.
#
# ### The same data in TensorFlow
#
# With a known shape, `to_tf_dataset` is quick. It also converts integers to a wider dtype. So we
# cast each batch to floats, scale it, and move the colour axis last, as Keras expects.
#
# This cell needs TensorFlow, an optional part of the course: `pip install -e ".[tf]"` in the clone.


# %%
def keras_step(dataset):
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # no start-up notices
    import tensorflow as tf
    from keras import Sequential, layers

    def prepare(pixels, labels):
        return tf.transpose(tf.cast(pixels, "float32"), [0, 2, 3, 1]) / 127.5 - 1, labels

    batches = dataset.to_tf_dataset(batch_size=16, columns="pixels", label_cols="label")
    pixels, labels = next(iter(batches.map(prepare)))
    head = layers.Dense(dataset.features["label"].num_classes, activation="softmax")
    model = Sequential([layers.Conv2D(8, 8, strides=8), layers.GlobalAveragePooling2D(), head])
    model.compile("adam", "sparse_categorical_crossentropy")
    print(f"Keras took a batch of {pixels.shape}: loss {model.train_on_batch(pixels, labels):.2f}")


# %% tags=["keras"]
if importlib.util.find_spec("tensorflow"):
    keras_step(small.with_format(None))
else:
    print('Skipped: the Keras step needs TensorFlow. In the clone, run: pip install -e ".[tf]"')

# %% [markdown]
# ## What to remember
#
# - `map` stores what you return, uncompressed. Forecast the size from a few rows.
# - Store `uint8` as `Array3D` with the colour axis first, and scale each batch.
# - Each edit of the function leaves a new cache file. But if the function is in a module, `map`
#   does not notice the edit.
# - `map` stalls while it writes. `writer_batch_size` sets how many rows it holds in memory before
#   each write.
#
# **When this does not hold.**
# - Many microscopes give images of more than 8 bits, and `convert("RGB")` clips those to white
#   (lesson 02). `store_small` scales them to 8 bits by the `white` that you give it. To keep all
#   their bits, store the one channel as `uint16`, which is still half the size of floats.
# - If the arrays are larger than your memory, every epoch reads them from disk. Small image files
#   may then be faster.
#
# **Read more:** `datasets` on [fingerprints](https://huggingface.co/docs/datasets/about_cache),
# [managing the cache](https://huggingface.co/docs/datasets/cache) and
# [use with TensorFlow](https://huggingface.co/docs/datasets/use_with_tensorflow), and Arrow on
# [how lists are stored](https://arrow.apache.org/docs/format/Columnar.html#variable-size-list-layout).
#
# **Next:** [06 · Which DataLoader settings matter?](06_dataloader_settings.ipynb)
