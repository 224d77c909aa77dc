# %% [markdown]
# # 05 · Why did `map` fill my disk?
#
# Someone has 16,500 microscopy images, about 1 GB in all. They resize them to 256 × 256 and scale
# them to the range -1 to 1 with `map`, to train a model in Keras, TensorFlow's high-level library.
# The `map` keeps stalling. Then the disk is full, with 33 GB of cache files. On a larger disk, the
# next step hangs: `to_tf_dataset`, which hands batches to TensorFlow. Nothing in their code is a
# bug. We will replay all this at a safe scale, explain each symptom, and mend it.
#
# After this lesson you can:
#
# - predict the size of a `map` before you run it;
# - store images in a fifth of the space, or in none;
# - tell when the cache is used, and clear out what you no longer need.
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

# %% [markdown]
# The sample set's telescope photographs stand in for the microscope's. If you use your own images,
# check in this report that the files and classes are those that you expect.

# %%
loaded = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
loaded.report

# %% [markdown]
# `map` writes its cache files beside the files of its input. So we copy 96 rows to an empty folder,
# where we can watch the cache grow. If there are fewer, some are taken more than once.


# %%
def in_new_folder(dataset):
    path = tempfile.mkdtemp(dir=lab.scratch)
    dataset.save_to_disk(path)
    return load_from_disk(path)


def list_cache(dataset):
    folder = Path(dataset.cache_files[0]["filename"]).parent
    for file in sorted(folder.glob("cache-*.arrow"), key=os.path.getmtime):
        print(f"{file.name}  {file.stat().st_size / 1e6:6.1f} MB")


# %%
mixed = loaded["train"].select_columns(["image", "label"]).shuffle(seed=0)
photos = in_new_folder(mixed.select(np.arange(96) % len(mixed)))
print(
    f"{len(photos)} images, in files of {photos.data.nbytes / len(photos) / 1e3:,.0f} kB on average"
)

# %% [markdown]
# ## The attempt
#
# Here is the function. We have added a column, to note the moment of each call.


# %%
def attempt(row):
    image = row["image"].convert("RGB").resize((256, 256))
    pixels = np.asarray(image, dtype=np.float32) / 127.5 - 1
    return {"pixels": pixels, "moment": time.perf_counter()}


# %%
quiz("05-size")

# %%
options, FULL_SIZE = {"remove_columns": "image", "writer_batch_size": 32}, 16_500
floats = photos.map(attempt, **options)
list_cache(photos)
print(f"for {FULL_SIZE:,} images: {floats.data.nbytes / len(floats) * FULL_SIZE / 1e9:.1f} GB")

# %% [markdown]
# ### Symptom 1: it stalls
#
# `map` holds its results in memory until it has `writer_batch_size` of them. Then it converts them
# all to Arrow and writes them out, and meanwhile your function is not called. We set that size to
# 32.

# %%
plt.bar(range(1, len(floats)), 1000 * np.diff(floats.data["moment"].to_numpy()))
plt.gca().set(xlabel="row number", ylabel="time since the row before (ms)", xticks=[0, 32, 64])
plt.show()

# %% [markdown]
# The default is 1,000 rows, which suits text. With rows like ours it is a gigabyte at a time, and
# each pause is about thirty times as long as here. The stall itself is harmless, but the memory
# may not be. For large rows, set `writer_batch_size` lower, or `batch_size` if the `map` is
# batched.
#
# ### Symptom 2: the size
#
# A JPEG or a PNG is compressed, and an array is not. Count the bytes of one image, and compare
# them with what Arrow stored.

# %%
print(f"256 × 256 × 3 values of 4 bytes: {256 * 256 * 3 * 4:9,}")
print(f"stored for each row:             {floats.data['pixels'].nbytes // len(floats):9,}")

# %% [markdown]
# There is a third more than the values need. Arrow stores an array as lists of lists, and for every
# list it keeps a 4-byte **offset**: the position at which that list starts. We can count the lists
# on each level.

