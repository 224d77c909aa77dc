"""Each recipe cell runs alone in a new Python that cannot import feedlab, and does its job."""

import os
import subprocess
import sys

import pytest
import torch
from datasets import ClassLabel, Dataset, DatasetDict, Features, Image
from PIL import Image as PILImage
from torchvision.transforms.v2 import functional as F

import feedlab
from lessons import LESSONS, definitions, recipe, recipe_source
from sample_records import write_photos

SWIN, WAV2VEC2 = "microsoft/swin-tiny-patch4-window7-224", "facebook/wav2vec2-base-960h"
LOAD = "from datasets import load_dataset\ndata = load_dataset(sys.argv[1], split='test')\n"
FAKE_CLOCK = """
import time
ticks = []
time.perf_counter = lambda: sum(ticks)
step = lambda batch: ticks.append(1)
class Loader:
    def __iter__(self):
        return (ticks.append(3) for _ in range(5))
"""
MARKS = {"09": pytest.mark.extra("nvidia.dali")}

# For each lesson: a sample set, code that uses the recipe, and what that must print.
USES = {
    "00": ("sky", f"{FAKE_CLOCK}print('headroom', loader_headroom(Loader(), step))", "headroom 4.0\n"),
    "01": ("sky", "describe(sys.argv[1])", "('planetary_nebula', 38)"),
    "02": ("sky", f"{LOAD}print(next(iter(image_loader(data, {SWIN!r}, batch_size=4)))['pixel_values'].shape)", "[4, 3, 224, 224]"),
    "03": ("commands", f"{LOAD}print(next(iter(audio_loader(data, {WAV2VEC2!r}, 1, batch_size=4)))['input_values'].shape)", "[4, 16000]"),
    "04": ("sky", f"{LOAD}print(next(iter(converted_loader(data, (20, 30), batch_size=4)))['pixels'].shape)", "[4, 3, 20, 30]"),
    "05": ("sky", f"{LOAD}print(to_model_range(store_small(data, (8, 9))[:2]['pixels'], 'cpu').shape)", "[2, 3, 8, 9]"),
    "06": ("sky", "import glob\nfiles = glob.glob(sys.argv[1] + '/test/*/*')\nprint(next(iter(threaded_loader(files, range(56), batch_size=4)))['pixels'].shape)", "[4, 3, 224, 224]"),
    "07": ("sky", "print(*OnDevice([{'x': torch.ones(2)}], 'cpu', {'x': torch.neg}))", "[-1., -1.]"),
    "08": ("fashion", "", "on 2000 of 2000 rows"),
    "09": ("sky", "print(next(dali_loader('one.tfrecord', 'one.tfrecord.idx', 1))[0]['pixels'].shape)", "[1, 3, 224, 224]"),
    "10": ("sky", "examine([{'x': torch.tensor([1.0, 1.0, torch.nan]), 'y': 'a'}])", "1 sample(s) not finite\n  2 different values in 3 samples"),
    "11": ("commands", "assert torch.load(file)['names'] == names", "on 4 samples"),
    "12": ("sky", "import glob\nfiles = glob.glob(sys.argv[1] + '/test/*/*')\nprint(next(iter(cropped_loader(files, range(56), batch_size=4)))['pixels'].shape)", "[4, 3, 224, 224]"),
    "13": ("sky", "from torch.utils.data import DataLoader\nprofile_loader(DataLoader(range(99), num_workers=1, collate_fn=lambda _: time.sleep(0.01)))", "sleep"),
    "14": ("sky", "import glob\nwith tarfile.open('0.tar', 'w') as tar:\n    tar.add(glob.glob(sys.argv[1] + '/test/*/*')[0], 'a.jpg')\n    open('a.cls', 'w').write('3')\n    tar.add('a.cls')\nprint(*[(b['pixels'].shape, b['label']) for b in shard_loader(['0.tar'], 4)])", "[1, 3, 224, 224]), tensor([3])"),
    "15": ("sky", "loader = resumable_loader(range(10), 4)\nprint(sorted(torch.cat(list(loader)).tolist()), loader.epoch)", "7, 8, 9] 1"),
    "16": ("scenes", "print([len(t['masks']) for t in next(iter(detection_loader(sys.argv[1] + '/annotations.json', sys.argv[1], masks=True, batch_size=3)))['targets']])", "[4, 3, 0]"),
    "17": ("prompts", f"{LOAD}import datasets\nrows = data.cast_column('audio', datasets.Audio(decode=False)).select([1, 2])\nprint(SpeechCollator({WAV2VEC2!r}, str.upper)(list(rows))['labels'][1].tolist())", "[6, 18, 8, -100, -100, -100, -100, -100]"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("lesson", [pytest.param(n, marks=MARKS.get(n, ())) for n in LESSONS])
def test_the_recipe_runs_alone(lesson, tmp_path):
    sample_set, use, printed = USES[lesson]
    write_photos(tmp_path / "one.tfrecord", 1)
    script = tmp_path / "pasted.py"
    barred = "import sys\nsys.modules['feedlab'] = None\n"
    script.write_text(f"{barred}{recipe_source(lesson)}\n{use}\n", encoding="utf-8")
    environment = {**os.environ, "HF_DATASETS_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, script, feedlab.sample_path(sample_set)]
    if lesson == "11":  # the notebook itself runs this script on pictures, under torchrun
        clips = feedlab.load(sample_set)
        DatasetDict({split: clips[split].take(4) for split in clips}).save_to_disk(
            tmp_path / "saved"
        )
        command[2:] = [tmp_path / "saved", WAV2VEC2]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert printed in run.stdout


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_lesson_04s_recipe_equals_batch_loader(shape):
    pixels = torch.randint(256, (1100, *shape), dtype=torch.uint8)
    columns = {"image": [PILImage.fromarray(p) for p in pixels.numpy()], "label": [0, 1] * 550}
    features = Features(image=Image(), label=ClassLabel(num_classes=2))
    images = Dataset.from_dict(columns, features).shuffle(seed=0).with_format("torch")
    pixels = pixels[:, None] if len(shape) == 2 else pixels.permute(0, 3, 1, 2)
    arrays = Dataset.from_dict({"pixels": pixels.numpy(), "label": columns["label"]})
    order, mode = torch.randperm(1100).tolist(), "L" if len(shape) == 2 else "RGB"
    ours = recipe("04")["converted_loader"](images, (5, 7), mode, batch_size=256, sampler=order)
    theirs = feedlab.batch_loader(arrays.shuffle(seed=0), 256, sampler=order)
    torch.testing.assert_close(list(ours), list(theirs))


def test_lesson_03s_recipe_equals_read_audio():
    clip = feedlab.load("commands")["test"][0]["audio"]
    read = recipe("03")["ProcessAudio"](WAV2VEC2, 1).read
    torch.testing.assert_close(
        torch.from_numpy(read(clip)), feedlab.read_audio(clip), atol=1e-4, rtol=0
    )


def test_lesson_05s_recipe_stores_a_fifth_of_the_attempt_and_keeps_large_labels():
    photos = (
        feedlab.load("sky")["test"].take(8).remove_columns("label").add_column("label", [300] * 8)
    )
    stored = recipe("05")["store_small"](photos)
    attempt = photos.map(definitions("05", "edited")["edited"], remove_columns="image")
    assert stored.data.nbytes <= attempt.data.nbytes / 5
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
    (batch,) = recipe("06")["threaded_loader"](files, range(4), batch_size=4)
    for file, pixels in zip(files, batch["pixels"], strict=True):
        exact = F.resize(feedlab.read_image(file), [224, 224], F.InterpolationMode.BICUBIC)
        assert (pixels.float() - exact).abs().mean() < 1, file.name
