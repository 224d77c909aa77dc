# %% [markdown]
# # 11 · How do I get from my folder to a trained model?
#
# This lesson is one project from start to finish. Run it twice: first on our data, then on yours.
#
# The method is the one that the whole course has used. Write a plain version as the baseline, and
# measure it. Forecast the alternatives, and choose one. Then prove that only the speed has changed.
#
# After this lesson you have:
#
# - a classifier for a folder of images or clips, built on a pretrained model;
# - a report of what you changed, and of the speed-up;
# - a training script that runs under torchrun, and needs nothing from this course.
#
# **About 50 minutes**, 10 more for "Going further", and 10 for the review. The lesson builds on
# lessons 00 to 08. It uses the model of lesson 02, and for clips that of lesson 03 too.

# %%
import random
import shutil
import time
import uuid
from collections import Counter, defaultdict

import torch
import transformers
from accelerate import Accelerator
from datasets import DatasetDict
from torch import nn
from torch.utils.data import DataLoader

import feedlab
from feedlab import batch_loader, check, compare, diagnose, forecast, quiz, read_audio, timings
from feedlab.recipes import copy_groups

SOURCE = "sky"  # or "commands", or your own folder of images or clips
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["store", "decode", "train"])

# %% [markdown]
# ## 1. Look at the data
#
# Your folder needs a subfolder for each class, or a `metadata.csv` with the columns `file_name` and
# `label`. `feedlab.load` decodes every file once, and warns about any file that it has to leave
# out. Check its report before you continue: are these your classes, with about the right number of
# files in each?

# %% tags=["load"]
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
assert splits.report.counts.get("train"), "No classes to train on: see the report above."
assert "start" not in splits["train"].features, "For parts of recordings, see lesson 17."
names = splits["train"].features["label"].names
column = "audio" if "audio" in splits["train"].features else "image"
feedlab.browse(splits["train"].shuffle(seed=0))

# %% [markdown]
# Accuracy is meaningful only on **held-out** samples, which the model has never trained on. We use
# the folder's own validation or test split, if it has one with labels.
#
# Otherwise we hold out a random fifth *of each class*, which is called a **stratified** split. A
# random fifth of all the rows could contain every sample of a rare class. The model cannot learn a
# class that it never sees. Copies of one file must stay on one side, so `copy_groups` gives, for each
# row, the first row with the same picture or clip.


# %%
def hold_out_a_fifth(dataset):
    shuffled, seen, rows, sides = dataset.shuffle(seed=0), Counter(), defaultdict(list), {}
    for row, (label, original) in enumerate(zip(shuffled["label"][:], copy_groups(shuffled))):
        if original == row:
            seen[label] += 1  # a class's 2nd, 7th, 12th... are held out, so never its first
            sides[row] = "test" if seen[label] % 5 == 2 else "train"
        rows[sides[original]].append(row)
    assert rows["test"], "No class has two samples, so nothing can be held out. Add more files."
    return DatasetDict({name: shuffled.select(rows[name]) for name in ("train", "test")})


# %% tags=["held-out"]
labelled = splits.filter(lambda label: label >= 0, input_columns="label")  # -1 is no label
labelled = labelled.select_columns([column, "label"])
held_out = [labelled[name] for name in ("validation", "test") if labelled.get(name)]
if held_out:
    data = DatasetDict(train=labelled["train"], test=held_out[0]).shuffle(seed=0)
else:
    data = hold_out_a_fifth(labelled["train"]).shuffle(seed=0)
for name, split in data.items():
    counts = Counter(split["label"][:])
    print(f"{name:5}", {names[n]: counts[n] for n in range(len(names))})

# %% [markdown]
# ### Exercise 1: split without data leakage
#
# *10 minutes · medium*
#
# A random split is not always fair. Suppose that you have five images of one galaxy, or fifty clips
# of one speaker, and some of them are in each split. A model can then get a high accuracy by
# recognising the individual, without learning the class. This is a form of **data leakage**.
#
# To prevent it, our sample set `sky` is split by object, and `commands` by voice. If your data has
# such groups, give it its own `train` and `test` folders, or a `split` column in its table. The
# function of this exercise chooses the rows for each.
#
# `groups` is a list that gives the individual in each row, by a name or a number. Hold out
# `round(share × the number of groups)` whole groups, chosen with `rng`. Return two lists of row
# numbers: `train, test`. The same random seed must give the same split, also after a restart of
# Python.
#
# <details><summary>Hint 1</summary>
#
# Choose among the groups, and not among the rows. `rng.sample(things, k)` picks `k` from a list.
#
# </details>
# <details><summary>Hint 2</summary>
#
# The order of a `set` can change between runs of Python, so sort the groups before you choose.
#
# </details>


