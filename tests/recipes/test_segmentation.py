"""Label maps as tools save them, and the loader for a folder of them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from feedlab import recipes
from sample_files import exif_of, make, saved, stored_for

IDS = np.array([[0, 1], [2, 255]], np.uint8).repeat(16, 0).repeat(24, 1)
COLOURS = {(0, 0, 0): 0, (128, 64, 128): 1, (250, 50, 83): 2, (224, 224, 192): 255}
NAMES = ["background", "cup", "fork"]


def with_palette(ids=IDS):
    image, palette = Image.fromarray(ids), np.zeros((256, 3), np.uint8)
    palette[list(COLOURS.values())] = list(COLOURS)
    image.putpalette(palette.tobytes())
    return image


def folders(root, masks, **images):
    """An image for each mask, in which a pixel's value is its stored class."""
    make(root, {f"masks/{name}.png": saved(Image.fromarray(ids)) for name, ids in masks.items()})
    pictures = masks | images
    make(
        root, {f"images/{n}.bmp": saved(Image.fromarray(ids), "BMP") for n, ids in pictures.items()}
    )
    return root / "images", root / "masks"


@pytest.mark.parametrize(
    ("content", "colours"),
    [
        (saved(with_palette()), None),
        (saved(with_palette(), transparency=0), None),
        (saved(Image.fromarray(IDS)), None),
        (saved(Image.fromarray(IDS).convert("RGB")), None),
        (saved(Image.fromarray(IDS.astype(np.uint16))), None),
        (saved(Image.fromarray(IDS.astype(np.float32)), "TIFF"), None),
        (saved(stored_for(with_palette(), 6), exif=exif_of(6)), None),
        (saved(with_palette().convert("RGB")), COLOURS),
        (saved(with_palette().convert("RGBA")), {"black": 0, "#804080": 1, "250,50,83": 2, "#e0e0c0": 255}),
        (saved(with_palette().convert("RGB").quantize(4)), COLOURS),
        (saved(Image.fromarray(IDS // 2 + IDS % 2 * 9)), {0: 0, 9: 1, 1: 2, 136: 255}),
        (saved(with_palette().convert("RGB"), "JPEG", subsampling=0), COLOURS),
    ],
    ids=range(12),
)  # fmt: skip
def test_each_kind_of_file_gives_the_same_ids(content, colours):
    assert torch.equal(recipes.read_mask(content, colours), torch.from_numpy(IDS).long())


def test_ids_past_255_and_single_bits_are_kept():
    deep = np.array([[0, 300, 26001]], np.uint16)
    assert recipes.read_mask(saved(Image.fromarray(deep))).tolist() == deep.tolist()
    assert recipes.read_mask(saved(Image.fromarray(deep > 0))).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("content", "colours", "cause"),
    [
        (saved(with_palette().convert("RGB")), None, r"holds colours.*\(128, 64, 128\)"),
        (saved(with_palette().convert("RGB")), ["black", "#804080"], r"768 pixel\(s\) hold \[\(224"),
        (saved(Image.fromarray(IDS), "JPEG"), None, "It is a JPEG"),
        (saved(Image.fromarray(IDS / np.float32(2)), "TIFF"), None, "fractions"),
    ],
    ids=range(4),
)  # fmt: skip
def test_what_does_not_say_its_ids_is_refused(tmp_path, content, colours, cause):
    with pytest.raises(ValueError, match=rf"mask\.png.*{cause}"):
        recipes.read_mask(make(tmp_path, {"mask.png": content}) / "mask.png", colours)


@pytest.mark.parametrize(
    ("colours", "cause"),
    [("labelmap.txt", "is a list"), (["blak"], "blak"), (["black", (0, 0, 0)], "the same colour")],
)
def test_wrong_colours_are_not_blamed_on_the_files(tmp_path, colours, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        recipes.Segmentations(*folders(tmp_path, {"1": IDS}), names=NAMES, colours=colours)
    assert "1.png" not in str(refusal.value)


def test_files_are_paired_by_name_and_the_padding_is_ignored(tmp_path, capsys):
    places = folders(tmp_path, {"2": IDS, "10": IDS.T[:40]}, **{"1": IDS})
    with pytest.raises(ValueError, match=r"1\.bmp has no mask"):
        recipes.segmentation_loader(*places, names=NAMES)
    data = recipes.Segmentations(*places, names=NAMES, skip_unusable=True)
    assert "1.bmp" in capsys.readouterr().out
    (batch,) = recipes.resumable_loader(data, 2, shuffle=False)
    assert batch["labels"].shape == (2, 40, 48) and batch["labels"].dtype == torch.int64
    counted = batch["labels"] != 255
    assert counted.sum((1, 2)).tolist() == [(IDS.T[:40] != 255).sum(), (IDS != 255).sum()]
    assert torch.equal(batch["pixels"][:, 0][counted].long(), batch["labels"][counted])


def test_endings_pair_files_in_one_folder(tmp_path):
    make(
        tmp_path,
        {"x/A_img.PNG": saved(Image.fromarray(IDS)), "x/a_mask.png": saved(with_palette())},
    )
    with pytest.raises(ValueError, match="endings="):
        recipes.Segmentations(tmp_path, tmp_path, names=NAMES)
    data = recipes.Segmentations(tmp_path, tmp_path, names=NAMES, endings=("_img", "_mask"))
    assert data[0]["labels"].tolist() == IDS.tolist()


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomRotation((30, 30)),
        v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 255, "others": 0}),
        v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop(60, pad_if_needed=True)]),
        v2.CenterCrop(60),
    ],
)
def test_the_pixels_that_a_transform_adds_are_ignored(tmp_path, transform):
    ids = IDS % 255
    images, masks = folders(tmp_path, {"a": ids})
    Image.fromarray(ids + 100).save(images / "a.bmp")
    sample = recipes.Segmentations(images, masks, transform, names=NAMES)[0]
    wanted = torch.where(sample["pixels"][0] == 0, 255, sample["pixels"][0].long() - 100)
    assert torch.equal(sample["labels"], wanted) and {0, 255} <= set(wanted.unique().tolist())


