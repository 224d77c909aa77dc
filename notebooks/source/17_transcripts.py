# %% [markdown]
# # 17 · How do I batch speech with transcripts?
#
# In speech recognition, the input and the target are both sequences, and each has a length of its
# own. So a batch needs two kinds of padding, and the text must match the model's vocabulary. Most
# mistakes here raise no error. We make them on purpose, and measure their effect on the loss of two
# real models.
#
# After this lesson you can:
#
# - prepare transcripts for wav2vec2 and for Whisper, and pad them so that the loss is right;
# - find the clips that a model cannot learn from, without decoding them;
# - make batches with a fixed total duration, in place of a fixed number of clips.
#
# **About 50 minutes**, and 55 more for "Going further", on long recordings, augmentation and
# training. It builds on lessons 03 and 06. It downloads wav2vec2 (380 MB) and Whisper-tiny (150 MB), once.

# %%
import io
import math
import random
import re
from collections import Counter
from itertools import islice, pairwise

import jiwer
import matplotlib.pyplot as plt
import soundfile
import torch
import transformers
from torch.utils.data import DataLoader
from torchaudio.transforms import SpecAugment
from transformers import (
    AutoModelForCTC,
    AutoModelForSpeechSeq2Seq,
    AutoProcessor,
    Trainer,
    TrainingArguments,
)

import feedlab
from feedlab import check, listen, padding_viewer, quiz, read_audio

SOURCE = "prompts"  # or the path of your own English clips, with a table of their transcripts
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"table": "validated.tsv"}
WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
lab = feedlab.setup()
feedlab.fetch(WAV2VEC2, WHISPER, whole=True)

# %%
feedlab.diagram("pipeline", here=["sample", "collate"])

# %% [markdown]
# The sample clips are the prompts of a telephone system, with their published transcripts. For your
# own clips, put a `metadata.csv` beside them, with the columns `file_name` and `text`. A download of
# Common Voice works as it is.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
table = splits["train"]
headings = [h for h in ("text", "sentence", "transcript", "transcription") if h in table.features]
assert headings, f'Call the column of transcripts "text". The columns are {table.column_names}.'
renamed = table.rename_columns({headings[0]: "text"})
data = renamed.filter(lambda text: bool(text), input_columns="text")
print(f"{len(data)} of {len(table)} rows have a transcript")

# %% [markdown]
# We run the models on eight short clips, and resample those to 16 kHz as in lesson 03. A table may
# also have the columns `start` and `end`, in seconds. A row is then only that part of its file.


# %%
def samples_of(row):
    return read_audio(row["audio"], 16_000, start=row.get("start"), end=row.get("end")).numpy()


candidates = ((samples_of(row), row["text"]) for row in data.shuffle(seed=0))
short = ((clip, text) for clip, text in candidates if len(text) / 30 < len(clip) / 16_000 <= 15)
eight = list(islice(short, 8))  # nobody says 30 letters a second, so such a row is a mistake
assert eight, "No clip is under 15 s. Give the table a row for each sentence, with start and end."
clips, texts = [clip for clip, _ in eight], [text for _, text in eight]
print(*texts, sep=" | ")
listen(clips[0], 16_000)

# %% [markdown]
# ## The text must match the vocabulary
#
# A **tokenizer** splits text into **tokens**, and replaces each token with an integer id. The fixed
# list of tokens that it knows is its **vocabulary**. For wav2vec2, a token is one character. A
# **processor** holds a tokenizer together with a feature extractor.

# %%
quiz("17-case")

# %% tags=["vocabulary"]
ctc_processor = AutoProcessor.from_pretrained(WAV2VEC2)
letters = ctc_processor.tokenizer
print("vocabulary:", *sorted(letters.get_vocab()))
print("Thank you.:", *letters.convert_ids_to_tokens(letters("Thank you.").input_ids))

# %% [markdown]
# This checkpoint's vocabulary has upper-case letters, the apostrophe, and `|` for a space.
# Everything else becomes `<unk>`, the **unknown token**, with no warning.
#
# So we **normalise** the text. We remove the editors' notes in brackets, which nobody spoke. Then
# we remove the punctuation, and convert to upper case.


# %% tags=["normalise"]
def normalise(text):
    spoken = re.sub(r"\[.*?\]|\(.*?\)", " ", text.replace("’", "'"))
    return " ".join(re.sub(r'[.,;:!?…"“”–—-]', " ", spoken).upper().split())


