# %% [markdown]
# # 08 · Who gets which sample?
#
# To train on several GPUs, you run one copy of your script for each. Every copy holds the whole
# model and takes a different share of the data. That is called a **shard**, like the files of a
# stream in lesson 01. If the sharing goes wrong, training still runs: some samples are just seen
# twice, or never. So in this lesson we start real processes and ask each one what it was given.
#
# After this lesson you can:
#
# - predict which samples `accelerator.prepare` gives to each process;
# - compute a metric that counts every sample exactly once;
# - train one model across processes, on one machine or several.
#
# **About 45 minutes**, and 15 more for "Going further". It builds on lessons 00 and 01. You need no
# GPU: the processes can share your CPU. Each launch takes several seconds, most of it spent
# importing PyTorch.

# %%
import tempfile

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

import feedlab
from feedlab import check, quiz, shard_map, torchrun

lab = feedlab.setup()
SOURCE = feedlab.sample_path("fashion")  # or, on the Hub: "zalando-datasets/fashion_mnist"

# %% [markdown]
# ## One process
#
# Our first dataset is just the numbers 0 to 9, so that every sample is its own id. The Accelerate
# library asks you to pass your loader through `prepare`.

# %%
accelerator = Accelerator(cpu=not torch.cuda.is_available())
loader = accelerator.prepare(DataLoader(range(10), batch_size=4))
print("processes:", accelerator.num_processes, "· device:", accelerator.device)
print("batches:", [batch.tolist() for batch in loader])

# %% [markdown]
# In a notebook there is one process, so `prepare` only moves each batch to the device. To see
# sharding, we need a script.
#
# (On a Mac, a plain `Accelerator()` picks Apple's GPU, called MPS. This course is not tested on it,
# so `cpu=` keeps to the CPU. To try MPS in one process, remove that argument and restart the kernel.)
#
# ## Two processes
#
# PyTorch's launcher, `torchrun`, starts the copies. Each gets a number, its **rank**, and is told
# how many there are, the **world size**. It finds them in the environment variables `RANK` and
# `WORLD_SIZE`, and the address where all the ranks meet in `MASTER_ADDR` and `MASTER_PORT`. Our
# experiments all begin with the module below.

# %%
# %%writefile "{lab.scratch}/start.py"
import atexit
import os

import torch
from accelerate import Accelerator

ranks = int(os.environ["WORLD_SIZE"])
accelerator = Accelerator(cpu=not torch.cuda.is_available())
assert accelerator.num_processes == ranks, "the ranks did not find each other"
atexit.register(accelerator.end_training)  # say goodbye to the other ranks


def ids(loader):
    return [batch.tolist() for batch in loader]


# %% [markdown]
# Keep that `assert`. On CPUs, a plain `Accelerator()` ignores the other ranks, and each copy then
# trains on everything, alone. `cpu=True` is what makes them cooperate.

# %%
# %%writefile "{lab.scratch}/who.py"
from start import accelerator, ids
from torch.utils.data import DataLoader

print("16 samples:", ids(accelerator.prepare(DataLoader(range(16), batch_size=4))))
print("shuffled:  ", ids(accelerator.prepare(DataLoader(range(16), batch_size=4, shuffle=True))))
print("10 samples:", ids(accelerator.prepare(DataLoader(range(10), batch_size=4))))

# %%
quiz("08-deal")

# %% [markdown]
# `feedlab`'s `torchrun` stands in for the launcher: it starts the copies with those same variables,
# and sorts their output by rank. If you interrupt the cell, it stops them all. Each rank needs a
# GPU of its own, so if you have too few, it hides them with `CUDA_VISIBLE_DEVICES=-1` and the ranks
# use the CPU.
#
# The line after `$` does the same with the real launcher, and you can paste it into a terminal.
# There, `python -m torch.distributed.run` is `torchrun` by its full name. The launcher does not
# start on Windows, so there you get a PowerShell line for each rank.

# %%
torchrun(lab.scratch / "who.py", nproc_per_node=2)

