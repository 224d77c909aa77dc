# %% [markdown]
# # 09 · How do TFRecord and DALI work?
#
# A million small files are slow to list, copy and open. **TFRecord** is a format that packs them into
# a few large files. It comes from TensorFlow, but it is simple enough to read with a few lines of
# Python.
#
# NVIDIA's **DALI** library reads such files and can decode their JPEGs on a GPU. We will build that
# pipeline, see where it gives wrong data with no error, and benchmark it against plain PyTorch.
#
# After this lesson you can:
#
# - write, check and index a TFRecord file, with no TensorFlow;
# - run a sharded DALI pipeline that misses no record, and in evaluation repeats none;
# - choose between TFRecord, Parquet and tar files.
#
# **About 50 minutes**, and 10 more for the review. It builds on lessons 02, 06 and 08. DALI is an
# optional part of the course, for Linux only: `pip install -e ".[dali]"` in the clone. It needs no
# GPU. Without DALI, the cells that use it say that they were skipped, and the rest still run.

# %%
import importlib.util
import io
import itertools
import struct

import google_crc32c
import numpy as np
import torch
from IPython.display import display
from PIL import ImageFilter
from torch.utils.data import DataLoader
from torchvision.transforms.v2.functional import to_pil_image

import feedlab
from feedlab import check, compare, expect_error, quiz, show_images, tfrecord, timings

SOURCE = "sky"  # or a folder of your own images, or on the Hub: "AI-Lab-Makerere/beans"
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()
HAS_DALI = bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"))
NO_DALI = 'Skipped: this cell needs DALI. On Linux, in the clone, run: pip install -e ".[dali]"'

# %%
feedlab.diagram("pipeline", here=["store", "read", "decode"])

# %% [markdown]
# ## Write a file
#
# First we load the data. Check in the report that the classes and their counts are what you expect.

# %% tags=["report"]
splits = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
splits.report

# %% [markdown]
# A **record** is a dict of named **features**. Each feature is a flat list of one type: byte strings,
# integers or floats. We use the feature names that are customary for ImageNet, which include
# **bounding boxes**: rectangles around objects.
#
# Our images have no bounding boxes, so we compute some from the pixels: one around all the pixels
# that are not dark, and one around all the bright pixels. They are not real annotations. What matters
# here is that a record can have two boxes, one or none.


# %%
def bright_boxes(image):
    """Rows of (xmin, ymin, xmax, ymax), as fractions of the image."""
    glow = np.asarray(image.convert("L").resize((64, 64)).filter(ImageFilter.GaussianBlur(2)))
    areas = [np.nonzero(glow > level) for level in (60, 160)]
    boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in areas if len(x)]
    return np.reshape(boxes, (-1, 4)) / 64


# %%
def to_record(number, row):
    image = to_pil_image(feedlab.read_image(row["image"]))  # RGB, whatever its mode (lesson 02)
    jpeg, boxes = io.BytesIO(), bright_boxes(image)
    image.save(jpeg, "JPEG", quality=90)
    edges = zip(["xmin", "ymin", "xmax", "ymax"], boxes.T)
    return {
        "image/id": number,
        "image/encoded": jpeg.getvalue(),
        "image/class/label": row["label"],
        "image/class/text": photos.features["label"].int2str(row["label"]),
        **{f"image/object/bbox/{edge}": values for edge, values in edges},
    }


# %% [markdown]
# We shuffle before we write, as lesson 01 advised, and take at most 500 images. `feedlab.tfrecord`
# writes the file. The next section shows exactly which bytes it writes.

# %% tags=["write"]
photos = splits["train"].shuffle(seed=179).take(min(len(splits["train"]), 500))
path = lab.scratch / "photos.tfrecord"
count = tfrecord.write(path, itertools.starmap(to_record, enumerate(photos)))
print(f"{count} records, {path.stat().st_size / 1e6:.1f} MB")
feedlab.record_browser(tfrecord.read(path))

# %% [markdown]
# ## Open a record by hand
#
# The file has no header and no table of contents. It is just one record after another. Each record
# is stored in a **frame**, which has four parts:
#
# | Bytes | What they hold |
# |---|---|
# | 8 | the length of the payload |
# | 4 | a checksum of that length |
# | length | the **payload**: the features |
# | 4 | a checksum of the payload |
#
# The `struct` module converts bytes to numbers. In its format strings, `<` means **little-endian**
# (lowest byte first), `Q` is an unsigned integer of 8 bytes, and `I` is one of 4 bytes.