for name, change in {"as published": str, "normalised": normalise}.items():
    tokens = [token for text in data["text"] for token in letters(change(text)).input_ids]
    print(f"{name:13} {tokens.count(letters.unk_token_id)} of {len(tokens)} tokens are <unk>")
print(
    "still unknown:",
    [t for t in data["text"] if letters.unk_token_id in letters(normalise(t)).input_ids][:5],
)

# %% [markdown]
# `normalise` keeps digits, accented letters and symbols such as `%` on purpose, so that they appear
# in this list. Deleting a digit would teach the model to skip a spoken word. Write the number in
# words, or leave that clip out.
#
# ### Exercise 1: find the unknown characters
#
# *6 minutes · easy*
#
# Before you write a `normalise` for new data, find out which characters it must handle.
# `vocabulary` is a dict from tokens to ids, as `get_vocab()` returns it.
#
# Find the characters of `texts` that are not in the vocabulary. Return a dict from each of them to
# how often it occurs. Do not count spaces, since the tokenizer writes a space as `|`.
#
# <details><summary>Hint 1</summary>
#
# A `Counter` is a dict. Give it every character of every text that passes your test.
#
# </details>


# %%
def unknown_characters(texts, vocabulary):
    ### BEGIN SOLUTION
    return Counter(c for text in texts for c in text if c not in vocabulary and c != " ")
    ### END SOLUTION


# %%
check("17-unknown", unknown_characters)

# %% [markdown]
# ## Padding the audio and the labels
#
# The audio is padded with zeros, to the length of the longest clip. The **labels**, which are the
# transcript's token ids, are padded to the length of the longest transcript.
#
# The model must not be trained to predict the labels' padding. So we set that padding to **-100**,
# the ignore index. PyTorch's cross-entropy ignores this value, and `transformers` uses it for all
# losses.
#
# ```text
# audio    ▂▅▇▃▆▂▅▇▃▂▄▆▂▁       labels    H  E  L  L  O
#          ▃▇▅▂▁ 0 0 0 0                  N  O -100 -100 -100
# ```


# %%
def padded_labels(tokenizer, texts):
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    return tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)


audio = ctc_processor.feature_extractor(
    clips, sampling_rate=16_000, padding=True, return_tensors="pt"
)
ctc_labels = {
    "as published": padded_labels(letters, texts),
    "normalised": padded_labels(letters, [normalise(text) for text in texts]),
}
padding_viewer(clips, 16_000, ctc_labels, letters)

# %% [markdown]
# Next we run the real model. It is already trained on English, so its loss should be far lower when
# the labels are right. This checkpoint's loss is a sum over the batch, so even a good value is large.
# Compare it only with other losses of the same model on the same batch.

# %% tags=["heard"]
transformers.logging.set_verbosity_error()  # skip a notice about a weight used only in training
wav2vec2 = AutoModelForCTC.from_pretrained(WAV2VEC2).to(lab.device).requires_grad_(False)
for name, labels in ctc_labels.items():
    result = wav2vec2(audio.input_values.to(lab.device), labels=labels.to(lab.device))
    print(f"{name:13} loss {result.loss:.1f}")
heard = letters.batch_decode(result.logits.argmax(-1))
print(*heard, sep=" | ")

# %% [markdown]
# If you trained on the labels "as published", the loss would fall as usual, but the model would
# learn to write `<unk>`.
#
# The usual metric is the **word error rate** (WER). Count the words that must be substituted,
# inserted or deleted to turn the prediction into the transcript. Then divide by the number of words
# in the transcript.
#
# The library jiwer computes the WER. It compares words exactly, including case and punctuation, so
# normalise the prediction and the transcript in the same way.

# %% tags=["wer"]
print(f"WER against the published text:  {jiwer.wer(texts, heard):.0%}")
print(
    f"WER against the normalised text: {jiwer.wer([normalise(text) for text in texts], heard):.0%}"
)

