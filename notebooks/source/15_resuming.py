# %% [markdown]
# # 15 · How do I stop and resume?
#
# Long runs get interrupted: a cloud provider takes back a cheap machine (this is called
# **pre-emption**), a cluster's time limit is reached, or Colab disconnects. Most scripts save the
# model and the optimizer, but not the state of the loader. We kill a real training process, resume
# it, and see which samples it trained on.
#
# After this lesson you can:
#
# - resume in mid-epoch with no sample lost or repeated, and without reading the samples that you
#   skip;
# - get the same random augmentation after a restart;
# - test that the final weights equal those of a run that was never stopped.
#
# **About 50 minutes**, and 10 more for "Going further". It builds on lessons 06, 07 and 08.

# %%
import hashlib
import math
import random
import subprocess
import sys
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import datasets
import numpy as np
import torch
from accelerate import skip_first_batches
from torch.utils.data import DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import feedlab
from feedlab import check, expect_error, quiz, resume_map, show_images, torchrun

lab = feedlab.setup()
warnings.filterwarnings("ignore", "'set_vital' is deprecated")  # about torchdata's code, not ours

# %%
feedlab.diagram("pipeline", here=["sample", "transform", "augment"])

# %% [markdown]
# ## A small job
#
# We train on 96 images of clothes in batches of 8, so an epoch has 12 steps. Each sample has an
# `id`, so that we can follow it. The augmentation uses three **random number generators** (RNGs),
# as real pipelines often do: Python's, NumPy's and PyTorch's.

# %%
rows = feedlab.load("fashion")["train"].with_format("torch")[:96]
torch.save((rows["image"], rows["label"]), lab.scratch / "garments.pt")

# %%
# %%writefile "{lab.scratch}/job.py"
import random
from pathlib import Path

import numpy as np
import torch
from torch import nn


class Garments:
    def __init__(self):
        self.images, self.labels = torch.load(Path(__file__).with_name("garments.pt"))
        self.reads = 0

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        self.reads += 1
        pixels = self.images[index] / 255
        pixels = pixels.flip(-1) if random.random() < 0.5 else pixels
        pixels = pixels.roll(np.random.randint(-3, 4), -1) * (0.5 + torch.rand(()) / 2)
        return {"id": index, "pixels": pixels, "label": self.labels[index]}


def new_model():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 32), nn.Dropout(0.2), nn.Linear(32, 10))
    return model, torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def train_step(model, optimizer, batch):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch["pixels"]), batch["label"]).backward()
    optimizer.step()


# %% [markdown]
# Here is the usual script, for one epoch. Every five steps it saves a **checkpoint**, a file from
# which it can resume. We also save the ids of the samples that the model has trained on.
#
# The process kills itself at a step that we choose, so that every run of this lesson is the same.
# It is a real kill: no `finally` block runs, and nothing more is saved.

# %%
# %%writefile "{lab.scratch}/usual.py"
import sys
from itertools import islice
from pathlib import Path

import psutil
import torch
from job import Garments, new_model, train_step
from torch.utils.data import DataLoader

file, kill_at = Path(sys.argv[1]), int(sys.argv[2])
(model, optimizer), step, seen = new_model(), 0, []
if file.exists():
    weights, momentum, step, seen = torch.load(file)
    model.load_state_dict(weights)
    optimizer.load_state_dict(momentum)

for batch in islice(DataLoader(Garments(), batch_size=8, shuffle=True), 12 - step):
    train_step(model, optimizer, batch)
    step, seen = step + 1, seen + batch["id"].tolist()
    if step % 5 == 0 or step == 12:
        torch.save((model.state_dict(), optimizer.state_dict(), step, seen), file)
    if step == kill_at:
        psutil.Process().kill()

# %%
quiz("15-usual")

# %% tags=["usual-resume"]
checkpoint, seen_by = Path(tempfile.mkdtemp(dir=lab.scratch), "checkpoint.pt"), []
for kill_at in ("7", "-1"):  # -1 means no kill
    run = subprocess.run([sys.executable, lab.scratch / "usual.py", checkpoint, kill_at])
    step, seen = torch.load(checkpoint)[2:] if checkpoint.exists() else (0, [])
    saved = f"the checkpoint is of step {step}" if step else "there is no checkpoint yet"
    print(f"exit code {run.returncode}; {saved}")
    seen_by.append(seen)
