# %% [markdown]
# # 10 · Why does it train badly with no error?
#
# A pipeline that crashes tells you where to look. One that is merely wrong gives you a model that
# is a little worse, or no good at all, and you may blame the learning rate for a week. This lesson
# is a clinic. Eight pipelines come in, and every one runs without an error. You get its symptom,
# find the cause, and mend it.
#
# After this lesson you can:
#
# - go from a symptom to the measurement that names its cause;
# - test a loader's values, its randomness and its coverage, each in a few lines;
# - read a report from `diagnose`, and say what it cannot see.
#
# **About 50 minutes**, and 15 more for "Going further". It builds on lessons 02 to 08. Some
# patients come from their "Going further" parts, and the hints fill in what you may have skipped.

# %%
import io
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import soundfile
import torch
from accelerate.data_loader import prepare_data_loader
from datasets import Array3D, Dataset, Features, Image
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, default_collate, get_worker_info
from torchaudio.functional import resample
from torchvision.transforms import v2
from transformers import ViTImageProcessor, ViTImageProcessorPil, Wav2Vec2FeatureExtractor

import feedlab
from feedlab import check, compare, diagnose, expect_error, listen, quiz, show_images

lab = feedlab.setup()
warnings.filterwarnings("ignore", "This DataLoader will create")  # two patients need two workers

# %% [markdown]
# ## A healthy pipeline
#
# You cannot recognise an illness until you have seen health. We take 2,048 rows of Fashion-MNIST,
# as `uint8`. `feed` makes a loader that passes each batch of images through one function.

# %%
fashion = feedlab.load("fashion")["train"].take(2048)
rows = [{"image": v2.functional.pil_to_tensor(r["image"]), "label": r["label"]} for r in fashion]


def feed(prepare, rows=rows):
    def collate(samples):
        batch = default_collate(samples)
        return {"image": prepare(batch["image"]), "label": batch["label"]}

    return DataLoader(rows, batch_size=32, shuffle=True, collate_fn=collate)


# %% [markdown]
# `losses` trains a small network, like lesson 04's, for an epoch, and `chart` draws a patient's
# losses beside those of the healthy loader.


# %%
def losses(loader):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for batch in loader:
        loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


# %%
healthy = feed(lambda images: images / 255)


def chart(patient):
    curve = list(losses(patient))
    plt.plot(list(losses(healthy)), "--", label="healthy")
    plt.plot(curve, label=f"the patient, which ends at {curve[-1]:.2f}")
    plt.gca().set(xlabel="step", ylabel="loss", ylim=(0, 3))
    plt.legend(loc="lower left")
    plt.show()


# %% [markdown]
# Your first instrument prints what is in a batch. Use it freely, in cells of your own, on what goes
# into a function as well as on what comes out.


# %%
def look(images):
    print(tuple(images.shape), images.dtype, f"from {images.min():.4g} to {images.max():.4g}")


look(next(iter(healthy))["image"])

# %% [markdown]
# For each patient, measure before you read the hints. The first hint says where to look, and the
# second names the fault. The check judges your cure by its results. Only when it has passed does it
# ask `diagnose`, a tool that we will meet afterwards, for a second opinion.
#
# ## Wrong values
#
# ### Patient 1: "It never learns"
#
# *5 minutes · easy*
#
# This pipeline uses an image processor, which should give values from -1 to 1. With ten classes, a
# loss of 2.30 is that of a model that can only guess. (`to_dtype` with `scale=True` makes floats
# from 0 to 1.)


# %%
def patient_1(images, processor):
    floats = v2.functional.to_dtype(images, torch.float32, scale=True)
    return processor(floats, return_tensors="pt")["pixel_values"]


processor = ViTImageProcessor(do_resize=False, image_mean=[0.5], image_std=[0.5])
loader_1 = feed(partial(patient_1, processor=processor))
chart(loader_1)

# %% [markdown]
# Write the cured function, with the same arguments.
#
# <details><summary>Hint 1</summary>
#
# Run `look(next(iter(loader_1))["image"])`. How much of the range from -1 to 1 is used?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Two steps here each divide by 255 (lesson 02).
#
# </details>


