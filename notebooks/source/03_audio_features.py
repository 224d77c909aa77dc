# %% [markdown]
# # 03 · What does a feature extractor do?
#
# A **feature extractor** prepares audio for a model, as an image processor prepares images. A wrong
# image is easy to see, but wrong audio looks like any other array of numbers.
#
# In this lesson you will hear the most common bug in audio pipelines, and see how it makes a real
# speech model fail. Turn your sound on.
#
# After this lesson you can:
#
# - decode and resample audio, with or without FFmpeg;
# - pad and truncate clips into batches, and say what an attention mask is for;
# - say what two speech models take as input: wav2vec2 and, in "Going further", Whisper.
#
# **About 45 minutes**, and 15 more for "Going further". It builds on lessons 01 and 02. The first
# run downloads a model of 378 MB.

# %%
import io

import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import soundfile
import torch
import transformers
from datasets import Audio, ClassLabel, Dataset
from torch.utils.data import DataLoader
from torchaudio.functional import resample
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

import feedlab
from feedlab import check, compare, expect_error, listen, quiz, spectrogram_explorer

SOURCE = "speech"  # or a folder of your own clips
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["decode", "transform", "collate"])

# %% [markdown]
# ## Samples and the sampling rate
#
# The sample set `speech` holds telephone prompts, which are short recorded messages, in five
# languages. (It has only four speakers, so a model trained on it would partly learn the voice and
# not the language.) Whatever your `SOURCE`, check in the report that the classes and their counts
# are what you expect.

# %% tags=["report"]
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
assert "start" not in splits["train"].features, "For parts of recordings, see lesson 17."
splits.report

# %% [markdown]
# `feedlab.load` leaves audio undecoded. As with images, a value holds either `bytes` or a `path`,
# and the `soundfile` library reads both.
#
# A file can have several **channels**, such as left and right in stereo. We average them into one
# channel, which makes the audio **mono**.


# %% tags=["listen"]
def decode(clip):
    file = io.BytesIO(clip["bytes"]) if clip["bytes"] else clip["path"]
    recording, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return torch.from_numpy(recording).mean(dim=1)[: 10 * rate], rate  # 10 s are enough here


train = splits["train"]
samples, rate = decode(train[0]["audio"])
listen(samples, rate)

# %% [markdown]
# In audio, a **sample** is one measurement of air pressure, from -1 to 1. To avoid confusion, we
# will call a row of the dataset a **clip**.
#
# The **sampling rate** is the number of samples per second, in hertz (Hz). The next plot shows a
# hundredth of a second, with a dot for each sample.

