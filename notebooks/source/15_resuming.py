# %% [markdown]
# # 15 · How do I stop and resume?
#
# Long runs get stopped: a cheap cloud machine is taken back, a cluster's time limit is reached, Colab
# disconnects. Most scripts save the model and the optimizer, and forget that the loader has a state
# too. We kill a real training process, and see what becomes of its data.
#
# After this lesson you can:
#
# - resume in mid-epoch with no sample lost or repeated, and without reading those that you skip;
# - make random augmentation come out the same after a restart;
# - prove it, with final weights that equal those of a run that was never stopped.
#
# **About 50 minutes**, and 10 more for "Going further". It builds on lessons 06, 07 and 08.

# %%
import hashlib
import math
import subprocess
import sys
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import datasets
import torch
from accelerate import skip_first_batches
from torch.utils.data import DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import feedlab
from feedlab import check, expect_error, quiz, resume_map, show_images, torchrun

lab = feedlab.setup()
warnings.filterwarnings("ignore", "'set_vital' is deprecated")  # said to torchdata, not to us

# %% [markdown]
# ## A small job
#
# We train on 96 garments in batches of 8, so an epoch has 12 steps. Each sample carries its `id`, so
# that we can follow it. Its augmentation draws from three random generators, as real pipelines often
# do: Python's, NumPy's and PyTorch's.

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
# which it can go on. We add the ids that the saved model has learnt from. So that every run of this
# lesson is alike, the process kills itself at a step that we choose. It is a real kill: no `finally`
# runs, and nothing more is saved.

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

# %%
checkpoint, seen_by = Path(tempfile.mkdtemp(dir=lab.scratch), "checkpoint.pt"), []
for kill_at in ("7", "-1"):  # -1 is never
    run = subprocess.run([sys.executable, lab.scratch / "usual.py", checkpoint, kill_at])
    *_, step, seen = torch.load(checkpoint)
    print(f"exit code {run.returncode}; the checkpoint is of step {step}")
    seen_by.append(seen)
resume_map({"the usual script": (seen_by[0], seen_by[1][len(seen_by[0]) :])}, samples=96)

# %% [markdown]
# The run made its 12 steps, and nothing looked wrong. But the new process had the same seed, so its
# loader began the same order again. With no seed, the losses and repeats would only be scattered
# differently. Once in a hundred epochs that is harmless. If an epoch takes longer than your machine
# lives, the model may never see the end of the data.
#
# A checkpoint needs all of this, and we take the last three in turn:
#
# ```text
# the model, the optimizer, the schedule      everyone saves these
# the order      which shuffle this epoch has     3 7 0 5 | 2 6 | 1 4
# the position   how far the model has come               ↑     ↑ the workers are already here
# the draws      each flip, crop and dropout mask
# ```
#
# ## The order
#
# There is no need to save an order that you can compute again. `DistributedSampler` shuffles with
# its `seed` plus the epoch's number, and works in one process too. But you must tell it the epoch.

# %%
sampler = DistributedSampler(range(8), num_replicas=1, rank=0, seed=0)
print("without set_epoch:", list(sampler), list(sampler))
for epoch in (1, 2, 1):
    sampler.set_epoch(epoch)
    print(f"set_epoch({epoch}):     ", list(sampler))

# %% [markdown]
# If you forget `set_epoch`, every epoch has the same order. A shuffled `datasets` stream has the same
# method, and the same trap.
#
# ## The position
#
# With the order fixed, we must get back to our place in it. Here are three ways. `islice` is plain
# Python. `skip_first_batches` is from Accelerate. `StatefulDataLoader`, from the library torchdata,
# is a `DataLoader` with `state_dict` and `load_state_dict`.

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

