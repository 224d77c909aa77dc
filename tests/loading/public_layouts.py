"""Small copies of the layouts of public datasets, each with what its makers meant."""

import json
from dataclasses import dataclass, field

from sample_files import JPEG, make, tone

CLIP = tone(seconds=0.02)
PETS = ["cat", "dog"]


@dataclass
class Layout:
    """`right` has the split and class of each sample. `others` are tables, masks and the like.

    `steps` has a pair for each warning that a user must act on: words that name the cause, and the
    end of the advised line to follow.
    With no steps, the folder loads rightly as it is.
    """

    right: dict[str, list[str]]
    others: dict[str, object] = field(default_factory=dict)
    steps: list[tuple[str, str]] = field(default_factory=list)

    def write(self, folder):
        files = dict.fromkeys(self.right) | self.others
        media = {path: CLIP if path.endswith((".wav", ".flac", ".mp3")) else JPEG for path in files}
        return make(folder, {path: media[path] if c is None else c for path, c in files.items()})


def fill(pattern, n):
    return pattern.format(n=n, pet=PETS[n % 2], Pet=PETS[n % 2].title(), bit=n % 2, rest=1 - n % 2, third=n % 3, half=n // 2 % 2)  # fmt: skip


def files(pattern, split="train", label="{pet}", ns=range(8)):
    return {fill(pattern, n): [split, fill(label, n)] for n in ns}


def extra(pattern, content=None, ns=range(8)):
    return {fill(pattern, n): content and fill(content, n) for n in ns}


def table(headings, pattern, ns=range(8)):
    return "\n".join([*filter(None, [headings]), *(fill(pattern, n) for n in ns)]) + "\n"


HELD, LATER = range(8, 12), range(12, 16)
VOICE_HEADINGS = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tlocale\tsegment"
VOICE_ROW = 'c{third}\tcommon_voice_{n}.mp3\t"Say {n}," she said.\t2\t0\t\ten\t'
COCO = json.dumps({"images": [{"id": n, "file_name": f"{n:012}.jpg"} for n in range(8)], "annotations": []})  # fmt: skip

LAYOUTS = {
    "Imagenette": Layout(files("train/{pet}/{n}.JPEG") | files("val/{pet}/{n}.JPEG", "validation")),
    "PetImages": Layout({f"PetImages/{p}/{n}.jpg": ["train", p] for p in PETS for n in range(4)}, {"readme[1].txt": "Hi"}),
    "face masks": Layout({f"{c}/{n}.jpg": ["train", c] for c in ("mask", "no_mask") for n in range(4)}),
    "names that share words": Layout({f"{c}/{n}.jpg": ["train", c] for c in ("red fox", "fox", "tench, Tinca tinca") for n in range(2)}),
    "Tiny ImageNet": Layout(
        files("train/{pet}/images/{pet}_{n}.JPEG") | files("val/images/val_{n}.JPEG", "validation") | files("test/images/test_{n}.JPEG", "test", ""),
        {"val/val_annotations.txt": table("", "val_{n}.JPEG\t{pet}\t0\t{third}\t44\t62"), "wnids.txt": "cat\ndog\n", "words.txt": "cat\tCat\n"}
        | {f"train/{pet}/{pet}_boxes.txt": table("", "{pet}_{n}.JPEG\t0\t1\t2\t3", range(bit, 8, 2)) for bit, pet in enumerate(PETS)},
        [("val_annotations.txt seems to describe these files", "label_column=1")],
    ),
    "ImageNet's validation set": Layout(
        files("ILSVRC2012_val_{n:08}.JPEG", "validation", "6{bit}"), {"val.txt": table("", "ILSVRC2012_val_{n:08}.JPEG 6{bit}")},
        [("val.txt seems to", "label_column=1")],
    ),
    "GTSRB": Layout(
        files("Final_Training/Images/0000{bit}/00000_0000{n}.ppm", label="{bit}") | files("Final_Test/Images/0000{n}.ppm", "test", "{bit}"),
        {f"Final_Training/Images/0000{bit}/GT-0000{bit}.csv": table("Filename;Width;ClassId", "00000_0000{n}.ppm;3{third};{bit}", range(bit, 8, 2)) for bit in (0, 1)}
        | {"Final_Test/Images/GT-final_test.csv": table("Filename;Width;ClassId", "0000{n}.ppm;3{third};{bit}")},
        [("describe these files", "label_column='classid'")],
    ),
    "GTSRB on Kaggle": Layout(
        files("Train/{bit}/0000{bit}_{n}.png", label="{bit}") | files("Test/0000{n}.png", "test", "{bit}"),
        {"Train.csv": table("Width,ClassId,Path", "3{third},{bit},Train/{bit}/0000{bit}_{n}.png"), "Test.csv": table("Width,ClassId,Path", "3{third},{bit},Test/0000{n}.png")}
        | {"Meta.csv": table("Path,ClassId", "Meta/{n}.png,{n}", range(2))} | extra("Meta/{n}.png", ns=range(2)),
        [("gives no labels", "label_column='classid'")],
    ),
    "Speech Commands": Layout(
        files("{pet}/a{n}_nohash_0.wav") | files("{pet}/a{n}_nohash_0.wav", "validation", ns=HELD) | files("{pet}/a{n}_nohash_0.wav", "test", ns=LATER),
        {"validation_list.txt": table("", "{pet}/a{n}_nohash_0.wav", HELD), "testing_list.txt": table("", "{pet}/a{n}_nohash_0.wav", LATER), "_background_noise_/tap.wav": None},
        [("_list.txt seems to", "label_column=False"), ("not named like classes", "ignore='_background_noise_'")],
    ),
    "a Kaggle competition": Layout(
        files("train/{n}.png") | files("test/{n}.png", "test", ""),
        {"train.csv": table("id,species", "{n},{pet}"), "test.csv": table("id", "{n}"), "sample_submission.csv": table("id,species", "{n},cat")},
        [("gives no labels", "label_column='species'")],
    ),
    "Kaggle, with the test files unlisted": Layout(
        files("train_images/a{n}.jpg") | files("test_images/b{n}.jpg", "test", ""), {"train.csv": table("image_id,label", "a{n}.jpg,{pet}")},
        [("not listed in train.csv", "keep_unlisted=True")],
    ),
    "a Roboflow export": Layout(
        files("train/a{n}.rf.1f.jpg") | files("valid/b{n}.rf.2e.jpg", "validation"),
        {f"{s}/_classes.csv": table("filename, cat, dog", name + ", {rest}, {bit}") for s, name in [("train", "a{n}.rf.1f.jpg"), ("valid", "b{n}.rf.2e.jpg")]},
        [("one-hot", "idxmax(axis=1))")],
    ),
    "one-hot columns, and a test table without them": Layout(
        files("images/Train_{n}.jpg") | files("images/Test_{n}.jpg", "test", ""),
        {"train.csv": table("image_id,cat,dog", "Train_{n},{rest}.0,{bit}.0"), "test.csv": table("image_id", "Test_{n}")},
        [("one-hot", "idxmax(axis=1))")],
    ),
    "CUB": Layout(
        files("images/00{bit}.{Pet}/{Pet}_000{n}_79.jpg", label="00{bit}.{Pet}"),
        {"images.txt": table("", "{n} 00{bit}.{Pet}/{Pet}_000{n}_79.jpg"), "train_test_split.txt": table("", "{n} {half}"), "image_class_labels.txt": table("", "{n} {bit}")},
        [("train_test_split.txt seems to", "table=[]")],
    ),
    "Food-101": Layout(
        files("images/{pet}/100{n}.jpg") | files("images/{pet}/100{n}.jpg", "test", ns=HELD),
        {"meta/train.txt": table("", "{pet}/100{n}"), "meta/test.txt": table("", "{pet}/100{n}", HELD), "meta/classes.txt": "cat\ndog\n", "meta/train.json": '{"cat": ["cat/1000"]}'},
        [("meta/train.txt", "label_column=False")],
    ),
    "Oxford pets": Layout(
        files("images/{Pet}_{n}.jpg", label="") | files("images/{Pet}_{n}.jpg", "test", "", HELD),
        extra("annotations/trimaps/{Pet}_{n}.png", ns=range(12)) | {"annotations/trainval.txt": table("", "{Pet}_{n} {bit} 1 1"), "annotations/test.txt": table("", "{Pet}_{n} {bit} 1 1", HELD)},
        [("trainval.txt", "label_column=False"), ("look like masks", "'annotations'")],
    ),
    "ESC-50": Layout(
        files("audio/1-1003{n}-A-{bit}.wav"), {"meta/esc50.csv": table("filename,fold,target,category,src_file", "1-1003{n}-A-{bit}.wav,1,{bit},{pet},1003{n}")}
    ),
    "UrbanSound8K": Layout(
        files("audio/fold{third}/1003{n}-3-0-0.wav"), {"metadata/UrbanSound8K.csv": table("slice_file_name,fsID,fold,classID,class", "1003{n}-3-0-0.wav,1003{n},{third},{bit},{pet}")}
    ),
    "UrbanSound8K without its table": Layout(files("audio/fold{third}/1003{n}-3-0-0.wav", label=""), steps=[("parts of a collection", "path: None")]),
    "LibriSpeech": Layout(
        files("dev-clean/8{bit}/12{half}/8{bit}-12{half}-000{n}.flac", label="8{bit}"),
        {f"dev-clean/8{n % 2}/12{n // 2}/8{n % 2}-12{n // 2}.trans.txt": table("", "8{bit}-12{half}-000{n} SOME WORDS", (n, n + 4)) for n in range(4)},
        [("hold further folders", "parts[1]")],
    ),
    "Common Voice": Layout(
        files("clips/common_voice_{n}.mp3", label="") | files("clips/common_voice_{n}.mp3", "validation", "", HELD) | files("clips/common_voice_{n}.mp3", "test", "", LATER),
        {f"{name}.tsv": table(VOICE_HEADINGS, VOICE_ROW, ns) for name, ns in [("train", range(8)), ("dev", HELD), ("test", LATER), ("validated", range(16)), ("other", ()), ("invalidated", ())]}
        | {"clip_durations.tsv": table("clip\tduration[ms]", "common_voice_{n}.mp3\t20", range(16))},
    ),
    "LJ Speech": Layout(
        files("wavs/LJ001-000{n}.wav", label=""), {"metadata.csv": table("", 'LJ001-000{n}|"Say {n}, then|"Say it, then')}, [("no row of headings", "{'2': 'text'})")]
    ),
    "Pascal VOC": Layout(
        files("VOC2012/JPEGImages/2007_00{n}.jpg", label=""),
        extra("VOC2012/SegmentationClass/2007_00{n}.png") | extra("VOC2012/SegmentationObject/2007_00{n}.png") | extra("VOC2012/Annotations/2007_00{n}.xml", "<annotation/>"),
        [("look like masks", "'SegmentationObject']"), ("there is only one", "path: None")],
    ),
    "YOLO": Layout(
        files("images/train/{n}.jpg", label="") | files("images/val/{n}.jpg", "validation", "", HELD),
        extra("labels/train/{n}.txt", "{bit} 0.5 0.5 0.2 0.2") | extra("labels/val/{n}.txt", "{bit} 0.5 0.5 0.2 0.2", HELD),
    ),
    "COCO": Layout(files("train2017/{n:012}.jpg", label=""), {"annotations/instances_train2017.json": COCO}, [("train2017.json seems to", "table=[]")]),
    "COCO beside class folders": Layout(files("train/{pet}/{n:012}.jpg") | files("val/{pet}/1{n}.jpg", "validation"), {"train/_annotations.coco.json": COCO}),
    "MVTec": Layout(
        files("{pet}/train/good/00{n}.png") | files("{pet}/test/bent/00{n}.png", "test"), extra("{pet}/ground_truth/bent/00{n}_mask.png"),
        [("look like masks", "ignore='ground_truth'")],
    ),
    "masks inside each class": Layout(files("{pet}/images/{pet}-{n}.png"), extra("{pet}/masks/{pet}-{n}.png"), [("look like masks", "ignore='masks'")]),
    "masks beside each image": Layout(files("{pet}/{pet} ({n}).png"), extra("{pet}/{pet} ({n})_mask.png"), [("look like masks", "*'")]),
    "masks in each split": Layout(
        files("train/images/{n}.jpg", label="") | files("test/images/{n}.jpg", "test", ""), extra("train/masks/{n}.png") | extra("test/masks/{n}.png"),
        [("look like masks", "ignore='masks'")],
    ),
    "CIFAR-10 on Kaggle": Layout(
        files("train/{n}.png", ns=range(1, 9)) | files("test/{n}.png", "test", "", range(1, 17)),
        {"trainLabels.csv": table("id,label", "{n},{pet}", range(1, 9)), "sampleSubmission.csv": table("id,label", "{n},cat", range(1, 17))},
        [("16 in test", "keep_unlisted=True")],
    ),
    "images and test, with the same ids": Layout(
        files("images/{n}.jpg") | files("test/{n}.jpg", "test", ""), {"train.csv": table("id,label", "{n},{pet}")}, [("8 in test", "keep_unlisted=True")]
    ),
    "images and test, each with its table": Layout(
        files("images/{n}.jpg") | files("test/{n}.jpg", "test", ""), {"train.csv": table("id,label", "{n},{pet}"), "test.csv": table("id", "{n}")}
    ),
    "images and test, with one table of labels": Layout(
        files("images/a{n}.jpg") | files("test/b{n}.jpg", "test", ""), {"labels.csv": table("id,label", "a{n},{pet}")}, [("8 in test", "keep_unlisted=True")]
    ),
    "ids without their zeros": Layout(files("images/{n:05}.jpg", ns=range(12)), {"labels.csv": table("id,label", "{n},{pet}", range(12))}),
    "a test table with one unknown heading": Layout(
        files("train/a{n}.jpg") | files("test/b{n}.jpg", "test", ""), {"train.csv": table("name,label", "a{n}.jpg,{pet}"), "test.csv": table("name", "b{n}.jpg")}
    ),
    "a lone folder, and a list with no headings": Layout(files("scans/a{n}.jpg"), {"list.txt": table("", "a{n}.jpg {pet}")}, [("list.txt seems to", "label_column=1")]),
    "a lone folder, and a list of ids": Layout(files("scans/{n}.jpg"), {"truth.csv": table("", "{n},{pet}")}, [("truth.csv seems to", "label_column=1")]),
    "a validation table of files in train": Layout(
        files("train/{n}.jpg") | files("train/{n}.jpg", "validation", ns=HELD) | files("test/{n}.jpg", "test", "", range(12)),
        {"train.csv": table("id,label", "{n},{pet}"), "val.csv": table("id,label", "{n},{pet}", HELD), "test.csv": table("id", "{n}", range(12))},
    ),
    "CelebA": Layout(
        files("img_align_celeba/00000{n}.jpg", label="{bit}") | files("img_align_celeba/00000{n}.jpg", "test", "{bit}", HELD),
        {"list_attr_celeba.csv": table("image_id,Smiling", "00000{n}.jpg,{bit}", range(12)), "list_eval_partition.csv": table("image_id,partition", "00000{n}.jpg,0") + table("", "00000{n}.jpg,2", HELD)},
        [("describe these files", "label_column='smiling'"), ("may give splits", "}))")],
    ),
    "Places365": Layout({f"{c[0]}/{c}/{n}.jpg": ["train", c] for c in ("abbey", "alley", "barn") for n in range(2)}, steps=[("hold further folders", "path.parent.name")]),
    "unzipped twice": Layout(files("{pet}/{n}.jpg"), extra("flowers/{pet}/{n}.jpg"), [("second copy", "ignore='/flowers'")]),
    "a test folder among the classes": Layout(
        files("{pet}/{n}.jpg") | files("test/{n}.jpg", "test", ""), steps=[("not taken for splits", "), 'train')")]
    ),
    "held-out files in a table": Layout(
        files("{pet}/a{n}.jpg") | files("{pet}/a{n}.jpg", "test", ns=HELD), {"metadata.csv": table("file_name,label,split", "{pet}/a{n}.jpg,{pet},test", HELD)},
        [("8 in train", "keep_unlisted=True")],
    ),
    "a table in the held-out folder": Layout(files("train/{pet}/a{n}.jpg") | files("val/b{n}.jpg", "validation"), {"val/metadata.csv": table("file_name,label", "b{n}.jpg,{pet}")}),
    "a table in each of 30 folders": Layout(files("day{n}/1.jpg", ns=range(30)), extra("day{n}/labels.csv", "file,label\n1.jpg,{pet}", range(30))),
    "another heading in each of 30 folders": Layout(files("day{n}/1.jpg", ns=range(30)), extra("day{n}/seen.csv", "file,species\n1.jpg,{pet}", range(30)), [("describe these", "'species'")]),
    "a row number beside the file": Layout(files("{n}.jpg"), {"metadata.csv": "id,photo,label\n" + "".join(f"{7 - n},{n}.jpg,{PETS[n % 2]}\n" for n in range(8))}),
    "two columns of numbers": Layout(
        files("{n}.jpg"), {"metadata.csv": "id,photo,label\n" + "".join(f"{7 - n},{n},{PETS[n % 2]}\n" for n in range(8))}, [("name files", "file_column='photo'")]
    ),
    "a column of masks": Layout(files("images/{n}.jpg"), extra("masks/{n}.png") | {"metadata.csv": table("image,mask_path,label", "{n}.jpg,masks/{n}.png,{pet}")}),
    "a look-up table": Layout(files("{pet}/{n}.jpg"), {"classes.csv": "id,label\n0,dog\n1,cat\n"}),
    "small tables of ids, which are no look-up": Layout(
        files("day{half}/{n}.jpg", ns=range(4)), {f"day{d}/labels.csv": table("id,label", "{n},{pet}", (2 * d, 2 * d + 1)) for d in (0, 1)}
    ),
    "a folder for each file": Layout(files("scan {n}/1.jpg", label="", ns=range(20)), steps=[("a single file", "path: None")]),
    "splits inside a class called train": Layout({f"{c}/{s}/1.jpg": [s, c] for c in ("bus", "train") for s in ("train", "test")}),
    "splits with a prefix inside the classes": Layout(
        files("{pet}/my_train/{n}.jpg") | files("{pet}/my_test/{n}.jpg", "test"), steps=[("not taken for splits", "), 'train')"), ("hold further folders", "parts[0]")]
    ),
    "a JSON list": Layout(files("a{n}.jpg"), {"metadata.json": json.dumps([{"file_name": f"a{n}.jpg", "label": PETS[n % 2]} for n in range(8)], indent=1)}, [("describe these", "'label'")]),
    "a column that the folders hide": Layout(files("site {half}/{n}.jpg"), {"metadata.csv": table("file_name,species", "{n}.jpg,{pet}")}, [("gives no labels", "'species'")]),
    "a number to predict": Layout(files("{n}.jpg", label=""), {"metadata.csv": table("file_name,target", "{n}.jpg,{n}.25")}, [("a number to predict", "label_column=False")]),
    "whole prices": Layout(files("{n}.jpg", label="", ns=range(24)), {"metadata.csv": table("file_name,target", "{n}.jpg,{n}50", range(24))}, [("a number to predict", "label_column=False")]),
    "labels joined by bars": Layout(files("{n}.jpg", label=""), {"metadata.csv": table("file_name,labels", "{n}.jpg,{pet}|x{third}")}, [("several labels", "label_column=False")]),
    "labels joined by spaces": Layout(
        files("{n}.jpg", label="", ns=range(3)), {"train.csv": "image,labels\n0.jpg,scab\n1.jpg,rust\n2.jpg,scab rust"}, [("several labels", "label_column=False")]
    ),
    "a row for each box": Layout(
        files("a{n}.jpg", label="", ns=range(2)), {"_annotations.csv": table("filename,class,xmin", "a{half}.jpg,{pet},{n}")}, [("lists 'a0.jpg' again", "label_column=False")]
    ),
    "a row for each caption": Layout(
        files("a{n}.jpg", label="", ns=range(2)), {"metadata.csv": table("image,caption", "a{bit}.jpg,Caption {n}")}, [("list a file again", "label_column=False")]
    ),
    "missing values": Layout(
        files("{n}.jpg"), extra("{n}.jpg", ns=HELD) | {"metadata.csv": table("file_name,label", "{n}.jpg,{pet}") + "8.jpg,NA\n9.jpg,NULL\n10.jpg,nan\n11.jpg,\\N"},
        [("may be missing values", "'')")],
    ),
    "North America": Layout(files("{n}.jpg", label="NA") | files("{n}.jpg", label="EU", ns=HELD), {"metadata.csv": table("file_name,label", "{n}.jpg,NA") + table("", "{n}.jpg,EU", HELD)}, [("may be missing values", "rows: rows")]),
    "two validation folders": Layout(files("train/{pet}/{n}.jpg") | files("val/{pet}/{n}.jpg", "validation") | files("dev/{pet}/{n}.jpg", "validation"), steps=[("all name the split", "'train')")]),
}  # fmt: skip
