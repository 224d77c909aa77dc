# %% [markdown]
# # 10 · Why does it train badly with no error?
#
# A pipeline that crashes tells you where to look. A pipeline with a **silent bug** runs without an
# error, and gives you a model that is a little worse, or useless. You may then spend a week on
# changing the learning rate.
#
# This lesson is practice in debugging, in the form of a clinic. Each **patient** is a pipeline with
# one silent bug. You get its symptom, find the cause, and write a **cure**: the same function
# without the bug.
#
# After this lesson you can:
#
# - choose a measurement that shows the cause of a symptom;
# - test a loader's values, its randomness and its coverage, each in a few lines;
# - read a report from `diagnose`, and say what it cannot detect.
#
# **About 50 minutes** for seven patients, and 40 more for "Going further", which has patients 2, 4,
# 6 and 8. The lesson builds on lessons 02 to 08. Some bugs come from their "Going further" parts,
# and the hints explain what you may have skipped.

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
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)
from torchaudio.functional import resample
from torchvision.transforms import v2
from transformers import ViTImageProcessor, ViTImageProcessorPil, Wav2Vec2FeatureExtractor

import feedlab
from feedlab import check, compare, diagnose, expect_error, listen, quiz, show_images

lab = feedlab.setup()
warnings.filterwarnings("ignore", "This DataLoader will create")  # two patients need two workers

# %%
feedlab.diagram("pipeline", here=["sample", "decode", "transform", "collate"])

# %% [markdown]
# ## A healthy pipeline
#
# We first need a correct pipeline, as a baseline for the patients. We take 2,048 rows of
# Fashion-MNIST, as `uint8`. `feed` makes a loader that passes each batch of images through one
# function.

# %%
fashion = feedlab.load("fashion")["train"].take(2048)
rows = [{"image": v2.functional.pil_to_tensor(r["image"]), "label": r["label"]} for r in fashion]


def feed(prepare, rows=rows):
    def collate(samples):
        batch = default_collate(samples)
        return {"image": prepare(batch["image"]), "label": batch["label"]}

    return DataLoader(rows, batch_size=32, shuffle=True, collate_fn=collate)


# %% [markdown]
# `losses` trains a small network, like lesson 04's, for one epoch. `chart` plots a patient's losses
# beside the losses of the healthy loader.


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
    plt.legend(loc="upper right", ncols=2)
    plt.show()


# %% [markdown]
# `look` prints the shape, the dtype and the range of a batch. Use it often, in cells of your own,
# on a function's input as well as on its output.


# %%
def look(images):
    print(tuple(images.shape), images.dtype, f"from {images.min():.4g} to {images.max():.4g}")


look(next(iter(healthy))["image"])

# %% [markdown]
# For each patient, measure before you read the hints. The first hint says where to look, and the
# second names the bug.
#
# The check judges your cure by its results. When the cure has passed, the check also runs
# `diagnose` on it. We will look at that tool after the patients.
#
# ## Wrong values
#
# ### Patient 1: "It never learns"
#
# *5 minutes · easy*
#
# This pipeline uses an image processor, which should give values from -1 to 1. (`to_dtype` with
# `scale=True` makes floats from 0 to 1.) With ten classes, a loss of 2.30 means that the model has
# learnt nothing: it gives every class the same probability.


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
# ### Patient 3: "It learns, and then the curve just stops"
#
# *6 minutes · medium*
#
# Each image is **standardised**: shifted and scaled to a mean of 0 and a standard deviation of 1.
# The data comes from a camera that sometimes fails. Lowering the learning rate did not help.


# %%
def patient_3(images):
    floats, each = images.float(), {"dim": (1, 2, 3), "keepdim": True}
    return (floats - floats.mean(**each)) / floats.std(**each)


from_camera = [{**row, "image": row["image"] * (n != 1000)} for n, row in enumerate(rows)]
loader_3 = feed(patient_3, from_camera)
chart(loader_3)

