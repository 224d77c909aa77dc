"""Batches of images with text, for a vision-language model, in which only the answers count."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from PIL import Image

from .batch_samplers import BatchesByTokens
from .buckets import Shape, image_shape
from .conversations import Unfit, conversation_of, name_of_row
from .device import OnDevice
from .images import read_image
from .loader import resumable_loader
from .samples import MOST_NAMED, undecoded
from .tiles import FinishTiles, as_bytes

IGNORED = -100


class Rendered(NamedTuple):
    """A row through the chat template. In `ids`, each image is still one token."""

    text: str
    images: list[Any]
    ids: list[int]
    answers: list[range]  # positions in `ids`, each up to and with the token that ends it


class ChatCollator:
    """From rows to a batch that `model(**batch)` takes. Tiles are as the processor is set to make.

    A row has "messages" or a caption, with an "image", several "images" or none. One of over
    `max_tokens` is refused, and never cut. With `training=False` the batch is for `generate`: a
    last answer is left out, and the padding is on the left. With `floats=False` the batch has
    uint8 `pixels`, and `.finish` is the stage that makes it ready. `reading` is for the decoder.
    """

    def __init__(
        self,
        processor: Any,
        max_tokens: int | None = None,
        *,
        question: str = "Describe this image.",
        training: bool = True,
        floats: bool = True,
        **reading: Any,
    ) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        self.max_tokens = max_tokens or self.tokenizer.model_max_length
        self.question, self.training, self.reading = question, training, reading
        self.finish = None if floats else FinishTiles(processor)
        added = self.tokenizer.added_tokens_decoder
        self.special = {number: token.content for number, token in added.items() if token.special}
        self.tokens_by_layout: dict[Any, int] = {}

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        rendered = [self.render(row) for row in rows]
        images = [[read_image(file, **self.reading) for file in one.images] for one in rendered]
        batch = self.processor(
            text=[one.text for one in rendered],
            images=images if any(images) else None,
            add_special_tokens=self._lacks_start(rendered[0].text),
            padding=True,
            padding_side="right" if self.training else "left",
            return_tensors="pt",
            **({"do_rescale": False, "do_normalize": False} if self.finish else {}),
        )
        labels = torch.full_like(batch["input_ids"], IGNORED)
        for number, (row, one) in enumerate(zip(rows, rendered, strict=True)):
            ids = batch["input_ids"][number, batch["attention_mask"][number].bool()]
            with _naming(row):
                self._check_length(len(ids))
                for answer in _places_of_answers(one, ids):
                    labels[number, answer] = ids[answer]
        columns = as_bytes(batch) if self.finish else dict(batch)
        return {**columns, "labels": labels} if self.training else columns

    def count_tokens(self, row: Mapping[str, Any]) -> int:
        """The length that this row will have. Only its images' headers are read."""
        rendered = self.render(row)
        count = len(rendered.ids) + sum(self._added_by(image_shape(f)) for f in rendered.images)
        with _naming(row):
            self._check_length(count)
        return count

    def render(self, row: Mapping[str, Any]) -> Rendered:
        with _naming(row):
            messages, images = conversation_of(row, self.question, answered=self.training)
            for text in (part.get("text", "") for one in messages for part in one["content"]):
                if token := next((one for one in self.special.values() if one in text), None):
                    raise Unfit(f"Its text has the special token {token!r}. Remove that.")
            text = self._template(messages, add_generation_prompt=not self.training)
            encoded = self.tokenizer(
                text,
                add_special_tokens=self._lacks_start(text),
                return_offsets_mapping=True,
                verbose=False,
            )
            turns = [
                n for n, one in enumerate(messages) if one["role"] == "assistant" and self.training
            ]
            answers = [self._answer(messages[: turn + 1], text, encoded) for turn in turns]
        return Rendered(text, images, encoded["input_ids"], answers)

    def _template(self, messages: list[Any], **options: bool) -> str:
        return self.processor.apply_chat_template(messages, tokenize=False, **options)

    def _lacks_start(self, text: str) -> bool:
        """If the template has written the first token, the tokenizer must not add it again."""
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def _answer(self, messages: list[Any], text: str, encoded: Any) -> range:
        """The tokens of the last message: what follows the prompt that generation would get."""
        prompt = self._template(messages[:-1], add_generation_prompt=True)
        answered = self._template(messages)
        if not (answered.startswith(prompt) and text.startswith(answered)):
            raise Unfit(
                "The chat template rewrites earlier turns. Give each answer a row of its own."
            )
        spans = enumerate(encoded["offset_mapping"])
        inside = [n for n, (start, end) in spans if end > len(prompt) and start < len(answered)]
        if not (ends := [n for n in inside if encoded["input_ids"][n] in self.special]):
            raise Unfit(
                "The chat template ends no answer with a special token, so the model would not "
                "learn to stop. Add the tokenizer's `eos_token` to `processor.chat_template`."
            )
        return range(inside[0], ends[-1] + 1)

    def _added_by(self, shape: Shape) -> int:
        """The tokens that such an image adds. The processor runs once for each layout of tiles."""
        layout: Any = shape
        if estimate := getattr(
            self.processor, "_get_num_multimodal_tokens", None
        ):  # without markers
            layout = estimate(image_sizes=[shape])["num_image_tokens"][0], shape[0] > shape[1]
        if layout not in self.tokens_by_layout:
            text = self._template([{"role": "user", "content": [{"type": "image"}]}])
            expanded = self.processor(text=[text], images=[[Image.new("RGB", shape[::-1])]])
            self.tokens_by_layout[layout] = len(expanded["input_ids"][0]) - len(
                self.tokenizer.encode(text)
            )
        return self.tokens_by_layout[layout]

    def _check_length(self, count: int) -> None:
        if count > self.max_tokens:
            raise Unfit(
                f"It has {count:,} tokens, and max_tokens is {self.max_tokens:,}. Set the "
                "processor to make fewer tiles, shorten its text, or filter it out."
            )


