"""Clips with transcripts, as batches for Whisper or for a CTC model such as wav2vec2."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from .audio import read_audio, seconds_of
from .labels import as_list
from .log_mel import LogMel
from .ranks import seeded
from .samples import Files, Transform, map_over_ranks, refuse_or_skip, undecoded
from .sources import name_of
from .tables import HEADINGS
from .times import TIMES, check_time_columns, part_of

IGNORED = -100  # the label that a loss skips
MULTILINGUAL_VOCABULARY = 51_865  # Whisper's English-only checkpoints have fewer tokens
SHORTEST_SECONDS = 0.25  # in training, wav2vec2's own time masks need 0.21 s
LONGEST_QUOTED = 200  # characters of a transcript in an error
SPOKEN_MARKS = "'#%&@/()"  # these stand for words, or may hold some, so they are never dropped


def without_punctuation(text: str, keep: Iterable[str] = SPOKEN_MARKS) -> str:
    """The words alone, without notes in square brackets."""
    text = unicodedata.normalize("NFC", re.sub(r"\[.*?\]", " ", text)).replace("’", "'")
    marks = {c for c in text if unicodedata.category(c).startswith("P")} - set(keep)
    return " ".join("".join(" " if c in marks else c for c in text).split())


def text_column(columns: Iterable[str]) -> str:
    """The heading of the transcripts, once the columns are known to make rows of speech."""
    columns = list(columns)
    found = [name for name in columns if str(name).lower() in HEADINGS["text"]]
    if "audio" not in columns or ("text" not in found and len(found) != 1):
        raise ValueError(f'A row needs "audio" and "text". Rename its columns {columns}.')
    check_time_columns(columns)
    return "text" if "text" in found else found[0]


class SpeechCollator:
    """Makes a batch for Whisper or a CTC model from rows with "audio" and "text".

    "audio" is a path, or a value of an undecoded column. A row with "start" and "end", in seconds,
    is that part of its recording. The text may also be called "sentence" or "transcription".

    `normalise` gets each text: by default a CTC model's texts get its letter case, and lose the
    punctuation that it lacks. `transform` gets each mono clip, at the model's rate. Where its
    result would not fit the model, as after a change of speed, the clip is used as it was.
    `leading_space` starts Whisper's texts with a space, as in its pretraining. With `waveforms`,
    Whisper's batches hold `audio`, for the stage `.log_mel` to finish on the device. `options` go
    to the processor, such as `language`.

    Notes in square brackets are dropped for CTC. Digits, #%&@/ and round brackets may stand for
    spoken words, so they are kept, and refused if the vocabulary lacks them. A clip under 0.25 s is
    padded to that, since wav2vec2 cannot train on less.
    """

    def __init__(
        self,
        checkpoint: str,
        normalise: Callable[[str], str] | None = None,
        *,
        transform: Transform | None = None,
        leading_space: bool = False,
        waveforms: bool = False,
        **options: Any,
    ) -> None:
        config = transformers.AutoConfig.from_pretrained(checkpoint)
        self.is_whisper = config.model_type == "whisper"
        if self.is_whisper and config.vocab_size >= MULTILINGUAL_VOCABULARY:
            if not options.get("language"):
                raise ValueError('Give Whisper the `language` of your clips, such as "english".')
            options = {"task": "transcribe", **options}  # or the task's token is left out
        else:
            options.pop("language", None)
        self.processor = transformers.AutoProcessor.from_pretrained(checkpoint, **options)
        self.extractor, self.tokenizer = self.processor.feature_extractor, self.processor.tokenizer
        self.checkpoint, self.config, self.rate = checkpoint, config, self.extractor.sampling_rate
        self.normalise, self.transform = normalise or self.spelt_for_the_model, transform
        self.leading_space, self.waveforms = leading_space, waveforms
        self.log_mel = LogMel(self.extractor) if waveforms or LogMel.suits(self.extractor) else None
        self.prompt = {key: options[key] for key in ("language", "task") if key in options}

    def spelt_for_the_model(self, text: str) -> str:
        if self.is_whisper:
            return " " * self.leading_space + text.strip()
        vocabulary = self.tokenizer.get_vocab()
        text = without_punctuation(text, {*SPOKEN_MARKS, *vocabulary})
        letters = "".join(token for token in vocabulary if len(token) == 1)
        return text.upper() if letters.isupper() else text.lower() if letters.islower() else text

    def tokens_of(self, text: str) -> list[int]:
        tokens = self.tokenizer(self.normalise(text)).input_ids
        if self.is_whisper and tokens[0] == self.config.decoder_start_token_id:
            return tokens[1:]  # the model puts the start token in front by itself
        return tokens

    def problem(self, samples: int, tokens: list[int]) -> str | None:
        """Why the model cannot learn these tokens from a clip of so many samples, if it cannot."""
        if self.is_whisper:
            if samples > self.extractor.n_samples or len(tokens) > self.config.max_target_positions:
                return "it is too long for Whisper. Filter it out, or split it"
        elif self.tokenizer.unk_token_id in tokens:
            return "it has characters that are not in the vocabulary. Write them in its letters"
        elif self.frames_of(samples) < len(tokens) + sum(a == b for a, b in pairwise(tokens)):
            return "its clip is too short for it. Filter it out"
        return None

    def frames_of(self, samples: int) -> int:
        """How many predictions a CTC model makes for a clip."""
        if self.extractor.feature_size > 1:  # the model gets a spectrogram, and not the samples
            silence = np.zeros(max(samples, self.rate // 10), np.float32)
            samples = self.extractor(silence, sampling_rate=self.rate).attention_mask.sum()
        return int(_weightless(self.checkpoint)._get_feat_extract_output_lengths(samples))

    def read(self, row: Mapping[str, Any]) -> tuple[np.ndarray, list[int]]:
        text = row[text_column(row)]
        source = part_of(row["audio"], row.get("start"), row.get("end"))
        if not isinstance(text, str):
            raise ValueError(f"Cannot train on {name_of(source)}: it has no text. Filter it out.")
        clip, tokens = read_audio(source, self.rate), self.tokens_of(text)
        changed = self.transform(clip) if self.transform else clip
        if self.problem(len(changed), tokens):
            if problem := self.problem(len(clip), tokens):
                said = _brief(self.normalise(text))
                raise ValueError(f"Cannot train on {name_of(source)}, {said!r}: {problem}.")
            changed = clip
        missing = max(0, round(SHORTEST_SECONDS * self.rate) - len(changed))
        return np.pad(changed.numpy(), (0, missing)), tokens

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        clips, tokens = zip(*map(self.read, rows), strict=True)
        with_mask = self.extractor.return_attention_mask
        if self.log_mel:
            inputs = self.log_mel.of_clips(clips, with_mask=with_mask, waveforms=self.waveforms)
        else:
            padding = "max_length" if self.is_whisper else "longest"
            options = {
                "padding": padding,
                "return_attention_mask": with_mask,
                "return_tensors": "pt",
            }
            inputs = self.extractor([*clips], sampling_rate=self.rate, **options)
        labels = [torch.tensor(row or [IGNORED]) for row in tokens]  # silence has no tokens
        return {**inputs, "labels": pad_sequence(labels, batch_first=True, padding_value=IGNORED)}

    def texts_of(self, labels: torch.Tensor) -> list[str]:
        """The transcripts that a batch's labels spell."""
        rows = [[token for token in row if token != IGNORED] for row in labels.tolist()]
        if self.is_whisper:
            return self._whispers_texts(rows)
        return self.tokenizer.batch_decode(rows, group_tokens=False)  # or HELLO would read HELO

    def transcribe(self, model: Any, batch: Mapping[str, torch.Tensor]) -> list[str]:
        """What the model hears in a batch's clips."""
        inputs = {name: values for name, values in batch.items() if name != "labels"}
        if self.is_whisper:
            inputs.setdefault("attention_mask", torch.ones_like(inputs["input_features"][:, 0]))
            return self._whispers_texts(model.generate(**inputs, **self.prompt))
        best = model(**inputs).logits.argmax(-1).tolist()
        if "attention_mask" in inputs:  # such a model was never trained on the padding's frames
            frames = model._get_feat_extract_output_lengths(inputs["attention_mask"].sum(-1))
            best = [row[:count] for row, count in zip(best, frames.tolist(), strict=True)]
        return self.tokenizer.batch_decode(best)

    def _whispers_texts(self, tokens: Any) -> list[str]:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [text.strip() for text in self.tokenizer.batch_decode(tokens, **options)]