# %% [markdown]
# Standardising helps at first. Then the loss becomes **NaN**, "not a number", which cannot be
# plotted.
#
# Cure the function, and do not change the data. Ordinary images, including those with low contrast,
# should give the same result as in the patient. An image that cannot be standardised should become
# all zeros.
#
# <details><summary>Hint 1</summary>
#
# One batch is not enough here. Loop over `loader_3` until `batch["image"].isfinite().all()` is
# false, and show that batch with `show_images`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A blank image has a standard deviation of 0, and dividing 0 by 0 gives NaN. After one NaN in a
# gradient, the weights are NaN for the rest of training. Keep the divisor a little above zero.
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
# ## Wrong randomness
#
# In the next patient, every sample is correct when you look at it alone. The bug is in how the
# samples relate to each other, so `look` cannot show it.

# %%
quiz("10-copies")

# %% [markdown]
# ### Patient 5: "Augmentation helps less than it should"
#
# *5 minutes · easy*
#
# The images are rotated by a random angle of up to 40 degrees.


# %%
def patient_5(images):
    return v2.RandomRotation(40)(images / 255)


torch.manual_seed(3)
loader_5 = feed(patient_5)
shown = [image for _ in range(3) for image in next(iter(loader_5))["image"][:8]]
show_images(shown, [f"batch {1 + place // 8}" for place in range(24)], columns=8)

# %% [markdown]
# Cure the function. Keep the scaling, and keep the angles uniformly distributed from -40 to 40
# degrees. A Python loop is allowed.
#
# <details><summary>Hint 1</summary>
#
# Give `patient_5` eight copies of one image: `rows[0]["image"].repeat(8, 1, 1, 1)`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# A torchvision transform chooses its random parameters once per call, even if the call gets a whole
# batch (lesson 07).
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
# ## Wrong coverage
#
# Every sample can be correct while the epoch is wrong. A loader's **coverage** is which samples an
# epoch contains, and how often. To test it, replace the samples by their ids, as in lesson 08.
#
# ### Patient 7: "Workers made my epochs longer"
#
# *7 minutes · medium*
#
# An `IterableDataset` is a stream that you write yourself. It has no indices: the loader takes
# whatever its `__iter__` method yields.

# %%
# %%writefile "{lab.scratch}/stream.py"
from torch.utils.data import IterableDataset


def patient_7(rows):
    yield from rows


class Stream(IterableDataset):
    def __iter__(self):
        return patient_7(range(64))


# %% tags=["stream"]
from stream import Stream

for workers in (0, 2):
    loader_7 = DataLoader(Stream(), batch_size=8, num_workers=workers)
    print(f"{workers} workers: {len(list(loader_7))} batches")

# %% [markdown]
# Write a generator that divides the rows about equally between any number of workers. It must also
# be correct with no workers. `rows` is any sequence.
#
# To find out where it is running, the generator can call `get_worker_info()`. In a worker, the
# result has the attributes `id`, which counts from 0, and `num_workers`. In the main process, the
# result is `None`.
#
# <details><summary>Hint 1</summary>
#
# Print the first four batches of `loader_7`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Each worker runs the whole of `__iter__`. Give each worker different rows, with a slice that has a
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
# ## Bugs that you have not seen yet
#
# The next three bugs are common, and no earlier lesson has shown them. This time no heading tells
# you which kind of test to use. Patients 9 and 10 need colour, so here are some small RGB images.
# Each is a NumPy array of `uint8`, as `np.array` makes from a PIL image.

# %%
sky = feedlab.load("sky")["test"].shuffle(seed=0).take(24)
arrays = [np.array(r["image"].convert("RGB").resize((96, 64))) for r in sky]
show_images(arrays[:6])

# %% [markdown]
# ### Patient 9: "The shape is right, but the pretrained model is useless"
#
# *4 minutes · easy*
#
# The model raised an error about the number of channels, so someone changed this collate function
# to return the shape `(N, 3, H, W)`. The error has gone, but the predictions are nearly random.


# %% tags=["patient-9"]
def patient_9(images):
    batch = torch.from_numpy(np.stack(images))
    count, height, width, channels = batch.shape
    return batch.reshape(count, channels, height, width) / 255