# %%
level = floats.data["pixels"].chunks[0].slice(0, 1)
for name in ["image", "lines", "pixels"]:
    print(f"{len(level):7,} {name:7} need {4 * len(level):7,} bytes of offsets")
    level = level.flatten()

# %% [markdown]
# With the colour axis last, called **HWC** for height, width and channel, every pixel is a list of
# three values with an offset of its own. With the colour axis first, **CHW**, the innermost lists
# are whole lines, and the offsets all but vanish.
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
# Walk along the shape with a running product. Before each axis it is a number of lists, and after
# the last it is the number of values.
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
# ### Symptom 3: even more
#
# That explains about half of the 33 GB. Like anyone, they made a small edit to the function,
# and ran it again.


# %%
def edited(row):
    image = row["image"].convert("RGB").resize((256, 256), Image.Resampling.BILINEAR)
    return {"pixels": np.asarray(image, dtype=np.float32) / 127.5 - 1}


# %%
quiz("05-edit")

# %%
photos.map(edited, **options)
list_cache(photos)

# %% [markdown]
# The letters in each name are a **fingerprint**: a short code, or hash, that is computed from the
# input dataset, the function and `map`'s arguments. The same fingerprint means that the file is
# reused. A new one means a new file, and nothing ever removes the old ones.
#
# ### Symptom 4: it hangs
#
# We gave `map` no `features`, so it stored plain nested lists. `to_tf_dataset` reads rows in the
# NumPy format, which converts every one of those 65,536 little lists separately. Here is *one*
# image.

# %%
start = time.perf_counter()
floats.with_format("numpy")[0]
seconds = time.perf_counter() - start
print(f"one image: {seconds:.2f} s · 20 images: {20 * seconds:.0f} s")
print(f"one epoch: {seconds * FULL_SIZE / 3600:.1f} hours")

# %% [markdown]
# `to_tf_dataset` reads 20 rows just to learn their shape, before it returns. It had not hung. It
# was working, very slowly.
#
# ## Forecast first
#
# All this could have been known in seconds. Map a sample into a temporary file, and multiply.
# `feedlab.forecast` does that, with rows from the whole length of the dataset, in case they are
# sorted by size.

# %%
forecast(photos, edited, map_kwargs=options, rows=FULL_SIZE)

# %% [markdown]
# ## The remedies
#
# Scaling to -1..1 adds no information, and makes every value four times as large. So store `uint8`,
# and scale each batch when you use it. That leaves a choice of what to store: arrays in either
# layout, shrunken image files, or nothing.
#
# The torch format would widen the bytes to `int64`, so we name the dtype. We do so for the `pixels`
# column alone, because `uint8` would turn a label of 300 into 44. `output_all_columns` lets the
# other columns through as they are.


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
# Now we read the same batch in each way, as `uint8` of shape `(N, 3, 256, 256)`.


# %%
def from_files(dataset, rows):
    images = [np.asarray(shrunk(dataset[row])) for row in rows]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


# %%
rows = list(range(0, len(photos), 3))
readers = {
    "no cache": lambda: from_files(photos, rows),
    "small PNG files": lambda: from_files(pngs, rows),
    "uint8 HWC": lambda: hwc[rows]["pixels"].permute(0, 3, 1, 2),
    "uint8 CHW": lambda: chw[rows]["pixels"],
}
print("all the same pixels:", all(read().equal(readers["no cache"]()) for read in readers.values()))
race = compare(readers)

# %% [markdown]
# The chart projects those measurements to the full dataset. It supposes 10 GB of free disk: type
# your own number of rows, and your own disk, into the two boxes.

# %%
sizes = [0] + [dataset.data.nbytes / len(dataset) for dataset in (pngs, hwc, chw)]
print(f"uint8 CHW takes {sizes[-1] * len(floats) / floats.data.nbytes:.0%} of the attempt's space")
ways = {name: (size, race[name].median / len(rows)) for name, size in zip(race, sizes)}
cache_chart({"the attempt": (floats.data.nbytes / len(floats), seconds), **ways}, rows=FULL_SIZE)