# %%
stopped, stateful = new_loader(StatefulDataLoader), new_loader(StatefulDataLoader)
before = list(islice(stopped, STOP))
stateful.load_state_dict(stopped.state_dict())
plain, skipping = new_loader(), new_loader()
ways = {
    "islice": (ids(before), ids(islice(plain, STOP, None))),
    "skip_first_batches": (ids(before), ids(skip_first_batches(skipping, STOP))),
    "StatefulDataLoader": (ids(before), ids(stateful)),
}
for (way, (_, after)), loader in zip(ways.items(), [plain, skipping, stateful]):
    print(f"{way:19} read {loader.dataset.reads} samples to deliver {len(after)}")
resume_map(ways, samples=96)

# %% [markdown]
# All three give the right samples. But `islice` loads every batch that it throws away, which can take
# hours late in a large epoch. The other two skip *indices*, which costs almost nothing.
#
# The position is the number of batches that the *model* has had. Workers run ahead of it, so a count
# that is kept in the dataset or the sampler is too high.
#
# ### Exercise 1: from the step to the position
#
# *7 minutes · easy*
#
# An old checkpoint holds only `step`, the number of batches that each rank has trained on. Return
# `(epoch, batches_to_skip)`, with epochs counted from 0. The `samples` were shared among the `ranks`
# by a `DistributedSampler`, which repeats a few so that all ranks get as many. `drop_last` is the
# `DataLoader`'s.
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
# A stream has no indices to skip. In `datasets` it has a `state_dict`, which says how far each shard
# has been read. We try it with a shuffle buffer, and beside it we **replay**: read the same stream
# from its start, and throw away what the model has had.


# %%
def new_stream():
    numbers = datasets.Dataset.from_dict({"id": range(96)})
    return numbers.to_iterable_dataset(num_shards=4).shuffle(seed=0, buffer_size=16)


datasets.logging.set_verbosity_error()  # it warns of what we are about to see
stream, restored = new_stream(), new_stream()
reading = iter(stream)
early = [row["id"] for row in islice(reading, 8 * STOP)]
restored.load_state_dict(stream.state_dict())
later = {"state_dict": restored, "replay": islice(new_stream(), 8 * STOP, None)}
resume_map({way: (early, [row["id"] for row in rest]) for way, rest in later.items()}, samples=96)

# %% [markdown]
# The samples in the buffer had been read, but not yet handed out, and the state does not hold them.
# Choose "replay" above: it is exact, but it reads everything again. So for a stream you must choose:
# replay, lose up to a buffer of samples at each restart, or do without the buffer. The last works if
# the shards were shuffled when they were packed (lesson 14), and come in a new order in each epoch.
#
# ## The draws
#
# Back to `StatefulDataLoader`, which gave the right samples. We set the batch after the checkpoint
# beside the one that the stopped loader would have given.

# %%
quiz("15-draws")

# %%
first_life, second_life = new_loader(StatefulDataLoader), new_loader(StatefulDataLoader)
batches = iter(first_life)
list(islice(batches, STOP))
second_life.load_state_dict(first_life.state_dict())
pair = {"unstopped": next(batches), "resumed": next(iter(second_life))}
for column in ("id", "pixels"):
    print(f"same {column}: {torch.equal(pair['unstopped'][column], pair['resumed'][column])}")
titles = [f"{name} {number}" for name, batch in pair.items() for number in batch["id"].tolist()]
show_images(torch.cat([batch["pixels"] for batch in pair.values()]), titles, columns=8)