loader_9 = DataLoader(arrays, batch_size=6, collate_fn=patient_9)
look(next(iter(loader_9)))

# %% [markdown]
# Write the cured function. It gets a list of `uint8` arrays that all have the same shape,
# `(H, W, 3)`. It returns the same images as one tensor of shape `(N, 3, H, W)`, with floats from 0
# to 1, where 1 stands for 255.
#
# <details><summary>Hint 1</summary>
#
# The shape and the range stay the same when values change places. Look at the images:
# `show_images(next(iter(loader_9)))`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `reshape` keeps the values in their order, which is red, green, blue, red, green, blue, and so on.
# So the first "channel" gets all three colours of the top third of the image. `permute` changes the
# order of the axes, and each value stays with its own row, column and channel.
#
# </details>


# %%
def cured_9(images):
    ### BEGIN SOLUTION
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
    ### END SOLUTION


# %%
check("10-axes", cured_9)

# %% [markdown]
# ### Patient 10: "One more augmentation, and validation got much worse"
#
# *6 minutes · medium*
#
# This transform worked until someone added **colour jitter**, a random change of an image's
# colours. `ColorJitter(brightness=0.3)` multiplies the image by a random factor, chosen uniformly
# from 0.7 to 1.3. The transform for validation has no jitter.


# %% tags=["patient-10"]
def patient_10(image, mean, std):
    steps = [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean, std),
        v2.ColorJitter(brightness=0.3),
    ]
    return v2.Compose(steps)(image)


MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
loader_10 = DataLoader(
    [v2.functional.to_image(array) for array in arrays],
    batch_size=6,
    collate_fn=lambda images: torch.stack([patient_10(image, MEAN, STD) for image in images]),
)
look(next(iter(loader_10)))

# %% [markdown]
# Write the cured function. It gets one `uint8` image of shape `(3, H, W)`, and must not change it.
# Keep the same change of brightness, with a new factor in each call. A value that would become
# brighter than white should be white. The result must be normalised with `mean` and `std`.
#
# <details><summary>Hint 1</summary>
#
# Which value should a black pixel have after `Normalize`? Call `look` on an image after each of the
# three steps.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `ColorJitter` assumes that floats run from 0 to 1, and clips its result to that range. After
# normalising, every value below the mean is negative, so all of them become 0. The order of the
# steps matters.
#
# </details>


# %%
def cured_10(image, mean, std):
    ### BEGIN SOLUTION
    jittered = v2.ColorJitter(brightness=0.3)(image / 255)
    return v2.Normalize(mean, std)(jittered)
    ### END SOLUTION


# %%
check("10-jitter", cured_10)

# %% [markdown]
# ### Patient 11: "The loss has never been lower, and the model is bad"
#
# *7 minutes · medium*
#
# This dataset is **imbalanced**: five of its ten classes are rare. To balance the classes, the
# loader uses a `WeightedRandomSampler`. That sampler chooses `num_samples` indices at random, with
# probabilities that are proportional to the weights. It can choose an index more than once.


# %%
def patient_11(dataset, labels):
    weights = 1 / torch.bincount(labels)  # the rarer the class, the larger its weight
    sampler = WeightedRandomSampler(weights, num_samples=len(dataset))
    return DataLoader(dataset, batch_size=32, sampler=sampler)


kept = [row for n, row in enumerate(rows) if row["label"] < 5 or n % 4 == 0]
imbalanced = [{**row, "image": row["image"] / 255} for row in kept]
kept_labels = torch.tensor([row["label"] for row in kept])
loader_11 = patient_11(imbalanced, kept_labels)
chart(loader_11)