# %%
def cured_1(images, processor):
    ### BEGIN SOLUTION
    return processor(images, return_tensors="pt")["pixel_values"]
    ### END SOLUTION


# %%
check("10-flat-loss", cured_1)

# %% [markdown]
# ### Patient 2: "It learnt until I cached the images"
#
# *6 minutes · medium*
#
# The same symptom, and no processor to blame. The function has not changed since it last worked,
# but the rows now come from a `datasets` table.


# %%
def patient_2(images):
    return v2.functional.to_dtype(images, torch.float32, scale=True)


types = Features(image=Array3D((1, 28, 28), "uint8"), label=fashion.features["label"])
cached = Dataset.from_dict(default_collate(rows), types).with_format("torch")
loader_2 = feed(patient_2, cached)
chart(loader_2)

# %% [markdown]
# Return floats from 0 to 1, where 1 stands for 255, for any batch from either source.
#
# <details><summary>Hint 1</summary>
#
# Compare `look(rows[0]["image"])` with `look(cached[0]["image"])`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The torch format widens integers to `int64` (lessons 04 and 05), and `scale=True` divides by the
# largest value that the dtype can hold.
#
# </details>


# %%
def cured_2(images):
    ### BEGIN SOLUTION
    return images.float() / 255
    ### END SOLUTION


# %%
check("10-cached", cured_2)

# %% [markdown]
# ### Patient 3: "It learns, and then the curve just stops"
#
# *6 minutes · medium*
#
# Each image is standardised: shifted and scaled to a mean of 0 and a standard deviation of 1. The
# data comes from a camera that now and then misfires. Lowering the learning rate did not help.


# %%
def patient_3(images):
    floats, each = images.float(), {"dim": (1, 2, 3), "keepdim": True}
    return (floats - floats.mean(**each)) / floats.std(**each)


from_camera = [{**row, "image": row["image"] * (n != 1000)} for n, row in enumerate(rows)]
loader_3 = feed(patient_3, from_camera)
chart(loader_3)

# %% [markdown]
# Standardising helps at first. Then the loss becomes **NaN**, "not a number", which cannot be
# drawn. Cure the function, and leave the data alone. Ordinary images, faint ones too, should come
# out as they do now, and any that cannot be standardised as zeros.
#
# <details><summary>Hint 1</summary>
#
# One batch is not enough here. Loop over `loader_3` until `batch["image"].isfinite().all()` fails,
# and show that batch with `show_images`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A blank image has a standard deviation of 0. Dividing 0 by 0 gives NaN, and one NaN in a
# gradient spoils the weights for good. Keep the divisor a little above zero.
#
# </details>


# %%
def cured_3(images):
    ### BEGIN SOLUTION
    floats, each = images.float(), {"dim": (1, 2, 3), "keepdim": True}
    return (floats - floats.mean(**each)) / floats.std(**each).clamp(min=1e-6)
    ### END SOLUTION


# %%
check("10-stops", cured_3)

# %% [markdown]
# ### Patient 4: "The pretrained model is no better than a new one"
#
# *6 minutes · medium*
#
# The shapes and the range are as they should be. But values can be wrong in ways that no summary
# shows, so listen to what this speech model is given.


# %%
def patient_4(files, extractor):
    clips = [soundfile.read(file, dtype="float32")[0] for file in files]
    options = {"padding": True, "return_tensors": "pt"}
    return extractor(clips, sampling_rate=extractor.sampling_rate, **options)["input_values"]


files = sorted(feedlab.sample_path("speech").glob("test/*/*"))
extractor = Wav2Vec2FeatureExtractor()
loader_4 = DataLoader(files, batch_size=4, collate_fn=partial(patient_4, extractor=extractor))
print(f"The first file lasts {soundfile.info(files[0]).duration:.2f} s.")
listen(next(iter(loader_4))[0], extractor.sampling_rate)

# %% [markdown]
# Your cure must work for the paths of any mono files, and follow the settings of `extractor`.
#
# <details><summary>Hint 1</summary>
#
# What does the `[0]` throw away? `soundfile.info(files[0])` shows it too.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Nothing here resamples (lesson 03), and each file has its own rate. `resample` takes a tensor, and
# the extractor wants NumPy arrays.
#
# </details>


