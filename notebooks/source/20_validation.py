# %% [markdown]
# # 20 · Can I trust my validation score?
#
# You choose models by their validation score. But that number comes out of a data pipeline too, and
# the pipeline can make it too high or too low, with no error. We make each such mistake on purpose,
# and measure the score with it and without it.
#
# After this lesson you can:
#
# - say how far a score moves by chance;
# - find copies of an image in two splits, and split by speaker, patient or video;
# - check that training, validation and serving treat a file in the same way.
#
# **About 50 minutes**, and 20 more for "Going further", on serving. It builds on lessons 02 and 11.

# %%
import io
import random
from pathlib import Path

import datasets
import matplotlib.pyplot as plt
import timm
import torch
import torchaudio
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import feedlab
from feedlab import check, diagnose, quiz, read_image, recipes, show_images

SOURCE = "sky"  # or a folder of your own images
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["store", "decode", "transform"])

# %% [markdown]
# ## A model to measure with
#
# We take at most 256 labelled images for training, and 128 for validation. If the folder has no
# validation or test split, a fifth of each class is held out.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
assert splits.report.counts.get("train"), "No classes to train on: see the report above."
labelled = splits.filter(lambda label: label >= 0, input_columns="label")  # -1 is no label
undecoded = labelled.cast_column("image", datasets.Image(decode=False))
train, held = (rows.shuffle(seed=0) for rows in recipes.train_and_validation(undecoded))
train_files, train_labels = train[:256]["image"], torch.tensor(train[:256]["label"])
held_files, held_labels = held[:128]["image"], torch.tensor(held[:128]["label"])
names = train.features["label"].names

# %% [markdown]
# Our model needs no training. A pretrained ResNet-18 turns each image into an embedding (lesson 11).
# To classify an image, we find its **nearest neighbour**, the training image with the most similar
# embedding, and answer with that image's label. So the model remembers its training set perfectly. A
# large network that has trained for many epochs does nearly the same.

# %%
feedlab.fetch("timm/resnet18.a1_in1k")
backbone = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
backbone = backbone.to(lab.device).eval()
finish = v2.Compose(
    [v2.ToDtype(torch.float32, scale=True), v2.Normalize(recipes.MEAN, recipes.STD)]
)
prepare = v2.Compose([v2.Resize(160), v2.CenterCrop(160), finish])


# %%
@torch.no_grad()
def embed(files, transform=prepare):
    images = (transform(read_image(file))[None].to(lab.device) for file in files)
    return torch.nn.functional.normalize(torch.cat([*map(backbone, images)])).cpu()


def nearest_labels(embeddings, known, known_labels):
    return known_labels[torch.cdist(embeddings, known).argmin(dim=1)]


# %%
train_embeddings, held_embeddings = embed(train_files), embed(held_files)
guesses = nearest_labels(held_embeddings, train_embeddings, train_labels)
right = guesses == held_labels
honest = right.float().mean().item()
print(f"{right.sum()} of {len(right)} are right: {honest:.0%}")

# %% [markdown]
# ## How far a score moves by chance
#
# Those validation images are a sample. Another sample from the same source would give another score.

# %%
quiz("20-chance")

# %% [markdown]
# We have no other sample, but we can imitate one: draw as many images from ours, *with replacement*,
# and score those. Doing that many times is called the **bootstrap**.


# %% tags=["bootstrap"]
def bootstrap(right, count):
    draws = torch.randint(len(right), (5000, count), generator=torch.Generator().manual_seed(0))
    return right[draws].float().mean(dim=1)


for count in (len(right), 10 * len(right), 100 * len(right)):
    low, high = bootstrap(right, count).quantile(torch.tensor([0.025, 0.975])).tolist()
    print(f"with {count:6,} images, 19 scores in 20 lie between {low:.0%} and {high:.0%}")

# %% [markdown]
# To make the range ten times as narrow, you need a hundred times as many images. (If your model made
# no mistake, the bootstrap cannot draw one. After `n` images with no mistake, the error rate can still
# be `3 / n`.)
#
# So a difference of two or three images between two models says little. And if you try twenty models
# and keep the best, you have also kept the luckiest. That is why a **test set** is kept apart, and
# scored once, at the end.
#
# Chance at least shrinks with more data. The mistakes that follow do not.
#
# ## Copies in both splits
#
# Images that were collected from the web, or from several people, often include one picture twice:
# once as the original, and once smaller. We imitate that, and add a small copy of every second
# validation image to the training set.