# %% [markdown]
# The garments are the same, but their flips, shifts and brightness are not. A random generator is one
# long sequence, and what a sample gets depends on every draw before it. The model would learn just as
# well. But you could not repeat a run to study the step at which its loss jumped, nor test that
# resuming works.
#
# Saving the generators is not enough, since each worker has its own, and they have run ahead. The cure
# is the one that we used for the order: **compute the seed from the place.**
#
# ```text
# one sequence      seed ─→ batch 0 ─→ batch 1 ─→ batch 2     batch 2 needs all before it
#
# seeded by place   (seed, epoch, 0) ─→ batch 0
#                   (seed, epoch, 1) ─→ batch 1               any process can make any batch
#                   (seed, epoch, 2) ─→ batch 2
# ```
#
# The recipe seeds all three global generators in this way before each batch. That does not cover
# **threads**, which share those generators and draw in whichever order they happen to run. On threads,
# each sample needs a generator of its own, as in lesson 12's recipe.
#
# ### Exercise 2: a generator for each sample
#
# *8 minutes · medium*
#
# Return a new `torch.Generator` whose draws depend only on these three numbers, in any process. If
# any of them changes, the draws must change. Leave the global generators as they are.
#
# <details><summary>Hint 1</summary>
#
# With `seed + epoch + index`, sample 1 in epoch 0 gets the draws of sample 0 in epoch 1. Shifting
# the numbers far apart fails too, because PyTorch's CPU generator uses only a seed's lowest 32 bits.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Write the three into a string, with separators, and take `hashlib.sha256` of it. Make a number of the
# first four bytes with `int.from_bytes`, and pass it to `torch.Generator().manual_seed`.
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
# Our script writes over its only checkpoint. A large model takes a while to save, so sooner or later
# the kill comes in the middle. This is the file that it leaves:

# %%
cut_short = checkpoint.with_name("cut-short.pt")
cut_short.write_bytes(checkpoint.read_bytes()[:100_000])
with expect_error((RuntimeError, OSError)):
    torch.load(cut_short)

# %% [markdown]
# The old checkpoint is gone and the new one is useless. Renaming, however, is **atomic**: it has either
# happened or not. So write under another name, and rename when you have finished.
#
# ### Exercise 3: save safely
#
# *6 minutes · easy*
#
# `write(some_path)` writes a checkpoint, and may be killed at any moment. Get that checkpoint to
# `path`, a `Path`. Until it is whole, any earlier file at `path` must stay as it is. An earlier kill may
# have left your temporary file behind. A save that succeeds leaves no new file but `path`.
#
# <details><summary>Hint 1</summary>
#
# Write in the same folder as `path`. A move to another disk is a copy, and is not atomic.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `temporary.replace(path)` renames, also over a file that exists, and also on Windows.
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
# ## The recipe
#
# At the start of each pass it plans this rank's batches from the seed and the epoch, and leaves out
# those that are done. A worker gets a batch's indices together with its place, and seeds itself from
# that. So the whole state is a few numbers, and they are the same on every rank.

# %% tags=["recipe"]
# %%writefile "{lab.scratch}/resumable.py"
import os
import random
from contextlib import contextmanager

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, default_collate


@contextmanager
def seeded(*place):
    """Seeds Python, NumPy and PyTorch from `place`, and puts them back afterwards."""
    seeds, python, numpy = random.Random(repr(place)), random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seeds.getrandbits(32))
        np.random.seed(seeds.getrandbits(32))
        torch.default_generator.manual_seed(seeds.getrandbits(32))
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


class SeededBatches:
    def __init__(self, dataset, collate_fn):
        self.dataset, self.collate_fn = dataset, collate_fn

    def __getitem__(self, order):
        place, indices = order
        with seeded(*place):
            if hasattr(self.dataset, "__getitems__"):
                return self.collate_fn(self.dataset.__getitems__(indices))
            return self.collate_fn([self.dataset[index] for index in indices])


