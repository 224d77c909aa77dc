# %% [markdown]
# # 11 · How do I get from my folder to a trained model?
#
# This lesson is one project from start to finish, and it is meant to be run twice: first on our
# data, then on yours. The method is the one that the whole course has used. Write the plain
# version, measure it, forecast the alternatives, choose, and prove that only the speed has changed.
#
# After this lesson you have:
#
# - a classifier for a folder of images or clips, built on a pretrained model;
# - a report of what you changed, and what it gained;
# - a training script that runs under torchrun, and needs nothing from this course.
#
# **About 50 minutes**, and 10 more for "Going further". It builds on lessons 00 to 08, and uses the
# model of lesson 02 for images or of lesson 03 for clips.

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

SOURCE = "sky"  # or "commands", or your own folder of images or clips
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %% [markdown]
# ## 1. Look at the data
#
# Your folder needs a subfolder for each class, or a `metadata.csv` with the columns `file_name` and
# `label`. `feedlab.load` decodes every file once, and warns of any that it has to leave out. Check
# its report before you go on: are these your classes, with about the right number in each?

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
assert splits.report.counts.get("train"), "No classes to train on: see the report above."
names = splits["train"].features["label"].names
column = "audio" if "audio" in splits["train"].features else "image"
feedlab.browse(splits["train"].shuffle(seed=0))

# %% [markdown]
# Accuracy means something only on **held-out** samples, which the model has never trained on. We
# use the folder's own validation or test split if it has one with labels. Otherwise we hold out a
# random fifth *of each class*, which is called a **stratified** split. A fifth of all the rows
# could take every sample of a rare class, and the model cannot learn a class that it never sees.


# %%
def hold_out_a_fifth(dataset):
    shuffled, seen, rows = dataset.shuffle(seed=0), Counter(), defaultdict(list)
    for row, label in enumerate(shuffled["label"][:]):
        seen[label] += 1  # a class's 2nd, 7th, 12th... are held out, so its first always trains
        rows["test" if seen[label] % 5 == 2 else "train"].append(row)
    assert rows["test"], "No class has two samples, so nothing can be held out. Add more files."
    return DatasetDict({name: shuffled.select(rows[name]) for name in ("train", "test")})


# %%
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
# ### Exercise 1: split without a leak
#
# *10 minutes · medium*
#
# A random fifth is not always fair. If you have five photographs of one galaxy, or fifty clips of
# one speaker, a model can score by recognising the individual. So our sample set `sky` is split by
# object, and `commands` by voice. If your data is like that, give it its own `train` and `test`
# folders, or a `split` column in its table. This function will choose them.
#
# `groups` is a list that gives the individual in each row, by a name or a number. Hold out
# `round(share × the number of groups)` whole groups, chosen with `rng`, and return two lists of row
# numbers: `train, test`. The same seed must give the same split, also after a restart.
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
# The transform is a short form of lesson 02's recipe or of lesson 03's, whichever the data needs.
# `read_audio` decodes a clip, makes it mono and resamples it. `model_input_names` says what
# the processor calls its result. Clips are cut or padded to `SECONDS`: raise it if what matters in
# yours comes later.

# %%
SWIN, WAV2VEC2, SECONDS = "microsoft/swin-tiny-patch4-window7-224", "facebook/wav2vec2-base-960h", 2
checkpoint = SWIN if column == "image" else WAV2VEC2
feedlab.fetch(checkpoint)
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
# Training millions of weights takes a lot of data and time. So we keep the pretrained model, the
# **backbone**, exactly as it is: **frozen**. Its output, `last_hidden_state`, has a vector for each
# small square of an image, or each moment of a clip. Their mean is the sample's **embedding**. We
# train only a **head**: one linear layer, from the embedding to the classes.
#
# Without an NVIDIA GPU, everything stays on the CPU. On a Mac you can try Apple's GPU (MPS), on
# which this course is not tested: set `on_cpu = False` and restart the kernel. A timing there is
# right only if `torch.mps.synchronize()` is called before the clock is read.

# %%
transformers.logging.set_verbosity_error()  # skip the notice that its last layer is left out
on_cpu = not torch.cuda.is_available()
accelerator = Accelerator(cpu=on_cpu)
backbone = transformers.AutoModel.from_pretrained(checkpoint).to(accelerator.device).eval()


@torch.no_grad()
def embed(inputs):
    return backbone(inputs.to(accelerator.device)).last_hidden_state.mean(dim=1)


