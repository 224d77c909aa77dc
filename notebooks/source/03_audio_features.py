# %% [markdown]
# # 03 · What does a feature extractor do?
#
# A **feature extractor** is to sound what an image processor is to images. But a wrong image is
# easy to see, and a wrong clip looks like any other row of numbers. In this lesson you will hear
# the commonest fault in audio pipelines, and watch a real speech model stumble on it. Turn your
# sound on.
#
# After this lesson you can:
#
# - decode and resample audio, with or without FFmpeg;
# - pad and truncate clips into batches, and say what a mask is for;
# - say what two speech models take as input: wav2vec2 and, in "Going further", Whisper.
#
# **About 45 minutes**, and 15 more for "Going further". It builds on lessons 01 and 02. The first
# run downloads a model of 378 MB.

# %%
import io

import matplotlib.pyplot as plt
import numpy as np
import soundfile
import torch
import transformers
from datasets import Audio
from torch.utils.data import DataLoader
from torchaudio.functional import resample
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

import feedlab
from feedlab import check, compare, expect_error, listen, quiz, spectrogram_explorer

SOURCE = "speech"  # or a folder of your own clips
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %% [markdown]
# ## Samples and a rate
#
# The sample set `speech` holds telephone prompts in five languages. (It has only four speakers, so
# a model trained on it would partly learn the voice and not the language.) Whatever your `SOURCE`,
# check in the report that the classes and their counts are what you expect.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %% [markdown]
# `feedlab.load` leaves audio undecoded. As with images, a value holds either `bytes` or a `path`,
# and the `soundfile` library reads both. A file can have several **channels**, such as left and
# right in stereo, and we average them into one.


# %%
def decode(clip):
    file = io.BytesIO(clip["bytes"]) if clip["bytes"] else clip["path"]
    recording, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return torch.from_numpy(recording).mean(dim=1)[: 10 * rate], rate  # 10 s are enough here


train = splits["train"]
samples, rate = decode(train[0]["audio"])
listen(samples, rate)

# %% [markdown]
# In audio, a **sample** is one measurement of air pressure, from -1 to 1. (For a row of the dataset
# we will say **clip**.) The **sampling rate** is the number of samples per second, in hertz. Zoom
# in on a hundredth of a second and you can see them.

