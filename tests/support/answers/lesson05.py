import glob
import io
import math
import os

import numpy as np
from PIL import Image, ImageOps
from torchvision.io import encode_jpeg
from torchvision.transforms.v2 import functional as F

SHRINK = "image.thumbnail((side, side))"
UNUSED = '[path for path in folder.glob("cache-*.arrow") if path not in used]'


def bytes_by_recursion(shape, itemsize):
    return 4 + shape[0] * bytes_by_recursion(shape[1:], itemsize) if shape else itemsize


def jpeg_by_hand(row, side):
    image, file = row["image"], io.BytesIO()
    scale = min(1, side / max(image.size))
    image = image.resize([int(n * scale) for n in image.size], Image.Resampling.NEAREST)
    image.convert("RGB").save(file, format="jpeg", quality=20)
    return {**row, "image": {"path": None, "bytes": file.getbuffer()}}


def jpeg_by_torchvision(row, side):
    pixels = F.pil_to_tensor(row["image"].convert("RGB"))
    if max(pixels.shape[1:]) > side:
        pixels = F.resize(pixels, None, max_size=side)
    return {"image": {"bytes": encode_jpeg(pixels).numpy().tobytes(), "path": None}}


def jpeg_on_white(row, side):
    image, file = row["image"].convert("RGBA"), io.BytesIO()
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    (ImageOps.contain(image, (side, side)) if max(image.size) > side else image).save(file, "JPEG")
    return {"image": {"bytes": file.getvalue(), "path": None}}


def unused_as_strings(folder, datasets_in_use):
    files = set(glob.glob(os.path.join(glob.escape(folder), "cache-*.arrow")))  # noqa: PTH118, PTH207
    return files - {file["filename"] for dataset in datasets_in_use for file in dataset.cache_files}


WRONG = {
    "05-bytes": [
        ("4 * lists + ", "", "Add the offsets"),
        ("lists, count = 0, 1", "lists, count = -1, 1", "4 bytes short"),
        ("4 * lists", "itemsize * lists", "Arrow needs"),
        ("itemsize * count", "4 * count", "Arrow needs"),
        ("4 * lists", "4 * (lists - (len(shape) == 1))", "Arrow needs"),
        ("in shape:", "in shape[:4]:", "Arrow needs"),
    ],
    "05-jpeg": [
        (SHRINK, "image = image.resize((side, side))", "Keep the aspect ratio"),
        (SHRINK, "image.thumbnail((60, 60))", "smaller than it needs to be"),
        (SHRINK, "image.thumbnail((side, 9999))", "longer side is over 128"),
        (SHRINK, f"min(image.size) > side and {SHRINK}", "longer side is over 100"),
        (SHRINK, "image = image.resize([n * side // max(image.size) for n in image.size])", "Never enlarge"),
        (SHRINK, f"{SHRINK}; image = image.transpose(Image.Transpose.ROTATE_90)", "Keep the aspect ratio"),
        (SHRINK, f"{SHRINK}; image = Image.new('RGB', image.size, 'silver')", "looks different"),
        (SHRINK, f"{SHRINK}; image = row['image'].convert('RGB').crop((0, 0, *image.size))", "looks different"),
        (SHRINK, f"{SHRINK}; image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)", "looks different"),
        (SHRINK, f"{SHRINK}; image = image.convert('L').convert('RGB')", "looks different"),
        ('.convert("RGB")', "", "Convert it to RGB"),
        ('.convert("RGB")', '; image = image.convert("RGB") if image.mode in ("L", "RGBA", "P") else image', "in mode CMYK. Convert"),
        ('"JPEG"', 'row["image"].format', "a PNG file"),
        ("file.getvalue()", "file.read()", "Your 0 bytes are not"),
        ("file.getvalue()", "image.tobytes()", "not a whole image file"),
        ("file.getvalue()", "file", "of type BytesIO"),
        ('"path": None', '"path": "small.jpg"', "should be None"),
        (', "path": None', "", '"bytes" and "path"'),
        ('{"bytes": file.getvalue(), "path": None}', "image", "would be stored as PNG"),
        ('{"bytes": file.getvalue(), "path": None}', "file.getvalue()", "of type bytes"),
    ],
    "05-unused": [
        ("cache-*.arrow", "*.arrow", "which does not match"),
        ("cache-*.arrow", "cache-*", "cache-notes.txt"),
        ('Path(file["filename"])', 'file["filename"]', "needs"),
        ("dataset.cache_files", "dataset.cache_files[:1]", "needs"),
        ("in datasets_in_use for", "in datasets_in_use[:1] for", "needs"),
        ("[path for", "[path.name for", "not a path into the folder"),
        (UNUSED, f"{UNUSED}[:2]", "5 files of the folder are unused, and you list 2"),
        ("not in used]", "not in used and not path.unlink()]", "You deleted a file"),
    ],
}  # fmt: skip

RIGHT = {
    "05-bytes": [
        bytes_by_recursion,
        lambda shape, itemsize: 4 * sum(np.prod(shape[:n]) for n in range(len(shape))) + itemsize * math.prod(shape),
    ],
    "05-jpeg": [jpeg_by_hand, jpeg_by_torchvision, jpeg_on_white],
    "05-unused": [unused_as_strings, (UNUSED, '(p.resolve() for p in folder.iterdir() if p.match("cache-*.arrow") and p not in used)')],
}  # fmt: skip
