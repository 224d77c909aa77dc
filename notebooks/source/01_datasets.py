# %% [markdown]
# # 01 · What is in a dataset?
#
# Hugging Face's `datasets` library loads data from your disk, or from the **Hub**, a site where
# people share datasets and models. Its `load_dataset` function returns something that behaves like
# a list of images, but is stored very differently. Most surprises about speed, memory and disk
# space come from that difference. In this lesson we look at how a dataset is stored.
#
# After this lesson you can:
#
# - read a dataset's columns, types and splits before you download it;
# - say where its bytes are stored, and when an image is decoded;
# - load folders, Parquet files and streams, and know what each costs.
#
# **About 35 minutes**, and 15 more for "Going further". It builds on lesson 00.

# %%
import random
import shutil
import warnings
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import pyarrow as pa
from datasets import ClassLabel, Features, Image, Value, load_dataset, load_dataset_builder

import feedlab
from feedlab import browse, check, compare, expect_error, quiz, show_images, timings

SOURCE = "fashion"  # or a folder of your images, or on the Hub: "zalando-datasets/fashion_mnist"
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()
location = feedlab.hub_layout(SOURCE, **LOAD_OPTIONS)

# %%
feedlab.diagram("pipeline", here=["store", "read", "decode"])

# %% [markdown]
# ## Look before you load
#
# A dataset on the Hub is a folder of files with a **dataset card**, `README.md`, that describes
# them. The sample set `fashion`, a part of Fashion-MNIST, is a local folder with the same layout,
# so the same calls work on both. (If `SOURCE` is your own folder, `hub_layout` has copied up to
# 2,000 images of each split into that layout.)
#
# A **builder** reads the card and none of the data. Use it to check the size before you load: some
# datasets take terabytes.

# %% tags=["builder-info"]
info = load_dataset_builder(location).info
for name, split in (info.splits or {}).items():  # a folder with no card lists none
    print(f"{name:5} {split.num_examples:6,} rows  {split.num_bytes / 1e6:.2f} MB")
info.features

# %% [markdown]
# A **split** is a part of the dataset that has one purpose, such as training or testing. The
# **features** give each column's type:
#
# - `Image` holds images.
# - `ClassLabel` holds integers, and keeps the list of class `names` that they stand for.
# - `Value` holds a plain number or text, as in `Value("int64")` or `Value("string")`.
#
# Next, load the dataset. You get a dict with one `Dataset` for each split.

# %%
splits = load_dataset(location)
train = splits["train"]
splits

# %% [markdown]
# An integer index gives one row. A slice gives a dict of lists, with one list per column.

# %%
labels = train.features["label"]
print(train[0])
print(train[:3]["label"], "stands for", labels.int2str(train[:3]["label"]))

# %% [markdown]
# Always look at your data. Go through a few pages of images, and look for classes that you could
# not tell apart yourself. In Fashion-MNIST, compare "Shirt" with "T-shirt/top" and "Coat".

# %%
browse(train)

# %% [markdown]
# Also check where the labels and the splits came from, especially if `SOURCE` is your own folder.
# `hub_layout` reads such a folder with `feedlab.load`, which reports what it decided. Are these
# your classes, and are the counts what you expect?

# %% tags=["report"]
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Left out")  # `hub_layout` has already named those files
    as_read = feedlab.load(SOURCE, **LOAD_OPTIONS)
as_read.report

# %% [markdown]
# ### Exercise 1: describe a table
#
# *5 minutes · easy*
#
# You are collecting photographs of birds. Return the `Features` of a table with three columns:
# `photo`, an image; `species`, a class label with the names given; and `weight`, a 32-bit float.
#
# <details><summary>Hint 1</summary>
#
# `Features` is built like a dict, from column names to types. The output of `info.features` above
# shows how two of the types are written.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `ClassLabel` needs its names as a keyword argument, `names=`. The dtype that you want is
# `"float32"`.
#
# </details>


# %%
def bird_features(names):
    ### BEGIN SOLUTION
    return Features(photo=Image(), species=ClassLabel(names=names), weight=Value("float32"))
    ### END SOLUTION


# %%
check("01-features", bird_features)

# %% [markdown]
# ## Where the bytes are stored
#
# On the first load, `datasets` copies the source into its **cache**, as a file in the **Arrow**
# format. Arrow stores a table column by column, with the same layout on disk as in memory.

# %%
arrow_file = Path(train.cache_files[0]["filename"])
print(f"{arrow_file.name}: {arrow_file.stat().st_size / 1e6:.2f} MB")

# %%
quiz("01-memory")

# %% tags=["mapped-memory"]
for keep_in_memory in (False, True):
    before = pa.total_allocated_bytes()
    loaded = load_dataset(location, split="train", keep_in_memory=keep_in_memory)
    reserved = pa.total_allocated_bytes() - before
    print(f"{keep_in_memory=!s:5}  Arrow reserved {reserved / 1e6:.2f} MB")
