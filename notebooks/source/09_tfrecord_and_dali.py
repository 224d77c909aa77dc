# %% [markdown]
# # 09 · How do TFRecord and DALI work?
#
# A million small files are slow to list, copy and open. **TFRecord** packs them into a few large
# files. It comes from TensorFlow, but it is simple enough to read by hand, and you will. NVIDIA's
# **DALI** library reads such files and can decode their JPEGs on a GPU. We will build that
# pipeline, see where it goes wrong in silence, and race it against plain PyTorch.
#
# After this lesson you can:
#
# - write, check and index a TFRecord file, with no TensorFlow;
# - run a sharded DALI pipeline that misses no record, and in evaluation repeats none;
# - choose between TFRecord, Parquet and tar files.
#
# **About 50 minutes.** It builds on lessons 02, 06 and 08. DALI is an optional part of the course,
# for Linux only: `pip install -e ".[dali]"` in the clone. It needs no GPU. Without it, the cells
# that use it say so, and the rest still run.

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

# %% [markdown]
# ## Write a file
#
# First the data. Check in the report that the classes and their counts are what you expect.

# %%
splits = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
splits.report

# %% [markdown]
# A **record** is a dict of named **features**. Each is a flat list of one kind: byte strings,
# integers or floats. We use the names that are customary for ImageNet, which include boxes around
# objects.
#
# We have no boxes, so we derive some from the pixels: one around all that is not dark, and one
# around all that is bright. They are not annotations. What matters here is that a record can have
# two, one or none.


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
# does the writing: in a moment you will see all that there is to it.

# %%
photos = splits["train"].shuffle(seed=179).take(min(len(splits["train"]), 500))
path = lab.scratch / "photos.tfrecord"
count = tfrecord.write(path, itertools.starmap(to_record, enumerate(photos)))
print(f"{count} records, {path.stat().st_size / 1e6:.1f} MB")
feedlab.record_browser(tfrecord.read(path))

# %% [markdown]
# ## Open a record by hand
#
# The file has no header and no table of contents. It is just one record after another, each in the
# same frame:
#
# | Bytes | What they hold |
# |---|---|
# | 8 | the length of the payload |
# | 4 | a checksum of that length |
# | length | the **payload**: the features |
# | 4 | a checksum of the payload |
#
# `struct` turns bytes into numbers. In its codes, `<` means lowest byte first, `Q` is an integer of
# 8 bytes and `I` is one of 4.

# %%
with path.open("rb") as file:
    header = file.read(12)
    length, length_checksum = struct.unpack("<QI", header)
    payload = file.read(length)
    (payload_checksum,) = struct.unpack("<I", file.read(4))
print(header[:8].hex(" "), f"means {length:,} bytes")
print("the payload begins", payload[:64])

# %% [markdown]
# You can make out the first feature names, and `JFIF`, the start of the JPEG. The payload is in the
# Protocol Buffers format, as a message called `Example`. That we leave to a library:

# %%
{name: values for name, values in tfrecord.decode(payload).items() if "class" in name}

# %% [markdown]
# A **checksum** is a number that is computed from some bytes, and changes if they do. TFRecord uses
# one called CRC32C. It then **masks** it, by rotating its bits and adding a constant, because plain
# CRCs work badly on data that itself contains CRCs.


# %%
def masked_crc(content):
    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32


print("length intact: ", masked_crc(header[:8]) == length_checksum)
print("payload intact:", masked_crc(payload) == payload_checksum)

# %% [markdown]
# Now we flip a single bit in a copy of the file, in the middle of the first record's payload.
# Errors count records from 0.

# %%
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
# Go the other way. Given a payload, return the bytes of its whole record. `struct.pack` is the
# opposite of `struct.unpack`. Compute both checksums with the argument `checksum`. It is a function
# like `masked_crc`: bytes in, an integer out.
#
# <details><summary>Hint 1</summary>
#
# There are four parts, as in the table. Byte strings are joined with `+`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The first checksum is taken over the 8 packed bytes of the length, so make those first.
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
# Records differ in size, and the file has no table of contents. So we walk through it once, and
# write down where each record starts and how large it is, frame included. That is an **index**.
# Ours is the same text file as DALI's `tfrecord2idx` tool writes, except that we verify the
# checksums on the way.