# %% [markdown]
# ## CTC needs enough frames
#
# wav2vec2 predicts one token for each **frame** of 20 ms. To get the text, equal neighbouring
# tokens are merged, and then a special **blank** token (`_` below) is dropped. So a double letter
# needs a blank between its two letters.
#
# Many sequences of predictions give the same text, and each is called an **alignment**. The model's
# loss, **CTC** (connectionist temporal classification), is computed from the summed probability of
# all the alignments of the transcript.
#
# ```text
# frames    H  H  E  _  L  L  _  L  O  _
# merged    H     E  _  L     _  L  O  _
# text      H     E     L        L  O          HELLO needs at least 6 frames
# ```
#
# The tokenizer's `decode` does this merging, because it expects predictions. But it is wise to
# decode your *labels* too, to see what the model will be taught. Labels have no blanks, so for them
# pass `group_tokens=False`.

# %% tags=["ctc-labels"]
hello = letters("HELLO").input_ids
print("as predictions:", letters.decode(hello))
print("as labels:     ", letters.decode(hello, group_tokens=False))

# %% [markdown]
# Now suppose that a clip is truncated, for example by `truncation=True`, but keeps its whole
# transcript.

# %%
quiz("17-frames")

# %% tags=["padded-labels"]
longest = max(range(len(texts)), key=lambda number: len(normalise(texts[number])))
its_labels = padded_labels(letters, [normalise(texts[longest])]).to(lab.device)
whole_clip = audio.input_values[longest : longest + 1, : len(clips[longest])].to(lab.device)
for kept in (
    whole_clip,
    whole_clip[:, : len(clips[longest]) // 2],
    whole_clip[:, : 320 * its_labels.numel()],
):
    cut = wav2vec2(kept, labels=its_labels)
    print(f"{cut.logits.shape[1]:4} frames for {its_labels.numel()} tokens: loss {cut.loss:.1f}")

# %% [markdown]
# With half of the clip, the loss penalises the model for words that are not in the audio. With
# fewer frames than tokens, no alignment is possible, and the loss is infinite. One such clip makes
# the gradients NaN, which ruins the model's weights.
#
# The setting `ctc_zero_infinity=True` replaces an infinite loss with zero. That hides the problem,
# and the bad clips stay in the data. **Never cut audio without its text.** Leave the clip out, or
# split both the audio and the text at a pause.
#
# ### Exercise 2: does the transcript fit?
#
# *8 minutes · medium*
#
# A clip has `samples` samples at 16 kHz, at least 400. wav2vec2 makes its first frame from 400 samples,
# and one more for each further 320 whole samples. `tokens` is a list of token ids. Return whether the CTC
# loss would be finite.
#
# <details><summary>Hint 1</summary>
#
# Each token needs a frame. So does the blank between each two equal neighbours.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `pairwise(tokens)` gives each pair of neighbours. The number of frames is
# `(samples - 400) // 320 + 1`.
#
# </details>


# %%
def ctc_fits(samples, tokens):
    ### BEGIN SOLUTION
    doubles = sum(left == right for left, right in pairwise(tokens))
    return len(tokens) + doubles <= (samples - 400) // 320 + 1
    ### END SOLUTION


# %%
check("17-fits", ctc_fits)

# %% [markdown]
# ## Whisper's special tokens
#
# Whisper works differently. Its **encoder** reads 30 seconds of audio, and its **decoder** predicts
# one token after another. A token is a piece of a word, and the vocabulary can represent any text.
# So we keep the case and the punctuation. The tokenizer adds special tokens before and after the
# text. Give it both a `language` and a `task`, or it leaves the task's token out.

# %% tags=["prefix"]
whisper_processor = AutoProcessor.from_pretrained(WHISPER, language="english", task="transcribe")
pieces = whisper_processor.tokenizer
whisper = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER).to(lab.device).requires_grad_(False)
print(*pieces.convert_ids_to_tokens(pieces("Thank you.").input_ids))
print("start:", whisper.config.decoder_start_token_id, "· bos:", pieces.bos_token_id)
print("end:  ", pieces.eos_token_id, "· pad:", pieces.pad_token_id)

# %% [markdown]
# (`Ġ` stands for a space.) The model makes the decoder's input from your labels: it shifts them to
# the right, and puts the start token in front. So the labels must not begin with a start token.
#
# ```text
# the decoder reads    start  en          transcribe    notimestamps  Thank  you  .
# and must write       en     transcribe  notimestamps  Thank         you    .    end     ← the labels
# ```
#
# Many scripts remove the first token only if it equals `bos_token_id`, "beginning of sequence". But
# the output above shows that Whisper's start token has a different id, so those scripts never
# remove it.
#
# Notice too that the pad token and the end token have the same id. We make four versions of the
# labels: one correct, and three with a common bug.