def _places_of_answers(rendered: Rendered, expanded: torch.Tensor) -> Iterator[slice]:
    """Images push the answers along, but the third end of a turn is still the third."""
    for answer in rendered.answers:
        wanted = rendered.ids[answer.start : answer.stop]
        earlier = rendered.ids[: answer.stop - 1].count(wanted[-1])
        stop = int((expanded == wanted[-1]).nonzero()[earlier]) + 1
        if expanded[stop - len(wanted) : stop].tolist() != wanted:
            raise Unfit("The processor changes the tokens of an answer, so it cannot be marked.")
        yield slice(stop - len(wanted), stop)


@contextmanager
def _naming(row: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except Unfit as cause:
        raise ValueError(f"Cannot use {name_of_row(row)}. {cause}") from None


def chat_loader(
    rows: Any,
    processor: Any,
    tokens: int,
    device: torch.device | str = "cpu",
    seed: int = 0,
    *,
    collator: Mapping[str, Any] | None = None,
    **options: Any,
) -> OnDevice:
    """Training batches on `device`, of at most `tokens` with their padding. They shard and resume.

    Workers send uint8. Every row is checked first. `collator` has arguments of `ChatCollator`,
    and `options` go to `resumable_loader`.
    """
    collate = ChatCollator(processor, **{"max_tokens": tokens, "floats": False, **(collator or {})})
    rows = rows.to_dict("records") if hasattr(rows, "iloc") else _undecoded(rows)
    counts, problems = [], []
    for number in range(len(rows)):
        try:
            counts.append(collate.count_tokens(rows[number]))
        except ValueError as problem:
            problems.append(f"Row {number}: {problem}")
    if problems:
        raise ValueError(
            "\n".join([f"{len(problems):,} row(s) do not fit.", *problems[:MOST_NAMED]])
        )
    batches = BatchesByTokens(counts, tokens, seed)
    loader = resumable_loader(rows, seed=seed, batch_sampler=batches, collate_fn=collate, **options)
    return OnDevice(loader, device, collate.finish or ())


def _undecoded(rows: Any) -> Any:
    """A `datasets` table's images as files. It would decode each to tell its size."""
    for column in {"image", "images"} & set(getattr(rows, "column_names", ())):
        rows = undecoded(rows, column)
        inner: Any = getattr(rows.features[column], "feature", None)
        if getattr(inner, "decode", False):
            rows = rows.cast_column(column, type(rows.features[column])(type(inner)(decode=False)))
    return rows
