# %% [markdown]
# # 08 · Who gets which sample?
#
# To train on several GPUs, you run one process for each GPU, all with the same script. Every process
# holds the whole model and takes a different part of the data. That part is called a **shard**, like
# the files of a stream in lesson 01.
#
# If the sharding has a bug, training still runs, but some samples are seen twice, or never. So in
# this lesson we start real processes, and print which samples each one receives.
#
# After this lesson you can:
#
# - predict which samples `accelerator.prepare` gives to each process;
# - compute a metric that counts every sample exactly once;
# - train one model across processes, on one machine or several.
#
# **About 50 minutes**, and 15 more for "Going further". It builds on lessons 00 and 01. You need no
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

# %%
feedlab.diagram("pipeline", here=["sample", "train"])

# %% [markdown]
# ## One process
#
# Our first dataset is just the numbers 0 to 9, so that every sample is its own id. With the
# Accelerate library, you pass your loader through the method `prepare`.

# %%
accelerator = Accelerator(cpu=not torch.cuda.is_available())
loader = accelerator.prepare(DataLoader(range(10), batch_size=4))
print("processes:", accelerator.num_processes, "· device:", accelerator.device)
print("batches:", [batch.tolist() for batch in loader])

# %% [markdown]
# In a notebook there is one process, so `prepare` only moves each batch to the device. To see
# sharding, we need a script.
#
# (On a Mac, a plain `Accelerator()` picks Apple's GPU, called MPS. This course is not tested on MPS,
# so the argument `cpu=` selects the CPU. To try MPS in one process, remove that argument and restart
# the kernel.)
#
# ## Two processes
#
# PyTorch's launcher, `torchrun`, starts the processes. It sets these environment variables in each:
#
# - `RANK` is the number of this process, its **rank**. We also call the process itself a rank.
# - `WORLD_SIZE` is the number of processes, the **world size**.
# - `MASTER_ADDR` and `MASTER_PORT` are the address at which the ranks connect to each other.
#
# Each rank trains on its own shard. After every backward pass the ranks average their gradients, so
# their copies of the model stay equal.

# %%
feedlab.diagram("ranks")

# %% [markdown]
# Our experiments all begin by importing the module below.

# %%
# %%writefile "{lab.scratch}/start.py"
import atexit
import os

import torch
from accelerate import Accelerator

ranks = int(os.environ["WORLD_SIZE"])
accelerator = Accelerator(cpu=not torch.cuda.is_available())
assert accelerator.num_processes == ranks, "the ranks did not find each other"
atexit.register(accelerator.end_training)  # disconnect from the other ranks at exit


def ids(loader):
    return [batch.tolist() for batch in loader]


# %% [markdown]
# Keep that `assert` in your own scripts. On CPUs, a plain `Accelerator()` ignores the other ranks,
# and each process then trains alone on all the data. `cpu=True` makes them work together.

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
# `feedlab`'s function `torchrun` replaces the launcher here. It starts the processes with the same
# variables, and sorts their output by rank. If you interrupt the cell, it stops them all.
#
# Each rank needs its own GPU. If you have too few, the function hides them with
# `CUDA_VISIBLE_DEVICES=-1`, and the ranks use the CPU.
#
# In the output, the line after `$` is the equivalent command for the real launcher, which you can
# paste into a terminal. `python -m torch.distributed.run` is the full name of `torchrun`. The
# launcher does not start on Windows, so there you get a PowerShell command for each rank.

# %% tags=["who"]
torchrun(lab.scratch / "who.py", nproc_per_node=2)

# %% [markdown]
# Compare each line of rank 0 with the same line of rank 1.
#
# - **16 samples.** Whole batches go to the ranks in turn, which is called **round-robin**. In one
#   step the model learns from a batch on *each* rank. So the **effective batch size**, the number of
#   samples in a step, is now 8, and an epoch has half as many steps.
# - **Shuffled.** Still no sample appears twice, because Accelerate makes all the ranks shuffle into
#   the same order before it assigns the batches.
# - **10 samples.** Count the ids: 16 were delivered.
#
# ## The incomplete last step
#
# After every step, the ranks average their gradients, so each rank waits for all the others. A rank
# with one extra step would wait for ranks that have already finished. Accelerate therefore **pads**
# the last step: it fills it with repeated samples from the start of the epoch.
#
# The **shard map** below shows which rank gets which sample. It is computed by Accelerate's own
# samplers, and starts with the 10 samples that you have just run.