# %%
quiz("17-end")

# %%
tokenised = pieces(texts, padding=True, return_tensors="pt").input_ids
right = padded_labels(pieces, texts)[:, 1:]
whisper_labels = {
    "right": right,
    "start token left in": padded_labels(pieces, texts),
    "padding left in": tokenised[:, 1:],
    "padding found by its id": tokenised.masked_fill(tokenised == pieces.pad_token_id, -100)[:, 1:],
}
padding_viewer(clips, 16_000, whisper_labels, pieces, padded_to=30)

# %% [markdown]
# The audio is the same for all four, so we run the encoder only once.

# %% tags=["whisper-labels"]
features = whisper_processor.feature_extractor(clips, sampling_rate=16_000, return_tensors="pt")
encoded = whisper.get_encoder()(features.input_features.to(lab.device))
for name, labels in whisper_labels.items():
    loss = whisper(encoder_outputs=encoded, labels=labels.to(lab.device).contiguous()).loss
    print(
        f"{name:24} loss {loss:5.2f}, end tokens to learn: {(labels == pieces.eos_token_id).sum()}"
    )

# %% [markdown]
# The extra start token makes the loss several times too large. That is a good reason to **look at the
# pretrained model's loss on one batch before you train**.
#
# The two padding bugs are harder to see in the loss. So count the end tokens: there should be one
# for each clip.
#
# - With "padding left in", the model is trained to repeat the end token. The mean loss can be
#   higher or even lower.
# - With "padding found by its id", no end token is left, so nothing teaches the model to stop.
#
# To avoid both bugs, find the padding with the `attention_mask`.

# %% [markdown]
# ## Lengths without decoding
#
# Whisper drops all audio after 30 seconds, so a longer clip is truncated and keeps its whole
# transcript. And one very long clip can use all of a GPU's memory. So filter by duration first.
# There is no need to decode the clips for that, because a file's header gives its duration.


# %%
def duration(row):
    file = io.BytesIO(row["audio"]["bytes"]) if row["audio"]["bytes"] else row["audio"]["path"]
    return (row.get("end") or soundfile.info(file).duration) - (row.get("start") or 0)


timed = data.map(lambda row: {"seconds": duration(row)})
usable = timed.filter(lambda seconds: 0.1 <= seconds <= 30, input_columns="seconds")
seconds = usable["seconds"][:]
print(f"{len(usable)} of {len(data)} clips kept, from {min(seconds):.1f} to {max(seconds):.1f} s")

# %% [markdown]
# ## Batches by seconds
#
# For wav2vec2, the cost of a batch is its **padded seconds**: the duration of its longest clip
# times its number of clips. A fixed batch size must be small enough for the batch with the longest
# clips. All the other batches then leave memory unused.
#
# So set a budget of padded seconds, and let the batch size vary. This is often called **dynamic
# batching**. Sort the clips by length, and fill each batch until the next clip would exceed the
# budget.


# %%
def by_seconds(seconds, budget):
    batches = [[]]
    for clip in sorted(range(len(seconds)), key=seconds.__getitem__):
        if batches[-1] and (len(batches[-1]) + 1) * seconds[clip] > budget:
            batches.append([])
        batches[-1].append(clip)
    return batches


def padded_seconds(batch):
    return len(batch) * max(seconds[clip] for clip in batch)


# %% tags=["by-count"]
mixed = random.Random(0).sample(range(len(seconds)), len(seconds))
by_count = [mixed[start : start + 8] for start in range(0, len(mixed), 8)]
budget = max(map(padded_seconds, by_count))
for name, batches in {
    "8 clips": by_count,
    f"{budget:.0f} seconds": by_seconds(seconds, budget),
}.items():
    padding = 1 - sum(seconds) / sum(map(padded_seconds, batches))
    sizes = sorted(map(len, batches))
    print(
        f"{name:11} {len(batches):3} batches of {sizes[0]} to {sizes[-1]} clips, {padding:.0%} padding"
    )
print(f"Whisper, in any batches: {1 - sum(seconds) / (30 * len(seconds)):.0%} padding")