# %% [markdown]
# A `Learner` holds a head and its optimizer. `embeddings_of` says how to get embeddings from a
# batch, so that one loop can serve every pipeline that we try.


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

    def guess(self, loader):
        return torch.cat([self.scores(batch).argmax(dim=1).cpu() for batch in loader])


# %% [markdown]
# ## 3. Measure it
#
# Experiments should be quick, so we try things on at most 64 rows, in a fixed order. Given a step,
# `diagnose` also measures the ceiling, as you did in lesson 00. The step really trains, so it gets
# a learner that we can throw away. With one process, `accelerator.prepare` only moves the batches
# to the device.

# %%
trial = range(min(64, len(data["train"])))
plain = accelerator.prepare(DataLoader(data["train"].select(trial).with_transform(to_inputs), 16))


def through_backbone(batch):
    return embed(batch["inputs"])


before = diagnose(plain, Learner(through_backbone).step)
before

# %% [markdown]
# Read the ceiling before you go on: it is the most that any trick from lessons 04 to 06 could gain.
# On a CPU the backbone is slow, and usually hides the loader, so the ceiling is near 1. On a GPU,
# or with very large files, it is often the other way round.
#
# ## 4. Forecast the alternatives

# %%
quiz("11-store")

# %% [markdown]
# A frozen backbone gives the same embedding for the same sample, in every epoch. That makes it a
# part of the preprocessing, however large it is, and `map` can run it once. Let us forecast that,
# and also the more obvious plan of storing the backbone's inputs. Both go into flat lists, which
# need no `features` and are quick to read (lesson 04).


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
# The two forecasts also tell us what an epoch costs. Making the embeddings is the work of a plain
# epoch, and without the making of the inputs, it is the backbone's share. Training the head costs
# next to nothing.

# %%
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
# Storing the inputs takes far more room, even if we shrank them to `uint8`, and leaves the backbone
# in every epoch. Storing the embeddings pays from the second epoch on. We choose that.
#
# ### Exercise 2: choose by the numbers
#
# *7 minutes · easy*
#
# With more data, or fewer epochs, the choice is less plain. For `plans` like those above, return
# the name of the plan that finishes `epochs` soonest, among those that need at most `free_bytes`.
# Return `None` if none fits.
#
# <details><summary>Hint 1</summary>
#
# First leave out the plans that do not fit. Then work out each one's total time.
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
# `map` would hash the whole backbone for its fingerprint (lesson 05). We give it a new, random one
# instead, so it also never answers from the cache, and we can time it. Nothing could ever reuse
# such a cache file, so it goes into the scratch folder.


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
# Embeddings are small rows, so we read them in whole batches, as in lesson 04. Now race the two
# pipelines, each with a head of its own. `diagnose` and `map` have already warmed the backbone up,
# and the gap is wide, so two runs will do.


# %%
def stored_loader(dataset, shuffle=False):
    return accelerator.prepare(batch_loader(dataset, 16, shuffle, in_memory=True))


def as_stored(batch):
    return batch["embedding"]


# %%
slow, fast = Learner(through_backbone), Learner(as_stored)
quick = stored_loader(stored["train"].select(trial))
epochs = {"before": lambda: slow.epoch(plain), "after": lambda: fast.epoch(quick)}
race = compare(epochs, repeats=2, warmup=0)
timings(race, per=f"epoch of {len(trial)} rows")

# %% [markdown]
# ## 7. Prove that accuracy held
#
# Those two heads started alike, and have each trained for two epochs on the same batches. If we
# changed only the speed, they must still be alike. That is a far sharper test than two accuracies,
# which can agree by luck.

# %%
some = range(min(64, len(data["test"])))
plain_test = DataLoader(data["test"].select(some).with_transform(to_inputs), 16)
guesses = {
    "before": slow.guess(plain_test),
    "after": fast.guess(stored_loader(stored["test"].select(some))),
}
labels = torch.tensor(data["test"]["label"][:])
right = {name: (guessed == labels[some]).float().mean() for name, guessed in guesses.items()}

# %%
drift = (slow.head.weight - fast.head.weight).abs().max()
agreed = (guesses["before"] == guesses["after"]).sum()
proof = f"The weights differ by at most {drift:.6f}, and {agreed} of {len(some)} guesses agree."
print(proof, f"Accuracy before: {right['before']:.1%}, after: {right['after']:.1%}.", sep="\n")

# %% [markdown]
# Now spend what we have gained: all the rows, and 30 epochs.

# %%
final, everything = Learner(as_stored), stored_loader(stored["train"], shuffle=True)
for _ in range(30):
    final.epoch(everything)
