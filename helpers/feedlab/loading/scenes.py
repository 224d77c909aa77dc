"""Simulated scenes for detection: garments pasted on the night sky, with exact boxes and masks."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from datasets import Dataset
from PIL import Image, ImageFilter, ImageOps
from pycocotools import mask as coco_masks

from feedlab.base.paths import course_dir

COUNT = 60
SHAPES = [(480, 320), (320, 440), (400, 400), (520, 280)]
OBJECTS = [4, 3, 0, 6, 1, 2, 5]  # in each scene, in turn
SIDES = (60, 130)  # pixels: the least and the most for a garment's square
TRIES = 50  # for a place where a garment covers no other, so that every mask is whole
FIRST_ID = 101  # as in real COCO files, ids are not positions
CLOTH = 24  # levels: anything darker is the garment's background


def write(folder: Path) -> None:
    """`train/` for `datasets`, and `annotations.json` in COCO's format."""
    data, rng = course_dir() / "data", np.random.default_rng(0)
    with (data / "fashion/data/test-00000-of-00001.parquet").open("rb") as file:
        garments = Dataset(pq.read_table(file))
    skies = sorted(data.glob("sky/train/*/*.jpg"))
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    (folder / "train").mkdir(parents=True)
    with (folder / "train/metadata.jsonl").open("w", encoding="utf-8") as table:
        for number in range(COUNT):
            sky, name = skies[rng.integers(len(skies))], f"{number:04}.jpg"
            with Image.open(sky) as photograph:
                scene = ImageOps.fit(photograph.convert("RGB"), SHAPES[number % len(SHAPES)])
            chosen = garments.select(rng.choice(len(garments), OBJECTS[number % len(OBJECTS)]))
            objects = _paste(chosen, scene, rng)
            scene.save(folder / "train" / name, quality=90)
            size = {"width": scene.width, "height": scene.height}
            about = {"id": FIRST_ID + number, "file_name": f"train/{name}", "background": sky.name}
            images.append(about | size)
            for found in objects:
                annotations.append({"id": len(annotations) + 1, "image_id": about["id"], **found})
            columns = {key: [found[key] for found in objects] for key in ("bbox", "category_id")}
            print(json.dumps({"file_name": name, "objects": columns}), file=table)
    names = garments.features["label"].names
    coco = {
        "info": {"description": "Simulated scenes, not photographs of real objects."},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": label + 1, "name": name} for label, name in enumerate(names)],
    }
    (folder / "annotations.json").write_text(json.dumps(coco), encoding="utf-8")


def _paste(garments: Dataset, scene: Image.Image, rng: np.random.Generator) -> list[dict[str, Any]]:
    taken, objects = np.zeros(scene.size[::-1], bool), []
    for garment in garments:
        for _ in range(TRIES):
            side = int(rng.integers(*SIDES))
            left, top = (int(rng.integers(extent - side)) for extent in scene.size)
            square = np.s_[top : top + side, left : left + side]
            if not taken[square].any():
                break
        else:
            continue
        grey = garment["image"].resize((side, side), Image.Resampling.BICUBIC)
        cloth = np.array(grey.filter(ImageFilter.BoxBlur(2))) > CLOTH
        tint = tuple(rng.integers(150, 256, 3).tolist())
        scene.paste(ImageOps.colorize(grey, "#333", tint), (left, top), Image.fromarray(cloth))
        mask = np.zeros(taken.shape, np.uint8, order="F")
        mask[square], taken[square] = cloth, True
        runs = coco_masks.encode(mask)
        objects.append(
            {
                "category_id": garment["label"] + 1,
                "bbox": coco_masks.toBbox(runs).tolist(),
                "area": int(cloth.sum()),
                "iscrowd": 0,
                "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
            }
        )
    return objects