# %% [markdown]
# The largest batch has no more padded seconds than before, and there is less padding. Dynamic
# batching does not help Whisper, which pads every clip to 30 s. For Whisper, concatenate short
# clips and their texts into longer ones.
#
# ## The recipe
#
# A **collator** is the function that makes a batch from a list of rows. `SpeechCollator` does all
# the preprocessing, so the dataset holds only the files and the text. For a CTC model it normalises
# the text to suit the vocabulary, unless you give it your own function. It raises an error for a row
# that would otherwise harm the training silently, and `usable_clips` finds all such rows in advance.
#
# `BatchesBySeconds` is a batch sampler that works like `by_seconds`. It adds a little random noise
# to the lengths before it sorts them, so that each epoch has different batches. With lesson 15's
# `resumable_loader`, those batches are shared among the ranks, and can be resumed. The last line
# decodes the labels back to text.

# %% tags=["recipe"]
import feedlab
from feedlab import recipes

my_splits = recipes.load_splits(feedlab.sample_path("prompts"))  # or a folder of clips with a CSV
my_collator = recipes.SpeechCollator("facebook/wav2vec2-base-960h")
my_clips = recipes.usable_clips(my_splits["train"], my_collator, skip_unusable=True)
my_batches = recipes.BatchesBySeconds(my_clips["seconds"], budget=10)
my_loader = recipes.resumable_loader(my_clips, batch_sampler=my_batches, collate_fn=my_collator)

my_batch = next(iter(my_loader))
print({name: tuple(values.shape) for name, values in my_batch.items()})
print(my_collator.texts_of(my_batch["labels"]))


# %% [markdown]
# ## Going further: long recordings
#
# A meeting, a podcast or a night of bird song is one long file. Its table has a row for each part,
# with `start` and `end`. To try that, we join our eight clips, with a pause after each.

# %%
recording, parts, position = lab.scratch / "long.flac", [], 0
with soundfile.SoundFile(recording, "w", 16_000, 1) as joined:
    for clip, text in eight * 20:
        joined.write(torch.cat([torch.tensor(clip), torch.zeros(8000)]).numpy())
        times = {"start": position / 16_000, "end": (position + len(clip)) / 16_000}
        parts.append({"audio": recording, **times, "text": text})
        position += len(clip) + 8000
print(f"{position / 16_000 / 60:.0f} minutes, in {len(parts)} parts, such as", times)

# %% [markdown]
# The obvious way to get a part is to decode the file and slice it. That decodes the whole recording
# again for every row. It is far quicker to **seek**: to jump to the part's place in the file, and
# decode only from there. `read_audio` does that when you give it the times.

# %% tags=["parts"]
first, last = (round(parts[-1][time] * 16_000) for time in ("start", "end"))
ways = {
    "decode all, then slice": lambda: read_audio(recording)[first:last],
    "seek": lambda: torch.from_numpy(samples_of(parts[-1])),
}
print("the same samples:", torch.equal(*(way() for way in ways.values())))
feedlab.timings(feedlab.compare(ways))

# %% [markdown]
# `SpeechCollator` reads such rows in the same way. When you split the data, keep all the parts of one
# recording on one side. They share a voice and a room, which would flatter the validation score.
#
# ### Windows, for audio tagging
#
# In **audio tagging**, the rows mark sounds, such as a bird or an alarm, and sounds can overlap. The
# model trains on **windows** of one length, cut at random places. A window's target has a 1 for each
# sound inside it, so its loss is `binary_cross_entropy_with_logits`.
#
# ```text
# recording   ──────────────────────────────────────────
# events         ├─ dog ─┤      ├──── rain ────────┤
#                                    ├ dog ┤
# windows      [     ]      [     ]    [     ]
# labels         dog         rain     dog, rain
# ```
#
# `AudioWindows` draws a new window each time that it is asked. As a stand-in for sounds, we mark
# which of our phrases is being spoken.

# %% tags=["tagging"]
from feedlab.recipes import AudioWindows

events = [{**part, "label": f"phrase {number % len(eight)}"} for number, part in enumerate(parts)]
tags = sorted({event["label"] for event in events})
windows = AudioWindows(events, seconds=4, names=tags)
tagged = next(iter(DataLoader(windows, batch_size=3)))
print(f"{len(windows)} windows in an epoch. A batch's audio is", tuple(tagged["audio"].shape))
tagged["labels"]

# %% [markdown]
# ## Going further: augmenting speech
#
# Lesson 07 masked spectrograms of equal length with torchaudio's `SpecAugment`. It is tempting to
# use it on this lesson's batch too, which holds waveforms.

