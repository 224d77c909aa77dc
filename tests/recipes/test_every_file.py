"""Every recipe gives the same right result for an awkward file, or a refusal that names it."""

import json
import re

import datasets
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.utils.data import DataLoader

import feedlab
from feedlab import recipes, tfrecord
from sample_files import (
    INPUTS,
    deep_colour_png,
    encoded_by_ffmpeg,
    exif_of,
    needs_inputs,
    saved,
    stored_for,
    tone,
)
from sample_shards import write_shard

SIDE = 64


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    folder, plain = (
        tmp_path_factory.mktemp("processor"),
        {"do_normalize": False, "do_rescale": False},
    )
    transformers.ViTImageProcessor(size={"height": SIDE, "width": SIDE}, **plain).save_pretrained(
        folder
    )
    return str(folder)


def table(file, kind=datasets.Image):
    column = kind.__name__.lower()
    rows = datasets.Dataset.from_dict({column: [{"bytes": None, "path": str(file)}], "label": [0]})
    return rows.cast_column(column, kind())


def first(loader, column="pixels"):
    return next(iter(loader))[column][0]


def through_a_shard(file, _, **how):
    shard = write_shard(
        file.parent / "0.tar",
        {f"{file.stem}{file.suffix}": file.read_bytes(), f"{file.stem}.cls": b"0"},
    )
    return first(recipes.shard_loader([shard], 1, **how))


def through_coco(file, size, **how):
    image = {"id": 1, "file_name": file.name, "width": size[0], "height": size[1]}
    (coco := file.parent / "coco.json").write_text(
        json.dumps({"images": [image], "annotations": [], "categories": []})
    )
    return first(
        recipes.detection_loader(coco, file.parent, names=[], labelled_upright=True, **how)
    )


# Each way, and the widest ratio of sides that it keeps: it cuts off the ends of a wider image.
IMAGE_WAYS = {
    "read_image": (lambda f, _, **how: recipes.read_image(f, **how), None),
    "converted_loader": (lambda f, _, **how: first(recipes.converted_loader(table(f), (SIDE, SIDE), **how)), None),
    "store_small": (lambda f, _, **how: first(DataLoader(recipes.store_small(table(f), (SIDE, SIDE), **how))), None),
    "threaded_loader": (lambda f, _, **how: first(recipes.threaded_loader([f], [0], SIDE, **how)), None),
    "cropped_loader": (lambda f, _, **how: first(recipes.cropped_loader([f], [0], SIDE, scale=(2, 2), flip=False, **how)), 4 / 3),
    "CachedImages": (lambda f, _, **how: recipes.CachedImages([f], size=SIDE, path=f.parent / "cache", scale=(2, 2), flip=False, **how)[0]["pixels"], 4 / 3),
    "EvaluationImages": (lambda f, _, **how: recipes.EvaluationImages([f], size=SIDE, names=None, crop_pct=1, **how)[0]["pixels"], 1),
    "shard_loader": (through_a_shard, 1),
    "detection_loader": (through_coco, None),
    "image_loader": (None, None),
}  # fmt: skip


@pytest.fixture(params=IMAGE_WAYS)
def read(request, processor, tmp_path):
    """Reads a file's content in one way. It returns the pixels, and that way's widest ratio."""
    way, widest = IMAGE_WAYS[request.param]

    def read(name, content, size=(SIDE, SIDE), **how):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        (file := folder / name).write_bytes(content)
        if way is None:
            return first(
                recipes.image_loader(table(file), processor, **how), "pixel_values"
            ).float()
        return way(file, size, **how).float()

    read.widest = widest
    return read


def quadrants(pixels):
    """The mean of each colour in each quarter, from left to right and from top to bottom."""
    return torch.nn.functional.adaptive_avg_pool2d(pixels.float(), 2).flatten(1).T.numpy()


