# %% [markdown]
# # 14 · What if my data is far away?
#
# Real datasets are often kept in remote storage: a bucket such as S3, a network drive, or Google
# Drive. A loader that is fast on your own disk can be many times slower there, even on a good
# connection. We put some images on a server, read them by several methods, and count the requests
# and the bytes.
#
# After this lesson you can:
#
# - tell whether latency or bandwidth is the bottleneck, and choose the right fix;
# - pack files into shards that shuffle well, and that workers and ranks can share;
# - recover from a failed request, and give every rank an equal share.
#
# **About 50 minutes**, and 35 more for "Going further". It builds on lessons 01, 06 and 08. It needs
# no network.

# %%
import hashlib
import io
import random
import tarfile
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path

import aiohttp
import datasets
import fsspec
import matplotlib.pyplot as plt
import numpy as np
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader

import feedlab
from feedlab import break_even, check, expect_error, quiz, request_timeline, show_images

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["store", "sample", "read"])

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %% [markdown]
# ## A remote server
#
# We take at most 192 of the images, and save each as a JPEG file of its own. They are in order of
# their class, as a listing of class folders would be.

# %%
assert splits.report.counts.get("train"), "No classes to train on: see the report above."
labelled = splits["train"].filter(lambda label: label >= 0, input_columns="label")
some = labelled.shuffle(seed=0).take(min(192, len(labelled)))
chosen = some.select(np.argsort(some["label"][:], kind="stable"))
store, labels = lab.scratch / "store", chosen["label"][:]
store.mkdir(exist_ok=True)
files = [store / f"{number:04}.jpg" for number in range(len(chosen))]
for image, file in zip(chosen["image"], files):
    image.thumbnail((512, 512))
    image.convert("RGB").save(file, quality=90)
total_bytes = sum(file.stat().st_size for file in files)
print(f"{len(files)} files, {total_bytes / 1e6:.1f} MB")

# %% [markdown]
# Two numbers describe a connection:
#
# - **Latency** is the time from sending a **request** to receiving the first byte of the response.
#   Every request has this delay, however little it asks for.
# - **Bandwidth** is the number of bytes that arrive each second after that.
#
# ```text
#                   latency            size ÷ bandwidth
# a small file      ················█
# a large file      ················████████████████████████████████
#                   ↑ you ask       ↑ the first byte                ↑ the last byte
# ```
#
# The next cell starts a real HTTP server. Only this machine can reach it, through an address with a
# random part, and it stops when the kernel stops. **The distance is simulated:** the server waits before each response, and limits the
# rate at which it sends. Later, change the two numbers and run the lesson again.

# %%
LATENCY, BANDWIDTH = 0.03, 25e6  # seconds for each request; bytes per second
server = feedlab.serve(store, latency=LATENCY, bandwidth=BANDWIDTH)
urls = [server.url(file) for file in files]
urls[0]

# %% [markdown]
# ## One file at a time
#
# The library **fsspec** gives one interface to all kinds of storage. Its method `cat_file` returns
# a file's bytes, whether the URL begins with `http://`, `s3://` or `gs://`. The loop below reads
# one file after another, as an ordinary `Dataset` does with no workers.

# %%
quiz("14-latency")

# %% tags=["one-by-one"]
http = fsspec.filesystem("http")
with server.recording() as one_by_one:
    for url in urls:
        http.cat_file(url)
print(one_by_one)
print(f"latency alone:   {len(urls) * LATENCY:.2f} s")
print(f"bandwidth alone: {total_bytes / BANDWIDTH:.2f} s")

# %% [markdown]
# The larger of the last two times shows the bottleneck. For small files it is latency, and more
# bandwidth would change almost nothing. There are two fixes: send many requests at the same time,
# or send fewer requests.
#
# ## Many requests at once
#
# A thread that waits for the network does not use a core, so you can have far more threads than
# cores.

# %%
with server.recording() as on_threads, ThreadPoolExecutor(16) as pool:
    list(pool.map(http.cat_file, urls))
on_threads

