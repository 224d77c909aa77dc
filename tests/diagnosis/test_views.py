import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from everyday_loaders import SIDE, clip, hwc, ids, photo, rows, unzipped
from feedlab import diagnose
from feedlab.diagnosis.findings import Column
from feedlab.diagnosis.preview import LONGEST_SIDE


def test_a_normalised_image_is_shown_as_it_was_with_the_loaders_own_statistics():
    normalise = v2.Normalize([0.3, 0.6, 0.2], [0.1, 0.3, 0.2])
    preview = diagnose(rows(lambda n: normalise(photo(n) / 255), 16, shuffle=False)).preview
    places = (np.arange(SIDE) * LONGEST_SIDE // SIDE) + 2
    assert (preview.pictures[3].values[places][:, places] == hwc(3)).all()
    assert "(0.3, 0.6, 0.2)" in preview.remarks[0]


@pytest.mark.parametrize("box", [[9, 18, 18, 27], [9, 18, 9, 9], [0.375, 0.625, 0.25, 0.25]])
def test_boxes_of_each_format_and_a_mask_land_on_their_image(box):
    def row(n):
        return photo(n), {"boxes": torch.tensor([box]), "mask": ids(n)}

    found = diagnose(rows(row, 8, shuffle=False, collate_fn=unzipped))
    shown = found.preview.pictures[0]
    assert shown.boxes / LONGEST_SIDE == pytest.approx(np.array([[0.25, 0.5, 0.5, 0.75]]))
    assert set(shown.mask.flat) == set(ids(0).flatten().tolist())
    assert "<img" in found._repr_html_()


def test_clips_get_a_player_at_the_models_rate():
    page = diagnose(rows(lambda n: {"audio": clip(n)}, 8), sampling_rate=8000)._repr_html_()
    assert page.count("<audio") == 2
    assert "pass `sampling_rate`" not in page


def test_columns_and_named_classes_are_listed_and_stay_text():
    table = Dataset.from_dict({"x": [[1.5, -2.0]] * 5, "label": [0, 1, 1, 1, 0], "file": ["a"] * 5})
    table = table.cast_column("label", ClassLabel(names=["<cat>", "dog"])).with_format("torch")
    found = diagnose(DataLoader(table, 3))
    assert found.columns == [
        Column("x", (None, 2), "float32", (-2, 1.5)),
        Column("label", (None,), "int64", (0, 1)),
        Column("file", (None,), "str", None),
    ]
    assert found.class_counts == {"<cat>": 2, "dog": 3}
    assert "x      (?, 2)  float32  -2 to 1.5" in repr(found)
    assert "Classes: <cat>: 2, dog: 3" in repr(found)
    assert "<cat>" not in found._repr_html_()
    assert max(map(len, repr(found).splitlines())) <= 100