# %% [markdown]
# Arrays need no decoding, and of the two layouts CHW is less than half the size. PNG loses nothing,
# so its size depends on how much detail the images have, and it is decoded again in every epoch.
# With no cache, you decode the originals at their full size every time: that costs little if they
# are small, and a lot if they come straight from a camera.
#
# ### Exercise 2: smaller still
#
# *10 minutes · medium*
#
# If you can accept slightly changed pixels, a photograph is far smaller as JPEG than as PNG. Write
# a function for `map` that shrinks `row["image"]` just enough for its *longer* side to be at most
# `side`, keeping its proportions and never enlarging it. Return
# `{"image": {"bytes": ..., "path": None}}`, with the bytes of an RGB JPEG. An `Image` column stores
# such a dict as it is, where it would turn a PIL image into PNG. The input can have any mode of up
# to 8 bits a channel, such as grey, palette, RGBA or CMYK (lesson 02).
#
# <details><summary>Hint 1</summary>
#
# PIL's `image.thumbnail((side, side))` shrinks in place, keeps the proportions and never enlarges.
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
# Store `uint8` in CHW order, write a few rows at a time, and scale each batch on the device. Memory
# use does not grow with the dataset.
#
# All rows must have one `size`. So far we have **squashed** each image to it, whatever its
# proportions, and that is the default here too. `fit="crop"` keeps the proportions by cutting off
# two edges, and `fit="pad"` by adding black bars.
#
# The result is still a `Dataset`, with a format that `with_transform` would erase (lesson 02). For
# a transform of your own on each sample, or if reading is your bottleneck, take lesson 04's recipe.
# It stores the same layout, and reads it with less work.

# %% tags=["recipe"]
import numpy as np
import torch
from datasets import Array3D, Features
from PIL import ImageOps


def store_small(dataset, size=(256, 256), *, fit="squash"):
    """`image` becomes `pixels`, uint8 (3, height, width). Other columns are kept.

    `fit` is "squash", "crop" or "pad".
    """
    fits = {"squash": lambda image, to: image.resize(to), "crop": ImageOps.fit, "pad": ImageOps.pad}
    if fit not in fits:
        raise ValueError(f"fit must be one of {list(fits)}, not {fit!r}.")

    def shrink(images):
        resized = [fits[fit](image.convert("RGB"), size[::-1]) for image in images]
        return {"pixels": [np.asarray(image).transpose(2, 0, 1) for image in resized]}

    kept = {name: kind for name, kind in dataset.features.items() if name != "image"}
    features = Features({**kept, "pixels": Array3D((3, *size), "uint8")})
    columns = {"input_columns": "image", "remove_columns": "image", "features": features}
    stored = dataset.with_format(None).map(shrink, batched=True, batch_size=32, **columns)
    return stored.with_format("torch", ["pixels"], output_all_columns=True, dtype=torch.uint8)


def to_model_range(pixels, device):
    return pixels.to(device) / 127.5 - 1


# %%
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
# notebook is using. Let go of those datasets first: Windows refuses to delete a file that is
# memory-mapped. We still need ours, so we practise in a new folder, on three versions of a `map`.

# %%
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
# Those names are strings, and `folder.glob` gives `Path` objects. The two are never equal.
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
# It can change when it need not. The hash covers every global variable that your function uses, and
# the whole of its value. Here the function looks at one setting, and we change another.


# %%
def fingerprint(function):
    return Path(photos.take(4).map(function).cache_files[0]["filename"]).name


settings = {"class": 1, "learning_rate": 0.1}
for learning_rate in (0.1, 0.1, 0.01):
    settings["learning_rate"] = learning_rate
    print(settings, fingerprint(lambda row: {"wanted": row["label"] == settings["class"]}))