def _brief(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTED else f"{text[:LONGEST_QUOTED]}…"


@cache
def _weightless(checkpoint: str) -> Any:
    """The model with no weights: only it knows how many frames its layers leave."""
    with torch.device("meta"), seeded():  # making it must not move the random generators
        config = transformers.AutoConfig.from_pretrained(checkpoint)
        return transformers.AutoModelForCTC.from_config(config)


def word_errors(transcripts: Sequence[str], heard: Sequence[str]) -> tuple[int, int]:
    """The errors, and the words spoken, ignoring case and punctuation. Their ratio is the WER."""
    import jiwer

    def plain(texts: Sequence[str]) -> list[str]:
        return [without_punctuation(text, "'").casefold() for text in as_list(texts)]

    counts = jiwer.process_words(plain(transcripts), plain(heard))
    missed = counts.substitutions + counts.deletions
    return missed + counts.insertions, missed + counts.hits


def usable_clips(table: Any, collator: SpeechCollator, *, skip_unusable: bool = False) -> Any:
    """The table with a column of `seconds`, once every row is known to suit the collator's model.

    Rows that do not suit it are named in an error. With `skip_unusable` they are named and left
    out. On several ranks, all must call this.
    """
    if hasattr(table, "iloc"):
        from datasets import Dataset

        table = Dataset.from_pandas(table.astype({"audio": str}), preserve_index=False)
    table = undecoded(table, "audio")
    heading, files, problems = text_column(table.column_names), Files(table, "audio"), {}
    texts, lengths = table[heading][:], map_over_ranks(files, seconds_of)
    if "start" not in table.features:
        _check_one_text_for_each_file(table["audio"], texts)
    for row, (seconds, text) in enumerate(zip(lengths, texts, strict=True)):
        if isinstance(seconds, Exception):
            problems[row] = str(seconds)
        elif not isinstance(text, str):
            problems[row] = f"{files.name_of(row)}: it has no text."
        elif problem := collator.problem(round(seconds * collator.rate), collator.tokens_of(text)):
            problems[row] = f"{files.name_of(row)}, {_brief(text)!r}: {problem}."
    title = f"{len(problems):,} of {len(table):,} clips are unusable"
    refuse_or_skip(title, [*problems.values()], skip_unusable, has_rest=len(problems) < len(table))
    timed = table.select_columns(["audio", heading, *(t for t in TIMES if t in table.features)])
    timed = timed if heading == "text" else timed.rename_column(heading, "text")
    seconds = [0.0 if row in problems else length for row, length in enumerate(lengths)]
    kept = [row for row in range(len(table)) if row not in problems]
    return timed.add_column("seconds", seconds).select(kept, keep_in_memory=True)


def _check_one_text_for_each_file(recordings: Iterable[Any], texts: list[Any]) -> None:
    """Rows that share a recording are its parts, and need their times."""
    first: dict[str, Any] = {}
    for audio, text in zip(recordings, texts, strict=True):
        is_a_path = not isinstance(audio, Mapping) or (audio.get("path") and not audio.get("bytes"))
        if is_a_path and first.setdefault(name := name_of(audio), text) != text:
            raise ValueError(
                f"{name} has several texts, such as {first[name]!r} and {text!r}. If they are its "
                'parts, add the columns "start" and "end", in seconds. If not, keep one row.'
            )
