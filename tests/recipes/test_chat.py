"""Lesson 21's recipes: images with text, batches by tokens, and aspect-ratio buckets."""

import json
import pickle
from functools import cache
from itertools import groupby, islice

import datasets
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile
from transformers import AutoModelForImageTextToText, AutoProcessor

import feedlab
import tiny_chat
from feedlab import recipes
from pretend_ranks import as_rank
from sample_files import saved

SMOL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PHOTO = Image.open(min(feedlab.sample_path("sky").glob("train/nebula/*"))).convert("RGB")
WIDE, TALL, SQUARE = (
    saved(PHOTO.resize(size), "JPEG") for size in [(200, 90), (80, 150), (99, 99)]
)


@cache
def smol(longest_edge=1024, tile=512):
    feedlab.fetch(SMOL)
    return AutoProcessor.from_pretrained(
        SMOL, size={"longest_edge": longest_edge}, max_image_size={"longest_edge": tile}
    )


FAMILIES = {
    "SmolVLM": smol,
    "Qwen2-VL": tiny_chat.qwen,
    "LLaVA": tiny_chat.llava,
    "LLaVA, with no start in its template": lambda: tiny_chat.llava(""),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def turns(*contents):
    return [
        {"role": ["user", "assistant"][n % 2], "content": one} for n, one in enumerate(contents)
    ]


IMAGE = {"type": "image", "text": None}
ROWS = [
    ({"image": WIDE, "caption": "A nebula, größer als 星."}, ["A nebula, größer als 星."]),
    ({"messages": turns("Say yes.\nAssistant: yes", "yes")}, ["yes"]),
    ({"images": [TALL, SQUARE], "messages": turns([IMAGE, {"type": "text", "text": "How many?"}], "Two.", "<image>\nAnd here?", "None\nat all.", "Sure?", "Two.")}, ["Two.", "None\nat all.", "Two."]),
    ({"image": SQUARE, "conversations": [{"from": "human", "value": "What?\n<image>"}, {"from": "gpt", "value": "Gas."}]}, ["Gas."]),
    ({"messages": turns([{"type": "image", "image": TALL}], "Tall.")}, ["Tall."]),
]  # fmt: skip
JUST_ROWS = [row for row, _ in ROWS]


def counted_texts(processor, labels):
    runs = (
        list(run) for counts, run in groupby(labels.tolist(), lambda one: one != -100) if counts
    )
    return [processor.decode(run).lstrip(" ") for run in runs]


@each_family
def test_the_labels_are_exactly_the_answers_and_their_ends(family):
    processor = FAMILIES[family]()
    collate, tokenizer = recipes.ChatCollator(processor), processor.tokenizer
    batch = collate(JUST_ROWS)
    for (row, answers), ids, labels, mask in zip(
        ROWS, *(batch[n] for n in ("input_ids", "labels", "attention_mask")), strict=True
    ):
        assert counted_texts(processor, labels) == [
            answer + tokenizer.eos_token for answer in answers
        ]
        assert (labels == ids)[labels != -100].all()
        assert mask[0] == 1
        assert collate.count_tokens(row) == mask.sum()
        assert not tokenizer.bos_token or ids.tolist().count(tokenizer.bos_token_id) == 1


@each_family
def test_generation_gets_the_very_tokens_that_came_before_the_last_answer(family):
    processor = FAMILIES[family]()
    trained = recipes.ChatCollator(processor)(JUST_ROWS)
    prompts = recipes.ChatCollator(processor, training=False)(JUST_ROWS)
    assert prompts["attention_mask"][:, -1].all()
    assert "labels" not in prompts
    for row, (ids, mask) in enumerate(
        zip(prompts["input_ids"], prompts["attention_mask"].bool(), strict=True)
    ):
        length = int(mask.sum())
        assert trained["input_ids"][row, :length].equal(ids[mask])
        assert (trained["labels"][row, length - 1 : length + 1] != -100).tolist() == [False, True]


@each_family
@pytest.mark.parametrize("rows", [JUST_ROWS, JUST_ROWS[1:2]], ids=["mixed", "no image"])
def test_bytes_become_the_same_floats_and_are_a_quarter_of_the_size_or_less(family, rows):
    processor = FAMILIES[family]()
    wanted = recipes.ChatCollator(processor)(rows)
    collate = pickle.loads(pickle.dumps(recipes.ChatCollator(processor, floats=False)))
    finished = collate.finish(small := collate(rows))
    wanted.pop("pixel_attention_mask", None)
    torch.testing.assert_close(finished, wanted, atol=1e-5, rtol=0)
    assert len(rows) == 1 or 4 * small["pixels"].nbytes <= wanted["pixel_values"].nbytes
    on_meta = recipes.OnDevice([small], "meta", collate.finish)
    assert all(column.is_meta for column in next(iter(on_meta)).values())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"caption": "word " * 300}, "max_tokens is 200"),
        ({"caption": "  "}, "Filter such rows out"),
        ({"caption": ["A dog.", "A pup."]}, "several texts"),
        ({"caption": "['A dog.']"}, "several texts"),
        ({"messages": "Hello."}, "a list of dicts"),
        ({"messages": turns([{"type": "image_url"}], "No.")}, "type 'image_url'"),
        ({"caption": None}, "text is None"),
        ({"label": 3}, "no answer"),
        ({"caption": "Stop </s> here"}, "special token '</s>'"),
        ({"messages": turns("<image> or <image>?", "No.")}, r"2 place\(s\) for 1 image"),
        ({"messages": [{"role": "robot", "content": "Hello."}]}, "role 'robot'"),
    ],
)
def test_a_row_that_does_not_fit_is_refused_by_name(row, cause):
    row = {"image": {"bytes": WIDE, "path": "wide.jpg"}, **row}
    with pytest.raises(ValueError, match=rf"wide\.jpg.*{cause}"):
        recipes.ChatCollator(tiny_chat.llava(), 200)([row])
    with pytest.raises(ValueError, match=rf"Row 1: .*wide\.jpg.*{cause}"):
        recipes.chat_loader([JUST_ROWS[0], row], tiny_chat.llava(), 200)