GREYS = np.kron([[30, 90], [150, 210]], np.ones((SIDE // 2, SIDE // 2))).astype(np.uint8)
COLOURS = Image.fromarray(np.dstack([GREYS, 255 - GREYS, GREYS.T]))
GREY = np.dstack([GREYS] * 3)


def with_alpha(colour):
    return Image.fromarray(np.dstack([np.full((SIDE, SIDE, 3), colour, np.uint8), GREYS]))


GENERATED = {
    "grey.jpg": (saved(Image.fromarray(GREYS), "JPEG"), {}, GREY),
    "print.jpg": (saved(COLOURS.convert("CMYK"), "JPEG", quality=95), {}, COLOURS),
    "palette.png": (saved(COLOURS.quantize(4)), {}, COLOURS),
    "really_png.jpg": (saved(COLOURS), {}, COLOURS),
    "ink.png": (saved(with_alpha(0)), {}, 255 - GREY),
    "ink.webp": (saved(with_alpha(0), "WEBP", lossless=True), {}, 255 - GREY),
    "grey_ink.png": (saved(with_alpha(0).convert("LA")), {}, 255 - GREY),
    "chalk.png": (saved(with_alpha(255)), {"background": "black"}, GREY),
    "keyed.png": (saved(Image.fromarray(GREYS), transparency=30), {}, np.where(GREY == 30, 255, GREY)),
    "scan.png": (saved(Image.fromarray(GREYS.astype(np.uint16) * 257)), {"white": 65535}, GREY),
    "twelve.png": (deep_colour_png(np.asarray(COLOURS).astype(np.uint16) * 16), {"white": 4080}, COLOURS),
    "floats.tif": (saved(Image.fromarray(GREYS / np.float32(255)), "TIFF"), {"white": 1}, GREY),
    **{f"turned_{n}.jpg": (saved(stored_for(COLOURS, n), "JPEG", exif=exif_of(n), quality=95), {}, COLOURS) for n in range(2, 9)},
    "turned.tif": (saved(stored_for(COLOURS, 6), "TIFF", exif=exif_of(6)), {}, COLOURS),
    "turned_ink.png": (saved(stored_for(with_alpha(0), 8), exif=exif_of(8)), {}, 255 - GREY),
    "turned_scan.png": (saved(stored_for(Image.fromarray(GREYS.astype(np.uint16)), 6), exif=exif_of(6)), {"white": 255}, GREY),
}  # fmt: skip


def test_an_awkward_image_is_right_and_is_refused_without_the_argument_that_it_needs(read):
    for name, (content, how, wanted) in GENERATED.items():
        wanted = quadrants(torch.tensor(np.asarray(wanted)).permute(2, 0, 1))
        assert abs(quadrants(read(name, content, **how)) - wanted).max() < 4, name
        for argument in how:
            with pytest.raises(ValueError, match=f"{name.partition('.')[0]}.*`{argument}`"):
                read(name, content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "It is empty"),
        (saved(Image.effect_noise((SIDE, SIDE), 50), "JPEG")[:900], "Replace the file"),
        (
            saved(Image.merge("RGBA", [*COLOURS.split(), Image.new("L", COLOURS.size)])),
            "wholly transparent",
        ),
    ],
    ids=["empty", "cut", "invisible"],
)
def test_a_bad_image_is_named(read, content, cause):
    with pytest.raises(ValueError, match=f"broken.*{cause}"):
        read("broken.jpg", content)


def test_an_error_in_a_worker_keeps_its_type_and_its_files_name(tmp_path):
    (tmp_path / "broken.jpg").touch()
    with pytest.raises(recipes.Unreadable, match=r"broken\.jpg\. It is empty"):
        list(recipes.cropped_loader([tmp_path / "broken.jpg"], num_workers=1))


def expected(kind):
    return json.loads((INPUTS / kind / "expected.json").read_text()).items()


def centre(pixels, widest):
    height, width = pixels.shape[1:]
    if widest is None:
        return pixels
    h, w = min(height, round(width * widest)), min(width, round(height * widest))
    return pixels[:, (height - h) // 2 :, (width - w) // 2 :][:, :h, :w]


REAL_WHITES = {"16-bit": {"white": 65535}, "12-bit": {"white": 4095}, "float32": {"white": 1}}


@needs_inputs
def test_real_images(read):
    for name, facts in expected("images"):
        content, size = (INPUTS / "images" / name).read_bytes(), (facts["width"], facts["height"])
        how = REAL_WHITES.get(re.match(r"\w*(-bit)?", facts["kind"])[0], {})
        if how:
            with pytest.raises(ValueError, match=f"{name.partition('.')[0]}.*`white`"):
                read(name, content, size)
        whole, found = recipes.read_image(content, **how).float(), read(name, content, size, **how)
        assert whole.shape[1:] == size[::-1], name
        if facts["mean_rgb"]:
            assert whole.mean((1, 2)).tolist() == pytest.approx(facts["mean_rgb"], abs=3), name
            assert quadrants(whole).mean(1) == pytest.approx(facts["quadrant_means"], abs=4), name
        assert whole.std() > 20, name
        assert abs(quadrants(found) - quadrants(centre(whole, read.widest))).max() < 4, name


def through_dali(name, content, folder):
    tfrecord.write(path := folder / name, [{"image/encoded": content, "image/class/label": 0}])
    values = first(recipes.dali_loader(path, tfrecord.index(path), 1, 1), "pixel_values").cpu()
    return 255 * (
        values.permute(1, 2, 0) * torch.tensor(recipes.STD) + torch.tensor(recipes.MEAN)
    ).permute(2, 0, 1)


@pytest.mark.slow
@pytest.mark.extra("nvidia.dali")
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_inputs)])
def test_dali_gets_an_image_right_or_never_sees_it(real, tmp_path):
    contents = {name: content for name, (content, *_) in GENERATED.items()}
    if real:
        contents = {name: (INPUTS / "images" / name).read_bytes() for name, _ in expected("images")}
    for name, content in contents.items():
        try:
            found = through_dali(name, content, tmp_path)
        except recipes.Unreadable as error:
            assert f"record 0 of {tmp_path / name}" in str(error) and not name.lower().endswith(
                ".jpg"
            )
        else:
            wanted = recipes.EvaluationImages([content], names=None)[0]["pixels"]
            assert abs(quadrants(found) - quadrants(wanted)).max() < 4, name