def test_reduce_labels_ignores_0_and_is_asked_for(tmp_path):
    places = folders(tmp_path, {"a": IDS})
    with pytest.raises(ValueError, match=r"a\.png. It holds \[2\].*reduce_labels=True"):
        recipes.Segmentations(*places, names=NAMES[1:])
    labels = recipes.Segmentations(*places, names=NAMES[1:], reduce_labels=True)[0]["labels"]
    assert labels[::16, ::24].tolist() == [[255, 0], [1, 255]]


def test_white_objects_are_not_taken_for_ignored_pixels(tmp_path):
    ones = (IDS == 1).astype(np.uint8)
    places = folders(tmp_path, {"a": ones, "b": 255 * ones})
    with pytest.raises(ValueError, match=r"b\.png, hold only 0 and 255"):
        recipes.Segmentations(*places, names=NAMES[:2])
    data = recipes.Segmentations(*places, names=NAMES[:2], colours={0: 0, 1: 1, 255: 1})
    assert data[0]["labels"].tolist() == data[1]["labels"].tolist() == ones.tolist()


def test_palettes_that_disagree_are_refused(tmp_path):
    images, masks = folders(tmp_path, {"a": IDS % 255, "b": IDS % 255})
    with_palette(IDS % 255).save(masks / "a.png")
    with_palette(IDS % 255).remap_palette([2, 1, 0]).save(masks / "b.png")
    with pytest.raises(ValueError, match=r"number 0 is shown as.*`colours`"):
        recipes.Segmentations(images, masks, names=NAMES)
    data = recipes.Segmentations(images, masks, names=NAMES, colours=COLOURS)
    assert torch.equal(data[0]["labels"], data[1]["labels"])


def test_one_wrong_mask_is_found_at_the_start(tmp_path):
    places = folders(tmp_path, {**{str(n): IDS for n in range(70)}, "odd": IDS // 2})
    with pytest.raises(ValueError, match=r"odd\.png. It holds \[127\]"):
        recipes.Segmentations(*places, names=NAMES)
    assert len(recipes.Segmentations(*places, names=NAMES, skip_unusable=True)) == 70


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("upright", [True, False])
def test_a_turned_photograph_stays_under_its_mask(tmp_path, orientation, upright):
    images, masks = folders(tmp_path, {"a": IDS})
    stored = stored_for(Image.fromarray(IDS), orientation) if upright else Image.fromarray(IDS)
    stored.save(images / "a.bmp", "PNG", exif=exif_of(orientation))
    told = {"labelled_upright": upright} if orientation in (2, 3, 4) else {}
    if told:
        with pytest.raises(ValueError, match=r"a\.bmp.*labelled_upright"):
            recipes.Segmentations(images, masks, names=NAMES, skip_unusable=True)
    sample = recipes.Segmentations(images, masks, names=NAMES, **told)[0]
    assert torch.equal(sample["pixels"][0].long(), sample["labels"])


def test_a_mask_of_another_size_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"a\.bmp.*labelled as \(48, 32\)"):
        recipes.Segmentations(*folders(tmp_path, {"a": IDS}, a=IDS[:16]), names=NAMES)
