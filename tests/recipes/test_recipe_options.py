"""The recipes on the jobs that people have: other shapes, their own transform, cold storage."""

import pickle

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset, Features, Image, load_from_disk
from PIL import Image as PILImage
from torch.utils.data import ConcatDataset, DataLoader, Subset, WeightedRandomSampler
from torchvision.transforms.v2 import functional as F

import feedlab
from feedlab import recipes

SIDE = 24
RED, GREEN, BLUE, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0)


def saved(folder, arrays):
    files = [str(folder / f"{number}.png") for number in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        PILImage.fromarray(array).save(file)
    return files


def table(files, labels):
    features = Features(image=Image(), label=ClassLabel(num_classes=max(labels) + 1))
    return Dataset.from_dict({"image": files, "label": labels}, features)


def loader_of(lesson, files, labels, **options):
    if lesson == "04":
        return recipes.converted_loader(table(files, labels), (SIDE, SIDE), **options)
    if lesson == "05":
        return DataLoader(recipes.store_small(table(files, labels), (SIDE, SIDE), **options))
    return recipes.threaded_loader(files, labels, SIDE, **options)


@pytest.fixture
def numbered(tmp_path):
    """Twelve files. Every pixel of a file holds its number, and so does its label."""
    return saved(tmp_path, [np.full((9, 14, 3), n, np.uint8) for n in range(12)]), list(range(12))


def numbers_in(loader):
    batches = list(loader)
    labels = torch.cat([batch["labels"] for batch in batches])
    pixels = torch.cat([batch["pixels"] for batch in batches])
    assert (pixels.dtype, pixels.shape) == (torch.uint8, (len(labels), 3, SIDE, SIDE))
    assert pixels.eq(labels.reshape(-1, 1, 1, 1)).all()
    return labels.tolist()


@pytest.mark.parametrize("lesson", ["04", "05", "06"])
@pytest.mark.parametrize("tall", [False, True])
@pytest.mark.parametrize(
    ("fit", "thirds"),
    [
        ({}, [[RED, GREEN, BLUE]] * 3),
        ({"fit": "squash"}, [[RED, GREEN, BLUE]] * 3),
        ({"fit": "crop"}, [[GREEN] * 3] * 3),
        ({"fit": "pad"}, [[BLACK] * 3, [RED, GREEN, BLUE], [BLACK] * 3]),
    ],
)
def test_three_squares_in_a_row_are_squashed_cropped_or_padded(lesson, tall, fit, thirds, tmp_path):
    squares = np.array([[RED, GREEN, BLUE]], np.uint8).repeat(60, 0).repeat(60, 1)
    files = saved(tmp_path, [squares.swapaxes(0, 1) if tall else squares])
    (batch,) = loader_of(lesson, files, [0], **fit)
    pixels = batch["pixels"][0].permute((2, 1, 0) if tall else (1, 2, 0))
    assert pixels.shape == (SIDE, SIDE, 3)
    assert pixels[4::8, 4::8].tolist() == np.array(thirds).tolist()


@pytest.mark.parametrize("lesson", ["04", "05", "06"])
def test_an_unknown_fit_is_refused_with_the_choices(lesson, numbered):
    with pytest.raises(ValueError, match=r"'squash', 'crop', 'pad'.*'stretch'"):
        loader_of(lesson, *numbered, fit="stretch")


@pytest.mark.parametrize("lesson", ["04", "06"])
@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_the_dataset_can_be_indexed_cut_and_joined(lesson, kind, numbered):
    loader = loader_of(lesson, *numbered)
    samples, collate = loader.dataset, {"collate_fn": loader.collate_fn}
    assert [samples[n]["labels"] for n in (3, -1)] == [3, 11]
    assert samples[3]["pixels"].equal(torch.full((3, SIDE, SIDE), 3, dtype=torch.uint8))
    assert len(list(samples)) == 12
    part = Subset(samples, kind([7, 2, 2, 9, 0]))
    assert numbers_in(DataLoader(part, 2, **collate)) == [7, 2, 2, 9, 0]
    joined = ConcatDataset([part, samples])
    assert numbers_in(DataLoader(joined, 4, **collate)) == [7, 2, 2, 9, 0, *range(12)]


def test_batch_loaders_dataset_can_be_cut_and_joined_too():
    loader = feedlab.batch_loader(Dataset.from_dict({"n": range(5)}), 2)
    joined = ConcatDataset([Subset(loader.dataset, torch.tensor([4, 1, 1])), loader.dataset])
    batches = DataLoader(joined, 4, collate_fn=loader.collate_fn)
    assert [batch["n"].tolist() for batch in batches] == [[4, 1, 1, 0], [1, 2, 3, 4]]


@pytest.mark.parametrize("lesson", ["04", "06"])
def test_a_weighted_sampler_picks_the_rows(lesson, numbered):
    sampler = WeightedRandomSampler([0, 1] * 6, 6, replacement=False)
    loader = loader_of(lesson, *numbered, batch_size=4, sampler=sampler)
    assert sorted(numbers_in(loader)) == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize("lesson", ["04", "06"])
def test_a_transform_draws_for_each_sample_and_epoch_and_follows_the_seed(lesson, numbered):
    def scribble(pixels):
        assert (pixels.dtype, pixels.shape) == (torch.uint8, (3, SIDE, SIDE))
        return pixels.add_(100)[:, :2, :2] + torch.rand(())  # in place, then another shape and type

    loader = loader_of(lesson, *numbered, batch_size=12, transform=scribble)

    def draws(seed):
        torch.manual_seed(seed)
        (batch,) = loader
        assert batch["pixels"].shape == (12, 3, 2, 2)
        assert (batch["pixels"][:, 0, 0, 0].floor() - 100).tolist() == list(range(12))
        return batch["pixels"][:, 0, 0, 0].frac().tolist()

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 24


def test_lesson_04s_dataset_is_sent_to_a_worker_without_its_pixels(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(4, 200, 300, 3), dtype=np.uint8)
    table(saved(tmp_path, noise), [0, 1, 2, 3]).save_to_disk(tmp_path / "saved")
    rows = load_from_disk(tmp_path / "saved")
    loader = recipes.converted_loader(rows, (200, 300), transform=torch.bitwise_not)
    sent = pickle.dumps(loader.dataset)
    assert len(sent) < noise[0].nbytes / 10
    assert np.array_equal(pickle.loads(sent)[2]["pixels"].permute(1, 2, 0), ~noise[2])
    # Each fit has a cache file of its own, and a second call makes no new one.
    for fit in ["squash", "crop", "pad"] * 2:
        recipes.converted_loader(rows, (200, 300), fit=fit)
    assert len(list(tmp_path.glob("saved/cache-*.arrow"))) == 3


def test_lesson_06s_recipe_names_a_damaged_file_and_counts_the_labels(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(2, 40, 40, 3), dtype=np.uint8)
    files, cut = saved(tmp_path, noise), tmp_path / "1.png"
    cut.write_bytes(cut.read_bytes()[:999])
    with pytest.raises(ValueError, match=r"Cannot read .*1\.png"):
        list(loader_of("06", files, [0, 1]))
    with pytest.raises(ValueError, match="2 files, but 3 labels"):
        loader_of("06", files, [0, 1, 2])


@pytest.mark.slow
def test_lesson_02s_transform_gets_each_image_before_the_processor():
    rows, swin = feedlab.load("sky")["test"].take(2), "microsoft/swin-tiny-patch4-window7-224"
    make = recipes.image_loader
    (plain,) = make(rows, swin, batch_size=2)
    (turned,) = make(rows, swin, batch_size=2, transform=lambda image: image.rotate(180))
    wanted = plain["pixel_values"].flip(-1, -2)
    torch.testing.assert_close(turned["pixel_values"], wanted, atol=0.04, rtol=0)  # 2 grey levels


@pytest.mark.slow
def test_lesson_03s_transform_gets_each_clip_at_the_models_rate():
    rows, lengths = feedlab.load("commands")["test"].take(2), []

    def negate(samples):
        lengths.append(len(samples))
        return -samples

    make = recipes.audio_loader
    (plain,) = make(rows, "facebook/wav2vec2-base-960h", 1, batch_size=2)
    (negated,) = make(rows, "facebook/wav2vec2-base-960h", 1, batch_size=2, transform=negate)
    torch.testing.assert_close(negated["input_values"], -plain["input_values"])
    assert lengths == [len(feedlab.read_audio(row["audio"])) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("column", ["label", "labels", None])
@pytest.mark.parametrize(
    ("sample_set", "loader", "arguments", "key"),
    [
        ("sky", "image_loader", ["microsoft/swin-tiny-patch4-window7-224"], "pixel_values"),
        ("commands", "audio_loader", ["facebook/wav2vec2-base-960h", 1], "input_values"),
    ],
)
def test_a_recipe_passes_on_labels_if_there_are_any(sample_set, loader, arguments, key, column):
    rows = feedlab.load(sample_set)["test"].take(2).remove_columns("label")
    rows = rows.add_column(column, [7, 3]) if column else rows
    (batch,) = getattr(recipes, loader)(rows, *arguments, batch_size=2)
    assert len(batch.pop(key)) == 2
    assert {name: values.tolist() for name, values in batch.items()} == (
        {"labels": [7, 3]} if column else {}
    )


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_lesson_04s_recipe_equals_batch_loader(shape):
    pixels = torch.randint(256, (1100, *shape), dtype=torch.uint8)
    columns = {"image": [PILImage.fromarray(p) for p in pixels.numpy()], "label": [0, 1] * 550}
    features = Features(image=Image(), label=ClassLabel(num_classes=2))
    images = Dataset.from_dict(columns, features).shuffle(seed=0).with_format("torch")
    pixels = pixels[:, None] if len(shape) == 2 else pixels.permute(0, 3, 1, 2)
    arrays = Dataset.from_dict({"pixels": pixels.numpy(), "labels": columns["label"]})
    order, mode = torch.randperm(1100).tolist(), "L" if len(shape) == 2 else "RGB"
    ours = recipes.converted_loader(images, (5, 7), mode, batch_size=256, sampler=order)
    theirs = feedlab.batch_loader(arrays.shuffle(seed=0), 256, sampler=order)
    torch.testing.assert_close(list(ours), list(theirs))


def test_lesson_05s_recipe_stores_a_fifth_of_the_attempt_and_keeps_large_labels():
    photos = (
        feedlab.load("sky")["test"].take(8).remove_columns("label").add_column("label", [300] * 8)
    )
    stored = recipes.store_small(photos)
    assert stored.data.nbytes <= 8 * 1_049_604 / 5  # as untyped floats
    assert (stored[0]["label"], stored[0]["pixels"].dtype) == (300, torch.uint8)


def test_lesson_06s_recipe_is_close_to_read_image_for_awkward_files(tmp_path):
    photo = feedlab.load("sky")["train"][100]["image"].resize((900, 600))
    sideways = PILImage.Exif()
    sideways[0x0112] = 6
    photo.save(tmp_path / "turned.jpg", exif=sideways)
    photo.convert("L").save(tmp_path / "grey.jpg")
    photo.convert("CMYK").save(tmp_path / "print.jpg")
    photo.quantize(64).save(tmp_path / "palette.png")
    files = sorted(tmp_path.iterdir())
    (batch,) = recipes.threaded_loader(files, range(4), batch_size=4)
    for file, pixels in zip(files, batch["pixels"], strict=True):
        exact = F.resize(feedlab.read_image(file), [224, 224], F.InterpolationMode.BICUBIC)
        assert (pixels.float() - exact).abs().mean() < 1, file.name