@pytest.fixture(scope="module")
def speech_checkpoint(tmp_path_factory):
    """wav2vec2's settings, with an extractor that leaves the samples as they are."""
    folder, name = tmp_path_factory.mktemp("speech"), "facebook/wav2vec2-base-960h"
    feedlab.fetch(name)
    processor = transformers.AutoProcessor.from_pretrained(name, do_normalize=False)
    processor.save_pretrained(folder)
    transformers.AutoConfig.from_pretrained(name).save_pretrained(folder)
    return str(folder)


@pytest.fixture(params=["read_audio", "audio_loader", "SpeechCollator"])
def hear(request, speech_checkpoint):
    def hear(file):
        """The samples at 16 kHz, without the zeros that pad them."""
        if request.param == "read_audio":
            return recipes.read_audio(file)
        if request.param == "audio_loader":
            rows = table(file, datasets.Audio)
            samples = first(recipes.audio_loader(rows, speech_checkpoint, 10), "input_values")
        else:
            samples = recipes.SpeechCollator(speech_checkpoint)([{"audio": file, "text": ""}])[
                "input_values"
            ][0]
        return samples[: samples.nonzero().max() + 1]

    return hear


def without_its_length(mp3):
    return mp3[mp3.index(mp3[:2], 200) :]


@pytest.mark.slow
def test_an_awkward_clip_is_read_whole_and_a_bad_one_is_named(hear, tmp_path):
    clips = {
        "odd_rate.wav": tone(44_101, seconds=2, channels=2),
        "mulaw.wav": tone(seconds=2, subtype="ULAW"),
        "memo.m4a": encoded_by_ffmpeg("ipod", "aac", 2),
        "browser.webm": encoded_by_ffmpeg("webm", "libopus", 2),
        "streamed.mp3": without_its_length(tone(44_100, "MP3", 2)),
    }
    for name, content in clips.items():
        (tmp_path / name).write_bytes(content)
        samples = hear(tmp_path / name)
        assert len(samples) / 16_000 == pytest.approx(2, abs=0.06), name
        assert samples.std() == pytest.approx(0.8 / 2**0.5, rel=0.05), name
    for content, cause in [
        (tone(seconds=0), "no samples"),
        (b"", "empty"),
        (tone()[:999], "cut short"),
    ]:
        (tmp_path / "bad.wav").write_bytes(content)
        with pytest.raises(ValueError, match=rf"bad\.wav.*{cause}"):
            hear(tmp_path / "bad.wav")


@pytest.mark.slow
@needs_inputs
def test_real_clips(hear):
    for name, facts in expected("audio"):
        file, slack = INPUTS / "audio" / name, 0.06 if facts["lossy"] else 0.002
        assert len(hear(file)) / 16_000 == pytest.approx(facts["duration"], abs=slack), name
        assert hear(file).square().mean().sqrt() == pytest.approx(facts["rms"], rel=0.05), name