# %%
shard_map(samples=10, batch_size=4, ranks=2)

# %% [markdown]
# Try each of these, starting from the settings above:
#
# 1. Tick **drop_last**. Nothing is repeated, but the incomplete step is lost. With shuffling,
#    different samples are lost in each epoch.
# 2. Untick **even_batches**. Every sample comes once, but the ranks can have different numbers of
#    steps. That is safe only if the loop never waits for other ranks.
# 3. Tick **split_batches**. Now `batch_size` is the total, and each batch is divided between the
#    ranks. The effective batch size no longer depends on the number of GPUs.
#
# `drop_last` is an argument of `DataLoader`. The other two are set with
# `Accelerator(dataloader_config=DataLoaderConfiguration(split_batches=True))`, and likewise for
# `even_batches`. Both classes are imported from `accelerate`.
#
# ### Exercise 1: steps and repeats
#
# *7 minutes · easy*
#
# A learning-rate schedule needs to know the number of steps. For two or more ranks with the default
# settings, return `steps, repeats`: the number of steps in an epoch, and the number of extra samples
# that pad the last step. For the run above with 10 samples, the result is `2, 6`.
#
# <details><summary>Hint 1</summary>
#
# How many samples does one step use, over all the ranks?
#
# </details>
# <details><summary>Hint 2</summary>
#
# A step that is only partly full still counts, so round up. If the division has no remainder,
# nothing is repeated.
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
# ### Exercise 2: assign the batches yourself
#
# *8 minutes · medium*
#
# Return the list of batches that one rank gets with `even_batches=False` and no shuffling. The
# samples are numbered from 0, and a batch is a list of those ids: `batches_of_rank(10, 4, 2, 0)` is
# `[[0, 1, 2, 3], [8, 9]]`. Use the shard map to check your reasoning.
#
# <details><summary>Hint 1</summary>
#
# First make all the batches, as a single process would.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A slice can have a step: `items[1::3]` takes every third item, starting from the second.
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
# A few repeats do little harm in training. In evaluation, they change your metric.
#
# Each rank sees only its own shard, so the results must be **gathered**: sent from every rank to
# every rank. The next script tries three methods. We pretend that the model is wrong on samples 8
# and 9 only, so its true accuracy is 80%.

# %%
# %%writefile "{lab.scratch}/evaluate.py"
import torch
from start import accelerator
from torch.utils.data import DataLoader

loader = accelerator.prepare(DataLoader(range(10), batch_size=4))
gather, for_metrics = accelerator.gather, accelerator.gather_for_metrics
methods = {
    "gather, in the loop": torch.cat([gather(batch) for batch in loader]),
    "gather_for_metrics, after it": for_metrics(torch.cat(list(loader))),
    "gather_for_metrics, in it": torch.cat([for_metrics(batch) for batch in loader]),
}
for name, got in methods.items():  # accelerator.print prints once on each machine
    accelerator.print(f"{name:29} accuracy {(got < 8).float().mean():.1%} from {got.tolist()}")

# %%
quiz("08-gather")

# %% tags=["evaluate"]
torchrun(lab.scratch / "evaluate.py", nproc_per_node=2)

# %% [markdown]
# `gather_for_metrics` asks the loader whether the current batch is its last, and if so removes the
# repeated samples. After the loop, no loader is active, so nothing is removed. Call
# `gather_for_metrics` **inside the loop, on every batch**.
#
# If you use a wrapper, such as lesson 07's `OnDevice`, follow three rules:
#
# - Prepare the loader first and wrap it afterwards. `prepare` does not shard an object that it does
#   not recognise.
# - Let each rank augment differently. `OnDevice` sees to that by itself.
# - Do not let the wrapper prefetch a batch in evaluation. The loader would report its last batch one
#   step early, and the wrong samples would be removed.
#
# ### Exercise 3: put saved predictions in order
#
# *10 minutes · medium*
#
# A long job has already run, with no shuffling, and each rank saved its own predictions.
# `saved[rank][step]` is a tensor with the class predicted for each sample of one batch. The
# settings were the defaults, so the last step was padded. Return one tensor with a prediction
# for each of the `n_samples` samples, in the dataset's order.
#
# <details><summary>Hint 1</summary>
#
# Follow the sample ids in the shard map. After a batch, does the next step come, or the next rank?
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
# Plain PyTorch shards with a `DistributedSampler`. When a script is converted to Accelerate, the
# sampler is often left in by mistake.