# %% [markdown]
# Read the lines in pairs.
#
# - **16 samples.** Whole batches are dealt out in turn, like cards. In one step the model learns
#   from a batch on *each* rank, so the **effective batch size** is now 8, and an epoch has half as
#   many steps.
# - **Shuffled.** Still no sample appears twice, because Accelerate makes all the ranks shuffle
#   alike before it deals.
# - **10 samples.** Count them: 16 were delivered.
#
# ## The uneven tail
#
# After every step, the ranks average their gradients, so each waits for all the others. A rank with
# a step to spare would wait in vain. Accelerate therefore fills up the last step with samples from
# the start of the epoch.
#
# This **shard map** is computed by Accelerate's own samplers. It starts on the case that you have
# just run.

# %%
shard_map(samples=10, batch_size=4, ranks=2)

# %% [markdown]
# Try each of these, starting from the settings above:
#
# 1. Tick **drop_last**. Nothing is repeated, but the incomplete step is lost. With shuffling,
#    different samples are lost in each epoch.
# 2. Untick **even_batches**. Every sample comes once, but the ranks' steps differ. That is safe
#    only if the loop never waits for other ranks.
# 3. Tick **split_batches**. Now `batch_size` is the total, and each batch is cut up between the
#    ranks. The effective batch size no longer depends on the number of GPUs.
#
# The first is an option of `DataLoader`. The other two are set with
# `Accelerator(dataloader_config=DataLoaderConfiguration(split_batches=True))`, and likewise for
# `even_batches`. Both names are imported from `accelerate`.
#
# ### Exercise 1: steps and repeats
#
# *7 minutes · easy*
#
# A learning-rate schedule needs to know the number of steps. For two or more ranks with the default
# settings, return `steps, repeats`: the steps in an epoch, and how many extra samples are delivered
# to fill the last one. For the run above, that is `2, 6`.
#
# <details><summary>Hint 1</summary>
#
# How many samples does one step use, over all the ranks?
#
# </details>
# <details><summary>Hint 2</summary>
#
# A step that is only partly full still counts, so round up. If it comes out even, nothing is
# repeated.
#
# </details>


# %%
def steps_and_repeats(n_samples, batch_size, ranks):
    ### BEGIN SOLUTION
    per_step = batch_size * ranks
    steps = (n_samples + per_step - 1) // per_step
    return steps, steps * per_step - n_samples
    ### END SOLUTION


# %%
check("08-steps", steps_and_repeats)

# %% [markdown]
# ### Exercise 2: deal the cards yourself
#
# *8 minutes · medium*
#
# Return the list of batches that one rank gets with `even_batches=False` and no shuffling. The
# samples are numbered from 0, and a batch is a list of those ids: `batches_of_rank(10, 4, 2, 0)` is
# `[[0, 1, 2, 3], [8, 9]]`. Use the map to check your thinking.
#
# <details><summary>Hint 1</summary>
#
# First make all the batches, as a single process would.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A slice can have a step: `things[1::3]` takes every third thing, starting from the second.
#
# </details>


# %%
def batches_of_rank(n_samples, batch_size, ranks, rank):
    ### BEGIN SOLUTION
    ids = list(range(n_samples))
    return [ids[start : start + batch_size] for start in range(0, n_samples, batch_size)][
        rank::ranks
    ]
    ### END SOLUTION


# %%
check("08-deal", batches_of_rank)

# %% [markdown]
# ## Count every sample once
#
# A few repeats do little harm in training. In evaluation, they change your result. Each rank sees
# only its own shard, so the results must be **gathered**: sent from every rank to every rank. Here
# are three ways to do it. We pretend that the model is wrong on samples 8 and 9 only, so its true
# accuracy is 80%.

# %%
# %%writefile "{lab.scratch}/evaluate.py"
import torch
from start import accelerator
from torch.utils.data import DataLoader

loader = accelerator.prepare(DataLoader(range(10), batch_size=4))
gather, for_metrics = accelerator.gather, accelerator.gather_for_metrics
ways = {
    "gather, in the loop": torch.cat([gather(batch) for batch in loader]),
    "gather_for_metrics, after it": for_metrics(torch.cat(list(loader))),
    "gather_for_metrics, in it": torch.cat([for_metrics(batch) for batch in loader]),
}
for way, got in ways.items():  # accelerator.print prints once on each machine
    accelerator.print(f"{way:29} accuracy {(got < 8).float().mean():.1%} from {got.tolist()}")