# %%
def split_by_group(groups, share, rng: random.Random):
    ### BEGIN SOLUTION
    everyone = sorted(set(groups))
    held_out = set(rng.sample(everyone, round(share * len(everyone))))
    train = [row for row, group in enumerate(groups) if group not in held_out]
    return train, [row for row, group in enumerate(groups) if group in held_out]
    ### END SOLUTION


# %%
check("11-groups", split_by_group)

# %% [markdown]
# ## 2. Write the plain version
#
# The transform is a short form of a recipe: lesson 02's for images, or lesson 03's for clips.
# `model_input_names` gives the key under which the processor returns its result.
#
# For clips, `read_audio` decodes the file, converts it to mono and resamples it. Each clip is then
# truncated or padded to `SECONDS`. Raise that number if the important part of your clips comes
# later.

# %%
SWIN, WAV2VEC2, SECONDS = "microsoft/swin-tiny-patch4-window7-224", "facebook/wav2vec2-base-960h", 2
checkpoint = SWIN if column == "image" else WAV2VEC2
feedlab.fetch(SWIN, checkpoint)
kind = transformers.AutoImageProcessor if column == "image" else transformers.AutoFeatureExtractor
processor = kind.from_pretrained(checkpoint)


# %%
def to_inputs(rows):
    if column == "image":
        inputs = processor([image.convert("RGB") for image in rows["image"]], return_tensors="pt")
    else:
        clips = [read_audio(clip, 16_000).numpy() for clip in rows["audio"]]
        fit = {"max_length": SECONDS * 16_000, "truncation": True, "padding": "max_length"}
        inputs = processor(clips, sampling_rate=16_000, return_tensors="pt", **fit)
    return {"inputs": inputs[processor.model_input_names[0]], "label": rows["label"]}


# %% [markdown]
# Training millions of weights takes a lot of data and time. So we use the pretrained model as a
# **backbone**, which turns a sample into numbers that describe it. The backbone is **frozen**: its
# weights do not change.
#
# The backbone's output, `last_hidden_state`, has a vector for each small square of an image, or for
# each moment of a clip. The mean of those vectors is the sample's **embedding**. We train only a
# **head**: one linear layer, from the embedding to the classes.
#
# Without an NVIDIA GPU, everything stays on the CPU. On a Mac you can try Apple's GPU (MPS), on
# which this course is not tested: set `on_cpu = False` and restart the kernel. A timing on MPS is
# correct only if `torch.mps.synchronize()` is called before the clock is read.

# %%
transformers.logging.set_verbosity_error()  # skip the notice that its last layer is left out
on_cpu = not torch.cuda.is_available()
accelerator = Accelerator(cpu=on_cpu)
backbone = transformers.AutoModel.from_pretrained(checkpoint).to(accelerator.device).eval()


@torch.no_grad()
def embed(inputs):
    return backbone(inputs.to(accelerator.device)).last_hidden_state.mean(dim=1)


# %% [markdown]
# A `Learner` holds a head and its optimizer. Its argument `embeddings_of` is a function that gets
# the embeddings from a batch. So one training loop works for every pipeline that we try.


# %%
class Learner:
    def __init__(self, embeddings_of):
        torch.manual_seed(0)
        head = nn.Linear(backbone.config.hidden_size, len(names))
        optimizer = torch.optim.AdamW(head.parameters(), lr=0.003)
        self.head, self.optimizer = accelerator.prepare(head, optimizer)
        self.scores = lambda batch: self.head(embeddings_of(batch))

    def step(self, batch):
        self.optimizer.zero_grad()
        accelerator.backward(nn.functional.cross_entropy(self.scores(batch), batch["label"]))
        self.optimizer.step()

    def epoch(self, loader):
        for batch in loader:
            self.step(batch)

    def predict(self, loader):
        return torch.cat([self.scores(batch).argmax(dim=1).cpu() for batch in loader])