# %%
quiz("08-twice")

# %% tags=["distributed-sampler"]
shard_map(samples=16, batch_size=4, ranks=2, distributed_sampler=True)

# %% [markdown]
# The data is sharded twice. The sampler gives each rank half of the data, and `prepare` takes half of
# that half. The only symptom is that epochs are shorter. To detect this bug, gather the sample ids
# for one epoch, and check that none is missing.
#
# ## A schedule counts steps too
#
# A **scheduler** changes the learning rate as training goes on. A cosine schedule takes it smoothly
# from its highest value down to zero, over the number of steps that you give it. The next script
# takes that number from `len(loader)`, once before `prepare` and once after it.

# %%
# %%writefile "{lab.scratch}/schedule.py"
import torch
from start import accelerator
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils.data import DataLoader

whole = DataLoader(range(64), batch_size=4)
loader = accelerator.prepare(whole)
for name, steps in {"before prepare": len(whole), "after prepare": len(loader)}.items():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    optimizer, scheduler = accelerator.prepare(optimizer, CosineAnnealingLR(optimizer, steps))
    rates = []
    for _ in loader:
        rates.append(f"{scheduler.get_last_lr()[0]:.2f}")
        optimizer.step()
        scheduler.step()
    accelerator.print(f"{steps:2} steps, counted {name + ':':15}", *rates)

# %%
quiz("08-schedule")

# %% tags=["schedule"]
torchrun(lab.scratch / "schedule.py", nproc_per_node=2)

# %% [markdown]
# A prepared scheduler advances once for *each rank* in every step. It expects a count that was taken
# before sharding. With the prepared loader's length, it reaches zero halfway, and then climbs back.
#
# So count the steps before `prepare`. Or count them afterwards, and do not prepare the scheduler.
#
# ## A whole script
#
# This script trains on Fashion-MNIST's 28 × 28 images in ten classes. Three things in it are new.
#
# - `prepare` also takes the model and the optimizer, and `accelerator.backward` averages the
#   gradients across the ranks.
# - `main_process_first` lets rank 0 run a block while the others wait. Rank 0 runs `map` and writes
#   the cache. The other ranks then find the cache, and do not repeat the work.
# - `set_seed(..., device_specific=True)` gives each rank its own random numbers for dropout and
#   augmentation. The models still start with the same weights, because `prepare` copies rank 0's
#   weights to the others.

# %%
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

# %% tags=["real-data"]
torchrun(lab.scratch / "train.py", SOURCE, nproc_per_node=2)

# %% [markdown]
# The ranks saw different samples, and their weights have the same sum: they trained one model. The
# accuracy counts each test sample once.
#
# ## The recipe
#
# `resumable_loader` does the sharding itself, so that the traps of this lesson cannot occur. It
# refuses a `DistributedSampler`, and it refuses to be prepared. Lesson 15 shows how it works.
#
# - In training, it gives the ranks equal numbers of steps by making the last batches smaller. So it
#   repeats nothing, unless fewer samples are left than there are ranks.
# - With `shuffle=False` it is for evaluation, and never repeats a sample. Each rank counts its own
#   results, and `sum_over_ranks` adds them up once, after the loop.

# %% tags=["recipe"]
import feedlab