resume_map({"the usual script": (seen_by[0], seen_by[1][len(seen_by[0]) :])}, samples=96)

# %% [markdown]
# The run made its 12 steps, and nothing looked wrong. But the new process had the same random seed,
# so its loader started the same order again from the beginning. With no seed, samples would still
# be lost and repeated, but they would be different ones.
#
# If this happens once in a hundred epochs, it is harmless. But if your machine is always stopped
# before an epoch ends, the model may never see the end of the data.
#
# A checkpoint needs all four parts below. The next sections cover the last three.
#
# ```text
# the model, the optimizer, the schedule          most scripts save these
# the order           this epoch's shuffle        3 7 0 5 | 2 6 | 1 4
# the position        how far the model has come          ↑     ↑ the workers are already here
# the random numbers  for each flip, crop and dropout mask
# ```
#
# ## The order
#
# There is no need to save an order that you can compute again. `DistributedSampler` seeds its
# shuffle with its `seed` plus the epoch number. It works in a single process too. But you must tell
# it the epoch, with `set_epoch`.

# %% tags=["set-epoch"]
sampler = DistributedSampler(range(8), num_replicas=1, rank=0, seed=0)
print("without set_epoch:", list(sampler), list(sampler))
for epoch in (1, 2, 1):
    sampler.set_epoch(epoch)
    print(f"set_epoch({epoch}):     ", list(sampler))

# %% [markdown]
# If you forget `set_epoch`, every epoch has the same order. A shuffled `datasets` stream also has a
# `set_epoch` method, and forgetting it has the same effect.
#
# ## The position
#
# When the order is reproducible, we must return to our position in it. Here are three methods:
#
# - `islice` is plain Python.
# - `skip_first_batches` is from Accelerate.
# - `StatefulDataLoader`, from the library torchdata, is a `DataLoader` with `state_dict` and
#   `load_state_dict`.

# %%
from job import Garments

STOP = 5  # batches before the checkpoint, from 1 to 11


def new_loader(kind=DataLoader):
    garments = Garments()
    return kind(garments, batch_size=8, sampler=DistributedSampler(garments, 1, 0))


def ids(batches):
    return [int(number) for batch in batches for number in batch["id"]]


# %%
quiz("15-skip")

# %% tags=["stateful"]
stopped, stateful = new_loader(StatefulDataLoader), new_loader(StatefulDataLoader)
before = list(islice(stopped, STOP))
stateful.load_state_dict(stopped.state_dict())
plain, skipping = new_loader(), new_loader()
methods = {
    "islice": (ids(before), ids(islice(plain, STOP, None))),
    "skip_first_batches": (ids(before), ids(skip_first_batches(skipping, STOP))),
    "StatefulDataLoader": (ids(before), ids(stateful)),
}
for (name, (_, after)), loader in zip(methods.items(), [plain, skipping, stateful]):
    print(f"{name:19} read {loader.dataset.reads} samples to deliver {len(after)}")
resume_map(methods, samples=96)

# %% [markdown]
# All three give the right samples. But `islice` loads every batch that it discards, which can take
# hours near the end of a large epoch. The other two skip *indices*, which costs almost nothing.
#
# The position is the number of batches that the *model* has trained on. Workers prefetch batches
# ahead of the model, so a counter in the dataset or the sampler is too high.
#
# ### Exercise 1: from the step to the position
#
# *7 minutes · easy*
#
# An old checkpoint holds only `step`, the number of batches that each rank has trained on. Return
# `(epoch, batches_to_skip)`, with epochs counted from 0.
#
# `samples` is the size of the dataset. A `DistributedSampler` divided it among the `ranks`,
# repeating a few samples so that all ranks get the same number. `drop_last` is the argument that
# was given to the `DataLoader`.
#
# <details><summary>Hint 1</summary>
#
# Each rank has `math.ceil(samples / ranks)` samples. How many batches is that, with and without
# `drop_last`?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `divmod(step, batches_in_an_epoch)` gives both numbers.
#
# </details>