# %% [markdown]
# The requests are the same, but they are concurrent, so their latencies overlap. Use this fix if
# you cannot repack your data. Lesson 06's `threaded_loader` works in this way.
#
# ### Exercise 1: fetch ahead, but not too far
#
# *10 minutes · medium*
#
# `pool.map` submits every request at once. If the model is slow, the whole dataset accumulates in
# memory. Fetching only a limited number of files in advance is called **prefetching**.
#
# Write a generator that yields the same results in the same order as `map(fetch, urls)`, with
# `at_once` calls of `fetch` running at the same time. It must never be more than `at_once` files
# ahead of what it has yielded. Start a new call for each result that is taken, and not in rounds. If
# a call raises an exception, let that exception reach the caller.
#
# <details><summary>Hint 1</summary>
#
# `pool.submit(fetch, url)` starts one call and returns a *future*. The future's `.result()` waits
# for the call to finish, and returns its value.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Keep the futures in a `deque`. Whenever it holds `at_once` of them, yield the result of the oldest.
# Do not forget the futures that are left at the end.
#
# </details>


# %%
def fetch_ahead(fetch, urls, at_once):
    ### BEGIN SOLUTION
    with ThreadPoolExecutor(at_once) as threads:
        waiting = deque()
        for url in urls:
            waiting.append(threads.submit(fetch, url))
            if len(waiting) == at_once:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    ### END SOLUTION


# %%
check("14-ahead", fetch_ahead)

# %% [markdown]
# ## Fewer, larger files
#
# A **shard** is one file that holds many samples. The simplest kind is a tar archive, which stores
# files one after another.
#
# **WebDataset** is a convention for the names in a tar archive. Neighbouring files with the same
# name before the first dot are one sample. Their extensions are the names of the sample's columns.
#
# ```text
# sorted-0.tar:  | 0000.jpg | 0000.cls | 0001.jpg | 0001.cls | 0002.jpg | ...
#                └──── one sample ─────┘
# ```