# %%
def smaller_copy(file):
    image, copy = v2.functional.to_pil_image(read_image(file)), io.BytesIO()
    image.reduce(2).save(copy, "JPEG", quality=75)
    return copy.getvalue()


copies = [smaller_copy(file) for file in held_files[::2]]
leaky_files, leaky_labels = train_files + copies, torch.cat([train_labels, held_labels[::2]])

# %% tags=["copies"]
leaky_embeddings = torch.cat([train_embeddings, embed(copies)])
leaky_right = nearest_labels(held_embeddings, leaky_embeddings, leaky_labels) == held_labels
has_copy = torch.arange(len(right)) % 2 == 0
parts = {"with a copy in training": has_copy, "the others": ~has_copy, "all": slice(None)}
for title, some in parts.items():
    print(f"{title:24} {right[some].float().mean():4.0%} → {leaky_right[some].float().mean():4.0%}")

# %% [markdown]
# The model only has to recognise a copied image, so its mistakes on those go away, if it made any. It
# will meet no such images in use. This is **data leakage**: information about the validation set has reached training.

# %%
quiz("20-hash")

# %% [markdown]
# `load` compares the bytes of files, and warns if one file is in two splits. For resized copies we
# must compare the *pictures*. Shrinking an image to a **thumbnail** of 32×32 pixels removes its size,
# and averages out the noise of JPEG. For each validation image, we measure the distance to the nearest
# thumbnail in training.

# %%
held_small, leaky_small = recipes.thumbnails(held_files), recipes.thumbnails(leaky_files)
pixels = [small.flatten(1).float() for small in (held_small, leaky_small)]
distances, nearest = (torch.cdist(*pixels) / (3 * 32 * 32) ** 0.5).min(dim=1)

bins = torch.logspace(-1, 2, 40)
plt.hist(distances[::2].clamp(0.1, 100), bins, label="we planted a copy")
plt.hist(distances[1::2].clamp(0.1, 100), bins, label="we did not", alpha=0.7)
plt.gca().set(xscale="log", xlabel="distance to the nearest training thumbnail, in levels of 255")
plt.gca().set(ylabel="validation images")
plt.legend()
plt.show()

# %% [markdown]
# Copies lie to the left. But a distance alone is not safe. Two different objects on a plain background
# are also close, because most of their pixels are the same. So the recipe `duplicate_rows` also
# demands that no single pixel of the thumbnails differs by much. `find_duplicates` does the same, and
# returns the files in place of their positions. Both can miss a copy that is tiny and heavily compressed.

# %% tags=["pairs"]
pairs = recipes.duplicate_rows(held_files, leaky_files)
planted = {(2 * number, len(train_files) + number) for number in range(len(copies))}
print(f"{len(planted & set(pairs))} of our {len(planted)} copies were found,", end=" ")
real = [(row, other) for row, other in pairs if other < len(train_files)]
print(f"and {len(real)} other pair(s), which were in the data before we began")

# %% [markdown]
# Always look before you remove anything. Here are
# pairs that the recipe suspects, and then the closest pairs that it let pass.

# %%
suspected = (real + sorted(planted & set(pairs)))[:3]
closest = [(row, nearest[row].item()) for row in distances.argsort().tolist()]
passed = [pair for pair in closest if pair not in pairs][:3]
shown = [
    file for row, other in suspected + passed for file in (held_files[row], leaky_files[other])
]
titles = ["validation", "its copy?"] * len(suspected) + ["validation", "its nearest"] * len(passed)
show_images([v2.Resize(200)(read_image(file)) for file in shown], titles)