del loaded

# %% [markdown]
# By default the Arrow file is **memory-mapped**: the program uses the file as if it were memory.
# The operating system reads each piece from the disk when the program first needs it, and drops
# pieces when memory is low.
#
# This is why a dataset larger than your RAM opens quickly, and why several worker processes can
# share one copy.
#
# (`feedlab.setup()` gave this course its own cache folder. In your projects the cache is in
# `~/.cache/huggingface/datasets`.)
#
# ## When an image is decoded
#
# `train[0]` gave us an image object from the PIL (Pillow) library. But Arrow holds only numbers,
# text, bytes and lists of those. So what is in the Arrow file?

# %%
quiz("01-stored")

# %% tags=["undecoded"]
undecoded = train.cast_column("image", Image(decode=False))
stored = undecoded[0]["image"]
print({key: value and value[:24] for key, value in stored.items()})

# %% [markdown]
# `cast_column` changes a column's type, here to one that skips decoding. The output shows the first
# bytes of an image file: in Fashion-MNIST, a PNG.
#
# **Decoding** turns those bytes into pixels. The `Image` type decodes **each time that you read the
# row**, and does not keep the result.
#
# This **lazy decoding** keeps the Arrow file small. It also means that a simple loop can do much
# more work than you expect. Here are three methods of collecting the labels of up to 200 rows.
# (`take(n)` keeps the first `n` rows.)

# %%
some = train.take(min(200, len(train)))
methods = {
    "loop over the rows": lambda: [row["label"] for row in some],
    "the same, without the images": lambda: [row["label"] for row in some.select_columns("label")],
    "ask for the column": lambda: some["label"][:],
}
timings(compare(methods), per=f"{len(some):,} labels")

# %% [markdown]
# - The first method decodes every image, and never uses it.
# - The second decodes nothing, but still builds a Python dict for each row.
# - The third reads a whole column at once, which is what Arrow is designed for.
#
# (`some["label"]` alone only refers to the column. The `[:]` reads its values.)
#
# ### Exercise 2: count the classes
#
# *7 minutes · easy*
#
# `slow_count` is correct, but it decodes every image. Write `count_classes` to return the same dict
# without decoding any image. The check's images are damaged on purpose, so it can detect decoding.
#
# <details><summary>Hint 1</summary>
#
# Read the `label` column alone. A `Counter` counts the items of a list.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Loop over the class names, and not over the counts, so that a class with no rows gets a count of
# zero.
#
# </details>


# %%
def slow_count(dataset):
    names = dataset.features["label"].names
    counts = dict.fromkeys(names, 0)
    for row in dataset:
        counts[names[row["label"]]] += 1
    return counts


def count_classes(dataset):
    ### BEGIN SOLUTION
    counts = Counter(dataset["label"][:])
    return {name: counts[number] for number, name in enumerate(dataset.features["label"].names)}
    ### END SOLUTION


# %%
check("01-count", count_classes)

# %% [markdown]
# ## Choosing rows copies nothing
#
# `shuffle`, `select` and `filter` each return a new dataset and leave the old one unchanged. The
# new dataset shares the same Arrow table. It adds only an **indices mapping**: a list of which rows
# of the table it contains, in order.

# %% tags=["picked-rows"]
picked = train.shuffle(seed=0).select(range(min(8, len(train))))
print(f"{len(picked)} rows selected, from a table of {picked.data.num_rows:,}")
show_images(picked["image"], labels.int2str(picked["label"][:]), columns=8)

# %% [markdown]
# The attribute `.data` is the shared table, so it ignores the indices mapping. To get the rows that
# you selected, read from the dataset itself.
#
# `filter` reads each row in order to test it, so it decodes the images too. To avoid that, name the
# columns that it needs in `input_columns`.

# %% tags=["first-class"]
first_class = train.filter(lambda label: label == 0, input_columns="label")
print(len(first_class), "rows of", labels.names[0])

# %% [markdown]
# ### Exercise 3: a balanced sample
#
# *10 minutes · medium*
#
# For a quick experiment you want a few rows of every class. Return a `Dataset`, with the same
# columns, that has the first `n` rows of each class (or all that it has, if fewer), in their
# original order. Decode nothing.
#
# <details><summary>Hint 1</summary>
#
# Work out a list of row indices from the labels, and pass it to `select`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Loop over the labels once, and count how many of each class you have seen so far.
#
# </details>


# %%
def first_of_each(dataset, n):
    ### BEGIN SOLUTION
    seen, rows = Counter(), []
    for row, label in enumerate(dataset["label"][:]):
        seen[label] += 1
        if seen[label] <= n:
            rows.append(row)
    return dataset.select(rows)
    ### END SOLUTION