# %%
count = rate // 100
start = max(int(samples.abs().argmax()) - count // 2, 0)  # around the loudest sample
window = samples[start : start + count]
plt.plot(1000 * torch.arange(len(window)) / rate, window, ".-", linewidth=0.5)
plt.gca().set(xlabel="time (ms)", ylabel="amplitude", title=f"{count} samples in every 10 ms")
plt.show()

# %% [markdown]
# The tensor holds only the samples' values, and not the time between them. The sampling rate is a
# separate number, and it is easily lost. Each model assumes one sampling rate.

# %% tags=["clip"]
WAV2VEC2 = "facebook/wav2vec2-base-960h"
feedlab.fetch(WAV2VEC2)  # downloads it, or says what to do if you are offline
extractor = AutoFeatureExtractor.from_pretrained(WAV2VEC2)
print(f"the clip: {rate:,} Hz · the model: {extractor.sampling_rate:,} Hz")

# %%
quiz("03-wrong-rate")

# %% [markdown]
# The next figure has two plots. The **waveform** shows all the samples. Below it, the
# **spectrogram** divides the clip into short windows of time, and shows how loud each frequency is
# in each window, in decibels (dB).
#
# Grey marks the frequencies that the clip cannot hold. In a voice, the stripes are the pitch and
# its multiples.
#
# 1. Play the clip. Then move **rate** to 16 kHz and play it again. That is what the model would
#    hear. (If 16 kHz is the clip's own rate, choose another.)
# 2. Tick **resample**, and play the clip once more. **Resampling** computes new samples between the
#    old ones, for the new rate.
# 3. Move **window**. Short windows are precise about time, and long ones about frequency.

# %% tags=["spectrogram"]
spectrogram_explorer(samples, rate)

# %% [markdown]
# A clip can hold frequencies only up to half its sampling rate. This limit is the **Nyquist
# frequency**.
#
# If you resample to a higher rate, the new frequencies at the top stay empty. Resampling keeps the
# speed of the clip, but cannot add sound that was never recorded.
#
# If you resample to a lower rate, a filter must remove the frequencies above the new limit. Any
# that remain turn into lower tones that were not in the recording. This is called **aliasing**.
#
# At 16 kHz the limit is 8 kHz, so a tone of 9 kHz should disappear. We try torchaudio's `resample`,
# with its default filter and with a wider one.

# %% tags=["tone"]
tone = torch.sin(2 * torch.pi * 9_000 * torch.arange(48_000) / 48_000)  # one second at 48 kHz
for name, setting in {"default filter": {}, "wider filter": {"lowpass_filter_width": 16}}.items():
    remains = resample(tone, 48_000, 16_000, **setting)
    hertz, level = torch.fft.rfft(remains).abs().argmax(), remains.std() / tone.std()
    print(f"{name:14} leaves a tone of {hertz:,} Hz, with {level:.1%} of the amplitude")

# %% [markdown]
# The default filter is short, which makes it fast, but it allows some aliasing from frequencies
# just above the limit. Speech has little energy there. For music or birdsong, use the wider filter,
# although it is slower.
#
# ## How a wrong rate affects the model
#
# wav2vec2 turns speech into letters: for every 20 ms, it gives each letter a score. The extractor
# prepares the model's input, and a **tokenizer** turns the highest-scoring letters into text. (CTC,
# in the name `AutoModelForCTC`, stands for this kind of output.)

# %%
transformers.logging.set_verbosity_error()  # skip a notice about a weight used only in training
model = AutoModelForCTC.from_pretrained(WAV2VEC2).to(lab.device).requires_grad_(False)
tokenizer = AutoTokenizer.from_pretrained(WAV2VEC2)


def transcribe(samples, **options):
    inputs = extractor(samples.numpy(), sampling_rate=16_000, return_tensors="pt", **options)
    return tokenizer.decode(model(**inputs.to(lab.device)).logits[0].argmax(dim=-1))


# %% [markdown]
# To see the bug, we need English speech at a sampling rate that is not the model's. So whatever
# your `SOURCE`, we take the first prompt of the sample set `speech`.

# %% tags=["stored-rate"]
prompts = feedlab.load("speech")["train"]
prompt, prompt_rate = decode(prompts[0]["audio"])
at_16k = resample(prompt, prompt_rate, 16_000)
print(f"recorded at {prompt_rate:,} Hz")
print("as stored:", repr(transcribe(prompt)))
print("resampled:", repr(transcribe(at_16k)))

# %% [markdown]
# Without resampling, the transcript is wrong, but there is no error and no warning.
#
# `transcribe` does pass a `sampling_rate`, but that argument **resamples nothing**. It tells the
# extractor the clip's rate, and the extractor only compares that number with the model's rate. We
# said 16,000, which was false, so the comparison passed. If you pass the prompt's true rate, the
# extractor raises an error:

# %%
with expect_error(ValueError):
    extractor(prompt.numpy(), sampling_rate=prompt_rate)

# %% [markdown]
# ### Resampling with `datasets`
#
# The `Audio` type can decode and resample for you, each time that a row is read. It needs
# **FFmpeg**, a separate program that pip does not install. Without it, `datasets` decodes no audio
# at all, not even WAV. Colab has FFmpeg, and many laptops and servers do not.

# %% tags=["resampling"]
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
# wav2vec2's extractor does very little. It **normalises** each clip: it shifts and scales the
# samples to a mean of 0 and a variance of 1, so that loudness does not matter. (With
# `correction=0`, the variance divides by the number of samples. PyTorch's default divides by one
# less.)

# %% tags=["extractor-by-hand"]
theirs = extractor(at_16k.numpy(), sampling_rate=16_000, return_tensors="pt")["input_values"]
ours = (at_16k - at_16k.mean()) / torch.sqrt(at_16k.var(correction=0) + 1e-7)
print(theirs.shape, f"· largest difference from ours: {(theirs[0] - ours).abs().max():.6f}")

# %%
quiz("03-stereo")

# %% tags=["stereo"]
stereo = torch.stack([at_16k, at_16k]).numpy()
for array in (stereo, stereo.T):
    print(array.shape, "→", len(extractor(array, sampling_rate=16_000)["input_values"]), "clips")

# %% [markdown]
# The extractor treats any array with two axes as a batch of clips. The second shape,
# `(samples, channels)`, is the one that `soundfile` returns. That is why `decode` first averages
# the channels to make the clip mono.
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
# There are four steps: average the channels, resample, cut and pad. Think about their order: 16,000
# samples are one second only *after* one of these steps.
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
# Next we process a whole dataset: the sample set `commands`, which holds synthetic voice commands
# of about a second.
#
# The cell below is a typical first attempt. One second at 16 kHz is 16,000 samples, so longer clips
# are **truncated**, or cut, to that length. With `batched=True`, `map` passes many rows to each
# call, as a dict of lists.

# %%
commands = feedlab.load("commands")["train"]
cut = {"max_length": 16_000, "truncation": True}


def first_attempt(rows):
    arrays = [decode(clip)[0].numpy() for clip in rows["audio"]]
    return extractor(arrays, sampling_rate=extractor.sampling_rate, **cut)


encoded = commands.map(first_attempt, remove_columns="audio", batched=True)

# %% [markdown]
# This code runs, but it has three bugs.
#
# The first bug is that nothing resamples the clips. No error is raised, because
# `sampling_rate=extractor.sampling_rate` makes the extractor compare its own rate with itself.
# Listen to the result for one clip, "volume up":

# %% tags=["encoded"]
print(f"recorded at {decode(commands[-2]['audio'])[1]:,} Hz")
listen(encoded[-2]["input_values"], 16_000)

# %% [markdown]
# The clip is too slow and too low in pitch. Its end is also missing: at the clip's true rate,
# 16,000 samples are less than a second.
#
# The second bug does raise an error. Truncation shortens the long clips, but does not lengthen the
# short ones, so the clips cannot be stacked.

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

# %% tags=["no-format"]
values = next(iter(DataLoader(padded, batch_size=32)))["input_values"]
print(f"no format:    a {type(values).__name__} of {len(values):,}, each {values[0].shape}")

values = next(iter(DataLoader(padded.with_format("torch"), batch_size=32)))["input_values"]
print(f"torch format: one tensor, {values.shape}")

# %% [markdown]
# The third bug was the missing format. Whatever your function returns, `map` stores lists. You have
# to ask for tensors, with `with_format("torch")`.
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
# Should you always pass the attention mask to the model? No: do what was done when the model was
# trained. This checkpoint was trained on zero padding with no mask, so its extractor has
# `return_attention_mask=False`. Here is our prompt padded to five seconds, without and with the
# mask.

# %% tags=["attention-mask"]
print("return_attention_mask is", extractor.return_attention_mask)
for masked in (False, True):
    text = transcribe(at_16k, padding="max_length", max_length=80_000, return_attention_mask=masked)
    print(f"with mask={masked!s:5}", repr(text))

# %% [markdown]
# One clip is not much evidence, but this rule is safe: leave `return_attention_mask` as the
# checkpoint sets it.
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
# leaves the padding at zero. `slow_normalise` is the specification. Write `normalise` with no loop,
# so that it could run on a GPU.
#
# `values` and `mask` are as in exercise 2: the padding starts as zeros, and the mask may hold
# integers or booleans.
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
# `audio_loader` decodes each clip, makes it mono and resamples it from its own rate. Then it calls
# the extractor once per batch. Every clip has just been resampled, so the `sampling_rate` that it
# passes is true.
#
# You need not install FFmpeg. The recipes read WAV, FLAC and OGG with soundfile, and the rest, such
# as MP3 or a phone's M4A, with the library PyAV. They resample with the library soxr, whose filter
# is a wide one.
#
# You can pass your own `transform`, such as added noise. It gets each clip before the extractor
# does, as a mono tensor at the model's rate.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import audio_loader, load_splits

my_checkpoint = "facebook/wav2vec2-base-960h"
my_splits = load_splits(feedlab.sample_path("commands"))  # or your own folder, or a Hub id
my_loader = audio_loader(my_splits["train"], my_checkpoint, seconds=1, batch_size=32, shuffle=True)
{name: tuple(values.shape) for name, values in next(iter(my_loader)).items()}


# %% [markdown]
# Here it is on the clips of your `SOURCE`.

# %% tags=["audio-loader"]
batch = next(iter(audio_loader(train, WAV2VEC2, seconds=1, batch_size=32, shuffle=True)))
{name: tuple(values.shape) for name, values in batch.items()}

# %% [markdown]
# ## Going further: Whisper takes a spectrogram
#
# Whisper's extractor does much more than wav2vec2's. It computes a **log-mel spectrogram**. "Mel"
# means that the frequencies are grouped into bands, here 80, that are spaced as the ear hears them.
# "Log" means that loudness is on a logarithmic scale.
#
# The spectrogram has one column, or **frame**, for every 10 ms.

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
# Whisper takes exactly 30 seconds, so nearly all of its input for our prompt is padding. If you
# store Whisper's features with `map`, you store that padding too.
#
# The padding also causes nearly all of the extractor's work. Every frame of silence has the same
# values, so for short clips we can compute one such frame, and repeat it.


# %%
from feedlab.recipes.log_mel import quick_log_mel  # shown  # isort: skip


# %% tags=["log-mel"]
def full_log_mel(clips):
    return whisper(clips, sampling_rate=16_000, return_tensors="pt")["input_features"]


print(
    f"largest difference: {(quick_log_mel(clips, whisper) - full_log_mel(clips)).abs().max():.4f}"
)
compare({"30 s each": lambda: full_log_mel(clips), "quick": lambda: quick_log_mel(clips, whisper)})

# %% [markdown]
# The limit of 30 seconds also affects longer clips. We make a clip of 40 seconds, and compare its
# features with the features of its first 30 seconds.

# %% tags=["long-clip"]
long_clip = np.resize(at_16k.numpy(), 40 * 16_000)
both = whisper([long_clip, long_clip[: 30 * 16_000]], sampling_rate=16_000)
print("identical:", np.array_equal(*both["input_features"]))

# %% [markdown]
# The extractor dropped the last ten seconds, with no warning.
#
# ### Exercise 4: cut a long clip into pieces
#
# *10 minutes · medium*
#
# `samples` is a long clip, as a mono tensor. Cut it into a list of pieces of `size` samples. Each
# piece starts `overlap` samples before the previous one ends, so that a word that is cut at the end
# of one piece can be heard whole in the next.
#
# The last piece may be shorter: do not pad it. Stop as soon as a piece reaches the end of the clip.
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
# - Always keep samples together with their sampling rate. An extractor checks the rate that you
#   pass, and never resamples.
# - The order is: decode, average the channels, resample, then truncate and pad.
# - Use an attention mask only if the checkpoint does, and ask the dataset for tensors.
# - Before you train, listen to one clip from a batch, at the model's rate.
#
# **When this does not hold.** Some models for music, and for microphone arrays, take several
# channels, and other rates. Also, truncation is suitable when one label describes the whole clip.
# For transcription it would remove words that are still in the transcript, so split or drop long
# clips instead.
#
# **Read more:** `datasets` on
# [processing audio](https://huggingface.co/docs/datasets/audio_process), `transformers` on
# [feature extractors](https://huggingface.co/docs/transformers/feature_extractors), and
# [soundfile](https://python-soundfile.readthedocs.io/).

# %% [markdown]
# ## Review of lessons 01 to 03
#
# This review takes about 15 minutes. Answer each question by running a few lines of code in the
# cell below it. You can look back at the lessons. You will need this lesson's `decode` and
# `extractor`, so after a restart, run the cells that define them.
#
# The next two cells make `survey`, a dataset from an imaginary wildlife survey. Each row has an
# image, an audio clip and a label. The pixels and the samples are random numbers from a fixed
# random seed, so everyone gets the same answers. The cells also make `survey_processor`, the image
# processor of an imaginary model.


# %%
def survey_row(rng):
    image = PIL.Image.fromarray(rng.randint(16, size=(48, 64), dtype="uint8"))
    image.putpalette(rng.randint(100, 256, size=16 * 3).tolist())
    file, hertz = io.BytesIO(), int(rng.choice([8_000, 22_050, 44_100]))
    noise = rng.uniform(-0.1, 0.1, size=(round(hertz * rng.uniform(0.3, 1.5)), 2))
    soundfile.write(file, noise, hertz, format="WAV")
    audio = {"bytes": file.getvalue(), "path": None}
    return {"image": image, "audio": audio, "label": rng.randint(3)}


# %%
survey_rng = np.random.RandomState(0)
survey = (
    Dataset.from_list([survey_row(survey_rng) for _ in range(60)])
    .cast_column("audio", Audio(decode=False))
    .cast_column("label", ClassLabel(names=["owl", "fox", "deer"]))
    .select(survey_rng.permutation(60)[:40])
)
survey_processor = transformers.ViTImageProcessor(
    image_mean=[0.4, 0.5, 0.3], image_std=[0.2, 0.25, 0.2]
)
survey

# %%
quiz("03-review-count")

# %% tags=["review", "review-rows"]
fox = survey.features["label"].str2int("fox")
print(survey["label"][:].count(fox), "rows of fox")

# %%
quiz("03-review-pixels")

# %% tags=["review", "review-pixels"]
survey_image = survey[0]["image"]
survey_pixels = survey_processor(survey_image.convert("RGB"), return_tensors="pt")["pixel_values"]
print(f"stored in mode {survey_image.mode} · mean of pixel_values: {survey_pixels.mean():.2f}")

# %%
quiz("03-review-truncated")

# %% tags=["review", "review-lengths"]
survey_lengths = [len(resample(*decode(clip), 16_000)) for clip in survey["audio"]]
print(sum(length > 16_000 for length in survey_lengths), "clips would be truncated")

# %%
quiz("03-review-padding")

# %% tags=["review", "review-batch"]
survey_clips = [resample(*decode(clip), 16_000).numpy() for clip in survey[:4]["audio"]]
survey_batch = extractor(
    survey_clips, sampling_rate=16_000, padding=True, return_attention_mask=True
)
print(f"{1 - np.mean(survey_batch['attention_mask']):.0%} of the batch is padding")
unmasked = extractor(survey_clips, sampling_rate=16_000, padding=True)["input_values"]
print(f"with no mask, {np.mean(np.equal(unmasked, 0)):.0%} of the values are still zero")

# %% [markdown]
# **Next:** [04 · Convert once, or on every batch?](04_map_or_transform.ipynb)