# %% [markdown]
# ## 3. Measure it
#
# Experiments should be quick, so we use at most 64 rows, in a fixed order. With one process,
# `accelerator.prepare` only moves the batches to the device.
#
# If you give `diagnose` a training step, it also measures the ceiling, as you did in lesson 00. The
# step really changes the weights, so we use a `Learner` that we do not need afterwards.

# %% tags=["diagnose"]
trial = range(min(64, len(data["train"])))
plain = accelerator.prepare(DataLoader(data["train"].select(trial).with_transform(to_inputs), 16))


def through_backbone(batch):
    return embed(batch["inputs"])


before = diagnose(plain, Learner(through_backbone).step)
before

# %% [markdown]
# Read the ceiling before you continue. It is the largest speed-up that any method from lessons 04
# to 06 could give.
#
# On a CPU, the backbone is usually the bottleneck, so the ceiling is near 1. On a GPU, or with very
# large files, the bottleneck is often the loader.
#
# ## 4. Forecast the alternatives

# %%
quiz("11-store")

# %% [markdown]
# A frozen backbone gives the same embedding for the same sample, in every epoch. So the backbone is
# a part of the preprocessing, however large it is, and `map` can run it once.
#
# We forecast two plans: storing the embeddings, and the more obvious plan of storing the backbone's
# inputs. Both plans store flat lists, which need no `features` and are quick to read (lesson 04).


# %%
def to_embeddings(rows):
    return {"embedding": embed(to_inputs(rows)["inputs"]).cpu().numpy()}


def to_stored_inputs(rows):
    return {"inputs": to_inputs(rows)["inputs"].flatten(1).numpy()}


# %%
options = {"batched": True, "batch_size": 8, "remove_columns": column}
inputs = forecast(data["train"], to_stored_inputs, map_kwargs=options)
embeddings = forecast(data["train"], to_embeddings, map_kwargs=options)
embeddings

# %% [markdown]
# ## 5. Choose
#
# The two forecasts also tell us how long an epoch takes under each plan. Training the head takes
# almost no time, so we leave it out.
#
# - If we store nothing, each epoch does all the work of making the embeddings.
# - If we store the inputs, each epoch runs only the backbone. That takes the time for making the
#   embeddings, minus the time for making the inputs.
# - If we store the embeddings, an epoch only trains the head.

# %% tags=["plans"]
backbone_seconds = max(embeddings.seconds - inputs.seconds, 0)
plans = {
    "store nothing": {"bytes": 0, "once": 0, "per_epoch": embeddings.seconds},
    "store inputs": {"bytes": inputs.bytes, "once": inputs.seconds, "per_epoch": backbone_seconds},
    "store embeddings": {"bytes": embeddings.bytes, "once": embeddings.seconds, "per_epoch": 0},
}
for name, plan in plans.items():
    seconds = f"{plan['once']:5.1f} s once, {plan['per_epoch']:5.1f} s in each epoch"
    print(f"{name:17} {plan['bytes'] / 1e6:6.1f} MB, {seconds}")

# %% [markdown]
# Storing the inputs takes far more disk space, even if we converted them to `uint8`, and the
# backbone still runs in every epoch. Storing the embeddings saves time from the second epoch on. So
# we choose to store the embeddings.
#
# ### Exercise 2: choose by the numbers
#
# *7 minutes · easy*
#
# With more data, or fewer epochs, the choice is less obvious. `plans` is a dict like the one above.
# Among the plans that need at most `free_bytes`, return the name of the one that finishes `epochs`
# epochs soonest. Return `None` if no plan fits.
#
# <details><summary>Hint 1</summary>
#
# First leave out the plans that do not fit. Then calculate the total time of each remaining plan.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `min` takes a `key`, and a `default` for when there is nothing to choose from.
#
# </details>


# %%
def best_plan(plans, epochs, free_bytes):
    ### BEGIN SOLUTION
    fitting = [name for name, plan in plans.items() if plan["bytes"] <= free_bytes]
    total = {name: plans[name]["once"] + epochs * plans[name]["per_epoch"] for name in fitting}
    return min(total, key=total.get, default=None)
    ### END SOLUTION