class ResumableLoader:
    def __init__(self, dataset, batch_size, seed, sampler, shuffle, drop_last, collate_fn, options):
        self.dataset, self.batch_size, self.seed = dataset, batch_size, seed
        self.sampler, self.shuffle, self.drop_last = sampler, shuffle, drop_last
        self.rank, self.ranks = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
        self.epoch, self.done, self.begun, self.orders = 0, 0, False, []
        self.loader = DataLoader(
            SeededBatches(dataset, collate_fn or default_collate),
            batch_size=None,
            sampler=self.orders,
            collate_fn=unchanged,
            generator=torch.Generator(),  # or each pass would take a draw from the model's
            **options,
        )

    def plan(self):
        """This rank's batches of indices, for this epoch."""
        with seeded(self.seed, self.epoch):
            if self.sampler is not None:
                order = list(self.sampler)
            else:
                order = (torch.randperm if self.shuffle else torch.arange)(
                    len(self.dataset)
                ).tolist()
        order += [order[n % len(order)] for n in range(-len(order) % self.ranks)]  # equal shares
        return list(BatchSampler(order[self.rank :: self.ranks], self.batch_size, self.drop_last))

    def __len__(self):
        samples = len(self.dataset if self.sampler is None else self.sampler)
        share = range(0, samples, self.ranks)
        return len(BatchSampler(share, self.batch_size, self.drop_last))

    def set_epoch(self, epoch):
        if epoch != self.epoch or self.begun:  # a position that was just loaded is kept
            self.epoch, self.done, self.begun = epoch, 0, False

    def __iter__(self):
        if self.begun:  # the last pass was left early
            self.set_epoch(self.epoch + 1)
        self.begun = True
        orders = [((self.seed, self.epoch, self.rank, n), i) for n, i in enumerate(self.plan())]
        self.orders[:] = orders[self.done :]
        for batch in self.loader:
            self.done += 1
            yield batch
        self.set_epoch(self.epoch + 1)

    def layout(self):
        return {"samples": len(self.dataset), "batch_size": self.batch_size, "ranks": self.ranks}

    def state_dict(self):
        return {"seed": self.seed, "epoch": self.epoch, "done": self.done, "layout": self.layout()}

    def load_state_dict(self, state):
        if state["done"] and state["layout"] != self.layout():
            raise ValueError(
                f"The state is from mid-epoch with {state['layout']}, but this loader has "
                f"{self.layout()}. Match those, or begin a new epoch with set_epoch."
            )
        self.seed, self.epoch, self.done = state["seed"], state["epoch"], state["done"]
        self.begun = False


def unchanged(batch):
    return batch


def resumable_loader(
    dataset,
    batch_size,
    seed=0,
    *,
    sampler=None,
    shuffle=True,
    drop_last=False,
    collate_fn=None,
    **options,
):
    """A loader with state_dict and load_state_dict. Each pass is the next epoch.

    It takes this rank's share by itself: give all ranks one seed, and do not `prepare` it.
    A `sampler`, such as a weighted one, orders the whole dataset, and has no generator of its own.
    Put your transform in the dataset or in `collate_fn`. `options` go to the DataLoader.
    """
    return ResumableLoader(
        dataset, batch_size, seed, sampler, shuffle, drop_last, collate_fn, options
    )


# %% [markdown]
# We stop a loader that has workers, and resume in one that has none.

# %%
from resumable import resumable_loader

unstopped = list(resumable_loader(Garments(), 8))
old, new = (
    resumable_loader(Garments(), 8, num_workers=min(2, lab.cores)),
    resumable_loader(Garments(), 8),
)
joined = list(islice(old, STOP))
new.load_state_dict(old.state_dict())
joined += list(new)
print(old.state_dict())
print("same pixels:", all(torch.equal(a["pixels"], b["pixels"]) for a, b in zip(unstopped, joined)))
print(f"read {new.dataset.reads} samples to deliver {len(ids(joined[STOP:]))}")

# %% [markdown]
# ## The proof
#
# Two sources of randomness are left, both in the training process. One is augmentation on the device.
# Lesson 07's `OnDevice` seeds each batch from a count, and its `state_dict` holds that count together
# with its loader's state. Here it is again, word for word.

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
# The other is the model's dropout. Accelerate's `save_state` writes a folder with the model, the
# optimizer and each rank's random generators. It does not save a plain loader's position, but it
# saves any object with a `state_dict` that you register. We rename the folder when every rank has
# finished writing. This script trains for two epochs, on the CPU, where arithmetic repeats exactly.

# %%
# %%writefile "{lab.scratch}/exact.py"
import os
import sys
from pathlib import Path