my_script = feedlab.setup().scratch / "shares.py"
my_script.write_text("""
from accelerate import Accelerator
from feedlab.recipes import resumable_loader, sum_over_ranks

accelerator = Accelerator(cpu=True)
print("training:", [batch.tolist() for batch in resumable_loader(range(10), batch_size=4)])
right = seen = 0
for batch in resumable_loader(range(10), batch_size=4, shuffle=False):
    right, seen = right + (batch < 8).sum(), seen + len(batch)
accelerator.print("right and seen:", sum_over_ranks(right, seen))
accelerator.end_training()
""")
feedlab.torchrun(my_script, nproc_per_node=2)

# %% [markdown]
# For real jobs, `feedlab recipes FOLDER` gives you two whole scripts on this loader,
# `train_images.py` and `train_speech.py`. Their schedule follows the share of the run that is done,
# which is the same on any number of ranks.
#
# ## Going further
#
# ### Two machines
#
# A machine is called a **node**. You run `torchrun` once on each node, with that node's number and
# the address of node 0, to which all the nodes connect. The script does not change.
#
# Here both nodes are your own machine, so the address is 127.0.0.1, and they use its CPU.

# %% tags=["two-nodes"]
torchrun(lab.scratch / "train.py", SOURCE, nnodes=2, nproc_per_node=1)

# %% [markdown]
# There are two ranks again, so the shards are the same as before. (Each node prints the accuracy.)
#
# On real machines with separate disks, the other nodes cannot read rank 0's cache. In that case use
# `local_main_process_first`, which lets one rank on *each* node go first.
#
# ### Streams, and who runs `map`
#
# A stream (lesson 01) has no indices to assign to the ranks. There are two methods to shard it:
#
# - By default, `prepare` makes rank 0 read the whole stream and send the other ranks their batches.
# - If one reader is too slow, `split_dataset_by_node` gives each rank its own files instead.
#
# This script tries each method, and then both together. It also shows what `main_process_first`
# does. We give the script a new, empty cache folder in every run.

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
for name, loader in [
    ("prepare", accelerator.prepare(DataLoader(stream, batch_size=4))),
    ("split by node", DataLoader(own_files, batch_size=4)),
    ("both", accelerator.prepare(DataLoader(own_files, batch_size=4))),
]:
    print(f"{name:14}", [batch["id"].tolist() for batch in loader])


def announce(rows):
    print("I ran the map")
    return rows


with accelerator.main_process_first():
    table.map(announce, batched=True, cache_file_name=f"{sys.argv[1]}/map.arrow")

# %% tags=["streams"]
torchrun(lab.scratch / "streams.py", tempfile.mkdtemp(dir=lab.scratch), nproc_per_node=2)

# %% [markdown]
# Either method alone delivers all 16 ids. Both together shard the data twice, and lose half of it.
#
# So if you use `split_dataset_by_node`, do not prepare that loader. Move its batches to the device
# yourself. Also make sure that every rank gets the same number of batches, because nothing pads the
# last step for you.
#
# Only rank 0 ran the `map`. Rank 1 waited, and then found the cache file.
#
# ## What to remember
#
# - `prepare` gives whole batches to the ranks in turn, and pads the last step with repeats.
# - The effective batch size is `batch_size` × ranks, unless you set `split_batches`.
# - Call `gather_for_metrics` on every batch, inside the loop.
# - A prepared scheduler steps once for each rank. Count its steps before you shard.
# - Shard once, and test it with sample ids. Counts can be right when the samples are wrong.
#
# **When this does not hold.** This lesson describes **data parallelism**, in which each rank works on
# different samples. In **tensor parallelism**, one model's layers are divided between GPUs, and those
# GPUs need the *same* samples. Also, two ranks that share a CPU show which rank gets which sample,
# but say nothing about speed on GPUs.
#
# From a notebook, start the ranks as new processes, as we did. Accelerate's `notebook_launcher`
# forks the notebook's own process, and can hang if that process has already used threads.
#
# **Read more:** Accelerate on
# [its internals](https://huggingface.co/docs/accelerate/concept_guides/internal_mechanism) and on
# [waiting for other processes](https://huggingface.co/docs/accelerate/concept_guides/deferring_execution),
# and PyTorch on [`torchrun`](https://docs.pytorch.org/docs/stable/elastic/run.html).
#
# **Next:** [09 · How do TFRecord and DALI work?](09_tfrecord_and_dali.ipynb)