# %%
index_path = tfrecord.index(path)
print(*index_path.read_text().splitlines()[:3], "…", sep="\n")

# %% [markdown]
# Now a process can jump straight to its shard. But an index describes one version of one file. If
# records are added later, a reader that trusts the old index never sees them. DALI trusts it.
# `feedlab` looks:

# %%
longer = lab.scratch / "longer.tfrecord"
longer.write_bytes(path.read_bytes() * 2)  # TFRecord files can simply be joined
with expect_error(tfrecord.TFRecordError):
    list(tfrecord.read(longer, index=index_path))

# %% [markdown]
# TensorFlow can compress a whole file, with GZIP or ZLIB. `tfrecord.read` reads both kinds, but
# neither can be indexed, since you cannot jump into the middle of such a file. JPEGs would hardly
# shrink anyway.
#
# ### Exercise 2: build the index
#
# *10 minutes · medium*
#
# `file` is a TFRecord file in memory, an `io.BytesIO`. Return a list of `(offset, size)` pairs, one
# for each record, as in the index above. Do not read the payloads: jump over them.
#
# <details><summary>Hint 1</summary>
#
# `file.tell()` is the present position, and `file.seek(position)` goes to another. At the end of
# the file, `file.read` returns no bytes.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Add up the table: how much larger is a record than its payload?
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
# In DALI you describe the steps once, as a **pipeline**, and its own threads run them on whole
# batches. The function below is called only to build that description, so its variables hold no
# data.
#
# The reader must be told each feature's type. A `FixedLenFeature` has the same shape in every
# record, and a `VarLenFeature` does not. Each also names a default value. We begin with just two
# steps, read and decode. `device_id=None` keeps it on the CPU.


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


# %%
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
# ## The recipe
#
# Here is the whole pipeline. It takes the central crop, and does not augment.
#
# - With a GPU, the decoder is `"mixed"`. It takes JPEGs from the CPU and leaves pixels on the GPU,
#   where the later steps follow them.
# - `crop_mirror_normalize` crops, normalises and moves the colour axis first. It works on values
#   from 0 to 255, so the mean and the standard deviation are scaled up to match.
# - `DALIGenericIterator` hands out PyTorch tensors. It yields a list with one dict for each
#   pipeline, and we have one.
#
# `fn.pad` lengthens each list of box edges to `max_boxes`, with -1. It never shortens one, so set
# that to your largest count. The boxes still refer to the uncropped image. We come to the
# settings for sharding below.

# %% tags=["recipe"]
import torch

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def dali_loader(path, index_path, batch_size, threads=4, training=False, max_boxes=2, **reader):
    """Yields [{"id", "pixels", "label", "boxes"}]. To shard, pass shard_id and num_shards."""
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy
    from nvidia.dali.tfrecord import FixedLenFeature, VarLenFeature, float32, int64, string

    gpu = torch.cuda.current_device() if torch.cuda.is_available() else None
    edges = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
    features = {
        "image/id": FixedLenFeature((), int64, -1),
        "image/encoded": FixedLenFeature((), string, ""),
        "image/class/label": FixedLenFeature((), int64, -1),
        **{edge: VarLenFeature(float32, 0.0) for edge in edges},
    }
    files = {"path": str(path), "index_path": str(index_path)}
    reader = {"pad_last_batch": True, "stick_to_shard": True, "random_shuffle": training, **reader}

    @pipeline_def(batch_size=batch_size, num_threads=threads, device_id=gpu)
    def pipeline():
        record = fn.readers.tfrecord(features=features, name="reader", **files, **reader)
        image = fn.decoders.image(record["image/encoded"], device="cpu" if gpu is None else "mixed")
        image = fn.resize(image, resize_shorter=256)
        scale = {"mean": [255 * m for m in MEAN], "std": [255 * s for s in STD]}
        image = fn.crop_mirror_normalize(image, crop=(224, 224), output_layout="CHW", **scale)
        padded = [fn.pad(record[edge], shape=[max_boxes], fill_value=-1) for edge in edges]
        return record["image/id"], image, record["image/class/label"], fn.stack(*padded, axis=1)

    last = LastBatchPolicy.FILL if training else LastBatchPolicy.PARTIAL
    names = ["id", "pixels", "label", "boxes"]
    return DALIGenericIterator(pipeline(), names, reader_name="reader", last_batch_policy=last)