@pytest.mark.parametrize(
    ("row", "question", "answer"),
    [
        (
            {"Image": WIDE, "Question": "How many?", "Answer": 2, "caption": "Dogs."},
            "How many?",
            "2",
        ),
        ({"image": WIDE, "prompt": "Who?", "completion": "Ann."}, "Who?", "Ann."),
        ({"image": [WIDE], "question": None, "caption": "Dogs."}, "Describe this image.", "Dogs."),
        ({"image": WIDE, "messages": json.dumps(turns("Who?", "Ann."))}, "Who?", "Ann."),
    ],
)
def test_a_row_is_read_in_the_forms_that_tables_have(row, question, answer):
    text = recipes.ChatCollator(tiny_chat.llava()).render(row).text
    assert text == f"<s>user\n<image>{question}</s>\nassistant\n{answer}</s>\n"


def test_an_image_is_never_dropped_or_put_in_another_place():
    collate = recipes.ChatCollator(tiny_chat.llava())
    with pytest.raises(ValueError, match="under 'file_name'"):
        collate([{"file_name": "a.JPG", "question": "What?", "answer": "Dogs."}])
    with pytest.raises(ValueError, match="no 'image'"):
        collate([{"picture": WIDE, "caption": "Dogs."}])
    parts = [{"type": "image", "index": 1}, {"type": "image", "index": 0}]
    assert collate.render({"images": [WIDE, TALL], "messages": turns(parts, "No.")}).images == [
        TALL,
        WIDE,
    ]


def test_a_template_that_never_ends_an_answer_is_refused():
    with pytest.raises(ValueError, match="would not learn to stop"):
        recipes.ChatCollator(tiny_chat.llava(end=" "))(JUST_ROWS[:1])


def test_tokens_are_counted_with_no_decoding_and_as_the_image_is_upright(monkeypatch):
    tags = Image.Exif()
    tags[0x0112] = 6
    rows = [
        {"image": saved(PHOTO.resize(size), "JPEG", exif=tags), "text": "x"}
        for size in [(300, 100), (100, 300), (640, 480), (333, 332)]
    ]
    collate = recipes.ChatCollator(smol(1536))
    wanted = collate(rows)["attention_mask"].sum(1).tolist()
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert [*map(collate.count_tokens, rows)] == wanted


def captioned(count):
    return [
        {"image": [WIDE, TALL, SQUARE][n % 3], "caption": f"{n}" + " more" * (n % 5)}
        for n in range(count)
    ]


def numbers_in(batches, processor):
    texts = (counted_texts(processor, labels)[0] for batch in batches for labels in batch["labels"])
    return [int(text.split("<")[0].split()[0]) for text in texts]