# %% [markdown]
# ### Exercise 1: keep copies together
#
# *15 minutes · medium*
#
# To split fairly, all the copies of a picture must go to one side. A search gives *pairs*, and those
# can form chains: if row 4 is a copy of row 7, and row 7 of row 2, then all three belong together.
#
# There are `count` rows, and `pairs` is a list of pairs of row numbers, in any order. Return a list
# that gives, for each row, the lowest row that a chain of pairs links it to. A row in no pair gets its
# own number. For `count=5` and `pairs=[(3, 4), (4, 1)]`, that is `[0, 1, 2, 1, 1]`.
#
# <details><summary>Hint 1</summary>
#
# Start with each row in a group of its own. A pair joins two whole groups, and not only its two rows.
#
# </details>
# <details><summary>Hint 2</summary>
#
# For each pair, look up the group numbers of its rows. Then give the lower number to every row that
# has the higher one.
#
# </details>


# %%
def linked_groups(count, pairs):
    ### BEGIN SOLUTION
    groups = list(range(count))
    for first, second in pairs:
        low, high = sorted((groups[first], groups[second]))
        groups = [low if group == high else group for group in groups]
    return groups
    ### END SOLUTION


# %%
check("20-groups", linked_groups)

# %% [markdown]
# ## One speaker in both splits
#
# Did the pairs that were let pass show one scene twice? Samples can belong together without being
# copies: the clips of one speaker, the scans of one patient,
# or the frames of one video. No search finds those. You must know where each sample came from.
#
# The sample set `commands` has ten synthetic voices, and each file's name says which. In place of an
# embedding, we describe a clip by its average spectrum.

# %%
clips = datasets.concatenate_datasets(list(feedlab.load("commands").values()))
voices = [Path(clip["path"]).name.split("-")[0] for clip in clips["audio"]]
mel = torchaudio.transforms.MelSpectrogram(16_000, n_mels=32)
spectra = torch.stack([(mel(feedlab.read_audio(c)) + 1e-4).log().mean(1) for c in clips["audio"]])

# %% [markdown]
# Now pretend that the voices are patients, and that half of them have an illness. We choose that half
# at random, so the sound says *nothing* about the illness.

# %%
quiz("20-patients")


# %%
def score_when_held_out(is_held, labels):
    held = torch.tensor(is_held)
    guessed = nearest_labels(spectra[held], spectra[~held], labels[~held])
    return (guessed == labels[held]).float().mean().item()


def both_scores(rng):
    everyone = sorted(set(voices))
    ill, held_voices = rng.sample(everyone, 5), rng.sample(everyone, 2)
    labels = torch.tensor([voice in ill for voice in voices])
    by_clip, by_voice = [rng.random() < 0.2 for _ in voices], [v in held_voices for v in voices]
    return [score_when_held_out(is_held, labels) for is_held in (by_clip, by_voice)]


# %% tags=["speakers"]
by_clip, by_voice = torch.tensor([both_scores(random.Random(n)) for n in range(200)]).mean(0)
print(f"with a random fifth of the clips held out:  {by_clip:.0%}")
print(f"with a random fifth of the voices held out: {by_voice:.0%}")

# %% [markdown]
# The first score is far above chance, for a model that is worthless. It recognises the *voice*, and
# recalls that voice's label. Only the second score says what will happen with a new patient. (It is
# even a little below a half: holding out an ill patient leaves more healthy ones to copy from.)
#
# The rule is to **hold out whatever will be new when the model is used.** For new speakers, split by
# speaker. For next year's data, split by date. And for chance, count the groups and not the samples: a
# thousand clips of two speakers are closer to two samples than to a thousand.
#
# ## Two loaders that disagree
#
# ### Class numbers that shift
#
# `ImageFolder` sorts the folders that it finds, and numbers them from 0. It does so for each split by
# itself. Suppose that validation has no image of the first class, and so no folder for it.

# %%
quiz("20-missing")

# %% tags=["label-maps"]
present = held_labels > 0
their_names = names[1:]  # what `ImageFolder` would find
their_labels = torch.tensor([their_names.index(names[label]) for label in held_labels[present]])
print(f"with training's numbers: {right[present].float().mean():.0%}")
print(f"with its own numbers:    {(guesses[present] == their_labels).float().mean():.0%}")