# %%
check("01-balanced", first_of_each)

# %% [markdown]
# ## A folder of files
#
# Your own images need no dataset card. Put them in folders named `split/class/`, and `load_dataset`
# takes the splits and the labels from the folder names.
#
# Whatever your `SOURCE`, the rest of this lesson uses the sample set `sky`, which has this layout.
# It holds the telescope images of lesson 00.

# %% tags=["class-folder"]
folder = feedlab.sample_path("sky")
for class_folder in sorted(folder.glob("*/*")):
    files = list(class_folder.iterdir())
    print(f"{len(files):3} files in {class_folder.relative_to(folder)}")

# %%
sky = load_dataset(str(folder), split="train")
browse(sky)

# %%
quiz("01-folder")

# %% tags=["whole-table"]
entry = sky.cast_column("image", Image(decode=False))[0]["image"]
print("bytes:", entry["bytes"], "· path: …", Path(entry["path"]).name)
print(f"the whole table: {sky.data.nbytes / 1e6:.2f} MB")

# %% [markdown]
# A value in an `Image` column holds `bytes` or only a `path`. This table holds only paths, so it
# stops working if the folder is moved.
#
# To move a dataset, store the image files inside it. **Parquet** is the format that the Hub uses
# for this: a compressed table that many tools can read.
#
# First we put each file's bytes into the table, with `map`. It calls a function on every row, and
# stores the columns that the function returns.


# %%
def embed(row):
    return {"image": {"bytes": Path(row["image"]["path"]).read_bytes(), "path": None}}


packed = sky.cast_column("image", Image(decode=False)).map(embed)
parquet_file = lab.scratch / "sky.parquet"
packed.cast_column("image", Image()).to_parquet(parquet_file)
print(f"{parquet_file.name}: {parquet_file.stat().st_size / 1e6:.1f} MB")

# %% [markdown]
# | Format | Good for | Cost |
# |---|---|---|
# | Class folders | collecting and inspecting files | many small files are slow to list and to copy |
# | Parquet | sharing and archiving | must be unpacked before rows can be read in any order |
# | Arrow | training: fast **random access**, to any row in any order | a second copy on disk, in the cache |
#
# ## The recipe
#
# Run `describe` on a dataset before you train on it. It takes a folder of class folders, a folder
# with a CSV file, or a Hub id. It decodes only a few files. But it downloads the whole of a Hub
# dataset, so check the size with the builder first.
#
# It lists a folder with `load_splits`, and not with `load_dataset`: "Going further" shows why.
# `load_splits` returns a `DatasetDict` in which a class has the same number in every split. The
# recipes of later lessons take those splits as they are.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import describe, load_splits

my_folder = feedlab.sample_path("sky")  # or your own folder, or a Hub id
describe(my_folder)
load_splits(my_folder)["train"].features


# %% [markdown]
# The images differ in size, so they cannot be stacked into a batch until they are resized. That is
# the subject of the next lesson.
#
# ## Going further
#
# ### Problems in real folders
#
# `load_dataset` infers a folder's layout from the names in it, and opens no file. Here is a small
# folder of vehicles, with the classes bus, car and train. One file is incomplete, as after an
# interrupted download.
#
# (`expect_error` shows an error that we cause on purpose, and lets the notebook continue.)


# %%
def make_folder(name, paths, cut_short=None):
    root, jpeg = lab.scratch / name, Path(entry["path"]).read_bytes()
    shutil.rmtree(root, ignore_errors=True)  # what an earlier call left there
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(jpeg[:2000] if path == cut_short else jpeg)
    return root


# %% tags=["inferred-labels"]
paths = ["bus/1.jpg", "bus/2.jpg", "car/1.jpg", "car/2.jpg", "train/1.jpg", "train/2.jpg"]
vehicles = make_folder("vehicles", paths, cut_short="train/2.jpg")
inferred = load_dataset(str(vehicles))["train"]
print(len(inferred), "rows of", inferred.column_names)
with expect_error(OSError):
    list(inferred)

# %% [markdown]
# Two things went wrong:
#
# - The class folder "train" was read as a split. The buses, the cars and the labels are gone, with
#   no warning.
# - The damaged file fails only when its row is read, which could be after hours of training.
#
# So **count the rows, and decode every file once**, before you train. `feedlab.load` does both, and
# reports what it decided.