# %%
check("11-plan", best_plan)

# %% [markdown]
# ## 6. Speed it up
#
# To compute its fingerprint, `map` would hash the whole backbone (lesson 05). We give it a new,
# random fingerprint instead. As a result, `map` never finds its result in the cache, and we can
# time it. A cache file with a random fingerprint can never be reused, so we write it to the scratch
# folder.


# %%
def with_embeddings(split):
    fingerprint = uuid.uuid4().hex
    file = str(lab.scratch / f"{fingerprint}.arrow")
    return split.map(to_embeddings, new_fingerprint=fingerprint, cache_file_name=file, **options)


# %%
assert embeddings.fits, "Free some disk space, or use fewer rows."
start = time.perf_counter()
stored = {name: with_embeddings(split) for name, split in data.items()}
convert_seconds = time.perf_counter() - start
print(f"{convert_seconds:.0f} s, and the new column is", stored["train"].features["embedding"])

# %% [markdown]
# Embeddings are small rows, so we read them in whole batches, as in lesson 04.
#
# Next we benchmark the two pipelines, each with its own head. Two runs of each are enough, because
# the difference is large, and `diagnose` and `map` have already warmed up the backbone.


# %%
def stored_loader(dataset, shuffle=False):
    return accelerator.prepare(batch_loader(dataset, 16, shuffle, in_memory=True))


def as_stored(batch):
    return batch["embedding"]


# %%
slow, fast = Learner(through_backbone), Learner(as_stored)
quick = stored_loader(stored["train"].select(trial))
epochs = {"before": lambda: slow.epoch(plain), "after": lambda: fast.epoch(quick)}
benchmark = compare(epochs, repeats=2, warmup=0)
timings(benchmark, per=f"epoch of {len(trial)} rows")

# %% [markdown]
# ## 7. Prove that the accuracy has not changed
#
# The two heads of the benchmark started with the same weights. Each has trained for two epochs on
# the same batches. If we changed only the speed, their weights and predictions must still agree.
#
# This test is far more sensitive than comparing two accuracies, which can be equal by coincidence.

# %%
some = range(min(64, len(data["test"])))
plain_test = DataLoader(data["test"].select(some).with_transform(to_inputs), 16)
predictions = {
    "before": slow.predict(plain_test),
    "after": fast.predict(stored_loader(stored["test"].select(some))),
}
labels = torch.tensor(data["test"]["label"][:])
right = {name: (own == labels[some]).float().mean() for name, own in predictions.items()}

# %% tags=["drift"]
drift = (slow.head.weight - fast.head.weight).abs().max()
agreed = (predictions["before"] == predictions["after"]).sum()
proof = f"Weights differ by at most {drift:.6f}, and {agreed} of {len(some)} predictions agree."
print(proof, f"Accuracy before: {right['before']:.1%}, after: {right['after']:.1%}.", sep="\n")

# %% [markdown]
# Epochs are fast enough that we can train on all the rows, for 30 epochs.

# %% tags=["final"]
final, everything = Learner(as_stored), stored_loader(stored["train"], shuffle=True)
for _ in range(30):
    final.epoch(everything)
guessed = final.predict(stored_loader(stored["test"]))
accuracy = (guessed == labels).float().mean().item()
print(
    f"held-out accuracy {accuracy:.1%} on {len(labels)} samples, each worth {1 / len(labels):.1%}"
)
mistakes = feedlab.confusion(labels, guessed, names)
mistakes

# %% [markdown]
# The figure is a **confusion matrix**. It has a row for each true class and a column for each
# predicted class. The correct predictions are on the diagonal, and every other number counts one
# kind of mistake.
#
# Pay attention to the size of the held-out set. The cell printed how much one sample changes the
# accuracy. A difference of two or three samples does not show that one model is better than
# another.
#
# ### Exercise 3: the class that accuracy hides
#
# *7 minutes · easy*
#
# A model can ignore a rare class and still have a high accuracy. A class's **recall** is the
# fraction of its samples that the model predicts correctly, from 0 to 1.
#
# `labels` holds the true classes and `guesses` holds the predictions, both as tensors of class
# numbers. `names[n]` is the name of class `n`. Return a dict from each name to its recall. Leave
# out the classes that have no samples.
#
# <details><summary>Hint 1</summary>
#
# In the confusion matrix, a class's recall is its number on the diagonal, divided by the sum of its
# row.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `guesses[labels == n]` are the predictions for the samples whose true class is `n`.
#
# </details>