# %% [markdown]
# That wastes time and disk. Give the function just the values that it needs:
# `photos.map(function, fn_kwargs={"wanted": 1})` calls `function(row, wanted=1)`.
#
# The opposite is worse. We put a function in a module, map with it, edit the module, and map again.

# %%
quiz("05-module")

# %%
few, module_file = in_new_folder(photos.take(4)), lab.scratch / "preparation.py"
module_file.write_text("def tag(row): return {'version': 'old'}")
preparation = importlib.reload(importlib.import_module("preparation"))
print("before the edit:", few.map(preparation.tag)[0]["version"])

module_file.write_text("def tag(row): return {'version': 'edited'}")
importlib.reload(preparation)
print("after the edit: ", few.map(preparation.tag)[0]["version"])

# %% [markdown]
# A function from a module is hashed by its *name* alone, so you get stale data with no warning.
# Default arguments are hashed too. So pass the module's source text as a default argument, and the
# fingerprint follows your edits:

# %%
source = inspect.getsource(preparation)
few.map(lambda row, source=source: preparation.tag(row))[0]["version"]

# %% [markdown]
# ### More processes
#
# `num_proc` splits the rows between processes, each with its own cache file and its own
# `writer_batch_size` rows in memory. The size stays the same. Starting them has a cost, which a
# dataset as small as ours may not repay. For this race we keep the results in memory.


# %%
def to_png(row):
    return {"image": row["image"].convert("RGB").resize((256, 256))}


def map_afresh(num_proc):
    photos.map(to_png, num_proc=num_proc, keep_in_memory=True, load_from_cache_file=False)


cores = min(lab.cores, 4)
rivals = {"one process": lambda: map_afresh(None), f"num_proc={cores}": lambda: map_afresh(cores)}
timings(compare(rivals, repeats=3), per="map")

# %% [markdown]
# Why does `to_png` not just call `shrunk`? On Windows and macOS the processes start afresh. They
# are sent the function, but none of the notebook's other names, not even `np`. So let it import
# what it needs itself, or put it in a module. On Linux they can start as copies of your process,
# and hang if they use PyTorch's threads after you have. So keep to PIL and NumPy in there.
#
# ### The same data in TensorFlow
#
# With a known shape, `to_tf_dataset` is quick. It widens integers too, so we cast each batch, scale
# it, and move the colour axis last, as Keras expects. This cell needs TensorFlow, an optional part
# of the course: `pip install -e ".[tf]"` in the clone.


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


# %%
if importlib.util.find_spec("tensorflow"):
    keras_step(small.with_format(None))
else:
    print('Skipped: the Keras step needs TensorFlow. In the clone, run: pip install -e ".[tf]"')

# %% [markdown]
# ## What to remember
#
# - `map` stores what you return, uncompressed. Forecast it from a sample.
# - Store `uint8` as `Array3D` with the colour axis first, and scale each batch.
# - Each edit of the function leaves a new cache file, unless the function is in a module: then the
#   edit goes unnoticed.
# - A stall is a write, and `writer_batch_size` sets how much is held in memory for it.
#
# **When this does not hold.** If your images really have more than 8 bits, as many microscopes' do,
# `convert("RGB")` clips them to white (lesson 02). Leave it out, and store the one channel as
# `uint16`, which is still half the size of floats. And if the arrays are larger than your memory,
# every epoch reads them from disk, so small files may be the faster way.
#
# **Read more:** `datasets` on [fingerprints](https://huggingface.co/docs/datasets/about_cache),
# [managing the cache](https://huggingface.co/docs/datasets/cache) and
# [use with TensorFlow](https://huggingface.co/docs/datasets/use_with_tensorflow), and Arrow on
# [how lists are stored](https://arrow.apache.org/docs/format/Columnar.html#variable-size-list-layout).
#
# **Next:** [06 · Which DataLoader settings matter?](06_dataloader_settings.ipynb)