# %% [markdown]
# Every class after the missing one has moved down by one. A missing class near the *end* of the list
# moves only a few, and the score then looks merely disappointing. The same happens with
# `sorted(set(labels))`, or a vocabulary, if it is built once for each split. Build it once, from
# training, and save it with the model.
#
# ### Exercise 2: match classes by name
#
# *8 minutes · easy*
#
# `labels` is a list of positions in `names`. Return a list of the same classes as positions in
# `training_names`. A label of -1 means no label, and stays -1. If one of the `labels` is a class that
# training does not have, raise a `ValueError` that names it.
#
# <details><summary>Hint 1</summary>
#
# Go from the number to the name, and from the name to the new number. Beware that `names[-1]` works.
#
# </details>


# %%
def renumber(labels, names, training_names):
    ### BEGIN SOLUTION
    numbers = {name: number for number, name in enumerate(training_names)}
    if unknown := {names[label] for label in labels if label != -1} - set(numbers):
        raise ValueError(f"Training has no class {sorted(unknown)}.")
    return [-1 if label == -1 else numbers[names[label]] for label in labels]
    ### END SOLUTION


# %%
check("20-renumber", renumber)

# %% [markdown]
# ### Augmentation left on
#
# `random_split` returns two views of *one* dataset, with one transform. So validation gets training's
# random crops. Here is the same model, scored four times on the same images.

# %% tags=["no-augmentation"]
augment = v2.Compose([v2.RandomResizedCrop(160), v2.RandomHorizontalFlip(), finish])
print(f"with no augmentation: {honest:.0%}")
for _ in range(4):
    again = nearest_labels(embed(held_files, augment), train_embeddings, train_labels)
    print(f"with augmentation:    {(again == held_labels).float().mean():.0%}", end="")
    print(f", and {(again != guesses).sum()} of the {len(again)} answers changed")

# %% [markdown]
# A score that changes while the model does not is a poor way to choose a checkpoint. Make two datasets,
# each with its own transform, and give them the two lists of rows.
#
# ### Let `diagnose` compare them
#
# Given a second loader, `diagnose` looks for what we have seen: shared samples, class numbers or
# statistics that differ, and randomness in validation. These two loaders have two of the faults.


# %%
class Photos(torch.utils.data.Dataset):
    def __init__(self, files, labels, transform):
        self.files, self.labels, self.transform = files, labels, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.transform(read_image(self.files[index])), self.labels[index]


# %% tags=["augmented-validation"]
training = DataLoader(Photos(train_files, train_labels, augment), 16, shuffle=True)
careless = Photos(held_files + train_files[:3], torch.cat([held_labels, train_labels[:3]]), augment)
for fault in diagnose(training, validation=DataLoader(careless, 16), seconds=30).faults:
    print(f"{fault.code}: {fault.message}")

# %% [markdown]
# It cannot know your speakers or patients, and it does not look for resized copies.
#
# ## The recipe
#
# `hold_out` splits a table so that copies stay on one side, and so do any groups that you name. If
# your data has its splits already, `find_duplicates` checks them. Clips count as copies only if their
# files have the same bytes.

# %% tags=["recipe"]
import feedlab
from feedlab import recipes

my_splits = recipes.load_splits(feedlab.sample_path("sky"))  # or your own folder

# To make a split. For speakers, patients or videos, give `load_splits` their group_column="...",
# and add groups=my_splits["train"]["group"] here. Any list with a name for each row will do.
my_train, my_validation = recipes.hold_out(my_splits["train"], share=0.2)
print(f"{len(my_train)} rows to train on, and {len(my_validation)} to validate on")

# To check one. It takes tables, or lists of files.
my_pairs = recipes.find_duplicates(my_train, my_splits.get("test", my_validation))
print(f"{len(my_pairs)} suspected pair(s)")
for my_file, my_copy in my_pairs[:10]:
    print(my_file["path"], "=", my_copy["path"])

# %% [markdown]
# ## Going further
#
# ### Training against serving
#
# **Serving** means using the trained model, usually from another program. That program prepares images
# with its own code, which no validation score has tested. Two differences are common, and both come
# with OpenCV:
#
# - `cv2.imread` gives the channels in the order blue, green, red: **BGR**.
# - `cv2.resize` does not **antialias** by default. When it shrinks an image it skips pixels, where
#   Pillow and torchvision average them.
#
# We imitate both in PyTorch.