# %%
def recalls(labels, guesses, names):
    ### BEGIN SOLUTION
    of_class = {n: guesses[labels == n] for n in labels.unique().tolist()}
    return {names[n]: (guessed == n).float().mean().item() for n, guessed in of_class.items()}
    ### END SOLUTION


# %%
check("11-recall", recalls)

# %% [markdown]
# ## 8. Write a report
#
# The results go into a new folder beside this notebook. Each `SOURCE` gets one folder, until you
# restart the kernel. So running a cell again updates that folder, and never changes results that
# you saved before a restart.

# %% tags=["new-folder"]
folders = globals().get("folders", {})  # remembered when this cell runs again
if SOURCE not in folders or not folders[SOURCE].exists():
    folders[SOURCE] = lab.new_folder("capstone")
results = folders[SOURCE]
print("results go to", results.resolve())

# %% [markdown]
# The report is one HTML file that contains its figures, so you can send it to someone.
#
# For the new loader, we call `diagnose` without a step, so that it looks for faults only. With a
# step, it would advise us to speed up an epoch that already takes almost no time.

# %%
scale = len(data["train"]) / len(trial)
summary = {
    name: {
        "converting, once (s)": f"{once:.1f}",
        "an epoch of all rows, projected (s)": f"{benchmark[name].median * scale:.3f}",
        f"accuracy after two epochs of {len(trial)} rows": f"{right[name]:.1%}",
    }
    for name, once in [("before", 0), ("after", convert_seconds)]
}

# %%
sizes = {f"{name} rows": len(split) for name, split in data.items()}
sections = {
    "The project": {"classes": ", ".join(names), "backbone": checkpoint, **sizes},
    "Before (the backbone in every epoch) and after (stored embeddings)": summary,
    "Speed": timings(benchmark, per=f"epoch of {len(trial)} rows"),
    "Did anything else change?": proof,
    f"After 30 epochs on all rows: {accuracy:.1%} on held-out samples": mistakes,
    "The loader before": before,
    "The loader after": diagnose(everything),
    "The machine": lab,
}
(results / "report.html").unlink(missing_ok=True)  # `save_report` never overwrites
feedlab.save_report(results / "report.html", "From a folder to a classifier", sections)

# %% [markdown]
# ## The recipe
#
# Here is the whole project in a few lines.
#
# - `train_and_validation` takes the folder's own validation or test split, or holds out a fifth of
#   each class. It matches the splits' classes *by name*. Two splits can number their classes
#   differently, and a perfect model would then score 0%.
# - `Embedder` runs the frozen backbone over images or clips, and `fit_head` trains the head.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import Embedder, fit_head, load_splits, train_and_validation

my_splits = load_splits(feedlab.sample_path("sky"))  # or your own folder, or a Hub id
my_train, my_test = train_and_validation(my_splits)
my_train = my_train.shuffle(seed=0).take(32)  # only to make this example quick

embedder = Embedder("microsoft/swin-tiny-patch4-window7-224")  # for clips, a wav2vec2
my_head = fit_head(*embedder(my_train), classes=my_train.features["label"].num_classes)
my_embeddings, my_labels = embedder(my_test)
print(f"accuracy {(my_head(my_embeddings).argmax(dim=1) == my_labels).float().mean():.0%}")

# %% [markdown]
# As a script, the same steps run on one process or on many. Each rank embeds its own shard, and the
# `Embedder` collects the results (lesson 08).
#
# We put the script in the results folder, beside our data and a copy of the recipes. So the folder
# needs nothing from this course.

# %%
# %%writefile "{lab.scratch}/classify.py"
# Run with: torchrun --nproc-per-node=2 classify.py FOLDER CHECKPOINT [SECONDS]
import sys
import time
from pathlib import Path

