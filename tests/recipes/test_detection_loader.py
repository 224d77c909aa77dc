"""Lesson 16's recipe, and the lesson on a COCO file that is unlike ours."""

import json

import pytest
import torch
from PIL import Image, ImageDraw
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

import feedlab
import walks
from feedlab import recipes
from lessons import definitions
from sample_files import exif_of, stored_for

SCENES = feedlab.sample_path("scenes")


def detection_loader(file, *arguments, **options):
    settled = {"names": recipes.coco_names(file), "crowds": "drop", **options}
    return recipes.detection_loader(file, *arguments, **settled)


def export(folder, *, outlines=True, size=(320, 240)):
    """As a labelling tool writes it: polygons, a class 0, gaps in the ids, a crowd, a grey image."""
    images, annotations = [], []
    for number, count in enumerate([2, 0, 3, 1, 2]):
        image = Image.new("L" if number == 3 else "RGB", (320, 240), "grey")
        for place in range(count):
            x, y, w, h = 12 + 100 * place, 30 + 45 * number // 2, 40 + 5 * number, 50
            ImageDraw.Draw(image).rectangle((x, y, x + w - 1, y + h - 1), "white")
            outline = [[x, y, x + w, y, x + w, y + h, x, y + h]] * outlines
            about = {"image_id": 7 * number, "category_id": [0, 18, 3][place], "iscrowd": 0}
            annotations.append(
                about | {"bbox": [x, y, w, h], "area": w * h, "segmentation": outline}
            )
        image.save(folder / f"frame {number}.png")
        sides = {"width": size[0], "height": size[1]}
        images.append({"id": 7 * number, "file_name": f"frame {number}.png", **sides})
    annotations.append(annotations[0] | {"iscrowd": 1})
    coco = {
        "images": images,
        "annotations": [one | {"id": n} for n, one in enumerate(annotations)],
        "categories": [
            {"id": n, "name": name} for n, name in {18: "$dog", 0: "cat", 3: "é"}.items()
        ],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(coco))
    return folder / "_annotations.coco.json"


def test_it_reads_a_labelling_tools_export(tmp_path):
    loader = detection_loader(export(tmp_path), tmp_path, masks=True, batch_size=5)
    (batch,) = loader
    assert loader.dataset.names == ["background", "cat", "é", "$dog"]
    assert [t["labels"].tolist() for t in batch["targets"]] == [[1, 3], [], [1, 3, 2], [1], [1, 3]]
    assert batch["targets"][0]["boxes"].tolist() == [[12, 30, 52, 80], [112, 30, 152, 80]]
    assert batch["targets"][1]["boxes"].shape == (0, 4)
    for image, target in zip(batch["pixels"], batch["targets"], strict=True):
        assert image.shape == (3, 240, 320)
        assert torch.equal(image[0] == 255, target["masks"].sum(0) > 0)


def test_what_cannot_be_right_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"frame 0\.png.*\(320, 240\), but it was labelled as"):
        list(detection_loader(export(tmp_path, size=(240, 320)), tmp_path))
    with pytest.raises(ValueError, match=r"(?s)frame 0\.png.*masks=False"):
        list(detection_loader(export(tmp_path, outlines=False), tmp_path, masks=True))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 5}, "the image_id 5"),
        ({"bbox": [0.1, 0.1, 0.5, 0.25]}, "are fractions"),
        ({"bbox": [50, 50, -20, 30]}, "do not fit their own outlines"),
    ],
)
def test_annotations_that_would_silently_become_background_are_refused(tmp_path, change, cause):
    coco = json.loads((file := export(tmp_path)).read_text())
    file.write_text(json.dumps(coco | {"annotations": [a | change for a in coco["annotations"]]}))
    with pytest.raises(ValueError, match=cause):
        detection_loader(file, tmp_path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_a_turned_photograph_is_read_as_it_was_labelled_or_asked_about(
    tmp_path, orientation, labelled_upright
):
    annotations, file = export(tmp_path), tmp_path / "frame 0.png"
    labelled = Image.open(file).copy()
    stored = stored_for(labelled, orientation) if labelled_upright else labelled
    stored.save(file, exif=exif_of(orientation))
    told = {"labelled_upright": labelled_upright} if orientation in (2, 3, 4) else {}
    if told:
        with pytest.raises(ValueError, match=r"frame 0\.png.*labelled_upright"):
            detection_loader(annotations, tmp_path, skip_unusable=True)
    image, _ = detection_loader(annotations, tmp_path, **told).dataset[0]
    assert image.equal(v2.functional.pil_to_tensor(labelled))


def test_a_deep_image_is_refused(tmp_path):
    loader = detection_loader(export(tmp_path), tmp_path)
    Image.new("I;16", (320, 240), 40_000).save(tmp_path / "frame 0.png")
    with pytest.raises(ValueError, match="more than 8 bits"):
        list(loader)


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 255, "others": 0}),
        v2.Compose([v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True)]),
    ],
)
def test_mask_fit_accepts_an_ignored_border_and_floats(tmp_path, transform):
    sample = detection_loader(export(tmp_path), tmp_path, masks=True).dataset[2]
    assert definitions("16", "mask_fit")["mask_fit"](transform, *sample) > 0.9


def test_the_scenes_boxes_are_exact():
    for image, target in detection_loader(SCENES / "annotations.json", SCENES, masks=True).dataset:
        around = masks_to_boxes(target["masks"]) + torch.tensor([0, 0, 1, 1])
        assert torch.equal(around, target["boxes"])
        assert target["masks"].shape[1:] == image.shape[1:]


@pytest.mark.slow
def test_cropped_objects_go_with_their_labels_in_spawned_workers_and_on_a_device(tmp_path):
    crop, workers = (
        v2.CenterCrop((240, 110)),
        {"num_workers": 1, "multiprocessing_context": "spawn"},
    )
    loader = detection_loader(export(tmp_path), tmp_path, crop, masks=True, batch_size=5, **workers)
    (batch,) = recipes.OnDevice(loader, "cpu", {})
    assert [t["labels"].tolist() for t in batch["targets"]] == [[3], [], [3, 2], [], [3]]
    assert [len(t["masks"]) for t in batch["targets"]] == [1, 0, 2, 0, 1]
    assert batch["targets"][0]["boxes"].canvas_size == (240, 110)


@pytest.mark.slow
@pytest.mark.parametrize("transform", [None, v2.Compose([v2.RandomZoomOut(), v2.RandomIoUCrop()])])
def test_diagnose_finds_no_fault(transform):
    options = {"masks": True, "batch_size": 4, "shuffle": True}
    loader = detection_loader(SCENES / "annotations.json", SCENES, transform, **options)
    assert feedlab.diagnose(loader, training=True).faults == []


@pytest.mark.heavy
@pytest.mark.parametrize("outlines", [True, False])
def test_the_lesson_stays_true_on_that_export(outlines, tmp_path):
    annotations = export(tmp_path, outlines=outlines)
    labelled = Image.open(tmp_path / "frame 0.png").copy()
    stored_for(labelled, 6).save(tmp_path / "frame 0.png", exif=exif_of(6))
    settings = {"ANNOTATIONS": str(annotations), "IMAGES": str(tmp_path)}
    cells = walks.with_settings(walks.cells_of("16"), **settings, COCO_OPTIONS={"crowds": "drop"})
    found = walks.problems("16", walks.run(cells, tmp_path), "ON_UNLIKE")
    assert not found, found