# %% [markdown]
# To look at a batch, we undo the normalisation.


# %%
def show_batch(batch):
    for name, values in batch.items():
        print(f"{name:7}", tuple(values.shape), "on", values.device)
    mean, std = torch.tensor(MEAN).reshape(3, 1, 1), torch.tensor(STD).reshape(3, 1, 1)
    names = photos.features["label"].int2str(batch["label"])
    display(show_images(batch["pixels"].cpu() * std + mean, names))


# %%
threads = min(lab.cores, 4)
if HAS_DALI:
    dali_batch = next(dali_loader(path, index_path, 12, threads))[0]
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
        return {"pixels": pixels, "label": record["image/class/label"][0]}


# %%
from records import Records

records = Records(path, index_path, MEAN, STD)
plain_batch = next(iter(DataLoader(records, batch_size=12)))
show_batch(plain_batch)

# %% [markdown]
# A race is fair only if both do the same work. The two libraries resize and round a little
# differently, so expect a small difference. One level of 255 is about 0.017 after normalising.

# %%
if not HAS_DALI:
    print(NO_DALI)
elif dali_batch["pixels"].shape != plain_batch["pixels"].shape:
    print("The two crop to different sizes.")
else:
    difference = (dali_batch["pixels"].cpu() - plain_batch["pixels"]).abs().mean()
    print(f"DALI's pixels differ from PyTorch's by {difference:.4f} on average")

# %% [markdown]
# Now the race. Both get the same number of cores, and both deliver to your device. DALI begins each
# run with two batches ready, so we time three epochs to make that head start count for less.


# %%
def three_epochs(loader, pixels_of):
    return lambda: [pixels_of(batch).to(lab.device).shape for _ in range(3) for batch in loader]


plain = DataLoader(records, batch_size=32, num_workers=threads, persistent_workers=True)
rivals = {f"PyTorch, {threads} workers": three_epochs(plain, lambda batch: batch["pixels"])}
if HAS_DALI:
    dali = dali_loader(path, index_path, 32, threads)
    rivals[f"DALI on {lab.device}"] = three_epochs(dali, lambda batch: batch[0]["pixels"])
else:
    print(NO_DALI)
timings(compare(rivals, repeats=3), per="3 epochs")

# %% [markdown]
# On a CPU, both decode the same JPEGs on the same cores. What DALI saves is the rest: it runs no
# Python per sample, and sends no floats between processes. Lesson 06's recipe avoids sending floats
# too, and on large JPEGs it was well ahead of DALI on a CPU in the course's benchmarks
# (`docs/performance.md`).
#
# DALI's main purpose is to move the decoding to a GPU. That pays when you have few cores for each
# GPU, and it takes some of the GPU's time and memory from your model.
#
# ## Every record, once
#
# As in lesson 08, we test sharding by sample ids. Faults show when the records do not divide evenly
# into batches, so we write a file of 225 for the purpose. Only their ids differ.

# %%
blank = {"image": to_pil_image(torch.zeros(3, 32, 32)), "label": 0}
numbered = lab.scratch / "numbered.tfrecord"
total = tfrecord.write(numbered, (to_record(number, blank) for number in range(225)))
numbered_index = tfrecord.index(numbered)

# %% [markdown]
# We make the loaders of two ranks, and run each for two epochs: with DALI's defaults, and with the
# recipe's settings for training and for evaluation.

# %%
quiz("09-fill")


# %%
def report_epochs(name, **options):
    shards = [{"shard_id": rank, "num_shards": 2} for rank in (0, 1)]
    ranks = [dali_loader(numbered, numbered_index, 16, 1, **shard, **options) for shard in shards]
    for epoch in (1, 2):
        ids = [number for rank in ranks for batch in rank for number in batch[0]["id"].tolist()]
        repeated, missed = len(ids) - len(set(ids)), total - len(set(ids))
        print(f"{name:10} {epoch=}: {len(ids)} delivered, {repeated} repeats, {missed} missed")