# %%
def cured_4(files, extractor):
    ### BEGIN SOLUTION
    wanted, read = extractor.sampling_rate, [soundfile.read(f, dtype="float32") for f in files]
    clips = [resample(torch.from_numpy(samples), rate, wanted).numpy() for samples, rate in read]
    return extractor(clips, sampling_rate=wanted, padding=True, return_tensors="pt")["input_values"]
    ### END SOLUTION


# %%
check("10-speech", cured_4)

# %% [markdown]
# ## Wrong randomness
#
# In the next two patients, every sample is fine when you look at it alone. The fault lies in how
# the samples relate to each other, so `look` is no use.

# %%
quiz("10-copies")

# %% [markdown]
# ### Patient 5: "Augmentation helps less than it should"
#
# *5 minutes · easy*
#
# The images are turned by up to 40 degrees.


# %%
def patient_5(images):
    return v2.RandomRotation(40)(images / 255)


torch.manual_seed(3)
loader_5 = feed(patient_5)
shown = [image for _ in range(3) for image in next(iter(loader_5))["image"][:8]]
show_images(shown, [f"batch {1 + place // 8}" for place in range(24)], columns=8)

# %% [markdown]
# Cure it. Keep the scaling, and let any angle from -40 to 40 degrees stay as likely as any other.
# A Python loop is allowed.
#
# <details><summary>Hint 1</summary>
#
# Give it eight copies of one image: `rows[0]["image"].repeat(8, 1, 1, 1)`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# torchvision draws once per call (lesson 07).
#
# </details>


# %%
def cured_5(images):
    ### BEGIN SOLUTION
    return torch.stack([v2.RandomRotation(40)(image) for image in images / 255])
    ### END SOLUTION


# %%
check("10-lean", cured_5)

# %% [markdown]
# ### Patient 6: "It overfits, but only on the big machine"
#
# *6 minutes · medium*
#
# This pipeline adds noise with a standard deviation of 0.1. On the big machine it runs in workers.
# We feed it blank images for three epochs, and count how many different results there are.

# %%
# %%writefile "{lab.scratch}/noise.py"
import numpy as np
import torch

rng = np.random.default_rng(42)


def patient_6(images):
    batch = torch.stack(images)
    return batch + torch.from_numpy(rng.normal(0, 0.1, batch.shape)).float()


# %%
from noise import patient_6

for workers in (0, 2):
    loader_6 = DataLoader(torch.zeros(64, 1, 28, 28), 8, collate_fn=patient_6, num_workers=workers)
    seen = torch.cat([batch for epoch in range(3) for batch in loader_6])
    print(f"{workers} workers: {len(seen.unique(dim=0))} different images of {len(seen)}")

# %% [markdown]
# Write a collate function that does the same job. Like the patient, it gets a list of the dataset's
# own tensors, and must not change them. The check runs it in two real workers, and with none.
#
# <details><summary>Hint 1</summary>
#
# By what factor are the images too few? How many workers, and how many epochs, were there?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In each epoch, each worker starts with a copy of `rng`. PyTorch reseeds only the global generators
# (lesson 06).
#
# </details>


# %%
def cured_6(images):
    ### BEGIN SOLUTION
    batch = torch.stack(images)
    return batch + 0.1 * torch.randn_like(batch)
    ### END SOLUTION


# %%
check("10-noise", cured_6)

# %% [markdown]
# ## Wrong coverage
#
# Last, the samples can be right while the epoch is wrong. To test that, replace the samples by
# their ids, as in lesson 08.
#
# ### Patient 7: "Workers made my epochs longer"
#
# *7 minutes · medium*
#
# An `IterableDataset` is a stream that you write yourself. It has no indices: the loader just takes
# what its `__iter__` yields.

# %%
# %%writefile "{lab.scratch}/stream.py"
from torch.utils.data import IterableDataset


def patient_7(rows):
    yield from rows


class Stream(IterableDataset):
    def __iter__(self):
        return patient_7(range(64))


# %%
from stream import Stream

for workers in (0, 2):
    loader_7 = DataLoader(Stream(), batch_size=8, num_workers=workers)
    print(f"{workers} workers: {len(list(loader_7))} batches")