# %%
quiz("08-gather")

# %%
torchrun(lab.scratch / "evaluate.py", nproc_per_node=2)

# %% [markdown]
# `gather_for_metrics` asks the loader whether this is its last batch, and if so cuts off the
# repeated samples. After the loop there is no loader to ask, and it cuts nothing. So call it
# **inside the loop, on every batch**.
#
# Take care with wrappers too, such as lesson 07's `OnDevice`. Prepare the loader first and wrap it
# afterwards, because `prepare` does not shard what it does not recognise. Give each rank its own
# seed, such as `seed=accelerator.process_index`. And do not let a wrapper fetch a batch ahead in
# evaluation: the loader would announce its last batch one step early, and the wrong samples would
# be cut.
#
# ### Exercise 3: mend it afterwards
#
# *10 minutes · medium*
#
# A long job has already run, with no shuffling, and each rank saved its own predictions.
# `saved[rank][step]` is a tensor with the class predicted for each sample of one batch. The
# settings were the defaults, so the last step was filled up. Return one tensor with a prediction
# for each of the `n_samples` samples, in the dataset's order.
#
# <details><summary>Hint 1</summary>
#
# Read the shard map in the order of the sample ids. Do you go along a rank first, or down a step?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Once the batches are in that order, all the repeats are at the end. Two samples can have the same
# prediction, so you cannot find repeats by their values.
#
# </details>


# %%
def in_dataset_order(saved, n_samples):
    ### BEGIN SOLUTION
    return torch.cat([batch for step in zip(*saved) for batch in step])[:n_samples]
    ### END SOLUTION


# %%
check("08-reorder", in_dataset_order)

# %% [markdown]
# ## With a `DistributedSampler`
#
# Plain PyTorch shards with a `DistributedSampler`. Scripts that are moved to Accelerate often keep
# it.

# %%
quiz("08-twice")

# %%
shard_map(samples=16, batch_size=4, ranks=2, distributed_sampler=True)

# %% [markdown]
# The sampler gives each rank half of the data, and `prepare` takes half of that. The only symptom
# is that epochs are pleasantly quick. To catch it, gather the sample ids for one epoch, and check
# that they are all there.
#
# ## The recipe
#
# A whole training script, for Fashion-MNIST's 28 × 28 images in ten classes. The first line saves
# it, and the rest is yours to paste. Three things in it are new.
#
# - `prepare` also takes the model and the optimizer, and `accelerator.backward` averages the
#   gradients across the ranks.
# - `main_process_first` lets rank 0 go through a block while the others wait. Rank 0 runs `map` and
#   writes the cache. The others then find the cache, and do not repeat the work.
# - `set_seed(..., device_specific=True)` gives each rank its own dropout and augmentation. The
#   models still start alike, because `prepare` copies rank 0's weights to the others.

# %% tags=["recipe"]
# %%writefile "{lab.scratch}/train.py"
# Run with: torchrun --nproc-per-node=2 train.py FOLDER_OR_HUB_ID  (at most one rank per GPU)
import os
import sys

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from datasets import load_dataset
from torch import nn
from torch.utils.data import DataLoader

ranks = int(os.getenv("WORLD_SIZE", "1"))
accelerator = Accelerator(cpu=not torch.cuda.is_available())
assert accelerator.num_processes == ranks, "the ranks did not find each other"
set_seed(0, device_specific=True)

with accelerator.main_process_first():
    data = load_dataset(sys.argv[1]).map(lambda row: {"pixels": np.ravel(row["image"])})
data.set_format("torch", columns=["pixels", "label"])

model = nn.Sequential(nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10))
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.2))
train_loader = accelerator.prepare(DataLoader(data["train"], batch_size=32, shuffle=True))
test_loader = accelerator.prepare(DataLoader(data["test"], batch_size=32))

for batch in train_loader:  # one epoch
    loss = nn.functional.cross_entropy(model(batch["pixels"] / 255), batch["label"])
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()

model.eval()
hits = []
for batch in test_loader:
    with torch.no_grad():
        right = model(batch["pixels"] / 255).argmax(1) == batch["label"]
    hits += accelerator.gather_for_metrics(right).tolist()