# %%
skipping = v2.Compose([v2.Resize(160, antialias=False), v2.CenterCrop(160), finish])
servers = {
    "as in validation": prepare,
    "BGR": lambda image: prepare(image.flip(0)),
    "no antialiasing": skipping,
}
mean, std = torch.tensor([recipes.MEAN, recipes.STD])[..., None, None]
redness = (held_small[:, 0].float() - held_small[:, 2]).abs().mean(dim=(1, 2))
example = read_image(held_files[redness.argmax()])  # a colourful one
show_images([(serve(example) * std + mean).clamp(0, 1) for serve in servers.values()], servers)

# %%
quiz("20-serving")

# %%
for name, serve in servers.items():
    served = nearest_labels(embed(held_files, serve), train_embeddings, train_labels)
    score, changed = (served == held_labels).float().mean(), (served != guesses).sum()
    print(f"{name:17} {score:4.0%}, and {changed} of the {len(served)} answers changed")

# %% [markdown]
# Compare these scores with the range that chance gave us. A score is a blunt test: the model may
# stand much of the damage, and wrong answers that become right hide right ones that become wrong.
#
# There is a far sharper test, which needs no labels and no model. **Send the same file through both
# paths, and compare the tensors.** Keep that as a unit test, with a large and colourful photograph.

# %% tags=["serving"]
for name, serve in servers.items():
    difference = ((serve(example) - prepare(example)) * std * 255).abs()
    print(
        f"{name:17} differs by {difference.mean():4.1f} of 255, and by {difference.max():3.0f} at most"
    )

# %% [markdown]
# ### Exercise 3: name the mismatch
#
# *10 minutes · medium*
#
# `trained` and `served` are one image after the two paths, as floats `(3, H, W)`. Call two tensors
# *close* if their mean absolute difference is under 0.01. Return the first of these that holds:
#
# 1. `"same"`, if they are close;
# 2. `"channels"`, if they are close once the channels of one are reversed;
# 3. `"statistics"`, if they are close once each channel of each has been given a mean of 0 and a
#    standard deviation of 1;
# 4. `"other"`.
#
# <details><summary>Hint 1</summary>
#
# `image.mean(dim=(1, 2), keepdim=True)` has one value for each channel, and `std` works likewise.
#
# </details>


# %%
def mismatch(trained, served):
    ### BEGIN SOLUTION
    def standardised(image):
        return (image - image.mean((1, 2), keepdim=True)) / image.std((1, 2), keepdim=True)

    differences = {
        "same": trained - served,
        "channels": trained - served.flip(0),
        "statistics": standardised(trained) - standardised(served),
    }
    return next((name for name, one in differences.items() if one.abs().mean() < 0.01), "other")
    ### END SOLUTION


# %%
check("20-mismatch", mismatch)

# %% [markdown]
# ## What to remember
#
# - A score on a few dozen samples moves by many points by chance. Give its range.
# - Search for copies across splits by their pictures, and not by their names or bytes.
# - Hold out whatever will be new in use: the speaker, the patient, the video or the month.
# - Number the classes once. Give validation a transform of its own, with nothing random in it.
# - Send one file through training's path and serving's path, and compare the tensors.
#
# **When this does not hold.**
#
# - Thumbnails find resized and recompressed copies. They miss cropped, turned and recoloured ones:
#   for those, compare embeddings. Pages of one form, or frames from a fixed camera, can pass for copies.
# - If the model will meet only the speakers that it trained on, a random split is the fair one.
# - Some models, such as those of Detectron2, are trained on BGR. Only the agreement matters.
#
# **Read more:** scikit-learn on [splitting by group](https://scikit-learn.org/stable/modules/cross_validation.html#cross-validation-iterators-for-grouped-data)
# and on [data leakage](https://scikit-learn.org/stable/common_pitfalls.html#data-leakage), and
# torchvision's [`Resize`](https://docs.pytorch.org/vision/stable/generated/torchvision.transforms.v2.Resize.html)
# on antialiasing.
#
# **Next:** [21 · How do I batch images with text?](21_images_with_text.ipynb)