# %% [markdown]
# The training loss falls much faster than the healthy one, but the model does badly on new images.
#
# Return a `DataLoader` for any dataset, with the patient's batch size and epoch length. Each epoch
# should be a new random choice of samples. All classes should have the same probability, and so
# should all the samples within one class.
#
# `labels` is a tensor with the class number of each sample. Some class numbers may have no samples.
#
# <details><summary>Hint 1</summary>
#
# Replace the samples by their ids, with `patient_11(range(len(kept)), kept_labels)`. Which ids does
# an epoch contain?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The sampler knows nothing about classes. It needs one weight for each *sample*. It got ten
# weights, so it chooses among the indices 0 to 9, and the model memorises ten images. Give each
# sample the weight of its class.
#
# </details>


# %%
def cured_11(dataset, labels):
    ### BEGIN SOLUTION
    weights = 1 / torch.bincount(labels)[labels]
    sampler = WeightedRandomSampler(weights, len(dataset))
    return DataLoader(dataset, batch_size=32, sampler=sampler)
    ### END SOLUTION


# %%
check("10-balance", cured_11)

# %% [markdown]
# ## A second opinion
#
# You have used three kinds of test:
#
# - look at the values, as numbers and as images;
# - give the pipeline copies of one sample;
# - replace the samples by their ids, and count them.
#
# `feedlab.diagnose` runs such tests on any loader. It also records the arguments that library
# functions get while a batch is made. That is how it can notice that `ColorJitter` got normalised
# values, or that a clip has the wrong sampling rate.
#
# `diagnose` calls a bug in the data a **fault**. Here is its full report on patient 1, and then the
# faults that it finds in each patient so far.

# %% tags=["diagnose-1"]
diagnose(loader_1)


# %% tags=["print-faults"]
def print_faults(loaders):
    for name, loader in loaders.items():
        faults = diagnose(loader, seconds=60).faults  # a limit: it stops when it has finished
        print(f"{name:>7}:", ", ".join(fault.code for fault in faults) or "no fault")


print_faults({"healthy": healthy, 1: loader_1, 3: loader_3, 5: loader_5, 7: loader_7})
print_faults({9: loader_9, 10: loader_10, 11: loader_11})

# %% [markdown]
# Here is one more pipeline with a bug. Its images were put in another order, and its labels were
# not.

# %%
quiz("10-labels")

# %% tags=["last-patient"]
mixed_up = [{"image": a["image"], "label": b["label"]} for a, b in zip(reversed(rows), rows)]
last_patient = feed(lambda images: images / 255, mixed_up)
chart(last_patient)
diagnose(last_patient)

# %% [markdown]
# "No fault found" means only that the tests of `diagnose` passed. Unfold the report's list of what
# was not checked. No tool knows what your images *should* show, so always look at a few images
# beside their labels.
#
# ## The recipe
#
# `examine` makes the first measurements for you: each column's range, and how many of its samples
# are different from each other. Run it with the number of workers that you use in training.

# %% tags=["recipe"]
import torch
from torch.utils.data import DataLoader

from feedlab.recipes import examine

my_rows = [{"image": torch.rand(3, 8, 8), "label": number % 4} for number in range(64)]
examine(DataLoader(my_rows, batch_size=16))  # or your own loader


# %% [markdown]
# That loader is healthy. Here is patient 3's.

# %% tags=["examine"]
examine(loader_3)

# %% [markdown]
# The output shows patient 3's one bad sample. Read the other counts like this:
#
# - Labels repeat, but inputs should not. Too few different inputs suggest a bug like that of
#   patient 7 or 11. (A correct weighted sampler also repeats some samples, but far fewer.)
# - Compare the total with the number of samples that you expect. If it is too small, the loader
#   loses samples.
#
# `examine` cannot find wrong randomness, as in patient 5. For that, you still have to give the
# pipeline copies of one sample. For patient 9, you have to look at the images.
#
# ## Going further: four more patients
#
# Patients 2 and 4 have wrong values, patient 6 has wrong randomness, and patient 8 has wrong
# coverage.
#
# ### Patient 2: "It learnt until I cached the images"
#
# *6 minutes · medium*
#
# The symptom is that of patient 1, but this pipeline has no image processor. The function has not
# changed since it last worked. The only change is that the rows come from a `datasets` table.