import torch
from accelerate import Accelerator

from recipes import Embedder, fit_head, load_splits, train_and_validation

folder, checkpoint, seconds = [*sys.argv[1:], "2"][:3]
accelerator = Accelerator(cpu=not torch.cuda.is_available())
train, test = train_and_validation(load_splits(folder))
names = train.features["label"].names
embedder = Embedder(checkpoint, accelerator.device, float(seconds))
head = fit_head(*embedder(train), classes=len(names))
embeddings, labels = embedder(test)
if accelerator.is_main_process:
    hits = head(embeddings).argmax(dim=1) == labels
    print(f"held-out accuracy {hits.float().mean():.1%} on {len(hits)} samples")
    file = Path(__file__).with_name(time.strftime("head-%Y%m%d-%H%M%S.pt"))
    torch.save({"head": head.state_dict(), "names": names, "backbone": checkpoint}, file)
    print("saved", file.name)
accelerator.end_training()

# %% tags=["save"]
data.save_to_disk(str(results / "data"))
script = shutil.copy(lab.scratch / "classify.py", feedlab.copy_recipes(results))
ranks = torch.cuda.device_count() or min(2, lab.cores)
feedlab.torchrun(script, results / "data", checkpoint, SECONDS, nproc_per_node=ranks)

# %% [markdown]
# The script shuffles in a different order from the notebook, so its accuracy can differ a little.
# To run the script without this notebook, paste the command after `$` into a terminal (lesson 08).
#
# The results folder holds the report, the data, the code, and one trained head for each run of
# the script. To classify a new sample, load the latest head, and apply the same steps as in
# training:

# %%
saved = torch.load(max(results.glob("head-*.pt")))
head = nn.Linear(backbone.config.hidden_size, len(saved["names"]))
head.load_state_dict(saved["head"])
new = data["test"][:1]
number = head(embed(to_inputs(new)["inputs"]).cpu()).argmax()
print("prediction:", saved["names"][number], "· true class:", names[new["label"][0]])

# %% [markdown]
# ## Going further: train with `Trainer`
#
# When you have enough data, you will want to **fine-tune**: train the backbone too. The embeddings
# then change at every step, so they cannot be stored, and we need the plain pipeline again.
#
# The `Trainer` class of `transformers` provides the training loop. It calls `model(**batch)`, so
# the columns must have the names of the model's arguments. `ignore_mismatched_sizes` lets a new
# head, for our classes, replace the head in the checkpoint.


# %%
def for_trainer(rows):
    batch = to_inputs(rows)
    return {processor.model_input_names[0]: batch["inputs"], "labels": batch["label"]}


def new_model():
    torch.manual_seed(0)
    task = "Image" if column == "image" else "Audio"
    return getattr(transformers, f"AutoModelFor{task}Classification").from_pretrained(
        checkpoint, id2label=dict(enumerate(names)), ignore_mismatched_sizes=True
    )


# %%
def fine_tune(**settings):
    """Two steps only, to test the set-up. A real run needs a GPU and some epochs."""
    settings |= {"max_steps": 2, "per_device_train_batch_size": 4, "dataloader_pin_memory": False}
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        str(lab.scratch), use_cpu=on_cpu, **settings, **quiet
    )
    dataset = data["train"].with_transform(for_trainer)
    transformers.Trainer(new_model(), arguments, train_dataset=dataset).train()


# %%
quiz("11-trainer")

# %%
with feedlab.expect_error(KeyError):
    fine_tune()

# %% [markdown]
# `Trainer` removes every column that the model has no argument for. It does so *before* the
# transform runs, so it also removes the column that the transform reads.
# `remove_unused_columns=False` prevents that:

# %% tags=["trainer"]
fine_tune(remove_unused_columns=False)

