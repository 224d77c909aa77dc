"""COCO files as labelling tools write them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from torchvision.transforms import v2

from feedlab.recipes import Detections, coco_names, read_coco
from sample_files import exif_of, make, saved

SQUARE = [8, 8, 24, 8, 24, 24, 8, 24]
NAMES = ["cup", "fork"]
PHOTO = saved(Image.new("RGB", (64, 48)), "JPEG")


def coco(folder, objects=({},), *, image=(), files=("images/a.jpg",), encoding="utf-8", **parts):
    usual = {"image_id": 1, "category_id": 1, "bbox": [8, 8, 16, 16], "segmentation": [SQUARE]}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48, **dict(image)}],
        "categories": [{"id": 1, "name": "cup"}, {"id": 2, "name": "fork"}],
        "annotations": [{"id": n, **usual, **changes} for n, changes in enumerate(objects)],
    }
    make(folder, files if isinstance(files, dict) else dict.fromkeys(files, PHOTO))
    (folder / "labels.json").write_text(json.dumps(content | parts, ensure_ascii=False), encoding)
    return folder / "labels.json", folder / "images"


def target(files, **options):
    return Detections(*files, **{"names": NAMES, "masks": True, **options})[0][1]


def square_runs():
    mask = np.zeros((48, 64), np.uint8, order="F")
    mask[8:24, 8:24] = 1
    return {"size": [48, 64], "counts": rle.encode(mask)["counts"].decode()}


@pytest.mark.parametrize(
    "form",
    [
        {"objects": [{"iscrowd": "0"}]},
        {"objects": [{"iscrowd": None, "image_id": "1", "category_id": 1.0}]},
        {"objects": [{"bbox": [8, 8, "16.0000", "16.0000"]}]},
        {"objects": [{"bbox": []}]},
        {"objects": [{"segmentation": SQUARE}]},
        {"objects": [{"segmentation": [[3, 3, 4, 4], SQUARE]}]},
        {"objects": [{"segmentation": square_runs()}]},
        {"objects": [{"segmentation": {"size": [48, 64], "counts": [392, *[16, 32] * 15, 16, 1944]}}]},
        {"image": {"width": "64", "height": 48.0}},
        {"image": {"width": None, "height": None}},
        {"image": {"file_name": "images\\a.jpg"}},
        {"image": {"file_name": "..\\..\\label-studio\\media\\upload\\7\\a.jpg"}},
        {"image": {"file_name": "/data/upload/A.JPG"}},
        {"files": ["images/default/a.jpg"]},
        {"categories": [{"id": 1, "name": "Cup "}, {"id": 1, "name": "Cup "}]},
        {"encoding": "utf-8-sig", "info": "é"},
        {"encoding": "utf-16"},
    ],
    ids=str,
)  # fmt: skip
def test_each_form_gives_the_same_object(tmp_path, form):
    found = target(coco(tmp_path, **form))
    assert (found["boxes"].tolist(), found["labels"].tolist()) == ([[8, 8, 24, 24]], [1])
    assert found["masks"].sum() == found["masks"][0, 8:24, 8:24].sum() == 256


@pytest.mark.parametrize("mark", [1, "1", True])
def test_crowds_are_asked_about(tmp_path, mark):
    files = coco(tmp_path, [{"iscrowd": mark, "segmentation": square_runs()}, {}])
    with pytest.raises(ValueError, match=r"1 of the 2 objects .* have iscrowd"):
        target(files)
    assert [len(target(files, crowds=way)["boxes"]) for way in ("keep", "drop")] == [2, 1]


def test_classes_are_matched_by_name_in_every_split(tmp_path):
    train = Detections(*coco(tmp_path / "train", [{"category_id": 2}]), names=NAMES)
    files = coco(tmp_path / "val", [{"category_id": 0}], categories=[{"id": 0, "name": "fork"}])
    for names in (NAMES, train.names):
        assert (
            target(files, names=names)["labels"].tolist() == train[0][1]["labels"].tolist() == [2]
        )
    with pytest.raises(ValueError, match=r"classes \['fork'\].*`ignore`"):
        target(files, names=["cup"])
    assert target(files, names=["cup"], ignore=["fork"])["boxes"].shape == (0, 4)


def test_a_parent_category_is_no_class_but_a_real_class_0_is(tmp_path):
    parent = [{"id": 0, "name": "things"}, {"id": 10, "name": "b", "supercategory": "things"}, {"id": 2, "name": "a"}]  # fmt: skip
    assert coco_names(coco(tmp_path, [{"category_id": 2}], categories=parent)[0]) == ["a", "b"]
    assert coco_names(coco(tmp_path, [{"category_id": 0}], categories=parent)[0])[0] == "things"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [8, float("nan"), 16, 16]}, "not four numbers"),
        ({"bbox": [70, 8, 16, 16], "segmentation": []}, "lies outside"),
        ({"bbox": [8, 8, 0, 16]}, "no width"),
        ({"category_id": 9}, "in no category"),
        ({"segmentation": {"size": [64, 48], "counts": [3072]}}, "a mask is for"),
        ({"segmentation": {"size": [48, 64], "counts": [5]}}, "do not add up"),
        ({"segmentation": [[*SQUARE, 3]]}, "odd"),
    ],
)
def test_an_unusable_object_is_named_with_its_image(tmp_path, capsys, change, cause):
    files = coco(tmp_path, [{}, change, {}])
    with pytest.raises(ValueError, match=rf"(?s)a\.jpg, annotation 1: .*{cause}.*skip_unusable"):
        target(files)
    assert len(target(files, skip_unusable=True)["boxes"]) == 2
    assert cause in capsys.readouterr().out


def test_a_box_is_cut_to_its_image_and_a_tiny_one_is_kept(tmp_path):
    boxes = [{"bbox": box, "segmentation": []} for box in ([-4, 40, 10, 10], [5, 5, 0.5, 3])]
    found = target(coco(tmp_path, boxes), fill_boxes=True)
    assert found["boxes"].tolist() == [[0, 40, 6, 48], [5, 5, 5.5, 8]]
    assert found["masks"][0].sum() == 48


def test_cvats_rotated_box_becomes_the_box_around_it(tmp_path):
    turned = {"bbox": [10, 20, 20, 4], "segmentation": [], "attributes": {"rotation": 90.0}}
    boxes = target(coco(tmp_path, [turned]), masks=False)["boxes"]
    torch.testing.assert_close(boxes.data, torch.tensor([[18.0, 12, 22, 32]]))


@pytest.mark.parametrize(
    ("box", "outline", "box_format"),
    [
        ([30, 20, 60, 44], [], "xyxy"),
        ([30 / 64, 20 / 48, 30 / 64, 24 / 48], [], "xywh"),
        ([45, 32, 30, 24], [[30, 20, 60, 20, 60, 44]], "cxcywh"),
        ([1, 2, 3, 4], [[30, 20, 60, 20, 60, 44]], "outline"),
    ],
)
def test_boxes_in_another_format_are_asked_about(tmp_path, box, outline, box_format):
    files = coco(tmp_path, [{"bbox": box, "segmentation": outline}])
    with pytest.raises(ValueError, match="box_format"):
        read_coco(*files, skip_unusable=True)
    (scene,) = read_coco(*files, box_format=box_format)
    assert scene.objects[0].box == pytest.approx((30, 20, 30, 24))


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"id": "1", "file_name": "b.jpg"}, "the same id"), ({"id": 2, "file_name": "x/a.jpg"}, "Several images")],
)  # fmt: skip
def test_images_that_cannot_be_told_apart_are_refused(tmp_path, other, cause):
    images = [{"id": 1, "file_name": "y/a.jpg"}, other]
    with pytest.raises(ValueError, match=cause):
        read_coco(*coco(tmp_path, images=images, files=["images/a.jpg", "images/b.jpg"]))


def test_a_namesake_never_stands_in_for_a_missing_image(tmp_path):
    present = ["images/train/b.jpg", "images/val/a.jpg", "images/val/b.jpg"]
    for start, said in [("train/", "'train/a.jpg' matches no file"), ("", "fits in each of")]:
        images = [{"id": n, "file_name": f"{start}{name}.jpg"} for n, name in enumerate("ba", 1)]
        with pytest.raises(ValueError, match=said):
            read_coco(*coco(tmp_path, images=images, files=present))


@pytest.mark.parametrize(
    "sign", [{"info": {"contributor": "Label Studio"}}, {"objects": [{"bbox": [8, 40, 16, 20], "segmentation": []}]}]
)  # fmt: skip
def test_a_stored_size_is_not_trusted_where_a_tool_is_known_to_misstate_it(tmp_path, sign):
    turned = {"images/a.jpg": saved(Image.new("RGB", (64, 48)), "JPEG", exif=exif_of(6))}
    files = coco(tmp_path, files=turned, **sign)
    with pytest.raises(ValueError, match="labelled_upright"):
        read_coco(*files)
    assert read_coco(*files, labelled_upright=True)[0].image().shape == (3, 64, 48)


def test_what_is_no_coco_file_is_named(tmp_path):
    file, images = coco(tmp_path, encoding="cp1252", info="é")
    with pytest.raises(ValueError, match=r"labels\.json is not JSON in UTF-8"):
        read_coco(file, images)
    file.write_text("[]")
    with pytest.raises(ValueError, match="no COCO file"):
        read_coco(file, images)


def test_joined_datasets_must_number_their_classes_alike(tmp_path):
    one, other = (Detections(*coco(tmp_path), names=names) for names in (NAMES, NAMES[::-1]))
    assert len(one + one) == 2
    with pytest.raises(ValueError, match="number their classes differently"):
        one + other


def test_dropping_every_object_is_refused(tmp_path):
    with pytest.raises(ValueError, match='crowds="keep"'):
        read_coco(*coco(tmp_path, [{"iscrowd": 1}]), crowds="drop")


def test_a_class_may_be_called_background(tmp_path):
    files = coco(tmp_path, categories=[{"id": 1, "name": "background"}])
    assert target(files, names=coco_names(files[0]))["labels"].tolist() == [1]


def test_an_object_goes_when_only_an_empty_corner_of_its_box_is_left(tmp_path):
    files = coco(tmp_path, [{"bbox": [0, 0, 64, 48], "segmentation": [[0, 0, 64, 0, 0, 48]]}])

    def corner(image, found):
        moved = {key: v2.functional.crop(found[key], 40, 56, 8, 8) for key in ("boxes", "masks")}
        return image[:, 40:, 56:], found | moved

    assert [len(values) for values in target(files, transform=corner).values()] == [0, 0, 0]
    assert len(target(files, transform=v2.ToPureTensor())["boxes"]) == 1