print(f"{len(train_loader)} steps, sum of weights {sum(p.sum() for p in model.parameters()):.4f}")
accelerator.print(f"test accuracy {np.mean(hits):.1%} on {len(hits)} of {len(data['test'])} rows")
accelerator.end_training()

# %%
torchrun(lab.scratch / "train.py", SOURCE, nproc_per_node=2)

# %% [markdown]
# The ranks saw different samples, and their weights have the same sum: they trained one model. The
# accuracy counts each test sample once.
#
# ## Going further
#
# ### Two machines
#
# A machine is called a **node**. You run `torchrun` once on each, giving it the node's number and
# the address of node 0, where they all meet. The script does not change. Here both "machines" are
# this one, so the address is its own, 127.0.0.1, and they use its CPU.

# %%
torchrun(lab.scratch / "train.py", SOURCE, nnodes=2, nproc_per_node=1)

# %% [markdown]
# There are two ranks again, so the shards are the same as before. (Each node prints the accuracy.)
# On real machines with separate disks, rank 0's cache is of no use to the other nodes. Use
# `local_main_process_first` there, which lets one rank on *each* node go first.
#
# ### Streams, and who runs `map`
#
# A stream (lesson 01) has no indices to deal out. By default, `prepare` has rank 0 read the whole
# stream and send the others their batches. If one reader is too slow, `split_dataset_by_node` gives
# each rank its own files instead. This script tries each, and both together. It also shows
# `main_process_first` at work. We give it a new, empty folder for its cache in every run.

# %%
# %%writefile "{lab.scratch}/streams.py"
import sys

from datasets import Dataset
from datasets.distributed import split_dataset_by_node
from start import accelerator
from torch.utils.data import DataLoader

table = Dataset.from_dict({"id": range(16)})
stream = table.to_iterable_dataset(num_shards=2)  # as if it were two files
own_files = split_dataset_by_node(stream, accelerator.process_index, accelerator.num_processes)
for way, loader in [
    ("prepare", accelerator.prepare(DataLoader(stream, batch_size=4))),
    ("split by node", DataLoader(own_files, batch_size=4)),
    ("both", accelerator.prepare(DataLoader(own_files, batch_size=4))),
]:
    print(f"{way:14}", [batch["id"].tolist() for batch in loader])


def announce(rows):
    print("I ran the map")
    return rows


with accelerator.main_process_first():
    table.map(announce, batched=True, cache_file_name=f"{sys.argv[1]}/map.arrow")

# %%
torchrun(lab.scratch / "streams.py", tempfile.mkdtemp(dir=lab.scratch), nproc_per_node=2)

# %% [markdown]
# Either way alone delivers all 16 ids. Both together are sharding twice again. If you split by
# node, do not prepare that loader. Move its batches yourself, and see that every rank gets the same
# number of them, because nothing fills up the tail for you.
#
# Only rank 0 ran the `map`. Rank 1 waited, and then found the cache file.
#
# ## What to remember
#
# - `prepare` deals whole batches to the ranks in turn, and fills the last step with repeats.
# - The effective batch size is `batch_size` × ranks, unless you set `split_batches`.
# - Call `gather_for_metrics` on every batch, inside the loop.
# - Shard once, and test it with sample ids. Counts can be right when the samples are wrong.
#
# **When this does not hold.** All this describes data parallelism, in which each rank works on
# different samples. If one model's layers are cut up between GPUs, which is called tensor
# parallelism, those GPUs need the *same* samples. And two ranks that share a CPU show who gets
# what, but say nothing about speed on GPUs.
#
# From a notebook, start the ranks as new processes, as we did. Accelerate's `notebook_launcher`
# forks the notebook's own process, and can hang once that has done threaded work.
#
# **Read more:** Accelerate on
# [its internals](https://huggingface.co/docs/accelerate/concept_guides/internal_mechanism) and on
# [waiting for other processes](https://huggingface.co/docs/accelerate/concept_guides/deferring_execution),
# and PyTorch on [`torchrun`](https://docs.pytorch.org/docs/stable/elastic/run.html).
#
# **Next:** [09 · How do TFRecord and DALI work?](09_tfrecord_and_dali.ipynb)