guessed = final.guess(stored_loader(stored["test"]))
accuracy = (guessed == labels).float().mean().item()
print(
    f"held-out accuracy {accuracy:.1%} on {len(labels)} samples, each worth {1 / len(labels):.1%}"
)
mistakes = feedlab.confusion(labels, guessed, names)
mistakes

# %% [markdown]
# That is a **confusion matrix**. It has a row for each true class and a column for each guess, so
# the right answers lie on the diagonal, and every other number is a kind of mistake.
#
# Mind the size of the held-out set. The cell printed how much of the accuracy each sample is worth.
# A change by two or three samples' worth is no evidence of anything.
#
# ### Exercise 3: the class that accuracy hides
#
# *7 minutes · easy*
#
# A model can ignore a rare class and still have a high accuracy. A class's **recall** is the share
# of its samples that the model gets right, from 0 to 1. `labels` and `guesses` are tensors of class
# numbers, and `names[n]` is the name of class `n`. Return a dict from each name to its recall.
# Leave out the classes that have no samples.
#
# <details><summary>Hint 1</summary>
#
# In the confusion matrix, it is the number on the diagonal, divided by the sum of its row.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `guesses[labels == n]` are the guesses for the samples that really are of class `n`.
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
# ## 8. Write it down
#
# The results go into a new folder beside this notebook: one for each `SOURCE`, until you restart
# the kernel. So running a cell again brings this folder up to date, and never touches results
# that you saved before a restart.

# %%
folders = globals().get("folders", {})  # remembered when this cell runs again
if SOURCE not in folders or not folders[SOURCE].exists():
    folders[SOURCE] = lab.new_folder("capstone")
results = folders[SOURCE]
print("results go to", results.resolve())

# %% [markdown]
# The report is one HTML file with its charts inside, so you can send it to someone. It examines the
# new loader for faults only. With no step to time, `diagnose` will not urge us to speed up an epoch
# that now costs next to nothing.

# %%
scale = len(data["train"]) / len(trial)
summary = {
    name: {
        "converting, once (s)": f"{once:.1f}",
        "an epoch of all rows, projected (s)": f"{race[name].median * scale:.3f}",
        f"accuracy after two epochs of {len(trial)} rows": f"{right[name]:.1%}",
    }
    for name, once in [("before", 0), ("after", convert_seconds)]
}