# %% [markdown]
# Write a generator that shares the rows out about evenly between any number of workers, and is
# right with none. `rows` is any sequence. To know where it is running, the generator can call
# `get_worker_info()`. In a worker, that has the worker's `id`, from 0, and `num_workers`. Outside
# one, it is `None`.
#
# <details><summary>Hint 1</summary>
#
# Print the first four batches of `loader_7`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Each worker runs the whole of `__iter__`. Deal the rows out between them, with a slice that has a
# step.
#
# </details>


# %%
def cured_7(rows):
    ### BEGIN SOLUTION
    worker = get_worker_info()
    yield from rows[worker.id :: worker.num_workers] if worker else rows
    ### END SOLUTION


# %%
check("10-stream", cured_7)

# %% [markdown]
# ### Patient 8: "Two GPUs are four times as fast as one"
#
# *5 minutes · easy*
#
# Good news is a symptom too. `prepare_data_loader` is what `accelerator.prepare` calls for a
# loader. By giving it the rank ourselves, we can play each rank in turn, without torchrun.


# %%
def patient_8(dataset, rank, ranks):
    sampler = DistributedSampler(dataset, num_replicas=ranks, rank=rank, shuffle=False)
    loader = DataLoader(dataset, batch_size=8, sampler=sampler)
    return prepare_data_loader(loader, num_processes=ranks, process_index=rank)


for ranks in (1, 2):
    loader_8 = patient_8(range(64), 0, ranks)
    print(f"{ranks} rank(s): {len(loader_8)} steps in an epoch")

# %% [markdown]
# Return a `DataLoader` for this rank's share of any dataset, with the same batch size and no
# shuffling. Where the samples do not divide evenly, a few may be repeated, but none may be lost.
#
# <details><summary>Hint 1</summary>
#
# Collect the ids that rank 0 and rank 1 get. Are all 64 there?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Two things here each take a share of the data (lesson 08). Keep one.
#
# </details>


# %%
def cured_8(dataset, rank, ranks):
    ### BEGIN SOLUTION
    return prepare_data_loader(DataLoader(dataset, 8), num_processes=ranks, process_index=rank)
    ### END SOLUTION


# %%
check("10-ranks", cured_8)

# %% [markdown]
# ## A second opinion
#
# You have used three kinds of test: look at the values, feed copies of one sample, and count ids.
# `feedlab.diagnose` runs such tests on any loader. It also watches what the libraries are given
# while a batch is made, which is how it can notice a wrong sampling rate. Here is its report on the
# first patient, and then its verdict on the whole ward.

# %%
diagnose(loader_1)

# %%
ward = [loader_1, loader_2, loader_3, loader_4, loader_5, loader_6, loader_7, loader_8]
for name, loader in [*enumerate(ward, 1), ("healthy", healthy)]:
    faults = diagnose(loader, seconds=60).faults  # it stops as soon as it has finished
    print(f"{name:>7}:", ", ".join(fault.code for fault in faults) or "no fault")

# %% [markdown]
# One more patient. Its images were put in another order, and its labels were not.

# %%
quiz("10-labels")

# %%
mixed_up = [{"image": a["image"], "label": b["label"]} for a, b in zip(reversed(rows), rows)]
last_patient = feed(lambda images: images / 255, mixed_up)
chart(last_patient)
diagnose(last_patient)

# %% [markdown]
# "No fault found" means only that those tests passed. Unfold the list of what was not checked. No
# tool knows what your images *should* show, so always look at a few beside their labels.
#
# ## The recipe
#
# The first things to measure, in a form that you can keep: each column's range, and how many of its
# samples are different. Run it with your real workers.

# %% tags=["recipe"]
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

import torch


def examine(loader, batches=100):
    """Print each column's shape, range, non-finite values and repeated samples."""
    seen = defaultdict(list)
    for batch in islice(loader, batches):
        batch = [batch] if torch.is_tensor(batch) else batch
        for name, values in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            if not torch.is_tensor(values):
                seen[f"{name}: a {type(values).__name__}, not a tensor"] = []
                continue
            flat = values.detach().cpu().reshape(len(values), -1).double()
            for sample in flat:
                ends = sample.nan_to_num(0, 0, 0).aminmax()
                summary = (*ends, not sample.isfinite().all(), hash(sample.numpy().tobytes()))
                seen[f"{name}: {values.dtype}, {values.ndim}-D"].append(summary)
    for column, summaries in seen.items():
        print(column)
        if summaries:
            lows, highs, broken, hashes = zip(*summaries)
            print(f"  from {min(lows):.4g} to {max(highs):.4g}, {sum(broken)} sample(s) not finite")
            print(f"  {len(set(hashes))} different values in {len(hashes)} samples")