# %%
def patient_2(images):
    return v2.functional.to_dtype(images, torch.float32, scale=True)


types = Features(image=Array3D((1, 28, 28), "uint8"), label=fashion.features["label"])
cached = Dataset.from_dict(default_collate(rows), types).with_format("torch")
loader_2 = feed(patient_2, cached)
chart(loader_2)

# %% [markdown]
# Return floats from 0 to 1, where 1 stands for 255, for any batch from `rows` or from `cached`.
#
# <details><summary>Hint 1</summary>
#
# Compare `look(rows[0]["image"])` with `look(cached[0]["image"])`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The torch format converts integers to `int64` (lessons 04 and 05), and `scale=True` divides by the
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
# ### Patient 4: "The pretrained model is no better than a new one"
#
# *6 minutes · medium*
#
# The shapes and the range are correct. But some wrong values do not show in any summary, so listen
# to the input that this speech model gets.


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
# `soundfile.read` returns two things. Which one does the `[0]` discard? `soundfile.info(files[0])`
# shows it too.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Nothing here resamples the clips (lesson 03), and each file has its own sampling rate. `resample`
# takes a tensor, and the extractor takes NumPy arrays.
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
# ### Patient 6: "It overfits, but only on the big machine"
#
# *6 minutes · medium*
#
# This pipeline adds noise with a standard deviation of 0.1. On the big machine it runs in workers.
# We give it blank images for three epochs, and count the different results.

# %%
# %%writefile "{lab.scratch}/noise.py"
import numpy as np
import torch

rng = np.random.default_rng(42)


def patient_6(images):
    batch = torch.stack(images)
    return batch + torch.from_numpy(rng.normal(0, 0.1, batch.shape)).float()


# %% tags=["noise"]
from noise import patient_6

for workers in (0, 2):
    loader_6 = DataLoader(torch.zeros(64, 1, 28, 28), 8, collate_fn=patient_6, num_workers=workers)
    seen = torch.cat([batch for epoch in range(3) for batch in loader_6])
    print(f"{workers} workers: {len(seen.unique(dim=0))} different images of {len(seen)}")

# %% [markdown]
# Write a collate function that adds the same kind of noise, without the bug. Like the patient, it
# gets a list of the dataset's own tensors, and must not change them. The check runs it in two real
# workers, and also with no workers.
#
# <details><summary>Hint 1</summary>
#
# Divide the number of images by the number of different images. How many workers, and how many
# epochs, were there?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In each epoch, each worker starts with a copy of `rng`, in the same state. PyTorch gives a new
# random seed only to the global random number generators (lesson 06).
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
# ### Patient 8: "Two GPUs are four times as fast as one"
#
# *5 minutes · easy*
#
# A result that is too good is also a symptom. `prepare_data_loader` is the function that
# `accelerator.prepare` calls for a loader. We pass it the rank ourselves, so we can simulate each
# rank in turn, without torchrun.


# %% tags=["patient-8"]
def patient_8(dataset, rank, ranks):
    sampler = DistributedSampler(dataset, num_replicas=ranks, rank=rank, shuffle=False)
    loader = DataLoader(dataset, batch_size=8, sampler=sampler)
    return prepare_data_loader(loader, num_processes=ranks, process_index=rank)


for ranks in (1, 2):
    loader_8 = patient_8(range(64), 0, ranks)
    print(f"{ranks} rank(s): {len(loader_8)} steps in an epoch")

# %% [markdown]
# Return a `DataLoader` for this rank's shard of any dataset, with the same batch size and no
# shuffling. If the samples cannot be divided equally, a few may be repeated, but none may be lost.
#
# <details><summary>Hint 1</summary>
#
# Collect the ids that rank 0 and rank 1 get. Are all 64 there?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Two things here each shard the data (lesson 08). Keep only one of them.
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
# `diagnose` finds these four faults too:

# %% tags=["all-faults"]
print_faults({2: loader_2, 4: loader_4, 6: loader_6, 8: loader_8})

