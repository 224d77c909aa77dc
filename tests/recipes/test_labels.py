"""Files and labels as people hold them."""

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from feedlab import recipes

SWIN, WAV2VEC2 = "microsoft/swin-tiny-patch4-window7-224", "facebook/wav2vec2-base-960h"


@pytest.fixture
def files(tmp_path):
    """Every pixel of a file is 20 times its number."""
    for number in range(12):
        Image.new("L", (20, 20), 20 * number).save(tmp_path / f"{number}.png")
    return [str(tmp_path / f"{number}.png") for number in range(12)]


def table(files, **columns):
    return datasets.Dataset.from_dict({"image": files, **columns}).cast_column(
        "image", datasets.Image()
    )


@pytest.mark.parametrize("make", [recipes.threaded_loader, recipes.cropped_loader])
@pytest.mark.parametrize(
    "columns",
    [
        lambda rows: (rows.path, rows.y),
        lambda rows: (rows.path.to_numpy(), rows.y.to_numpy(np.int8)),
        lambda rows: (rows.path, rows.y.astype(float)),
        lambda rows: (rows.path, rows.y.astype("Int64")),
        lambda rows: (rows.path, rows[["y"]]),
        lambda rows: (tuple(rows.path), torch.tensor(rows.y.tolist(), dtype=torch.uint8)),
        lambda rows: (rows.path, rows.y.astype(str)),
        lambda rows: (rows.path, rows.y.map("class {:02} ".format)),
        lambda rows: (rows.path, rows.y.map("{:02}th".format).astype("category")),
        lambda rows: (rows.path, rows.y.astype("category").cat.codes),
        lambda rows: (table(list(rows.path), label=list(rows.y)), None),
        lambda rows: ((held := table(list(rows.path), y=list(rows.y)).shuffle(seed=0))["image"], held["y"]),
    ],
)  # fmt: skip
def test_the_columns_of_a_shuffled_dataframe_stay_together(files, make, columns):
    rows = pd.DataFrame({"path": files, "y": range(12)}).sample(frac=1, random_state=0)
    (batch,) = make(*columns(rows), 16, batch_size=12)
    assert batch["labels"].dtype == torch.int64
    assert batch["pixels"][:, 0, 0, 0].tolist() == (20 * batch["labels"]).tolist()


@pytest.mark.parametrize(
    ("labels", "names", "wanted"),
    [
        (["dog", "emu"], ["cat", "dog", "emu"], [1, 2]),
        (pd.Series(["cat", "dog", "emu"], dtype="category")[1:], None, [1, 2]),
        ([30, 10], [10, 20, 30], [2, 0]),
        (["a", "A"], ["A", "a"], [1, 0]),
        ([True, False], None, [1, 0]),
        (pd.DataFrame({"kind": ["dog", "cat"]}), None, [1, 0]),
        (["NA", "EU"], ["EU", "NA"], [1, 0]),
        ([[1], [0]], None, [[0.0, 1.0], [1.0, 0.0]]),
        ([0.5, 2.0], None, [0.5, 2.0]),
        ([0.5, -1.0], None, [0.5, -1.0]),
        ([["sea", "sky"], ["sky"]], None, [[1.0, 1.0], [0.0, 1.0]]),
        ([{"sky"}, set()], ["sea", "sky"], [[0.0, 1.0], [0.0, 0.0]]),
        ([[0, 2], [1]], None, [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]),
        ([[0, 2], [1, 2]], ["a", "b", "c"], [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]),
        (np.array([[0, 1, 1], [1, 0, 0]]), None, [[0.0, 1.0, 1.0], [1.0, 0.0, 0.0]]),
        (pd.DataFrame({"a": [0, 1], "b": [True, True]}, index=[1, 0]), None, [[0.0, 1.0], [1.0, 1.0]]),
    ],
)  # fmt: skip
def test_labels_become_the_tensor_that_a_loss_takes(files, labels, names, wanted):
    (batch,) = recipes.threaded_loader(files[:2], labels, 8, names=names, batch_size=2)
    torch.testing.assert_close(batch["labels"], torch.tensor(wanted))


@pytest.mark.parametrize(
    "labels",
    [[0, None], [0, float("nan")], [0, -1], ["a", " "], ["a", None], pd.array([0, None], "Int64"), pd.Series(["a", None], dtype="category"), [[0], None], pd.Series(["a", None], dtype="category").cat.codes],
)  # fmt: skip
def test_a_missing_label_is_refused_with_its_file(files, labels):
    with pytest.raises(ValueError, match=r"1 row\(s\) have no label, such as row 1 \(.*1\.png\)"):
        recipes.cropped_loader(files[:2], labels)


@pytest.mark.parametrize(
    ("labels", "names", "cause"),
    [
        (["cat", "Cat"], None, "differ only in case"),
        (["cat", "emu"], ["cat", "dog"], "'emu' is not one of the classes"),
        ([0, 2], ["cat", "dog"], "2 is not one of the classes"),
        ([[0, 2], [1, 3]], None, "list them all in `names`"),
        (["cat", "nan"], None, "may mark a missing one"),
        (["['a', 'b']", "['a']"], None, "may be several"),
        ([0, 1, 2], None, "2 files, but 3 labels"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(files, labels, names, cause):
    with pytest.raises(ValueError, match=cause):
        recipes.cropped_loader(files[:2], labels, names=names)


def test_evaluation_numbers_its_classes_as_training_does(files):
    crops = recipes.CroppedImages(files[:3], ["cat", "dog", "emu"])
    own_numbers = table(files[:2], label=[0, 1]).cast_column(
        "label", datasets.ClassLabel(names=["emu", "dog"])
    )
    for held_out in [(files[:2], ["emu", "dog"]), (own_numbers,)]:
        assert recipes.EvaluationImages(*held_out, names=crops.names).labels.tolist() == [2, 1]
        with pytest.raises(ValueError, match="training set's"):
            recipes.EvaluationImages(*held_out, names=None)


MAKERS = {
    "batch_loader": lambda rows: recipes.batch_loader(rows, 2),
    "store_small": recipes.store_small,
    "converted_loader": lambda rows: recipes.converted_loader(rows, (8, 8)),
    "image_loader": lambda rows: recipes.image_loader(rows, SWIN),
    "audio_loader": lambda rows: recipes.audio_loader(rows.rename_column("image", "audio"), WAV2VEC2, 1),
    "CroppedImages": recipes.CroppedImages,
}  # fmt: skip


@pytest.mark.parametrize("recipe", MAKERS)
def test_a_dataset_whose_own_transform_would_be_skipped_is_refused(files, recipe):
    with pytest.raises(ValueError, match="has a transform"):
        MAKERS[recipe](table(files, label=[0] * 12).with_transform(dict))


@pytest.mark.parametrize("recipe", list(MAKERS)[2:])
def test_a_table_with_an_unlabelled_row_is_refused(files, recipe):
    with pytest.raises(ValueError, match="have no label"):
        MAKERS[recipe](table(files, label=[0] * 11 + [-1]))


def test_a_folder_or_a_missing_path_is_not_a_list_of_files(files):
    with pytest.raises(TypeError, match="load_splits"):
        recipes.cropped_loader("photos")
    with pytest.raises(TypeError, match="a value for each row, not dict"):
        recipes.cropped_loader(files, dict.fromkeys(files, "cat"))
    with pytest.raises(ValueError, match="side of a square"):
        recipes.cropped_loader(files, size=(32, 48))
    with pytest.raises(ValueError, match="Row 1 has no file"):
        recipes.cropped_loader(pd.Series([files[0], None]))
