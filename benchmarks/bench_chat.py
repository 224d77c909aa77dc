"""A batch for SmolVLM: what the collator changes, apart from what fewer tiles change."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import AutoProcessor

import feedlab
from feedlab import recipes
from harness import Report, drain, race

SMOL, ROWS, BATCH = "HuggingFaceTB/SmolVLM-256M-Instruct", 24, 4


def as_usual(processor: Any, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """The processor on the whole batch, with padding and image tokens hidden from the loss."""
    texts, images = [], []
    for row in rows:
        files = [row["image"]] if "image" in row else []
        asked = [{"type": "image"}] * len(files) + [{"type": "text", "text": row["question"]}]
        messages = [
            {"role": "user", "content": asked},
            {"role": "assistant", "content": row["answer"]},
        ]
        texts.append(processor.apply_chat_template(messages))
        images.append([*map(recipes.read_image, files)])
    batch = processor(
        text=texts, images=images if any(images) else None, padding=True, return_tensors="pt"
    )
    ids = batch["input_ids"]
    counts = batch["attention_mask"].bool() & (ids != processor.image_token_id)
    return {**batch, "labels": ids.where(counts, -100)}


def rows_of_scenes() -> list[dict[str, Any]]:
    """One row in four has no image."""
    files = sorted(feedlab.sample_path("scenes").glob("train/*.jpg"))[:ROWS]
    about = {"question": "How many garments are there?", "answer": "There are a few."}
    return [{**about, "image": file} if number % 4 else about for number, file in enumerate(files)]


def measure(scratch: Path) -> Report:
    feedlab.fetch(SMOL)
    rows, worker = rows_of_scenes(), {"num_workers": 1, "persistent_workers": True}
    loaders, found = dict[str, Any](), {}
    for edge in (2048, 512):
        processor = AutoProcessor.from_pretrained(SMOL, size={"longest_edge": edge})
        collate = recipes.ChatCollator(processor, floats=False)
        lengths = [*map(collate.count_tokens, rows)]
        same_batches = DataLoader(rows, BATCH, collate_fn=collate, **worker)
        loaders |= {
            f"{edge}: the processor": DataLoader(
                rows, BATCH, collate_fn=partial(as_usual, processor), **worker
            ),
            f"{edge}: ChatCollator, as bytes": recipes.OnDevice(
                same_batches, "cpu", collate.finish or ()
            ),
            f"{edge}: chat_loader": recipes.chat_loader(
                rows, processor, BATCH * max(lengths), **worker
            ),
        }
    for name, loader in loaders.items():
        sent = [
            (b["attention_mask"].clone(), sum(c.nbytes for c in b.values()))
            for b in getattr(loader, "loader", loader)
        ]
        masks = torch.cat([mask.flatten() for mask, _ in sent])
        found[name] = {
            "tokens a row": round(int(masks.sum()) / ROWS),
            "MB sent for four rows": round(sum(size for _, size in sent) / 1e6 * BATCH / ROWS, 1),
            "padding": f"{1 - masks.float().mean():.0%}",
        }
        print(name, found[name])
    epochs = {name: partial(drain, loader) for name, loader in loaders.items()}
    return {"batches": found, **race(f"{ROWS} rows, through one worker", epochs, 3)}