# %% [markdown]
# ## Going further: is the old advice still true?
#
# Some well-known warnings are about bugs that the libraries have since fixed. Before you add a
# workaround to your code, test whether you still need it. We test five such warnings.
#
# **"`np.random` repeats in every worker."** This was true in old versions of PyTorch, and many
# projects still have a `worker_init_fn` to prevent it. We collect random numbers from two workers,
# for two epochs:

# %%
# %%writefile "{lab.scratch}/draws.py"
import numpy as np


def draw(samples):
    return np.random.rand()


# %% tags=["draws"]
from draws import draw

drawing = DataLoader(range(8), collate_fn=draw, num_workers=2)
print(len({*drawing, *drawing}), "different numbers of 16")

# %% [markdown]
# **"A stream repeats in every worker."** Patient 7's stream did. But a stream from `datasets`
# divides its shards between the workers:

# %% tags=["shards"]
stream = Dataset.from_dict({"id": range(8)}).to_iterable_dataset(num_shards=4)
print(sorted(row["id"] for row in DataLoader(stream, batch_size=None, num_workers=2)))

# %% [markdown]
# **"`datasets` ignores EXIF."** It applies the EXIF orientation tag when it decodes an image, so
# you do not need to rotate the image yourself:

# %% tags=["exif"]
image, file = fashion[0]["image"].resize((40, 20)), io.BytesIO()
tags = image.getexif()
tags[0x0112] = 6
image.save(file, "JPEG", exif=tags)
row = Image().decode_example({"bytes": file.getvalue(), "path": None})
print("stored as", image.size, "and decoded as", row.size)

# %% [markdown]
# **"Grey images crash an image processor."** A processor has two implementations, or **backends**.
# The default backend, built on torchvision, accepts a grey image. The backend built on PIL raises
# an error. Convert to RGB in either case, because images in other modes need it (lesson 02).

# %% tags=["processor"]
print("torchvision:", ViTImageProcessor()(image, return_tensors="pt")["pixel_values"].shape)
with expect_error(ValueError):
    ViTImageProcessorPil()(image)

# %% [markdown]
# **"Call `flatten_indices` after `shuffle`, or reading is slow."** `flatten_indices` rewrites the
# table in the shuffled order, so that consecutive rows are stored next to each other again.

# %%
quiz("10-flatten")

# %%
shuffled = fashion.shuffle(seed=0)
tables = {"shuffled": shuffled, "flattened": shuffled.flatten_indices()}
reads = {
    "a slice of the table": lambda table: table.with_format("arrow")[:1024],
    "a shuffling DataLoader": lambda table: list(DataLoader(table, 256, True, collate_fn=len)),
}
for method, read in reads.items():
    benchmark = compare({name: partial(read, table) for name, table in tables.items()})
    print(f"{method:23} after flattening: {benchmark['flattened'].verdict}")

# %% [markdown]
# The advice is right for slices. A shuffling loader reads scattered rows from either table. For
# such a loader, flattening saves only the look-up of each row's position, which takes little time
# compared with decoding an image.
#
# ## What to remember
#
# - If the loss is flat, look at the range and the dtype, before and after each step.
# - If the loss is NaN, search the whole epoch. One bad sample is enough to cause it.
# - To test an augmentation, give it copies of one sample, with your real workers, for two epochs.
# - If an epoch has a surprising length, or the loss falls surprisingly fast, replace the samples by
#   their ids, and count them.
# - Change the order of axes with `permute`, never with `reshape`. Change colours before you
#   normalise.
# - Always look at some samples, or listen to them, beside their labels.
#
# **When this does not hold.** The bug can also be in the training. A learning rate that is too high
# also gives NaN, and one that is too low gives a flat loss. Run the tests of this lesson first
# because they are quick. Also, some repetition is correct: all the frames of one video should get
# the same flip.
#
# **Read more:** PyTorch on
# [iterable datasets](https://docs.pytorch.org/docs/stable/data.html#torch.utils.data.IterableDataset)
# and on [reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html).
#
# **Next:** [11 · How do I get from my folder to a trained model?](11_capstone.ipynb)