# %% [markdown]
# `Trainer` took its two steps and reported their loss, so it can read our dataset. For images, the
# results folder also has `train_images.py`, a whole fine-tune that lesson 12 explains.
#
# ## What to remember
#
# - Look at the data. To avoid data leakage, keep all the samples of one individual in one split.
# - Measure the plain version first. The ceiling says whether a faster loader would help.
# - Any step that gives the same result in every epoch can be done once, even a frozen model.
# - To prove that a speed-up changed nothing else, train both versions with the same random seed and
#   the same batches. Comparing two accuracies is not enough.
#
# **When this does not hold.** You cannot store the embeddings if you use augmentation or
# fine-tuning. With either, the embedding of a sample changes from one epoch to the next. In that
# case, augment on the device (lesson 07). Lesson 12 builds such a pipeline for images.
#
# A frozen backbone also works best on data that is similar to its training data. This wav2vec2 was
# trained on English speech, and not on birdsong.
#
# **Read more:** `transformers` on [`Trainer`](https://huggingface.co/docs/transformers/trainer),
# and Accelerate's [quick tour](https://huggingface.co/docs/accelerate/quicktour).
#
# ## Review of lessons 10 and 11
#
# The review takes about 10 minutes. Answer each question by running a few lines of your own in the
# cell below it.
#
# An online shop wants to classify its images. We simulate its data from Fashion-MNIST. An **item**
# is a product, and a **listing** is one seller's offer of an item, with an image. Several sellers
# can list the same item.
#
# `shop` has a tensor for each of `item` (the item's id), `image` and `label`, with one row for each
# listing.

# %%
catalogue = feedlab.load("fashion")["test"].take(1000)
shop_names, stock = catalogue.features["label"].names, catalogue.with_format("torch")[:]
shop_rng = random.Random(2)
uploaded = torch.tensor([shop_rng.random() > 0.03 for _ in range(1000)]).reshape(-1, 1, 1, 1)
items = torch.tensor(shop_rng.choices(range(1000), k=1200))
shop = {"item": items, "image": (stock["image"] * uploaded)[items], "label": stock["label"][items]}

# %% [markdown]
# A colleague has split the listings into `shop_train` and `shop_test`, and has written a training
# loader, `shop_loader`.
#
# As a baseline, the colleague gives each test image the label of the most similar training image.
# Those predictions are in `shop_predictions`.

# %% tags=["shop-predictions"]
shop_train = {key: values[:960] for key, values in shop.items()}
shop_test = {key: values[960:] for key, values in shop.items()}


def shop_batch(rows):
    batch = {key: values[rows] for key, values in shop_train.items()}
    floats, each = batch["image"].float(), {"dim": (1, 2, 3), "keepdim": True}
    return {**batch, "image": floats / floats.amax(**each)}


shop_loader = DataLoader(range(960), batch_size=32, collate_fn=shop_batch)
distances = torch.cdist(*(part["image"].flatten(1).double() for part in (shop_test, shop_train)))
shop_predictions = shop_train["label"][distances.argmin(dim=1)]
print(f"The baseline's accuracy is {(shop_predictions == shop_test['label']).float().mean():.0%}.")

# %%
quiz("11-review-values")

# %% tags=["review", "finite"]
finite = torch.cat([batch["image"].isfinite().flatten(1).all(dim=1) for batch in shop_loader])
print(f"{(~finite).sum()} of {len(finite)} images are not finite")

# %%
quiz("11-review-coverage")

# %% tags=["review", "epoch-items"]
epoch_items = torch.cat([batch["item"] for batch in shop_loader])
print(f"{len(epoch_items.unique())} different items in {len(epoch_items)} samples")

# %%
quiz("11-review-leakage")

# %% tags=["review", "unseen"]
unseen = ~torch.isin(shop_test["item"], shop_train["item"])
unseen_hits = (shop_predictions == shop_test["label"])[unseen]
print(f"{unseen_hits.float().mean():.0%} on the {len(unseen_hits)} listings of unseen items")

# %%
quiz("11-review-recall")

# %% tags=["review", "shop-recalls"]
shop_recalls = {
    name: (shop_predictions[shop_test["label"] == n] == n).float().mean().item()
    for n, name in enumerate(shop_names)
}
hardest = min(shop_recalls, key=shop_recalls.get)
print(f"{hardest} has the lowest recall: {shop_recalls[hardest]:.0%}")

# %% [markdown]
# That is the end of part one. To use the project on your own data, set `SOURCE` to your folder,
# restart the kernel, and run this notebook again.
#
# **Next:** [12 · How do I feed a real fine-tune?](12_fine_tuning.ipynb)