# %%
sizes = {f"{name} rows": len(split) for name, split in data.items()}
sections = {
    "The project": {"classes": ", ".join(names), "backbone": checkpoint, **sizes},
    "Before (the backbone in every epoch) and after (stored embeddings)": summary,
    "Speed": timings(race, per=f"epoch of {len(trial)} rows"),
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
# The whole project as a script, for one process or many. Each rank embeds its own shard, and
# `gather_for_metrics` puts them together (lesson 08). It reads any dataset that was saved with
# `save_to_disk`, and has the splits `train` and `test`, with the columns `label` and either `image`
# or undecoded `audio`. We save ours like that, which copies the checked files into it.

# %% tags=["recipe"]
# %%writefile "{lab.scratch}/classify.py"
# Run with: torchrun --nproc-per-node=2 classify.py SAVED_DATASET CHECKPOINT [SECONDS]
import io
import os
import sys
import time
from pathlib import Path

import soundfile
import torch
import transformers
from accelerate import Accelerator
from datasets import load_from_disk
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchaudio.functional import resample

folder, checkpoint, seconds = [*sys.argv[1:], "2"][:3]
accelerator = Accelerator(cpu=not torch.cuda.is_available())
assert accelerator.num_processes == int(os.getenv("WORLD_SIZE", "1")), "the ranks did not meet"
data = load_from_disk(folder)
names, is_audio = data["train"].features["label"].names, "audio" in data["train"].features
kind = transformers.AutoFeatureExtractor if is_audio else transformers.AutoImageProcessor
with accelerator.main_process_first():  # one download
    processor = kind.from_pretrained(checkpoint)
    backbone = transformers.AutoModel.from_pretrained(checkpoint).to(accelerator.device).eval()


def read(clip):
    recording, rate = soundfile.read(io.BytesIO(clip["bytes"]), dtype="float32", always_2d=True)
    return resample(torch.from_numpy(recording).mean(dim=1), rate, 16_000).numpy()


def to_inputs(rows):
    if is_audio:
        clips, length = [*map(read, rows["audio"])], int(float(seconds) * 16_000)
        fit = {"max_length": length, "truncation": True, "padding": "max_length"}
        inputs = processor(clips, sampling_rate=16_000, return_tensors="pt", **fit)
    else:
        inputs = processor([image.convert("RGB") for image in rows["image"]], return_tensors="pt")
    return {"inputs": inputs[processor.model_input_names[0]], "label": rows["label"]}


@torch.no_grad()
def embedded(split):
    parts = []
    for batch in accelerator.prepare(DataLoader(split.with_transform(to_inputs), batch_size=8)):
        embeddings = backbone(batch["inputs"]).last_hidden_state.mean(dim=1)
        parts.append(accelerator.gather_for_metrics((embeddings, batch["label"])))
    return [torch.cat(column) for column in zip(*parts)]


train, (test_embeddings, test_labels) = embedded(data["train"]), embedded(data["test"])
if accelerator.is_main_process:  # the head is too small to be worth sharing out
    torch.manual_seed(0)
    head = nn.Linear(backbone.config.hidden_size, len(names)).to(accelerator.device)
    optimizer = torch.optim.AdamW(head.parameters(), lr=0.003)
    for _ in range(30):
        for embeddings, labels in DataLoader(TensorDataset(*train), batch_size=16, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(head(embeddings), labels).backward()
            optimizer.step()
    hits = head(test_embeddings).argmax(dim=1) == test_labels
    print(f"held-out accuracy {hits.float().mean():.1%} on {len(hits)} samples")
    file = Path(folder).resolve().with_name(time.strftime("head-%Y%m%d-%H%M%S.pt"))
    torch.save({"head": head.cpu().state_dict(), "names": names, "backbone": checkpoint}, file)
    print("saved", file.name)
accelerator.end_training()

# %%
data.save_to_disk(str(results / "data"))
script = shutil.copy(lab.scratch / "classify.py", results)
ranks = torch.cuda.device_count() or min(2, lab.cores)
feedlab.torchrun(script, results / "data", checkpoint, SECONDS, nproc_per_node=ranks)

# %% [markdown]
# The script shuffles in another order than we did, so its accuracy can differ a little. To run it
# without this notebook, paste the command after `$` into a terminal (lesson 08).
#
# The folder now holds the report, the data, the script and a trained head from each run of it. To
# classify something new, load the latest head, and take the same steps:

# %%
saved = torch.load(max(results.glob("head-*.pt")))
head = nn.Linear(backbone.config.hidden_size, len(saved["names"]))
head.load_state_dict(saved["head"])
new = data["test"][:1]
number = head(embed(to_inputs(new)["inputs"]).cpu()).argmax()
print("guess:", saved["names"][number], "· truth:", names[new["label"][0]])

# %% [markdown]
# ## Going further: hand over to `Trainer`
#
# When you have enough data, you will want to **fine-tune**: train the backbone too. Its embeddings
# then change at every step, so they cannot be stored, and we are back to the plain pipeline. The
# `Trainer` class of `transformers` supplies the loop. It calls `model(**batch)`, so the columns
# must have the names of the model's arguments. `ignore_mismatched_sizes` lets a new head, for our
# classes, replace the checkpoint's own.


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
    """Two steps only, to test the hand-over. A real run needs a GPU and some epochs."""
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
# transform runs, so it removes the very column that the transform reads. Turn that off:

# %%
fine_tune(remove_unused_columns=False)

# %% [markdown]
# It took its two steps, and reported their loss: the hand-over works.
#
# ## What to remember
#
# - Look at the data, and hold out whole individuals.
# - Measure the plain version first. The ceiling says whether the loader is worth your time.
# - Whatever gives the same result in every epoch can be done once, even a frozen model.
# - Prove a speed-up harmless with the same seed and the same batches, not with one accuracy.
#
# **When this does not hold.** Stored embeddings rule out augmentation as well as fine-tuning: with
# either, the embedding of a sample changes from one epoch to the next. If you need either, augment on
# the device (lesson 07). Lesson 12 builds that whole pipeline for images. A frozen backbone also
# works best on data like that which it was trained on: this wav2vec2 knows English speech, and not
# birdsong.
#
# **Read more:** `transformers` on [`Trainer`](https://huggingface.co/docs/transformers/trainer),
# and Accelerate's [quick tour](https://huggingface.co/docs/accelerate/quicktour).
#
# That is the end of part one. Now set `SOURCE` to a folder of your own, restart the kernel, and
# run this notebook again.
#
# **Next:** [12 · How do I feed a real fine-tune?](12_fine_tuning.ipynb)