# %%
def position(step, samples, batch_size, ranks, drop_last):
    ### BEGIN SOLUTION
    each = math.ceil(samples / ranks)
    return divmod(step, each // batch_size if drop_last else math.ceil(each / batch_size))
    ### END SOLUTION


# %%
check("15-position", position)

# %% [markdown]
# ## A stream's position
#
# A stream has no indices to skip. In `datasets`, a stream has a `state_dict`, which records how far
# each shard has been read. We try it on a stream with a shuffle buffer.
#
# The alternative is to **replay** the stream: read it again from its start, and discard the samples
# that the model has already trained on.


# %% tags=["stream"]
def new_stream():
    numbers = datasets.Dataset.from_dict({"id": range(96)})
    return numbers.to_iterable_dataset(num_shards=4).shuffle(seed=0, buffer_size=16)


datasets.logging.set_verbosity_error()  # hide its warning about the buffer
stream, restored = new_stream(), new_stream()
reading = iter(stream)
early = [row["id"] for row in islice(reading, 8 * STOP)]
restored.load_state_dict(stream.state_dict())
later = {"state_dict": restored, "replay": islice(new_stream(), 8 * STOP, None)}
resume_map({name: (early, [row["id"] for row in rest]) for name, rest in later.items()}, samples=96)

# %% [markdown]
# With `state_dict`, the samples in the shuffle buffer are lost. They had been read but not yet
# yielded, and the state does not include them. Depending on where you stop, a few other samples can
# also come twice. Select "replay" in the figure: it loses and repeats nothing.
#
# So for a stream you have three choices:
#
# - Replay, which is exact but reads everything again.
# - Use `state_dict`, and lose up to one buffer of samples at each restart.
# - Use no shuffle buffer. This works if the samples were shuffled before they were packed (lesson
#   14), and the shards come in a new order in each epoch.
#
# ## The random numbers
#
# We return to `StatefulDataLoader`, which gave the right samples. We compare its first batch after
# resuming with the batch that it would have given without the stop.

# %%
quiz("15-draws")

# %% tags=["two-runs"]
first_run, second_run = new_loader(StatefulDataLoader), new_loader(StatefulDataLoader)
batches = iter(first_run)
list(islice(batches, STOP))
second_run.load_state_dict(first_run.state_dict())
pair = {"not stopped": next(batches), "resumed": next(iter(second_run))}
for column in ("id", "pixels"):
    print(f"same {column}: {torch.equal(pair['not stopped'][column], pair['resumed'][column])}")
titles = [f"{name} {number}" for name, batch in pair.items() for number in batch["id"].tolist()]
show_images(torch.cat([batch["pixels"] for batch in pair.values()]), titles, columns=8)

# %% [markdown]
# The images are the same, but their flips, shifts and brightness are not. A random number generator
# produces one long sequence. So the numbers that a sample gets depend on how many were taken before
# it.
#
# The model would learn just as well, but the run is not **reproducible**. You could not repeat it
# to study the step at which its loss jumped, and you could not test that resuming works.
#
# Saving the generators' states is not enough. Each worker has its own generators, and has already
# used them for the batches that it prefetched.
#
# The fix is the one that we used for the order: **compute each batch's seed from its position in
# the run.**
#
# ```text
# one sequence      seed ─→ batch 0 ─→ batch 1 ─→ batch 2     batch 2 needs all before it
#
# a seed per batch  (seed, epoch, 0) ─→ batch 0
#                   (seed, epoch, 1) ─→ batch 1               any process can make any batch
#                   (seed, epoch, 2) ─→ batch 2
# ```
#
# `seeded` does this for all three global generators. It turns a `place`, which is any few numbers,
# into their seeds. Afterwards it restores their states, so the code around it is not affected.

# %%
from feedlab.recipes.ranks import seeded  # shown  # isort: skip

# %% tags=["seeded"]
for place in [(0, 1, 5), (0, 1, 6), (0, 1, 5)]:
    with seeded(*place):
        print(place, f"{random.random():.3f} {np.random.rand():.3f} {torch.rand(()):.3f}")

# %% [markdown]
# That is not enough for **threads**. They share the global generators, and take numbers in whichever
# order they happen to run. With threads, each sample needs a generator of its own, as in lesson 12's
# recipe.
#
# ### Exercise 2: a generator for each sample
#
# *8 minutes · medium*
#
# Return a new `torch.Generator` whose random numbers depend only on `seed`, `epoch` and `index`, in
# any process. If any of the three changes, the random numbers must change. Do not change the state
# of the global generators.
#
# <details><summary>Hint 1</summary>
#
# With `seed + epoch + index`, sample 1 in epoch 0 gets the same random numbers as sample 0 in epoch
# 1. Bit-shifting the arguments far apart fails too, because PyTorch's CPU generator uses only a
# seed's lowest 32 bits.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Write the three arguments into a string, with separators, and hash it with `hashlib.sha256`.
# Convert the first four bytes to an integer with `int.from_bytes`, and pass that to
# `torch.Generator().manual_seed`.
#
# </details>


# %%
def generator_for(seed, epoch, index):
    ### BEGIN SOLUTION
    digest = hashlib.sha256(f"{seed} {epoch} {index}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:4]))
    ### END SOLUTION


# %%
check("15-generator", generator_for)

# %% [markdown]
# ## A kill during the save
#
# Our script overwrites its only checkpoint. A large model takes some time to save, so one day the
# process will be killed during a save. That leaves a truncated file, like this one:

# %%
cut_short = checkpoint.with_name("cut-short.pt")
cut_short.write_bytes(checkpoint.read_bytes()[:100_000])
with expect_error((RuntimeError, OSError)):
    torch.load(cut_short)

# %% [markdown]
# The old checkpoint is gone, and the new one cannot be loaded. Renaming a file, however, is
# **atomic**: it happens completely or not at all. So write to a temporary file, and rename it when
# you have finished.
#
# ### Exercise 3: save safely
#
# *6 minutes · easy*
#
# `write(some_path)` writes a checkpoint, and may be killed at any moment. Use it to save the
# checkpoint at `path`, which is a `Path`.
#
# Until the new checkpoint is complete, any earlier file at `path` must stay as it is. An earlier
# kill may have left your temporary file behind. A save that succeeds must leave no new file except
# `path`.
#
# <details><summary>Hint 1</summary>
#
# Write in the same folder as `path`. A move to another disk is a copy, and is not atomic.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `temporary.replace(path)` renames the file. It works even if `path` exists, and on Windows too.
#
# </details>


# %%
def save_safely(write, path):
    ### BEGIN SOLUTION
    temporary = path.with_name(path.name + ".partial")
    write(temporary)
    temporary.replace(path)
    ### END SOLUTION


# %%
check("15-save", save_safely)

# %% [markdown]
# ## Another number of ranks
#
# After a pre-emption you may get fewer machines, or more. A count of batches then means nothing. So
# count *samples*. All ranks compute the same order for the epoch. A step takes the next samples of
# that order, and shares them out.

# %%
from feedlab.recipes.plan import share_out, steps_of_size  # shown  # noqa: F401  # isort: skip

# %% [markdown]
# Here two ranks make two steps of an epoch of 41 samples. Three ranks then go on from there. The
# ranges are positions in the epoch's order.

# %% tags=["before-stop"]
before_stop = list(islice(steps_of_size(range(41), 4, ranks=2, even_end=True), 2))
after_stop = steps_of_size(range(before_stop[-1][-1].stop, 41), 4, ranks=3, even_end=True)
print(*before_stop, "stopped", *after_stop, sep="\n")

# %% [markdown]
# The last step would have had one sample for three ranks. `even_end` makes the last two steps
# smaller instead, so that no sample has to be repeated.
#
# ## The recipe
#
# `resumable_loader` puts these parts together. A worker gets each batch's indices with its `place`:
# the seed, the epoch, the position and the rank. So the loader's whole state is a few numbers, and
# they are the same on every rank.
#
# It takes any dataset, and any `sampler` or `batch_sampler`. A pass that you leave early goes on
# where it stopped. Here we stop a loader that has a worker, and resume in one that has none.

# %% tags=["recipe"]
from itertools import islice

from feedlab.recipes import resumable_loader

my_dataset = range(20)  # or your own dataset
my_loader = resumable_loader(my_dataset, batch_size=4, seed=0, num_workers=1)
print("before the stop:", [batch.tolist() for batch in islice(my_loader, 2)])
my_state = my_loader.state_dict()  # save this with the model
print(my_state)

my_resumed = resumable_loader(my_dataset, batch_size=4)
my_resumed.load_state_dict(my_state)
print("after the stop: ", [batch.tolist() for batch in my_resumed])


# %% [markdown]
# In the state, `order` is a checksum. With it, the loader refuses a position that belongs to other
# data. Now the same test on our images, whose augmentation must be the same too.

# %% tags=["unstopped"]
unstopped = list(resumable_loader(Garments(), 8))
old, new = (
    resumable_loader(Garments(), 8, num_workers=min(2, lab.cores)),
    resumable_loader(Garments(), 8),
)
joined = list(islice(old, STOP))
new.load_state_dict(old.state_dict())
joined += list(new)
print("same pixels:", all(torch.equal(a["pixels"], b["pixels"]) for a, b in zip(unstopped, joined)))
print(f"read {new.dataset.reads} samples to deliver {len(ids(joined[STOP:]))}")

# %% [markdown]
# ## Testing a whole run
#
# Two sources of randomness are left, both in the training process. The first is augmentation on the
# device. Lesson 07's `OnDevice` seeds it from the loader's `place`, so it resumes with the loader.
#
# The second source is the model's dropout. Accelerate's `save_state` writes a folder with the
# model, the optimizer and the states of each rank's random number generators. It does not save a
# plain loader's position. But it saves any object with a `state_dict` that you pass to
# `register_for_checkpointing`.
#
# We rename the folder when every rank has finished writing. The script trains for two epochs on the
# CPU, where the arithmetic is deterministic: it gives the same result in every run.

# %%
# %%writefile "{lab.scratch}/exact.py"
import os
import sys
from pathlib import Path

import psutil
import torch
from accelerate import Accelerator
from job import Garments, new_model, train_step

from feedlab.recipes import OnDevice, resumable_loader

folder, kill_at = Path(sys.argv[1]), int(sys.argv[2])
torch.set_num_threads(1)
accelerator = Accelerator(cpu=True)
assert accelerator.num_processes == int(os.environ["WORLD_SIZE"])
model, optimizer = accelerator.prepare(*new_model())
noise = {"pixels": lambda pixels: pixels + 0.05 * torch.randn_like(pixels)}
loader = OnDevice(resumable_loader(Garments(), 8), accelerator.device, noise)
accelerator.register_for_checkpointing(loader)
if saved := sorted(folder.glob("step-*")):
    accelerator.load_state(saved[-1])
    print("resumed from", saved[-1].name)

while loader.epoch < 2:
    for batch in loader:
        train_step(model, optimizer, batch)
        step = loader.epoch * len(loader) + loader.done
        if step % 4 == 0:
            accelerator.save_state(folder / "partial")
            accelerator.wait_for_everyone()
            if step == kill_at:  # the worst moment: the checkpoint is not yet renamed
                psutil.Process().kill()
            if accelerator.is_main_process:
                (folder / "partial").rename(folder / f"step-{step:09}")
if accelerator.is_main_process:
    torch.save(accelerator.unwrap_model(model).state_dict(), folder / "final.pt")
accelerator.end_training()

# %% [markdown]
# We run the script three times on two ranks: uninterrupted, killed during a save, and resumed. The
# error from the second run comes from our kill, and does not mean that memory has run out. Set
# `RANKS` to 1 to try a single process.

# %% tags=["two-ranks"]
RANKS = 2
reference, killed = (Path(tempfile.mkdtemp(dir=lab.scratch)) for _ in range(2))
torchrun(lab.scratch / "exact.py", reference, -1, nproc_per_node=RANKS)
with expect_error(RuntimeError):
    torchrun(lab.scratch / "exact.py", killed, 8, nproc_per_node=RANKS)
print("the kill left:", sorted(path.name for path in killed.iterdir()))
print(*torchrun(lab.scratch / "exact.py", killed, -1, nproc_per_node=RANKS).outputs, sep="", end="")
wanted, got = torch.load(reference / "final.pt"), torch.load(killed / "final.pt")
print("equal, bit for bit:", all(torch.equal(wanted[name], got[name]) for name in wanted))

# %% [markdown]
# Test your own script in the same way, on a small dataset. To see that the test can fail, let the
# script's noise come from a generator of its own: `own = torch.Generator()`, and
# `torch.randn(pixels.shape, generator=own)`. Nothing saves or seeds that one.
#
# The scripts that `feedlab recipes FOLDER` gives you resume like this. They also run the model inside
# `seeded`, so that they need save no generator's state at all.
#
# ## Going further: evaluating on a stream
#
# Evaluation also needs each sample exactly once. In lesson 08, `gather_for_metrics` dropped the
# samples that were repeated to fill the last batches. It used the dataset's length to compute how
# many to drop, but a stream has no length. Here we divide 21 samples between two ranks, by two
# methods.

# %%
# %%writefile "{lab.scratch}/evaluate_stream.py"
from itertools import islice

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader, IterableDataset


class Numbers(IterableDataset):
    def __init__(self, rank=0, ranks=1):
        self.rank, self.ranks = rank, ranks

    def __iter__(self):
        return islice(range(21), self.rank, None, self.ranks)


each_reads = DataLoaderConfiguration(dispatch_batches=False)
accelerator = Accelerator(cpu=True, dataloader_config=each_reads)
prepared = accelerator.prepare(DataLoader(Numbers(), batch_size=4))
accelerator.print("prepared:", sum(len(accelerator.gather_for_metrics(b)) for b in prepared))

own_share = DataLoader(Numbers(accelerator.process_index, accelerator.num_processes), batch_size=4)
count = sum(len(batch) for batch in own_share)
accelerator.print("own share:", accelerator.reduce(torch.tensor(count), "sum").item())
accelerator.end_training()

# %% tags=["evaluate-stream"]
print(torchrun(lab.scratch / "evaluate_stream.py", nproc_per_node=2).outputs[0])

# %% [markdown]
# The second method, "own share", is exact. `resumable_loader` uses it with `shuffle=False`. To use
# it in an evaluation loop:
#
# - Give each rank its own share, with no padding. Each rank counts its samples and its correct
#   predictions.
# - Let the ranks communicate only once, after the loop. It then does not matter that one rank has
#   more batches.
# - Call the model through `accelerator.unwrap_model`, since the wrapped model may wait for the
#   other ranks in each call.
# - Add up the counts of all ranks, and then divide. When the shares are unequal, the mean of the
#   ranks' accuracies is not the overall accuracy.
#
# ### Exercise 4: count each sample once
#
# *7 minutes · medium*
#
# If you cannot avoid the padding, gather each sample's id with its result. `ids` is a tensor of
# integers in any order, with repeats. `hits` is a boolean tensor that says whether each prediction
# was correct. It is the same for every repeat of an id. Return the accuracy, from 0 to 1, with each
# id counted once.
#
# <details><summary>Hint 1</summary>
#
# A dict keeps one value for each key. Use `.tolist()` first: two equal tensors are different keys.
#
# </details>


# %%
def accuracy_once(ids, hits):
    ### BEGIN SOLUTION
    by_id = dict(zip(ids.tolist(), hits.tolist()))
    return sum(by_id.values()) / len(by_id)
    ### END SOLUTION


# %%
check("15-once", accuracy_once)

# %% [markdown]
# ## What to remember
#
# - A loader's state is its order, its position and its random numbers.
# - Compute the order from the seed and the epoch, and each batch's seed from its position.
# - To resume, skip indices, and not loaded batches.
# - A stream's `state_dict` does not hold its shuffle buffer.
# - Write a checkpoint under a temporary name, and then rename it.
# - To test resuming, kill a run, resume it, and compare the final weights.
#
# **When this does not hold.**
#
# - On a GPU, some operations add numbers in a varying order, so even two uninterrupted runs can
#   differ. See `torch.use_deterministic_algorithms`.
# - The recipe does not seed a generator that your dataset or a library keeps for itself.
# - On another number of ranks you get the same samples, but other random numbers.
# - Renaming protects against a kill. To protect against a power cut, you must also call `os.fsync`
#   on the files first.
#
# **Read more:** Accelerate on [checkpoints](https://huggingface.co/docs/accelerate/usage_guides/checkpoint),
# [`StatefulDataLoader`](https://github.com/pytorch/data/tree/main/torchdata/stateful_dataloader), and
# PyTorch on [reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html).
#
# **Next:** [16 · How do boxes and masks follow their image?](16_boxes_and_masks.ipynb)