@pytest.mark.parametrize("form", ["list", "pandas", "datasets", "datasets, several images"])
def test_the_loader_keeps_its_budget_and_resumes_with_the_rest(form):
    rows, processor = captioned(20), tiny_chat.qwen()
    if form == "datasets, several images":
        rows = [{"images": [row["image"]], "caption": row["caption"]} for row in rows]
        rows = datasets.Dataset.from_list(rows).cast_column(
            "images", datasets.List(datasets.Image())
        )
    elif form == "datasets":
        rows = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    rows = pd.DataFrame(rows) if form == "pandas" else rows
    stopped, resumed = (recipes.chat_loader(rows, processor, 200) for _ in range(2))
    batches = list(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    batches += resumed
    assert sorted(numbers_in(batches, processor)) == list(range(20))
    assert max(batch["input_ids"].numel() for batch in batches) <= 200
    assert all(batch["pixel_values"].dtype == torch.float32 for batch in batches)


@pytest.mark.slow
def test_spawned_workers_make_the_same_batches():
    spawned = {"num_workers": 1, "multiprocessing_context": "spawn"}
    here, there = (
        list(recipes.chat_loader(captioned(4), smol(512), 200, **o)) for o in ({}, spawned)
    )
    torch.testing.assert_close(here, there)


@given(
    st.lists(st.sampled_from("abc"), min_size=6, max_size=40), st.integers(1, 6), st.integers(1, 3)
)
def test_ranks_get_equal_steps_of_one_bucket_each_and_lose_nothing(buckets, size, ranks):
    shares = []
    for rank in range(ranks):
        with as_rank(rank, ranks):
            sampler = recipes.BatchesByBucket(buckets, size)
            shares.append(
                [
                    b.tolist()
                    for b in recipes.resumable_loader(range(len(buckets)), batch_sampler=sampler)
                ]
            )
    batches = [batch for share in shares for batch in share]
    assert len({*map(len, shares)}) == 1
    assert all(
        len({buckets[row] for row in batch}) == 1 and len(batch) <= size for batch in batches
    )
    assert {row for batch in batches for row in batch} == set(range(len(buckets)))
    assert sum(map(len, batches)) < len(buckets) + ranks


def test_bucketed_images_keep_their_captions_and_nearly_their_shapes():
    shapes = recipes.bucket_shapes(64, 8)
    assert all(
        h % 8 == w % 8 == 0 and 0.8 * 64**2 < h * w <= 64**2 and (w, h) in shapes for h, w in shapes
    )
    table = datasets.Dataset.from_list(captioned(9)).cast_column("image", datasets.Image())
    images = recipes.BucketedImages(table, shapes=shapes)
    batches = list(
        recipes.resumable_loader(images, batch_sampler=recipes.BatchesByBucket(images.buckets, 4))
    )
    by_kind = {int(batch["text"][0][0]) % 3: tuple(batch["pixels"].shape) for batch in batches}
    assert by_kind == {0: (3, 3, 48, 80), 1: (3, 3, 80, 48), 2: (3, 3, 64, 64)}


def by_hand(processor, change):
    def collate(rows):
        batch = recipes.ChatCollator(processor)(rows)
        return {**batch, "labels": change(batch)}

    return torch.utils.data.DataLoader([*captioned(7), JUST_ROWS[1]], 4, collate_fn=collate)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda batch: batch["labels"], []),
        (
            lambda batch: batch["labels"].masked_fill(
                torch.arange(len(batch["labels"]))[:, None] == 0, -100
            ),
            ["labels-ignored"],
        ),
        (
            lambda batch: batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100),
            ["labels-unmasked"],
        ),
        (
            lambda batch: batch["input_ids"].masked_fill(
                batch["input_ids"] == smol().image_token_id, -100
            ),
            ["labels-unmasked"],
        ),
    ],
)
def test_diagnose_knows_such_a_batch(change, codes):
    processor = smol(64, tile=64)
    found = feedlab.diagnose(by_hand(processor, change), seconds=600)
    assert [fault.code for fault in found.faults] == codes, found
    assert not found.advice, found


@pytest.mark.slow
def test_diagnose_advises_against_tiles_that_are_mostly_enlargement():
    processor = smol(384, tile=128)
    found = feedlab.diagnose(by_hand(processor, lambda batch: batch["labels"]), seconds=600)
    assert ([one.code for one in found.advice], found.faults) == (["enlarged-tiles"], []), found


@pytest.mark.slow
def test_diagnose_examines_the_loader_wherever_its_first_pass_ends(monkeypatch):
    loader = recipes.chat_loader(captioned(6), smol(64, tile=64), 200)
    monkeypatch.setattr("feedlab.diagnosis.examination.MOST_BATCHES", len(loader))
    found = feedlab.diagnose(loader, training=True, seconds=600)
    assert not found.faults + found.advice + found.incomplete, found


@pytest.mark.heavy
def test_a_few_steps_on_its_batches_lower_the_loss_on_held_out_answers():
    torch.manual_seed(0)
    feedlab.fetch(SMOL, whole=True)
    model = AutoModelForImageTextToText.from_pretrained(SMOL, dtype=torch.float32)
    model.model.vision_model.requires_grad_(False)
    rows = [
        {
            "image": row["image"],
            "question": "Count the garments.",
            "answer": f"I count {len(row['objects']['bbox'])} in all.",
        }
        for row in feedlab.load("scenes")["train"].take(12)
    ]
    held_out = recipes.ChatCollator(smol(512))(rows[8:])
    with torch.no_grad():
        before = model(**held_out).loss
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], 1e-4)
    for batch in recipes.chat_loader(rows[:8], smol(512), 200):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        after = model(**held_out).loss
    print(f"The loss on held-out answers went from {before:.2f} to {after:.2f}.")
    assert after < before / 2