import psutil
import torch
from accelerate import Accelerator
from job import Garments, new_model, train_step
from on_device import OnDevice
from resumable import resumable_loader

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
            if step == kill_at:  # the worst moment: a checkpoint is not yet in its place
                psutil.Process().kill()
            if accelerator.is_main_process:
                (folder / "partial").rename(folder / f"step-{step:09}")
if accelerator.is_main_process:
    torch.save(accelerator.unwrap_model(model).state_dict(), folder / "final.pt")
accelerator.end_training()

# %% [markdown]
# We run it three times on two ranks: undisturbed, killed during a save, and resumed. The error in the
# middle is our kill: memory has not run out. Set `RANKS` to 1 to try a single process.

# %%
RANKS = 2
calm, troubled = (Path(tempfile.mkdtemp(dir=lab.scratch)) for _ in range(2))
torchrun(lab.scratch / "exact.py", calm, -1, nproc_per_node=RANKS)
with expect_error(RuntimeError):
    torchrun(lab.scratch / "exact.py", troubled, 8, nproc_per_node=RANKS)
print("the kill left:", sorted(path.name for path in troubled.iterdir()))
print(
    *torchrun(lab.scratch / "exact.py", troubled, -1, nproc_per_node=RANKS).outputs, sep="", end=""
)
wanted, got = torch.load(calm / "final.pt"), torch.load(troubled / "final.pt")
print("equal, bit for bit:", all(torch.equal(wanted[name], got[name]) for name in wanted))

# %% [markdown]
# That is the test to give your own script, on a small dataset. To see that it can fail, delete the
# line with `register_for_checkpointing`, or add a draw that nothing saves.
#
# ## Going further: evaluating on a stream
#
# Evaluation also needs each sample exactly once. In lesson 08, `gather_for_metrics` dropped the samples
# that were repeated to fill the last batches. It knew how many to drop from the dataset's length, and
# a stream has none. Here 21 samples go to two ranks, in two ways.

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

# %%
print(torchrun(lab.scratch / "evaluate_stream.py", nproc_per_node=2).outputs[0])

# %% [markdown]
# The second way is exact. Each rank takes its own share, with no padding, and keeps sums: samples
# seen, and samples right. The ranks speak only once, after the loop, so it does not matter that one has
# more batches. Call the model through `accelerator.unwrap_model`, since the wrapped one may wait for the
# other ranks in each call. Add up the sums and then divide: a mean of the ranks' means is not the mean.
#
# ### Exercise 4: count each sample once
#
# *7 minutes · medium*
#
# If you cannot avoid the padding, gather each sample's id with its result. `ids` is a tensor of
# integers in any order, with repeats. `hits` is a tensor of booleans, which says whether the model was
# right, and is the same for every repeat of an id. Return the accuracy, from 0 to 1, with each id
# counted once.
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
# - A loader's state is its order, its position and its draws.
# - Compute the order from the seed and the epoch, and the draws from the place. Skip indices, not batches.
# - A stream's `state_dict` does not hold its shuffle buffer.
# - Write a checkpoint under another name, and then rename it.
# - Test resuming by a kill, and compare the final weights.
#
# **When this does not hold.** On a GPU, some operations add numbers in a varying order, so even two
# undisturbed runs can differ: see `torch.use_deterministic_algorithms`. The recipe does not reach a
# generator that your dataset or a library keeps for itself. With another batch size or number of ranks,
# resume at the start of an epoch. And a rename survives a kill, but for a power cut you must also
# `os.fsync` the files first.
#
# **Read more:** Accelerate on [checkpoints](https://huggingface.co/docs/accelerate/usage_guides/checkpoint),
# [`StatefulDataLoader`](https://github.com/pytorch/data/tree/main/torchdata/stateful_dataloader), and
# PyTorch on [reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html).
#
# **Next:** [16 · How do boxes and masks follow their image?](16_boxes_and_masks.ipynb)