# %%
if HAS_DALI:
    defaults = {"pad_last_batch": False, "stick_to_shard": False, "random_shuffle": False}
    report_epochs("defaults", training=True, **defaults)
    report_epochs("training", training=True)
    report_epochs("evaluation")
else:
    print(NO_DALI)

# %% [markdown]
# DALI's reader never stops: it goes round the file, and the iterator, which learns the shard's size
# through `reader_name`, only counts off batches. So by default an epoch runs on into other records,
# and a later one can miss some. The recipe misses none. In evaluation it delivers each record
# exactly once. In training it keeps some repeats on purpose, as Accelerate does, to fill the last
# step.
#
# | Setting | What it does |
# |---|---|
# | `pad_last_batch=True` | fills the last batch with copies of one record, so that the reader does not run on into the next epoch |
# | `LastBatchPolicy.PARTIAL` | cuts those copies off again, so that each record comes exactly once |
# | `LastBatchPolicy.FILL` | leaves them in, so that all the ranks take the same full steps, as training needs |
# | `stick_to_shard=True` | keeps each rank on one shard, where by default they move on to the next in each epoch |
#
# DALI has now sharded the data, so do not pass this loader to `accelerator.prepare`. Its
# `random_shuffle` uses a buffer, like a stream's in lesson 01.
#
# ### Exercise 3: whose records?
#
# *7 minutes · medium*
#
# DALI gives each rank one unbroken run of records, so that it can read straight through. Return the
# `range` of record numbers for one rank. The ranks' ranges must follow one another, cover all
# `count` records, and differ in length by at most one.
#
# <details><summary>Hint 1</summary>
#
# If every rank gets `count // ranks` records, who gets the remainder?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Work out where a rank's range starts by multiplying *before* you divide. It ends where the next
# rank's starts.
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
# ## Absent features
#
# Each feature in the recipe names a default, such as -1. TensorFlow uses that when a record lacks
# the feature. Let us see whether DALI does, with four records that have no label.

# %%
unlabelled, record = lab.scratch / "unlabelled.tfrecord", tfrecord.decode(payload)
del record["image/class/label"]
tfrecord.write(unlabelled, [record] * 4)
if HAS_DALI:
    loader = dali_loader(unlabelled, tfrecord.index(unlabelled), 4, threads)
    print("labels:", next(loader)[0]["label"].tolist())
else:
    print(NO_DALI)

# %% [markdown]
# In DALI 2.4 these are not -1, but whatever happened to be in memory. If only some records lack a
# feature, it may raise an error instead. So **write every feature in every record**, with an empty
# list where there is nothing, as we did for the boxes.
#
# ## Which container?
#
# | | TFRecord | Parquet | tar files, as the WebDataset library reads them |
# |---|---|---|---|
# | Jump to a sample | with an index | to a group of rows | with an index |
# | Read one column alone | no | yes | no |
# | Says what it holds | names, but no shapes | every column's type | file names |
# | Checksum of the data | every record | optional | no |
# | Choose it when | the data already comes so, or TensorFlow reads it too | you use `datasets`, or share on the Hub | you stream large media from cloud storage |
#
# All three hold the same JPEG bytes, so none of them makes decoding faster. They save you from
# opening a file for every sample.
#
# ## What to remember
#
# - A TFRecord file is a row of frames: length, checksum, payload, checksum.
# - Jumping and sharding need an index. Build it again whenever the file changes.
# - DALI's defaults repeat and miss records. Test your epochs by ids.
# - DALI verifies no payload's checksum, and fills in no defaults. Check files when you index them.
#
# **When this does not hold.** DALI's GPU decoder speeds up only the decoding. If your decoded
# dataset fits on disk, converting once (lesson 04) leaves none to speed up. And a pipeline can use
# only DALI's own operations at full speed, so an unusual format or augmentation may send you back
# to PyTorch.
#
# **Read more:** TensorFlow on the
# [TFRecord format](https://www.tensorflow.org/tutorials/load_data/tfrecord), and DALI on
# [sharding](https://docs.nvidia.com/deeplearning/dali/user-guide/docs/advanced_topics_sharding.html).
#
# **Next:** [10 · Why does it train badly with no error?](10_clinic.ipynb)