# %%
def write_shards(name, order, count=4):
    """Packs the samples, in this order, into `count` tar files. Returns their URLs."""
    for shard in range(count):
        with tarfile.open(store / f"{name}-{shard}.tar", "w") as tar:
            for n in order[shard * len(order) // count : (shard + 1) * len(order) // count]:
                for extension, content in {
                    "jpg": files[n].read_bytes(),
                    "cls": b"%d" % labels[n],
                }.items():
                    member = tarfile.TarInfo(f"{n:04}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    return [server.url(f"{name}-{shard}.tar") for shard in range(count)]


# %% tags=["whole-shards"]
sorted_shards = write_shards("sorted", range(len(files)))
with server.recording() as whole_shards:
    for url in sorted_shards:
        http.cat_file(url)
whole_shards

# %% [markdown]
# We fetched nearly the same bytes, but waited for the latency only four times.
#
# `datasets` can read such shards as a **stream**: it yields samples as they arrive, and stores
# nothing on your disk. We turn decoding off, so that we time only the reading.

# %% tags=["streamed-tar"]
opened = datasets.load_dataset("webdataset", data_files=sorted_shards, streaming=True)
tar_stream = opened["train"].decode(False)
with server.recording() as streamed_tar:
    count = sum(1 for _ in tar_stream)
print(f"{count} samples with the columns {list(tar_stream.features)}: {streamed_tar}")

# %% [markdown]
# The figure shows every request that the server received. Zoom in on "one file at a time", to see
# how much of each request is latency. Then look at the other methods.

# %%
request_timeline(
    {
        "one file at a time": one_by_one,
        "16 threads": on_threads,
        "tar shards, whole": whole_shards,
        "tar shards, streamed": streamed_tar,
    }
)

# %% [markdown]
# Our shards are tiny, so the extra requests of a stream still take a visible part of the time. Real
# shards are 100 MB to 1 GB, and then only bandwidth matters.
#
# There are two more reasons to send fewer requests. Cloud storage charges for each request, and it
# limits the number of requests per second.
#
# ## What shards do to the shuffle
#
# A shard is read from start to end, so you lose **random access**: you cannot read any sample at
# any time. A stream has two weaker kinds of shuffling:
#
# - It shuffles the order of the shards.
# - It keeps some samples in a **shuffle buffer** (lesson 01). Whenever a new sample arrives, it
#   yields a random sample from the buffer.

# %%
quiz("14-shuffle")


# %%
def stream_order(samples, shard_size, buffer_size):
    """The order in which a stream gives the samples, reading one shard at a time."""
    rng, buffer, order = random.Random(0), [], []
    shards = [samples[start : start + shard_size] for start in range(0, len(samples), shard_size)]
    for shard in rng.sample(shards, len(shards)):
        for sample in shard:
            buffer.append(sample)
            if len(buffer) > buffer_size:
                order.append(buffer.pop(rng.randrange(len(buffer))))
    return order + rng.sample(buffer, len(buffer))


# %% [markdown]
# `stream_order` needs no images, so we can try it on a larger dataset: 50,000 labels in 100
# classes, with a buffer of 1,000. To measure the shuffle, we count the different classes in a batch
# of 64.


# %% tags=["classes-per-batch"]
def classes_per_batch(order):
    batches = [order[start : start + 64] for start in range(0, len(order) - 63, 64)]
    return sum(len(set(batch)) for batch in batches) / len(batches)


by_class = [number // 500 for number in range(50_000)]
packings = {
    "sorted by class": by_class,
    "shuffled first": random.Random(1).sample(by_class, 50_000),
}
sizes = [1, 10, 100, 1_000, 10_000]
for (packing, samples), marker in zip(packings.items(), "os"):
    mixing = [classes_per_batch(stream_order(samples, size, 1_000)) for size in sizes]
    plt.semilogx(sizes, mixing, marker=marker, label=f"packed {packing}")
    print(f"{packing:16}", *(f"{classes:3.0f}" for classes in mixing))
plt.gca().set(xlabel="samples in a shard", ylabel="classes in a batch of 64", ylim=(0, None))
plt.xticks(sizes, [f"{size:,}" for size in sizes])
plt.legend()
plt.show()

# %% [markdown]
# Shards of one sample are the same as separate files, and shuffle perfectly. If you pack in order
# of class, larger shards give fewer classes in a batch. Nothing raises an error, but the model
# learns badly.
#
# So **shuffle once, before you pack**. Each shard is then a random sample of the whole dataset,
# whatever its size. Samples that are neighbours in a shard will still tend to be close together in
# every epoch, but that matters much less.

# %%
shards = write_shards("mixed", random.Random(0).sample(range(len(files)), len(files)))

# %% [markdown]
# ## Shards, workers and ranks
#
# The datasets of earlier lessons had `__getitem__`, and the loader told each worker which indices to
# fetch. A stream has no indices. In PyTorch it is an **`IterableDataset`**: a class whose `__iter__`
# yields the samples. Each worker gets a copy of it, and runs that copy's `__iter__` from the start.
#
# So the stream itself must divide the work. **`get_worker_info()`** tells it where it is running. In a
# worker, the result has that worker's `id`, counted from 0, and `num_workers`. In the main process
# it is `None`.

# %%
# %%writefile "{lab.scratch}/tar_names.py"
import tarfile

from torch.utils.data import IterableDataset, get_worker_info


class ImageNames(IterableDataset):
    def __init__(self, paths, divide):
        self.paths, self.divide = paths, divide

    def __iter__(self):
        worker, mine = get_worker_info(), self.paths
        if self.divide and worker is not None:
            mine = self.paths[worker.id :: worker.num_workers]
        for path in mine:
            with tarfile.open(path) as tar:
                yield from (name for name in tar.getnames() if name.endswith(".jpg"))


# %% tags=["divide"]
from tar_names import ImageNames

for divide in (False, True):
    stream = ImageNames(sorted(store.glob("mixed-*.tar")), divide)
    names = list(DataLoader(stream, batch_size=None, num_workers=min(2, lab.cores)))
    print(f"{divide=}: {len(names)} samples, of which {len(set(names))} are different")

# %% [markdown]
# If the stream does not divide its shards, an epoch has every sample once for each worker, and
# nothing reports it. The streams of `datasets` divide theirs for you. A worker that gets no shard
# does nothing.
#
# Ranks must divide the shards too. Every worker of every rank is a **reader**, and each reader should
# have shards of its own. `split_dataset_by_node` gives a rank its part of a stream. We have four
# shards.

# %%
quiz("14-ranks")

# %% tags=["ranks"]
for ranks in (2, 4, 5):
    with server.recording() as traffic:
        counts = [sum(1 for _ in split_dataset_by_node(tar_stream, r, ranks)) for r in range(ranks)]
    print(f"{ranks} ranks: fetched {traffic.bytes / whole_shards.bytes:.0f}× the data for {counts}")

# %% [markdown]
# When the number of shards is a multiple of the number of ranks, each rank fetches only its own
# shards. Otherwise, every rank fetches *all* the shards, and discards the samples of the other
# ranks. The result is correct, so you notice only the extra traffic and its cost.
#
# So make many more shards than readers, and choose a number with many divisors, such as 256. Give
# the shards equal numbers of samples too. If one rank has fewer batches, it finishes first, and the
# other ranks keep waiting for it (lesson 08).
#
# ### Exercise 2: share out unequal shards
#
# *8 minutes · medium*
#
# Somebody else packed the shards, and `counts` lists the number of samples in each. Return one list
# for each of the `readers`, with the indices of that reader's shards, counting from 0. Use every
# shard once.
#
# Take the shards from the largest to the smallest, and give each to the reader that has the fewest
# samples so far. Every rank will call your function, so it must always give the same result.
#
# <details><summary>Hint 1</summary>
#
# `sorted(range(len(counts)), key=...)` sorts the shards' indices, and not their counts.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Keep a list of each reader's total. `totals.index(min(totals))` is the reader with the fewest.
#
# </details>


# %%
def share_shards(counts, readers):
    ### BEGIN SOLUTION
    shares, totals = [[] for _ in range(readers)], [0] * readers
    for shard in sorted(range(len(counts)), key=lambda shard: -counts[shard]):
        reader = totals.index(min(totals))
        shares[reader].append(shard)
        totals[reader] += counts[shard]
    return shares
    ### END SOLUTION


# %%
check("14-share", share_shards)

# %% [markdown]
# ## When a request fails
#
# In a week of training, some request will fail. We tell the server to respond to one request for
# the third shard with HTTP error 503, which means that it is busy.


# %% tags=["count-samples"]
def count_samples(fetch):
    """One epoch, in which one request fails."""
    server.fail(shards[2], times=1)
    count = 0
    for content in filter(None, map(fetch, shards)):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            count += sum(name.endswith(".jpg") for name in tar.getnames())
    return count


with expect_error(aiohttp.ClientResponseError):
    count_samples(http.cat_file)

# %% [markdown]
# One failed request ends the whole run. It is tempting to catch the exception and skip the shard,
# but the right fix is to **retry** the request.
#
# Wait before each retry, and double the wait each time, so that a busy server can recover. This is
# called **exponential backoff**.


# %% tags=["retrying"]
def skipping(url):
    try:
        return http.cat_file(url)
    except aiohttp.ClientError:
        return None


def retrying(url):
    for wait in (0.1, 0.2, 0.4):
        try:
            return http.cat_file(url)
        except aiohttp.ClientError:
            time.sleep(wait)
    return http.cat_file(url)  # the last try, which may raise


for method in (skipping, retrying):
    print(f"{method.__name__}: {count_samples(method)} of {len(files)} samples")

# %% [markdown]
# Skipping loses a whole shard, with no warning. Retry only errors that may be temporary. If a file
# is missing, or you have no permission to read it, a retry will fail too.

# %% [markdown]
# ## The recipe
#
# Ranks must make equal numbers of steps, but whole shards seldom give them equal shares.
# `shard_loader` solves that with the number of samples in each shard. It shuffles the shards, puts
# them in a row, and cuts the row into equal parts:
#
# ```text
# shards, shuffled   |   3   |      0      |  4  |    1    |   2   |
# equal shares       |        rank 0          |       rank 1       |
#                                             ↑ only shard 4 is fetched twice
# ```
#
# A rank's workers then divide its part, as in exercise 2. Each prefetches its next shard, so it holds
# two or three in memory, besides the shuffle buffer.
#
# To get the counts, each machine reads every shard once, and keeps the results for later runs. If your
# dataset has an index of them, pass that as `counts`.
#
# It reads any URL that fsspec supports. For `s3://` install `s3fs`, and for `gs://` install `gcsfs`.
# By default, a sample is an image with a `.cls` file. For other samples, give your own `decode`. The
# loader shards by itself, so it refuses `accelerator.prepare`.

# %% tags=["recipe"]
from pathlib import Path

import webdataset

import feedlab
from feedlab.recipes import load_splits, shard_loader

my_rows = load_splits(feedlab.sample_path("sky"))["train"]  # or your own folder
my_store = feedlab.setup().scratch.as_posix()  # pack once, and upload the shards
with webdataset.ShardWriter(f"{my_store}/mine-%04d.tar", maxcount=64, verbose=0) as my_writer:
    for my_key, my_row in enumerate(my_rows.shuffle(seed=0)):
        my_bytes = Path(my_row["image"]["path"]).read_bytes()
        my_writer.write({"__key__": f"{my_key:08}", "jpg": my_bytes, "cls": my_row["label"]})

my_urls = f"{my_store}/mine-*.tar"  # or such as "s3://bucket/train-{000..255}.tar"
my_loader = shard_loader(my_urls, batch_size=8, buffer=1000)  # to evaluate: shuffle=False
{name: tuple(values.shape) for name, values in next(iter(my_loader)).items()}


# %% [markdown]
# We try it on this lesson's shards, with workers, and with a request that fails twice.

# %% tags=["failures"]
from feedlab.recipes import shard_loader

loader = shard_loader(shards, 16, buffer=32, num_workers=min(2, lab.cores))
server.fail(shards[2], times=2)
with server.recording() as traffic:
    batches = list(loader)
seen = Counter(label for batch in batches for label in batch["labels"].tolist())
print(f"{seen.total()} samples, with the right count of each class: {seen == Counter(labels)}")
print(traffic)
show_images(batches[0]["pixels"][:6], chosen.features["label"].int2str(batches[0]["labels"][:6]))

# %% [markdown]
# ## Going further
#
# ### A local copy
#
# A stream fetches everything again in every epoch. If the data fits on your disk, you can copy it
# once, and read from there.

# %%
copies = [lab.scratch / f"copy-{shard}.tar" for shard in range(len(shards))]
with server.recording() as copying:
    for url, copy in zip(shards, copies):
        http.get_file(url, copy)
start = time.perf_counter()
for copy in copies:
    copy.read_bytes()
from_disk = time.perf_counter() - start
break_even({"stream": (0, whole_shards.seconds), "copy first": (copying.seconds, from_disk)})

# %% [markdown]
# Copying takes about as long as one epoch of streaming, so it saves time almost at once. Two things
# make the copy look better in this plot than it may be in training:
#
# - The copies are still in the page cache (lesson 13), so they are read faster than from the disk.
# - The plot counts only reading. In training, the next shard can arrive while the model trains on
#   the current one. Streaming then costs no time, as long as the connection is fast enough.
#
# Stream when the data does not fit on your disk, when you read it only once, or when you must start
# immediately.
#
# **In Colab,** `/content/drive` looks like a disk, but each file that you open there for the first
# time is a request to Google Drive. Drive also has quotas, and folders of many thousands of files can
# time out. Keep the dataset there as one archive, and unpack it on the machine's own disk at the start
# of each session:
#
# ```python
# shutil.unpack_archive("/content/drive/MyDrive/photos.tar", "/content/photos")
# ```
#
# ### Exercise 3: copy it once
#
# *10 minutes · medium*
#
# Return the path of a local copy of `url`, inside the existing `folder`. `download(url, path)`
# writes the file for you. Call it only if the copy is not there yet.
#
# Two different URLs can end in the same file name. A download can also be interrupted, and a
# partial file must never be mistaken for the complete copy.
#
# <details><summary>Hint 1</summary>
#
# `hashlib.sha256(url.encode()).hexdigest()` makes a file name from the whole URL.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Download under another name. When that has finished, `partial.replace(path)` renames it in one step.
#
# </details>


# %%
def local_copy(url, folder, download):
    ### BEGIN SOLUTION
    path = Path(folder) / hashlib.sha256(url.encode()).hexdigest()
    if not path.exists():
        partial = path.with_suffix(".partial")
        download(url, partial)
        partial.replace(path)
    return path
    ### END SOLUTION


# %%
check("14-copy", local_copy)

# %% [markdown]
# ### Resuming a stream
#
# The counts of samples let `shard_loader` work out its whole order without reading anything. So it can
# **resume**: given the `state_dict` of a stopped run, it fetches only the shards that still have
# unseen samples. We stop one loader three quarters through an epoch, and let another finish. Our
# `decode` returns only each sample's key.

# %% tags=["resume"]
stopped, resumed = (shard_loader(shards, 4, itemgetter("__key__"), buffer=4) for _ in range(2))
before = [batch for _, batch in zip(range(3 * len(stopped) // 4), stopped)]
resumed.load_state_dict(stopped.state_dict())
with server.recording() as traffic:
    after = list(resumed)
different = {key for batch in before + after for key in batch}
print(f"{len(before)} + {len(after)} batches, with {len(different)} of {len(files)} images")
print("the rest of the epoch took", traffic)

# %% [markdown]
# In mid-epoch, this needs the same numbers of ranks and workers, and the loader refuses others.
# Lesson 15 is about resuming a whole run.

# %% [markdown]
# ### Parquet shards
#
# **Parquet**, the format of most datasets on the Hub, works for shards too. A Parquet file has a
# table of contents at its end, called the footer. So a reader must first request the file's size,
# and then parts of the file.

# %% tags=["streamed-parquet"]
table = datasets.Dataset.from_dict({"jpg": [file.read_bytes() for file in files], "cls": labels})
for shard in range(4):
    table.shard(4, shard).to_parquet(store / f"part-{shard}.parquet")
parts = [server.url(f"part-{shard}.parquet") for shard in range(4)]
parquet_stream = datasets.load_dataset("parquet", data_files=parts, streaming=True)["train"]
with server.recording() as streamed_parquet:
    count = sum(1 for _ in parquet_stream)
print(f"{count} samples: {streamed_parquet}")

# %% [markdown]
# ### One sample out of a shard
#
# A **range request** asks for a part of a file. If you have an index of each sample's position, you
# can read a shard in any order. Each sample then needs its own request, with its own latency. That
# is too slow for training, but useful for looking at one sample.
#
# Each file in a tar archive is called a member, and comes after a header of 512 bytes. We fetch
# only the first header.

# %% tags=["tar-header"]
with server.recording() as traffic:
    header = http.cat_file(shards[0], start=0, end=512)
first = tarfile.TarInfo.frombuf(header, "utf-8", "strict")
print(f"{traffic.bytes} bytes say that the shard begins with {first.name}, of {first.size:,} bytes")

# %% [markdown]
# ### Exercise 4: an index of a shard
#
# *8 minutes · easy*
#
# Given the path of a tar file, return a dict from the name of each file in it to `(start, end)`, so
# that `cat_file(url, start, end)` returns exactly that file's content. Leave out folders.
#
# <details><summary>Hint 1</summary>
#
# Loop over `tarfile.open(path)`. Each member has `.name`, `.size` and `.isfile()`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A long name makes a longer header, so do not add 512 yourself. Use `.offset_data`.
#
# </details>


# %%
def tar_index(path):
    ### BEGIN SOLUTION
    with tarfile.open(path) as tar:
        return {m.name: (m.offset_data, m.offset_data + m.size) for m in tar if m.isfile()}
    ### END SOLUTION


# %%
check("14-index", tar_index)

# %% [markdown]
# ## What to remember
#
# - Latency is the bottleneck for small files, and bandwidth for large ones. Count requests as well
#   as bytes.
# - Threads overlap the latencies of many requests. Shards need fewer requests.
# - Each worker runs a stream from its start, so the stream must divide its shards.
# - Shuffle before you pack. Make equal shards, and many more of them than readers.
# - Retry a failed request with backoff. Never skip it silently.
# - If the data fits on the local disk and you read it more than once, copy it.
#
# **When this does not hold.**
#
# - Our server's latency never varies, but a real server is sometimes very slow to respond.
# - Real storage also limits the bandwidth of each connection, so several large downloads at once
#   can have a higher throughput than one.
# - If each sample is many megabytes, as a video is, separate files are fine.
# - A stream cannot use a weighted sampler, so balance the classes when you pack.
#
# **Read more:** [fsspec](https://filesystem-spec.readthedocs.io/), `datasets` on
# [streaming](https://huggingface.co/docs/datasets/stream), the
# [WebDataset format](https://huggingface.co/docs/hub/datasets-webdataset), and Colab on
# [Drive's limits](https://research.google.com/colaboratory/faq.html#drive-timeout).
#
# **Next:** [15 · How do I stop and resume?](15_resuming.ipynb)
