from datasets import Dataset, Features, Image, Value

import feedlab


def test_stored_images_get_files_that_a_second_call_leaves_alone(tmp_path):
    features = Features({"image": Image(), "label": Value("int64")})

    def split(labels):
        images = [{"bytes": f"class {label}".encode(), "path": "same.jpg"} for label in labels]
        return Dataset.from_dict({"image": images, "label": labels}, features)

    files, labels = feedlab.files_and_labels(split([0, -1, 1, 2, -1, 3]), tmp_path, most=9)
    feedlab.files_and_labels(split([7, 8, 9]), tmp_path, most=9)
    assert sorted(labels) == [0, 1, 2, 3]
    assert [file.read_text() for file in files] == [f"class {label}" for label in labels]


def test_a_few_rows_come_from_all_over_the_split_and_keep_their_own_files(tmp_path):
    sky = feedlab.load("sky")["train"]
    files, labels = feedlab.files_and_labels(sky, tmp_path, most=40)
    assert len(files) == 40 and len(set(labels)) == 4
    assert [file.parent.name for file in files] == sky.features["label"].int2str(labels)
    assert (files, labels) == feedlab.files_and_labels(sky, tmp_path, most=40)