# %% tags=["messy-folder"]
def print_report(folder, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:  # to print them below
        print(feedlab.load(folder, **options).report)
    for warning in caught:
        print("\nWarning:", warning.message)


print_report(vehicles)

# %% [markdown]
# Some layouts are ambiguous, and no program can know what you mean. In the next folder, are the
# classes road and rail, or the vehicles inside them? `feedlab.load` warns you, and suggests the
# argument with which you can choose.

# %% tags=["nested-folder"]
nested = make_folder("nested", ["road/bus/1.jpg", "road/car/1.jpg", "rail/tram/1.jpg"])
print_report(nested)

# %% tags=["nested-settled"]
print_report(nested, label=lambda path: path.parent.name)

# %% [markdown]
# With the `label` argument, the classes are the vehicles, and the warning is gone. There are
# similar arguments for splits, and for labels that are listed in a table, such as `metadata.csv`:
# see `help(feedlab.load)`.
#
# For your own folder, put these arguments in `LOAD_OPTIONS`, at the top of the lesson, as in
# `{"label": lambda path: path.parent.name}`.

# %% [markdown]
# ### Streams
#
# If a dataset is too large to download, pass `streaming=True`. You get a **stream**, an
# `IterableDataset`. Nothing is cached: rows are read from the source as you iterate. A stream has
# no length and no random access, so you cannot ask for a row by its index.

# %%
stream = load_dataset("parquet", data_files=str(parquet_file), split="train", streaming=True)
print(next(iter(stream)))
with expect_error(TypeError):
    len(stream)

# %% [markdown]
# A full shuffle needs random access, so a stream's `shuffle` is only approximate. It uses a
# **shuffle buffer**:
#
# 1. Fill the buffer with the first rows of the stream.
# 2. Yield one row of the buffer, chosen at random.
# 3. Put the next row of the stream in its place, and repeat from step 2.
#
# Our Parquet file came from class folders, so it is sorted by class.

# %%
quiz("01-buffer")

# %%
sorted_stream = sky.select_columns("label").to_iterable_dataset()  # the same rows, labels only
_, plots = plt.subplots(3, sharex=True, figsize=(8, 4.2), layout="constrained")
for plot, size in zip(plots, [1, 20, len(sky)]):
    rows = sorted_stream.shuffle(seed=0, buffer_size=size)
    plot.plot([row["label"] for row in rows], "|")
    plot.set(title=f"buffer_size={size}", yticks=range(4), yticklabels=sky.features["label"].names)
    plot.set_ylim(-0.5, 3.5)
plots[-1].set_xlabel("position in the epoch (rows)")
plt.show()

# %% [markdown]
# With a small buffer, the model would see mostly galaxies at first, and mostly star clusters at the
# end. No row can come out more than `buffer_size` positions early.
#
# So **shuffle before you write** files that will be streamed. Also divide the data into many files,
# called **shards**, because a stream shuffles the order of its shards too.
#
# ### Exercise 4: build the buffer
#
# *10 minutes · medium*
#
# Write the generator `shuffle_buffer(rows, size, rng)`, where `rows` is an iterator. It follows the
# three steps above. When `rows` ends, it yields what is left in the buffer, in random order.
#
# It yields every row exactly once, and never holds more than `size` rows besides the one that has
# just arrived. `rng` is a `random.Random`: take all your random numbers from it.
#
# <details><summary>Hint 1</summary>
#
# While the buffer is not full, only add to it. After that, each new row replaces one that you
# yield. `rng.randrange(n)` picks a random index.
#
# </details>
# <details><summary>Hint 2</summary>
#
# When the input ends, the buffer is still full. `rng.shuffle` shuffles a list in place.
#
# </details>


# %%
def shuffle_buffer(rows, size, rng: random.Random):
    ### BEGIN SOLUTION
    buffer = []
    for row in rows:
        if len(buffer) < size:
            buffer.append(row)
            continue
        place = rng.randrange(size)
        yield buffer[place]
        buffer[place] = row
    rng.shuffle(buffer)
    yield from buffer
    ### END SOLUTION


# %%
check("01-buffer", shuffle_buffer)

# %% [markdown]
# ## What to remember
#
# - A `Dataset` is a memory-mapped Arrow table, and `features` says how to read each column.
# - Images are stored as file bytes or paths, and are decoded on every read. Ask only for the
#   columns that you need.
# - `shuffle`, `select` and `filter` make a list of row indices. They do not copy the table.
# - A stream needs no disk space, and shuffles only within its buffer.
#
# The following lessons use `feedlab.load(...)` in place of `load_dataset`. It takes a sample set's
# name, a folder or a Hub id, and always calls the columns `image` or `audio`, and `label`.
#
# **When this does not hold.** A dataset made with `Dataset.from_dict` is kept in RAM and has no
# cache file. Also, memory mapping is only as fast as the disk: shuffled reads from a network drive
# can be very slow.
#
# **Read more:** `datasets` on [loading](https://huggingface.co/docs/datasets/loading),
# [Arrow](https://huggingface.co/docs/datasets/about_arrow),
# [image folders](https://huggingface.co/docs/datasets/image_dataset) and
# [streaming](https://huggingface.co/docs/datasets/stream).
#
# **Next:** [02 · What does an image processor do?](02_image_processors.ipynb)