# %%
examine(loader_3)

# %% [markdown]
# There is patient 3's one bad sample. Labels repeat, of course, but inputs should not: too few
# different ones would point to patient 7. Too few samples in all would point to patient 8, so hold
# that count against what you expect. For patients 5 and 6, you still have to feed copies.
#
# ## Going further: folklore
#
# Some warnings have outlived the faults that they were about. Before you add a workaround to your
# code, test whether you still need it. Here are five.
#
# **"`np.random` repeats in every worker."** It once did, and many projects still carry a
# `worker_init_fn` against it. We ask two workers for two epochs:

# %%
# %%writefile "{lab.scratch}/draws.py"
import numpy as np


def draw(samples):
    return np.random.rand()


# %%
from draws import draw

drawing = DataLoader(range(8), collate_fn=draw, num_workers=2)
print(len({*drawing, *drawing}), "different numbers of 16")

# %% [markdown]
# **"A stream repeats in every worker."** Patient 7's did. A stream from `datasets` shares out its
# files:

# %%
stream = Dataset.from_dict({"id": range(8)}).to_iterable_dataset(num_shards=4)
print(sorted(row["id"] for row in DataLoader(stream, batch_size=None, num_workers=2)))

# %% [markdown]
# **"`datasets` ignores EXIF."** It obeys the tag, so rows need no turning of your own:

# %%
image, file = fashion[0]["image"].resize((40, 20)), io.BytesIO()
tags = image.getexif()
tags[0x0112] = 6
image.save(file, "JPEG", exif=tags)
row = Image().decode_example({"bytes": file.getvalue(), "path": None})
print("stored as", image.size, "and decoded as", row.size)

# %% [markdown]
# **"Grey images crash an image processor."** A processor has two implementations, or
# **backends**. The default one, built on torchvision, copes. The one built on PIL does not. Convert
# to RGB all the same, for the sake of the other modes (lesson 02).

# %%
print("torchvision:", ViTImageProcessor()(image, return_tensors="pt")["pixel_values"].shape)
with expect_error(ValueError):
    ViTImageProcessorPil()(image)

# %% [markdown]
# **"Call `flatten_indices` after `shuffle`, or reading is slow."** It rewrites the table in the
# shuffled order, so that neighbouring rows lie together again.

# %%
quiz("10-flatten")

# %%
shuffled = fashion.shuffle(seed=0)
tables = {"shuffled": shuffled, "flattened": shuffled.flatten_indices()}
reads = {
    "a slice of the table": lambda table: table.with_format("arrow")[:1024],
    "a shuffling DataLoader": lambda table: list(DataLoader(table, 256, True, collate_fn=len)),
}
for way, read in reads.items():
    race = compare({name: partial(read, table) for name, table in tables.items()})
    print(f"{way:23} after flattening: {race['flattened'].verdict}")

# %% [markdown]
# The advice is right for slices. A shuffling loader jumps from row to row in either table. All that
# it saves is looking up each row's number, which is little beside decoding an image.
#
# ## What to remember
#
# - A flat loss: look at the range and the dtype, before and after each step.
# - A NaN: search the whole epoch. One sample is enough.
# - Augmentation: feed copies of one sample, with your real workers, for two epochs.
# - An epoch of a surprising length: replace the samples by their ids, and count them.
# - Then look at some samples, or listen to them, beside their labels.
#
# **When this does not hold.** Models have faults too: too high a learning rate also gives NaN, and
# too low a one a flat loss. These tests are worth running first because they take a minute. And
# some repetition is wanted: the frames of one video should share a flip.
#
# **Read more:** PyTorch on
# [iterable datasets](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.IterableDataset)
# and on [reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html).
#
# **Next:** [11 · How do I get from my folder to a trained model?](11_capstone.ipynb)