# %%
quiz("17-specaugment")

# %% tags=["windows"]
torch.manual_seed(0)
spec_augment = SpecAugment(2, 40, 2, 20, zero_masking=True)
tries = torch.cat([spec_augment(audio.input_values) for _ in range(5)])
print(f"{(tries == 0).all(1).sum()} of {len(tries)} clips are now completely silent")

# %% [markdown]
# It took the batch `(clips, samples)` for one spectrogram `(frequencies, time)`. So its "band of
# frequencies" was a run of whole clips, which kept their transcripts.
#
# Augment each waveform by itself, *before* it is padded. These changes leave the transcript true:
#
# - **Noise.** Its strength is stated as a **signal-to-noise ratio** (SNR), in decibels: 10 times the
#   logarithm of the clip's power over the noise's power. At 20 dB the noise has a hundredth of the
#   clip's power, and at 0 dB the same power. So a quiet clip gets quiet noise.
# - **Speed.** Resampling makes a clip up to 10% shorter and higher, or longer and lower.
# - **Gain**, which is loudness. It matters to Whisper, but wav2vec2's extractor normalises it away.
# - **Time masks**, each a small share of the clip's own length.

# %%
from feedlab.recipes.audio_augment import mix_at_snr  # shown  # isort: skip

# %% [markdown]
# How much noise is right? Listen to it, and ask the pretrained model. Noise that costs the model some
# letters gives it something to learn. Noise in which *you* cannot make out the words makes the
# transcript untrue. We count wrong characters, which is a finer measure than the WER.


# %% tags=["error-rate"]
def error_rate_at(decibels):
    guesses = []
    for clip in map(torch.from_numpy, clips):
        noisy = mix_at_snr(clip, torch.randn_like(clip), decibels).numpy()
        inputs = ctc_processor.feature_extractor(noisy, sampling_rate=16_000, return_tensors="pt")
        guesses += letters.batch_decode(wav2vec2(**inputs.to(lab.device)).logits.argmax(-1))
    return jiwer.cer([normalise(text) for text in texts], guesses)


torch.manual_seed(0)
for decibels in (math.inf, 20, 10, 0):
    print(f"SNR {decibels:3} dB: {error_rate_at(decibels):.0%} of the characters are wrong")
listen(mix_at_snr(torch.from_numpy(clips[0]), torch.randn(len(clips[0])), 10), 16_000)

# %% [markdown]
# The recipe `AugmentClip` does all four, with new random values for each clip. Give it to the
# training collator as its `transform`, and not to the validation collator. With `noises`, it uses
# your own recordings of noise, which teach more than a hiss does.
#
# Whisper's input is a spectrogram, so SpecAugment does fit it. But most of that spectrogram is
# padding, where a mask changes nothing. `MaskSpectrograms` takes each clip's length from the
# `attention_mask`, and keeps its masks inside the clip. It is a stage for lesson 07's `OnDevice`.

# %% tags=["time-masks"]
from feedlab.recipes import AugmentClip, MaskSpectrograms, SpeechCollator

augmenting = SpeechCollator(
    WHISPER, language="english", transform=AugmentClip(), return_attention_mask=True
)
mel_batch = augmenting([parts[longest]] * 50)
mels, real = mel_batch["input_features"], mel_batch["attention_mask"].bool()
maskings = {
    "SpecAugment": SpecAugment(2, 40, 0, 0)(mels[:, None])[:, 0],
    "MaskSpectrograms": MaskSpectrograms(time_share=0.15)(mel_batch)["input_features"],
}
for name, masked in maskings.items():
    in_time_masks = (masked != mels).all(1)
    inside = in_time_masks[real].sum() / in_time_masks.sum()
    print(f"{name:17} {inside:.0%} of the masked frames are inside the clip")
plt.figure(figsize=(8, 2)).gca().set(xlabel="frames of 10 ms", ylabel="mel band")
plt.imshow(masked[0, :, : real[0].sum() + 50], origin="lower", aspect="auto", cmap="magma")
plt.show()