# %% tags=["header"]
with path.open("rb") as file:
    header = file.read(12)
    length, length_checksum = struct.unpack("<QI", header)
    payload = file.read(length)
    (payload_checksum,) = struct.unpack("<I", file.read(4))
print(header[:8].hex(" "), f"means {length:,} bytes")
print("the payload begins", payload[:64])

# %% [markdown]
# You can see the first feature names, and `JFIF`, which is near the start of the JPEG. The payload is
# serialised in the Protocol Buffers format, as a message called `Example`. We let a library parse it:

# %%
{name: values for name, values in tfrecord.decode(payload).items() if "class" in name}

# %% [markdown]
# A **checksum** is a number that is computed from some bytes, and changes if the bytes change.
# TFRecord uses the checksum CRC32C. It then **masks** the checksum: it rotates the bits and adds a
# constant. The reason is that plain CRCs work badly on data that itself contains CRCs.


# %% tags=["checksums"]
def masked_crc(content):
    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32


print("length intact: ", masked_crc(header[:8]) == length_checksum)
print("payload intact:", masked_crc(payload) == payload_checksum)

# %% [markdown]
# Now we flip a single bit in a copy of the file, in the middle of the first record's payload.
# The error message counts records from 0.

# %% tags=["damaged"]
damaged = bytearray(path.read_bytes())
damaged[len(header) + length // 2] ^= 1
(lab.scratch / "damaged.tfrecord").write_bytes(damaged)
with expect_error(tfrecord.TFRecordError):
    list(tfrecord.read(lab.scratch / "damaged.tfrecord"))

# %% [markdown]
# ### Exercise 1: frame a record
#
# *7 minutes · easy*
#
# Now write a record instead of reading one. Given a payload, return the bytes of its whole record.
# `struct.pack` is the opposite of `struct.unpack`. Compute both checksums with the argument
# `checksum`. It is a function like `masked_crc`, which takes bytes and returns an integer.
#
# <details><summary>Hint 1</summary>
#
# There are four parts, as in the table. Byte strings are joined with `+`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The first checksum is computed from the 8 packed bytes of the length, so make those first.
#
# </details>


# %%
def frame(payload, checksum):
    ### BEGIN SOLUTION
    length = struct.pack("<Q", len(payload))
    header = length + struct.pack("<I", checksum(length))
    return header + payload + struct.pack("<I", checksum(payload))
    ### END SOLUTION


# %%
check("09-frame", frame)

# %% [markdown]
# ## Jumping to a record

# %%
quiz("09-seek")

# %% [markdown]
# Records differ in size, and the file has no table of contents. So we read through the file once, and
# note each record's **offset** (the byte at which it starts) and its size, including the frame. This
# list is an **index**. It allows **random access**: reading any record without those before it.
#
# Our index is the same text file that DALI's `tfrecord2idx` tool writes. The difference is that
# `tfrecord.index` also verifies the checksums.

# %%
index_path = tfrecord.index(path)
print(*index_path.read_text().splitlines()[:3], "…", sep="\n")

# %% [markdown]
# Now a process can seek directly to its shard. But an index describes one version of one file. If
# records are added later, a reader that uses the old index never sees them. DALI does not check for
# this. `feedlab` does:

# %% tags=["joined"]
longer = lab.scratch / "longer.tfrecord"
longer.write_bytes(path.read_bytes() * 2)  # TFRecord files can simply be joined
with expect_error(tfrecord.TFRecordError):
    list(tfrecord.read(longer, index=index_path))

# %% [markdown]
# TensorFlow can compress a whole file, with GZIP or ZLIB. `tfrecord.read` reads both kinds, but
# neither can be indexed, because you cannot seek into the middle of such a file. JPEGs are already
# compressed, so they would hardly shrink.
#
# ### Exercise 2: build the index
#
# *10 minutes · medium*
#
# `file` is a TFRecord file in memory, an `io.BytesIO`. Return a list of `(offset, size)` pairs, one
# for each record, as in the index above. Do not read the payloads: seek past them.
#
# <details><summary>Hint 1</summary>
#
# `file.tell()` returns the current position, and `file.seek(position)` moves to another. At the end
# of the file, `file.read` returns no bytes.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Add up the sizes in the table of a frame's parts. How much larger is a record than its payload?
#
# </details>


# %%
def build_index(file):
    ### BEGIN SOLUTION
    entries, offset = [], 0
    while header := file.read(8):
        size = struct.unpack("<Q", header)[0] + 16
        entries.append((offset, size))
        offset += size
        file.seek(offset)
    return entries
    ### END SOLUTION


# %%
check("09-index", build_index)

# %% [markdown]
# ## A DALI pipeline
#
# In DALI you describe the steps once, as a **pipeline**, and DALI's own threads run them on whole
# batches. The inner function `pipeline` below is called only to build that description, so its
# variables hold no data.
#
# The reader must be told each feature's type. A `FixedLenFeature` has the same shape in every
# record, and a `VarLenFeature` can vary in length. Each also takes a default value.
#
# We begin with just two steps, read and decode. `device_id=None` keeps the pipeline on the CPU.


# %%
def first_pipeline():
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.tfrecord import FixedLenFeature, VarLenFeature, float32, string

    jpeg, xmin = "image/encoded", "image/object/bbox/xmin"
    features = {jpeg: FixedLenFeature((), string, ""), xmin: VarLenFeature(float32, 0.0)}

    @pipeline_def(batch_size=4, num_threads=1, device_id=None)
    def pipeline():
        record = fn.readers.tfrecord(path=str(path), index_path=str(index_path), features=features)
        return fn.decoders.image(record[jpeg]), record[xmin]

    return pipeline()


# %% tags=["first-pipeline"]
if HAS_DALI:
    images, xmins = first_pipeline().run()
    print("images:", images.shape(), "\nxmins: ", xmins.shape())
else:
    print(NO_DALI)

# %% [markdown]
# A batch in DALI is a list of arrays, whose shapes may differ. PyTorch needs one shape, so the
# images must be resized and cropped, and the boxes padded. (Older tutorials call the reader and
# the decoder `fn.tfrecord_reader` and `fn.image_decoder`.)
#
# The next function describes the steps from a JPEG to a model's input.
#
# - With a GPU, the decoder's `device` is `"mixed"`. It takes JPEGs from the CPU and puts the pixels
#   on the GPU, where the later steps then run.
# - For training, the decoder picks a random box first, and decodes little more than that box.
# - `crop_mirror_normalize` crops, flips, normalises and moves the channel axis first. It works on
#   values from 0 to 255, so the mean and the standard deviation are multiplied by 255.

# %%
from feedlab.recipes.dali import to_pixel_values  # shown  # noqa: F401  # isort: skip

# %% [markdown]
# ## The recipe
#
# `dali_loader` joins the reader to those steps, and gives you dicts of PyTorch tensors. It also pads
# each list of boxes with -1, to at least `max_boxes`. The boxes are as they were stored, so with
# `training=True`, which crops at random, it leaves them out.
#
# It first reads the file once, and refuses a record that DALI would get wrong with no error. Later
# sections show one such record, and explain the settings for sharding.

# %% tags=["recipe"]
import importlib.util

import feedlab
from feedlab.recipes import dali_loader

my_file = feedlab.setup().scratch / "mine.tfrecord"  # or your own, in place of the next lines
my_jpegs = sorted(feedlab.sample_path("sky").glob("test/galaxy/*.jpg"))
my_records = [{"image/encoded": jpeg.read_bytes(), "image/class/label": 0} for jpeg in my_jpegs]
feedlab.tfrecord.write(my_file, my_records)

if importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"):
    my_loader = dali_loader(my_file, feedlab.tfrecord.index(my_file), batch_size=8, training=True)
    print({name: tuple(values.shape) for name, values in next(iter(my_loader)).items()})
else:
    print("Skipped: this cell needs DALI.")


# %% [markdown]
# We try it on this lesson's file. To look at a batch, we undo the normalisation.

# %%
from feedlab.recipes import MEAN, STD


def show_batch(batch):
    for name, values in batch.items():
        print(f"{name:7}", tuple(values.shape), "on", values.device)
    mean, std = torch.tensor(MEAN).reshape(3, 1, 1), torch.tensor(STD).reshape(3, 1, 1)
    names = photos.features["label"].int2str(batch["labels"])
    display(show_images(batch["pixel_values"].cpu() * std + mean, names))


# %% tags=["dali-batch"]
threads = min(lab.cores, 4)
if HAS_DALI:
    dali_batch = next(iter(dali_loader(path, index_path, 12, threads)))
    show_batch(dali_batch)
else:
    print(NO_DALI)

# %% [markdown]
# ## The same in plain PyTorch
#
# With an index, a TFRecord file is an ordinary dataset: seek, read and decode.

# %%
# %%writefile "{lab.scratch}/records.py"
import io

import numpy as np
from PIL import Image
from torchvision.transforms.v2 import functional as F

from feedlab import tfrecord


class Records:
    def __init__(self, path, index_path, mean, std):
        self.path, self.mean, self.std = path, mean, std
        self.index = np.loadtxt(index_path, dtype=np.int64, ndmin=2)

    def __len__(self):
        return len(self.index)

    def __getitem__(self, number):
        offset, size = self.index[number]
        with self.path.open("rb") as file:
            file.seek(offset + 12)
            record = tfrecord.decode(file.read(size - 16))
        image = F.pil_to_tensor(Image.open(io.BytesIO(record["image/encoded"][0])))
        cropped = F.center_crop(F.resize(image, [256]), [224])
        pixels = F.normalize(cropped / 255, self.mean, self.std)
        return {"pixel_values": pixels, "labels": record["image/class/label"][0]}


# %% tags=["plain-batch"]
from records import Records

records = Records(path, index_path, MEAN, STD)
plain_batch = next(iter(DataLoader(records, batch_size=12)))
show_batch(plain_batch)

# %% [markdown]
# A benchmark is fair only if both loaders do the same work, so we first compare their pixels. The two
# libraries resize and round a little differently, so expect a small difference. For scale, a change
# of 1 in a pixel value from 0 to 255 is about 0.017 after normalising.

# %% tags=["difference"]
if not HAS_DALI:
    print(NO_DALI)
elif dali_batch["pixel_values"].shape != plain_batch["pixel_values"].shape:
    print("The two crop to different sizes.")
else:
    difference = (dali_batch["pixel_values"].cpu() - plain_batch["pixel_values"]).abs().mean()
    print(f"DALI's pixels differ from PyTorch's by {difference:.4f} on average")

# %% [markdown]
# Now the benchmark. Both loaders get the same number of cores, and both deliver to your device. DALI
# begins each run with two batches already prefetched. We time three epochs, so that this advantage
# matters less.


# %%
def three_epochs(loader):
    return lambda: [b["pixel_values"].to(lab.device).shape for _ in range(3) for b in loader]


plain = DataLoader(records, batch_size=32, num_workers=threads, persistent_workers=True)
methods = {f"PyTorch, {threads} workers": three_epochs(plain)}
if HAS_DALI:
    dali = dali_loader(path, index_path, 32, threads)
    methods[f"DALI on {lab.device}"] = three_epochs(dali)
else:
    print(NO_DALI)
timings(compare(methods, repeats=3), per="3 epochs")

# %% [markdown]
# On a CPU, both loaders decode the same JPEGs on the same cores. DALI saves the overhead around the
# decoding: it runs no Python per sample, and sends no floats between processes. Lesson 06's recipe
# avoids sending floats too. On large JPEGs and a CPU, that recipe was much faster than DALI in the
# course's benchmarks (`docs/performance.md`).
#
# DALI's main purpose is to move the decoding to a GPU. This helps when you have few cores for each
# GPU. The cost is that decoding takes some of the GPU's time and memory from your model.
#
# ## Every record, once
#
# As in lesson 08, we test sharding by sample ids. Bugs appear when the number of records is not a
# multiple of the batch size, so we write a test file of 225 records. Only their ids differ.

# %%
blank = {"image": to_pil_image(torch.zeros(3, 32, 32)), "label": 0}
numbered = lab.scratch / "numbered.tfrecord"
total = tfrecord.write(numbered, (to_record(number, blank) for number in range(225)))
numbered_index = tfrecord.index(numbered)

# %% [markdown]
# We make the loaders of two ranks, and run each for two epochs. We do this three times: with DALI's
# defaults, with the recipe's settings for training, and with its settings for evaluation.

# %%
quiz("09-fill")


# %%
def report_epochs(name, **options):
    shards = [{"shard_id": rank, "num_shards": 2} for rank in (0, 1)]
    ranks = [dali_loader(numbered, numbered_index, 16, 1, **shard, **options) for shard in shards]
    for epoch in (1, 2):
        ids = [number for rank in ranks for batch in rank for number in batch["id"].tolist()]
        repeated, missed = len(ids) - len(set(ids)), total - len(set(ids))
        print(f"{name:10} {epoch=}: {len(ids)} delivered, {repeated} repeats, {missed} missed")


# %% tags=["defaults"]
if HAS_DALI:
    defaults = {"pad_last_batch": False, "stick_to_shard": False, "random_shuffle": False}
    report_epochs("defaults", training=True, **defaults)
    report_epochs("training", training=True)
    report_epochs("evaluation")
else:
    print(NO_DALI)

# %% [markdown]
# DALI's reader never stops: at the end of the file it starts again. The iterator learns the shard's
# size through `reader_name`, and ends an epoch only by counting batches. So by default an epoch
# continues past the end of its shard, and a later epoch can miss some records.
#
# The recipe misses none. In evaluation it delivers each record exactly once. In training it keeps
# some repeats on purpose, as Accelerate does, to pad the last step. It uses these settings:
#
# | Setting | What it does |
# |---|---|
# | `pad_last_batch=True` | pads the last batch with copies of one record, so that the reader does not continue into the next epoch |
# | `LastBatchPolicy.PARTIAL` | removes those copies again, so that each record comes exactly once |
# | `LastBatchPolicy.FILL` | keeps the copies, so that all the ranks take the same number of full steps, as training needs |
# | `stick_to_shard=True` | keeps each rank on one shard. By default, a rank moves to the next shard in each epoch |
#
# DALI has now sharded the data, so do not pass this loader to `accelerator.prepare`. DALI's
# `random_shuffle` uses a shuffle buffer, as a stream does (lesson 01).
#
# ### Exercise 3: whose records?
#
# *7 minutes · medium*
#
# DALI gives each rank one **contiguous** range of records, with no gaps, so that the rank can read
# sequentially. Return the `range` of record numbers for one rank. The ranks' ranges must follow one
# another, cover all `count` records, and differ in length by at most one.
#
# <details><summary>Hint 1</summary>
#
# If every rank gets `count // ranks` records, who gets the remainder?
#
# </details>
# <details><summary>Hint 2</summary>
#
# To find where a rank's range starts, multiply *before* you divide. The range ends where the next
# rank's range starts.
#
# </details>


# %%
def records_of_rank(count, ranks, rank):
    ### BEGIN SOLUTION
    return range(count * rank // ranks, count * (rank + 1) // ranks)
    ### END SOLUTION


# %%
check("09-shard", records_of_rank)

# %% [markdown]
# ## Missing features
#
# Each feature that the reader is given has a default value, such as -1. TensorFlow uses the default when a
# record lacks the feature. Let us see whether DALI does too, with four records that have no label.

# %% tags=["missing-feature"]
unlabelled, record = lab.scratch / "unlabelled.tfrecord", tfrecord.decode(payload)
del record["image/class/label"]
tfrecord.write(unlabelled, [record] * 4)


def labels_in(file):
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.tfrecord import FixedLenFeature, int64

    files = {"path": str(file), "index_path": str(tfrecord.index(file))}
    features = {"image/class/label": FixedLenFeature((), int64, -1)}

    @pipeline_def(batch_size=4, num_threads=1, device_id=None)
    def pipeline():
        return fn.readers.tfrecord(features=features, **files)["image/class/label"]

    return pipeline().run()[0].as_array().tolist()


print(f"labels: {labels_in(unlabelled)}" if HAS_DALI else NO_DALI)

# %% [markdown]
# In DALI 2.4 these labels are not -1. They are uninitialised memory, so they can have any value. If
# only some records lack a feature, DALI may raise an error instead. So **write every feature in every
# record**, with an empty list where there is no value, as we did for the boxes.
#
# The recipe refuses this file:

# %% tags=["unlabelled"]
if HAS_DALI:
    with expect_error(ValueError):
        dali_loader(unlabelled, tfrecord.index(unlabelled), 4)
else:
    print(NO_DALI)

# %% [markdown]
# ## Which file format?
#
# | | TFRecord | Parquet | tar files, as the WebDataset library reads them |
# |---|---|---|---|
# | Random access to a sample | with an index | to a group of rows | with an index |
# | Read one column alone | no | yes | no |
# | Describes its contents | names, but no shapes | every column's type | file names |
# | Checksum of the data | every record | optional | no |
# | Choose it when | the data is already in this format, or TensorFlow reads it too | you use `datasets`, or share on the Hub | you stream large media from cloud storage |
#
# All three hold the same JPEG bytes, so none of them makes decoding faster. They save you from
# opening a file for every sample.
#
# ## What to remember
#
# - A TFRecord file is a sequence of frames: length, checksum, payload, checksum.
# - Random access and sharding need an index. Build it again whenever the file changes.
# - DALI's defaults repeat and miss records. Test your epochs with sample ids.
# - DALI does not verify a payload's checksum, and does not fill in default values. Check files when
#   you index them.
#
# **When this does not hold.** DALI's GPU decoder speeds up only the decoding. If your decoded
# dataset fits on disk, you can convert it once (lesson 04), and then no decoding is left to speed up.
# Also, a pipeline runs at full speed only with DALI's own operations, so an unusual format or
# augmentation may need PyTorch instead.
#
# **Read more:** TensorFlow on the
# [TFRecord format](https://www.tensorflow.org/tutorials/load_data/tfrecord), and DALI on
# [sharding](https://docs.nvidia.com/deeplearning/dali/user-guide/docs/advanced_topics_sharding.html).
#
# ## Review of lessons 07 to 09
#
# This review takes about 10 minutes, and does not need DALI. Answer each question by writing a few
# lines of code in the cell below it. You will need this lesson's `masked_crc`, so after a restart,
# run the section that defines it.
#
# A colleague gives you three things to check. The next two cells make them:
#
# - `candidates`: four augmentations that they want to apply to whole batches, and `test_image` to
#   try them on.
# - `saved_predictions[rank][step]`: the predictions from their evaluation on three ranks, with
#   Accelerate's defaults and no shuffling. `true_labels` has the labels, in the dataset's order.
# - `received_path`: a TFRecord file that was damaged while it was copied.

# %%
from torchvision.transforms import v2

test_image = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
candidates = {
    "ColorJitter": v2.ColorJitter(brightness=0.5),
    "ElasticTransform": v2.ElasticTransform(),
    "GaussianNoise": v2.GaussianNoise(),
    "RandomErasing": v2.RandomErasing(p=1, value="random"),
}

# %%
import random

from accelerate.data_loader import BatchSamplerShard
from torch.utils.data import BatchSampler


def colleagues_evaluation(rng):
    labels = torch.tensor(rng.choices(range(5), k=203))
    predicted = torch.tensor([n if rng.random() < 0.7 else (n + 1) % 5 for n in labels.tolist()])
    batches = BatchSampler(range(len(labels)), 16, drop_last=False)
    shards = [BatchSamplerShard(batches, 3, rank) for rank in range(3)]
    return labels, [[predicted[ids] for ids in shard] for shard in shards]


def colleagues_file(rng, target):
    tfrecord.write(target, ({"signal": rng.randbytes(rng.randint(200, 900))} for _ in range(300)))
    content = bytearray(target.read_bytes())
    for offset, size in np.loadtxt(tfrecord.index(target), dtype=np.int64):
        content[offset + size // 2] ^= rng.random() < 0.03
    target.write_bytes(content)
    return target


true_labels, saved_predictions = colleagues_evaluation(random.Random(26))
received_path = colleagues_file(random.Random(9), lab.scratch / "received.tfrecord")

# %%
quiz("09-review-copies")

# %% tags=["review", "review-eight"]
for candidate_name, candidate in candidates.items():
    eight_results = candidate(test_image.repeat(8, 1, 1, 1))
    all_equal = torch.allclose(eight_results, eight_results[:1], atol=1e-4)
    print(f"{candidate_name:17}", "all the same" if all_equal else "different")

# %%
quiz("09-review-accuracy")

# %% tags=["review", "review-steps"]
step_by_step = torch.cat([batch for step in zip(*saved_predictions) for batch in step])
is_correct = step_by_step[: len(true_labels)] == true_labels
print(f"{is_correct.sum()} of {len(true_labels)} correct: {is_correct.float().mean():.1%}")

# %%
quiz("09-review-damage")

# %% tags=["review", "review-intact"]
intact = []
with received_path.open("rb") as received:
    while frame_start := received.read(12):
        body = received.read(struct.unpack("<QI", frame_start)[0])
        intact.append(masked_crc(body) == struct.unpack("<I", received.read(4))[0])
print(f"{intact.count(False)} of {len(intact)} records are damaged")

# %% [markdown]
# **Next:** [10 · Why does it train badly with no error?](10_clinic.ipynb)