# %%
count = rate // 100
start = max(int(samples.abs().argmax()) - count // 2, 0)  # around the loudest sample
window = samples[start : start + count]
plt.plot(1000 * torch.arange(len(window)) / rate, window, ".-", linewidth=0.5)
plt.gca().set(xlabel="time (ms)", ylabel="amplitude", title=f"{count} samples in every 10 ms")
plt.show()

# %% [markdown]
# The tensor holds only the heights of the dots. It does not know how far apart they are: the rate
# travels separately, and is easily lost. Each model assumes one rate.

# %%
WAV2VEC2 = "facebook/wav2vec2-base-960h"
feedlab.fetch(WAV2VEC2)  # downloads it, or says what to do if you are offline
extractor = AutoFeatureExtractor.from_pretrained(WAV2VEC2)
print(f"the clip: {rate:,} Hz · the model: {extractor.sampling_rate:,} Hz")

# %%
quiz("03-wrong-rate")

# %% [markdown]
# The **waveform** is a plot of all the samples. Below it is a **spectrogram**, which cuts the clip
# into short windows and shows how loud each frequency is in each, in decibels (dB). It is grey
# where the clip can hold nothing. In a voice, the stripes are the pitch and its multiples.
#
# 1. Play the clip. Then move **rate** to 16 kHz and play it again. That is what the model would
#    hear. (If 16 kHz is the clip's own rate, choose another.)
# 2. Tick **resample**, which computes new samples between the old ones, and play it once more.
# 3. Move **window**. Short windows are precise about time, and long ones about frequency.

# %%
spectrogram_explorer(samples, rate)

# %% [markdown]
# A clip can hold frequencies only up to half its rate. Resample to a higher rate, and the new band
# at the top stays empty: resampling keeps the speed, and cannot add what was never recorded.
#
# Resample to a lower rate, and what lies above the new limit has to be filtered out. Whatever the
# filter lets through comes back as a lower tone that was never there, an **alias**. At 16 kHz the
# limit is 8 kHz, so a tone of 9 kHz should vanish. We try torchaudio's `resample`, with its default
# filter and with a wider one.

# %%
tone = torch.sin(2 * torch.pi * 9_000 * torch.arange(48_000) / 48_000)  # one second at 48 kHz
for name, setting in {"default filter": {}, "wider filter": {"lowpass_filter_width": 16}}.items():
    remains = resample(tone, 48_000, 16_000, **setting)
    hertz, level = torch.fft.rfft(remains).abs().argmax(), remains.std() / tone.std()
    print(f"{name:14} leaves a tone of {hertz:,} Hz, with {level:.1%} of the amplitude")

# %% [markdown]
# The default filter is short, and so it is quick, but it lets some aliasing through just above the
# limit. Speech has little energy there. For music or birdsong, pay for the wider one.
#
# ## What the model makes of it
#
# wav2vec2 turns speech into letters: for every 20 ms, it scores each letter. The extractor prepares
# its input, and a **tokenizer** turns the best letters into text. (CTC, in the class's name, stands
# for this kind of output.)

# %%
transformers.logging.set_verbosity_error()  # skip a notice about a weight used only in training
model = AutoModelForCTC.from_pretrained(WAV2VEC2).to(lab.device).requires_grad_(False)
tokenizer = AutoTokenizer.from_pretrained(WAV2VEC2)


def transcribe(samples, **options):
    inputs = extractor(samples.numpy(), sampling_rate=16_000, return_tensors="pt", **options)
    return tokenizer.decode(model(**inputs.to(lab.device)).logits[0].argmax(dim=-1))


# %% [markdown]
# To see the fault we need English words at a rate that is not the model's. So whatever your
# `SOURCE`, we take the first prompt of the sample set `speech`.

# %%
prompts = feedlab.load("speech")["train"]
prompt, prompt_rate = decode(prompts[0]["audio"])
at_16k = resample(prompt, prompt_rate, 16_000)
print(f"recorded at {prompt_rate:,} Hz")
print("as stored:", repr(transcribe(prompt)))
print("resampled:", repr(transcribe(at_16k)))

# %% [markdown]
# No error, and no warning. Yet we did pass a `sampling_rate`. That argument **resamples nothing**:
# it is your statement of the clip's rate, which the extractor compares with the model's. We claimed
# 16,000, and it believed us. State the prompt's true rate, and it protects you:

# %%
with expect_error(ValueError):
    extractor(prompt.numpy(), sampling_rate=prompt_rate)

# %% [markdown]
# ### Resampling with `datasets`
#
# The `Audio` type can decode and resample for you, each time that a row is read. It needs
# **FFmpeg**, a separate program that pip does not install. Without it, `datasets` decodes no audio
# at all, not even WAV. Colab has FFmpeg, and many laptops and servers do not.

# %%
resampling = prompts.cast_column("audio", Audio(sampling_rate=16_000))
if lab.has_ffmpeg:
    clip = resampling[0]["audio"]
    print(clip["array"].shape, "at", clip["sampling_rate"], "Hz")
    print(repr(transcribe(torch.from_numpy(clip["array"]))))
else:
    print("There is no FFmpeg here, so this is what reading a row does:")
    with expect_error((RuntimeError, OSError, ImportError)):
        resampling[0]

# %% [markdown]
# With FFmpeg, a row holds a decoder object, and `["array"]` gives its samples with the channels
# averaged. The rest of this lesson uses `soundfile` and `resample`, which work everywhere.
#
# ## What the extractor itself does
#
# Very little, in wav2vec2's case. It shifts and scales each clip to a mean of 0 and a variance of
# 1, so that loudness does not matter. (`correction=0` divides by the number of samples, where
# PyTorch would divide by one less.)

# %%
theirs = extractor(at_16k.numpy(), sampling_rate=16_000, return_tensors="pt")["input_values"]
ours = (at_16k - at_16k.mean()) / torch.sqrt(at_16k.var(correction=0) + 1e-7)
print(theirs.shape, f"· largest difference from ours: {(theirs[0] - ours).abs().max():.6f}")

# %%
quiz("03-stereo")

# %%
stereo = torch.stack([at_16k, at_16k]).numpy()
for array in (stereo, stereo.T):
    print(array.shape, "→", len(extractor(array, sampling_rate=16_000)["input_values"]), "clips")

# %% [markdown]
# Any array with two axes is taken for a batch. The second layout is the one that `soundfile`
# returns. That is why `decode` averages the channels first, to make the clip **mono**.
#
# ### Exercise 1: exactly one second
#
# *10 minutes · medium*
#
# `recording` is a tensor of shape `(samples, channels)`, recorded at `rate`. Return its first
# second at 16 kHz, with the channels averaged: a tensor of shape `(16000,)`. If the clip is
# shorter, add zeros at the end.
#
# <details><summary>Hint 1</summary>
#
# There are four steps: mix, resample, cut and pad. 16,000 samples are one second only *after* one
# of them.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `torch.nn.functional.pad(x, (0, n))` adds `n` zeros at the end.
#
# </details>


# %%
def one_second(recording, rate):
    ### BEGIN SOLUTION
    mono = resample(recording.mean(dim=1), rate, 16_000)[:16_000]
    return torch.nn.functional.pad(mono, (0, 16_000 - len(mono)))
    ### END SOLUTION


# %%
check("03-one-second", one_second)

# %% [markdown]
# ## From a dataset to batches
#
# Now a whole dataset: the sample set `commands`, synthetic voice commands of about a second. This
# is how the job is usually first written. The reasoning is that 16 kHz × 1 s = 16,000 samples, so
# longer clips are **truncated**, or cut, to that length. With `batched=True`, `map` passes many
# rows to each call, as a dict of lists.

# %%
commands = feedlab.load("commands")["train"]
cut = {"max_length": 16_000, "truncation": True}


def first_attempt(rows):
    arrays = [decode(clip)[0].numpy() for clip in rows["audio"]]
    return extractor(arrays, sampling_rate=extractor.sampling_rate, **cut)


encoded = commands.map(first_attempt, remove_columns="audio", batched=True)

# %% [markdown]
# It runs, and it has three faults. You know the first. `sampling_rate=extractor.sampling_rate`
# compares the extractor's rate with itself, so that check can never fail. Listen to what became of
# one clip, "volume up":

# %%
print(f"recorded at {decode(commands[-2]['audio'])[1]:,} Hz")
listen(encoded[-2]["input_values"], 16_000)

# %% [markdown]
# It is too slow and too deep, and its end is missing: at its true rate, 16,000 samples are less
# than a second.
#
# The second fault does raise an error. Truncation shortens the long clips, and leaves the short
# ones short.

# %%
with expect_error(RuntimeError):
    list(DataLoader(encoded, batch_size=32, shuffle=True))

# %% [markdown]
# Short clips need **padding**: zeros at the end. We resample, and pad to the full length.


# %%
def second_attempt(rows):
    arrays = [resample(*decode(clip), 16_000).numpy() for clip in rows["audio"]]
    return extractor(arrays, sampling_rate=16_000, padding="max_length", **cut)


padded = commands.map(second_attempt, remove_columns="audio", batched=True)

# %%
quiz("03-no-format")

# %%
values = next(iter(DataLoader(padded, batch_size=32)))["input_values"]
print(f"no format:    a {type(values).__name__} of {len(values):,}, each {values[0].shape}")

values = next(iter(DataLoader(padded.with_format("torch"), batch_size=32)))["input_values"]
print(f"torch format: one tensor, {values.shape}")

# %% [markdown]
# That was the third fault. Whatever your function returned, `map` stores lists, and you have to ask
# for tensors.
#
# ## Padding and masks
#
# When clips vary a lot in length, `padding=True` pads each batch only as far as its longest clip.
# An **attention mask** records which samples are real, with a 1, and which are padding, with a 0.
# Here are four of the prompts.

# %%
clips = [resample(*decode(clip), 16_000).numpy() for clip in prompts[:4]["audio"]]
to_longest = extractor(
    clips, sampling_rate=16_000, padding=True, return_attention_mask=True, return_tensors="pt"
)

# %%
_, plots = plt.subplots(
    len(clips), sharex=True, sharey=True, figsize=(8, 3.6), layout="constrained"
)
for plot, values, mask in zip(plots, to_longest["input_values"], to_longest["attention_mask"]):
    plot.plot(values, linewidth=0.4)
    plot.axvspan(mask.sum(), len(mask), color="#E69F00", alpha=0.4, linewidth=0)
plots[0].set_title("Shaded: padding, where the mask is 0")
plots[-1].set(xlabel="sample number")
plt.gcf().supylabel("normalised amplitude", size=10)
plt.show()

# %% [markdown]
# Should you always pass the mask? No: do what was done in training. This checkpoint was trained on
# zero padding with no mask, and its extractor says so. Here is our prompt padded to five seconds,
# both ways.

# %%
print("return_attention_mask is", extractor.return_attention_mask)
for masked in (False, True):
    text = transcribe(at_16k, padding="max_length", max_length=80_000, return_attention_mask=masked)
    print(f"with mask={masked!s:5}", repr(text))

# %% [markdown]
# One clip proves little, but the rule is safe: leave `return_attention_mask` as the checkpoint sets
# it.
#
# ### Exercise 2: pad a batch
#
# *8 minutes · easy*
#
# `clips` is a list of mono tensors of different lengths. Return `values, mask`: the clips padded
# with zeros to the longest, and a mask of the same shape, of integers or booleans. Do not
# normalise.
#
# <details><summary>Hint 1</summary>
#
# Make both tensors full of zeros first, then fill in the start of each row.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Build the mask from the lengths. A real sample can be exactly zero too.
#
# </details>


# %%
def pad_batch(clips):
    ### BEGIN SOLUTION
    values = torch.zeros(len(clips), max(len(clip) for clip in clips))
    mask = torch.zeros(values.shape, dtype=torch.long)
    for row, clip in enumerate(clips):
        values[row, : len(clip)] = clip
        mask[row, : len(clip)] = 1
    return values, mask
    ### END SOLUTION


# %%
check("03-pad", pad_batch)

# %% [markdown]
# ### Exercise 3: normalise around the padding
#
# *12 minutes · hard*
#
# With a mask, the extractor takes each clip's mean and variance from its real samples alone, and
# leaves the padding at zero. `values` and `mask` are as in exercise 2, so the padding starts as
# zeros, and the mask may hold integers or booleans. `slow_normalise` is the specification. Write
# `normalise` with no loop, so that it could run on a GPU.
#
# <details><summary>Hint 1</summary>
#
# A mean is a sum divided by a count. `mask.sum(dim=1, keepdim=True)` is each clip's count.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Once you subtract the mean, the padding is no longer zero. Multiply by the mask before you sum the
# squares.
#
# </details>


# %%
def slow_normalise(values, mask):
    result = torch.zeros_like(values)
    for row, length in enumerate(mask.sum(dim=1)):
        real = values[row, :length]
        result[row, :length] = (real - real.mean()) / torch.sqrt(real.var(correction=0) + 1e-7)
    return result


def normalise(values, mask):
    ### BEGIN SOLUTION
    count = mask.sum(dim=1, keepdim=True)
    centred = (values - values.sum(dim=1, keepdim=True) / count) * mask
    return centred / torch.sqrt(centred.square().sum(dim=1, keepdim=True) / count + 1e-7)
    ### END SOLUTION


# %%
check("03-normalise", normalise)

# %% [markdown]
# ## The recipe
#
# Decode, mix to mono, resample from each clip's own rate, then call the extractor once per batch.
# It needs no FFmpeg, and reads WAV, FLAC, MP3 and OGG. Because every clip has just been resampled,
# the rate that it states is true. A `transform` of your own, such as added noise, gets each clip
# before the extractor does, as a mono tensor at the model's rate. The cell after the recipe tries
# it on your `SOURCE`.

# %% tags=["recipe"]
import functools
import io

import soundfile
import torch
from datasets import Audio
from torch.utils.data import DataLoader
from torchaudio.transforms import Resample
from transformers import AutoFeatureExtractor

resampler = functools.cache(Resample)  # builds its filter once for each pair of rates


class ProcessAudio:
    def __init__(self, checkpoint, seconds, *, transform=None):
        self.extractor = AutoFeatureExtractor.from_pretrained(checkpoint)
        self.rate, self.transform = self.extractor.sampling_rate, transform
        self.cut = {"max_length": round(seconds * self.rate), "truncation": True}

    def read(self, clip):
        file = io.BytesIO(clip["bytes"]) if clip["bytes"] else clip["path"]
        recording, rate = soundfile.read(file, dtype="float32", always_2d=True)
        mono = resampler(rate, self.rate)(torch.from_numpy(recording.mean(axis=1)))
        return (self.transform(mono) if self.transform else mono).numpy()

    def __call__(self, rows):
        clips = [self.read(clip) for clip in rows["audio"]]
        inputs = self.extractor(
            clips, sampling_rate=self.rate, padding="max_length", return_tensors="pt", **self.cut
        )
        labels = rows.get("label", rows.get("labels"))
        return {**inputs} if labels is None else {**inputs, "labels": labels}


def audio_loader(dataset, checkpoint, seconds, *, transform=None, **options):
    """Batches of clips that are cut or padded to `seconds`. Whisper needs seconds=30.

    A column `label` or `labels` is passed on as `labels`. Other columns are left out.
    """
    undecoded = dataset.cast_column("audio", Audio(decode=False))
    process = ProcessAudio(checkpoint, seconds, transform=transform)
    return DataLoader(undecoded.with_transform(process), **options)


# %%
batch = next(iter(audio_loader(train, WAV2VEC2, seconds=1, batch_size=32, shuffle=True)))
{name: tuple(values.shape) for name, values in batch.items()}

# %% [markdown]
# ## Going further: Whisper wants a spectrogram
#
# Whisper's extractor does much more. It computes a **log-mel spectrogram**: a spectrogram whose
# frequencies are pooled into 80 bands, spaced as the ear hears them, with loudness on a logarithmic
# scale. There is a column, or **frame**, every 10 ms.

# %%
quiz("03-whisper")

# %%
feedlab.fetch("openai/whisper-tiny")
whisper = AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
features = whisper(at_16k.numpy(), sampling_rate=16_000, return_tensors="pt")["input_features"]
plt.imshow(features[0], origin="lower", aspect="auto", extent=(0, 30, 0, 80), cmap="magma")
plt.gca().set(xlabel="time (s)", ylabel="mel band", title=f"input_features {tuple(features.shape)}")
plt.colorbar(label="log level (scaled)")
plt.show()

# %%
for name, tensor in [("wav2vec2", theirs), ("Whisper", features)]:
    print(f"{name}'s input for our prompt: {tensor.nbytes / 1000:,.0f} kB")

# %% [markdown]
# Whisper takes exactly 30 seconds, so nearly all of that is padding. Think twice before you store
# Whisper's features with `map`. It is also nearly all of the work. Every frame of silence comes out
# the same, so for short clips we can compute just one, and repeat it.


# %%
def quick_log_mel(clips):
    length = min(max(map(len, clips)) + 800, 480_000)  # the longest clip, and a little silence
    options = {"padding": "max_length", "max_length": length, "return_tensors": "pt"}
    features = whisper(clips, sampling_rate=16_000, **options)["input_features"]
    return torch.nn.functional.pad(features, (0, 3000 - features.shape[-1]), mode="replicate")


# %%
def full_log_mel(clips):
    return whisper(clips, sampling_rate=16_000, return_tensors="pt")["input_features"]


print(f"largest difference: {(quick_log_mel(clips) - full_log_mel(clips)).abs().max():.4f}")
compare({"30 s each": lambda: full_log_mel(clips), "quick": lambda: quick_log_mel(clips)})

# %% [markdown]
# The limit of 30 seconds cuts the other way too. We make a clip of 40 seconds, and compare its
# features with those of its first 30.

# %%
long_clip = np.resize(at_16k.numpy(), 40 * 16_000)
both = whisper([long_clip, long_clip[: 30 * 16_000]], sampling_rate=16_000)
print("identical:", np.array_equal(*both["input_features"]))

# %% [markdown]
# The last ten seconds were dropped without a word.
#
# ### Exercise 4: lose nothing
#
# *10 minutes · medium*
#
# `samples` is a long clip, as a mono tensor. Cut it into a list of pieces of `size` samples. Each
# piece starts `overlap` samples before the previous one ends, so that no word is only ever heard
# cut in two. The last piece may be shorter: do not pad it. Stop as soon as a piece reaches the end.
#
# <details><summary>Hint 1</summary>
#
# The pieces start `size - overlap` samples apart.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Try 10 samples with `size=6` and `overlap=2` on paper. There should be two pieces, not three.
#
# </details>


# %%
def cut_into_pieces(samples, size, overlap):
    ### BEGIN SOLUTION
    starts = range(0, max(len(samples) - overlap, 1), size - overlap)
    return [samples[start : start + size] for start in starts]
    ### END SOLUTION


# %%
check("03-pieces", cut_into_pieces)

# %% [markdown]
# ## What to remember
#
# - Samples mean nothing without their rate. An extractor checks the rate that you state, and never
#   resamples.
# - The order is: decode, mix to mono, resample, then truncate and pad.
# - Follow the checkpoint on attention masks, and ask the dataset for tensors.
# - Before you train, listen to one clip from a batch, at the model's rate.
#
# **When this does not hold.** Some models for music, and for microphone arrays, take several
# channels, and other rates. And truncating suits a label for the whole clip. For transcription it
# would cut off words that are still in the text, so split or drop long clips instead.
#
# **Read more:** `datasets` on
# [processing audio](https://huggingface.co/docs/datasets/audio_process), `transformers` on
# [feature extractors](https://huggingface.co/docs/transformers/feature_extractors), and
# [soundfile](https://python-soundfile.readthedocs.io/).
#
# **Next:** [04 · Convert once, or on every batch?](04_map_or_transform.ipynb)