# %% [markdown]
# The purple bars are `MaskSpectrograms`' masks. Black is silence: `AugmentClip`'s time masks, and
# then the padding.
#
# ## Going further: training
#
# ### Exercise 3: Whisper's labels by hand
#
# *8 minutes · medium*
#
# `sequences` is a list of lists of token ids. They are not yet padded, and each has its end token.
# Some begin with the token `start`, and in the others it has already been removed.
#
# Return an `int64` tensor with a row for each sequence, without the first `start`. Pad the rows on
# the right with -100, and make the tensor no wider than is needed. Leave the lists unchanged.
#
# <details><summary>Hint 1</summary>
#
# First remove the start token from each list. Only then look for the longest list.
#
# </details>


# %%
def labels_for_whisper(sequences, start):
    ### BEGIN SOLUTION
    rows = [row[1:] if row[0] == start else row for row in sequences]
    width = max(map(len, rows))
    return torch.tensor([row + [-100] * (width - len(row)) for row in rows])
    ### END SOLUTION


# %%
check("17-labels", labels_for_whisper)

# %% [markdown]
# ### With `Trainer`
#
# We train Whisper for two small steps with `Trainer`. By default, `Trainer` drops the columns
# `audio` and `text` before the collator sees them, because the model has no arguments with those
# names. `remove_unused_columns=False` keeps them.
#
# In Whisper's own training, each text began with a space, which gives its first word another token.
# `leading_space=True` adds one, so that a short fine-tune has nothing to unlearn.

# %% tags=["trainer"]
from feedlab.recipes import usable_clips

arguments = TrainingArguments(
    lab.scratch / "whisper",
    max_steps=2,
    per_device_train_batch_size=2,
    remove_unused_columns=False,
    use_cpu=lab.device.type == "cpu",
    dataloader_pin_memory=lab.device.type == "cuda",
    save_strategy="no",
    disable_tqdm=True,
)
collator = SpeechCollator(WHISPER, language="english", leading_space=True)
fitting = usable_clips(usable.take(min(16, len(usable))), collator, skip_unusable=True)
student = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
student.freeze_encoder()
trained = Trainer(student, arguments, data_collator=collator, train_dataset=fitting).train()

# %% [markdown]
# ### Batches by seconds on several ranks
#
# All ranks must make the same number of steps (lesson 08). If each rank filled batches from its own
# share of the clips, the ranks would get different numbers of batches. So every rank makes the
# *same* list of batches, from one seed, and takes its share of that list.
#
# ### Exercise 4: divide the batches among the ranks
#
# *7 minutes · medium*
#
# `batches` is a list of at least one batch, and each batch is a list of clip indices. Return the
# list of batches for this `rank`.
#
# All `ranks` must get the same number of batches. No batch may be lost, and as few as possible may
# be repeated. Do not split a batch, and leave `batches` unchanged.
#
# <details><summary>Hint 1</summary>
#
# Each rank needs `math.ceil(len(batches) / ranks)` batches. Give one batch to each rank in turn.
# When none is left, start again from the first batch.
#
# </details>


# %%
def deal_batches(batches, rank, ranks):
    ### BEGIN SOLUTION
    steps = math.ceil(len(batches) / ranks)
    return [batches[(rank + step * ranks) % len(batches)] for step in range(steps)]
    ### END SOLUTION


# %%
check("17-deal", deal_batches)

# %% [markdown]
# `resumable_loader` deals out a batch sampler's batches like this. It fills the last step by
# cutting a batch in two, so that it need not repeat one.
#
# For a whole fine-tune of either model, run `feedlab recipes FOLDER`, and use `train_speech.py`.
#
# ## What to remember
#
# - Count the `<unk>` tokens in your labels. Normalise the text for the model. For the WER,
#   normalise both the prediction and the transcript.
# - Pad the labels with -100. Find the padding from their lengths or their mask, and never from the
#   pad token's id.
# - Never cut audio without its text. Filter by the durations in the headers.
# - Whisper's labels have an end token, and no start token.
# - Seek to a part of a long recording. Augment each clip before it is padded.
# - Before you train, look at the pretrained model's loss on one batch.
#
# **When this does not hold.**
#
# - Other CTC checkpoints have other vocabularies, many in lower case. For a new language you build
#   your own.
# - Other CTC models make their frames at other rates. The recipe asks the model.
# - For languages with no spaces, use the character error rate, `jiwer.cer`.
# - When batches differ in size, a loss that is a mean over the batch gives more weight to each clip
#   of a small batch.
#
# **Read more:** [Sequence modeling with CTC](https://distill.pub/2017/ctc/), `transformers` on
# [speech recognition](https://huggingface.co/docs/transformers/tasks/asr), and
# [jiwer](https://jitsi.github.io/jiwer/).

# %% [markdown]
# ## Review of lessons 14 to 17
#
# This review takes about 20 minutes. It has one question for each lesson. To answer a question, write
# a few lines of code in the cell below it. You do not need a model.
#
# The next two cells make new data, which is the same for every reader:
#
# - `phrases` holds 150 normalised transcripts. `clip_samples` holds the length of each one's clip, in
#   samples at 16 kHz.
# - `coco_boxes` holds 60 boxes, as a COCO file stores them. Their image, `coco_image`, is black.
# - `shard_urls` holds the URLs of six WebDataset shards, which contain the 150 transcripts. Their
#   server runs on this machine, as in lesson 14.

# %%
import tarfile

import datasets
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DistributedSampler
from torchvision import tv_tensors
from torchvision.transforms import v2

rng = random.Random(0)
words = ["CALL", "ALL", "THREE", "ADDRESS", "PRESS", "ONE", "GOODBYE", "MESSAGE", "HOLD"]
phrases = [" ".join(rng.choices(words, k=rng.randint(3, 8))) for _ in range(150)]
clip_samples = [rng.randrange(6_000, 30_000) for _ in phrases]
coco_image = tv_tensors.Image(torch.zeros(3, 480, 640, dtype=torch.uint8))
coco_boxes = torch.tensor([[rng.randint(10, n) for n in (400, 280, 240, 200)] for _ in range(60)])

# %%
bucket = lab.scratch / "review"
bucket.mkdir(exist_ok=True)
shard_of = random.Random(1).choices(range(6), weights=[6, 1, 5, 4, 3, 2], k=len(phrases))
for shard in range(6):
    with tarfile.open(bucket / f"{shard}.tar", "w") as tar:
        for number, phrase in enumerate(phrases):
            if shard_of[number] == shard:
                member = tarfile.TarInfo(f"{number:03}.txt")
                member.size = len(phrase)
                tar.addfile(member, io.BytesIO(phrase.encode()))
bucket_server = feedlab.serve(bucket, latency=0)
shard_urls = [bucket_server.url(f"{shard}.tar") for shard in range(6)]

# %% [markdown]
# ### Shards and ranks (lesson 14)

# %%
quiz("17-review-shards")

# %% tags=["review", "phrase-stream"]
phrase_stream = datasets.load_dataset("webdataset", data_files=shard_urls, streaming=True)["train"]
for rank in range(2):
    share = split_dataset_by_node(phrase_stream, rank, 2)
    print(f"rank {rank}: {sum(1 for _ in share)} samples")

# %% [markdown]
# ### Resuming (lesson 15)

# %%
quiz("17-review-resume")

# %% tags=["review", "rank-sampler"]
rank_sampler = DistributedSampler(range(150), num_replicas=2, rank=1, seed=7)
index_loader = DataLoader(range(150), batch_size=4, sampler=rank_sampler)
epoch, done = divmod(45, len(index_loader))
rank_sampler.set_epoch(epoch)
print(f"epoch {epoch}, after {done} batches: {list(index_loader)[done].tolist()}")

# %% [markdown]
# ### Boxes after a crop (lesson 16)

# %%
quiz("17-review-boxes")

# %% tags=["review", "typed-boxes"]
typed_boxes = tv_tensors.BoundingBoxes(coco_boxes, format="XYWH", canvas_size=(480, 640))
crop = v2.Compose([v2.CenterCrop(160), v2.SanitizeBoundingBoxes()])
_, remaining = crop(coco_image, {"boxes": typed_boxes, "labels": torch.arange(len(coco_boxes))})
print(f"{len(remaining['boxes'])} of {len(coco_boxes)} boxes remain")

# %% [markdown]
# ### Transcripts that do not fit (lesson 17)

# %%
quiz("17-review-ctc")

# %% tags=["review", "too-short"]
too_short = 0
for phrase, length in zip(phrases, clip_samples):
    blanks = sum(first == second for first, second in pairwise(phrase))
    too_short += (length - 400) // 320 + 1 < len(phrase) + blanks
print(f"{too_short} of {len(phrases)} clips have an infinite loss")

# %% [markdown]
# **Next:** [18 · Can I do it alone?](18_challenge.ipynb)
