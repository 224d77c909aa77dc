"""Each entry of docs/errors.md: provoke it, hold the message against the heading, and fix it."""

import importlib
import inspect
import io
import mmap
import re
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import aiohttp
import datasets
import fsspec
import nbformat
import numpy as np
import pytest
import soundfile
import torch
import transformers
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from accelerate.state import AcceleratorState, GradientState
from PIL import Image, ImageOps
from torch import nn
from torch.nn.functional import cross_entropy, ctc_loss
from torch.utils.data import DataLoader, DistributedSampler
from torchaudio.functional import resample
from torchvision import transforms, tv_tensors
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import box_convert
from torchvision.transforms import v2

import feedlab
from error_workers import Stream, random_numbers, scaled_sum
from feedlab.kernel.lab import has_ffmpeg

PAGE = Path(__file__).parents[2] / "docs" / "errors.md"
TEXT = PAGE.read_text(encoding="utf-8")
ENTRIES = dict(re.findall(r"^### (.+)\n((?:(?!#).*\n)*)", TEXT, re.MULTILINE))
TESTED = []
SPAWNED = {"num_workers": 1, "multiprocessing_context": "spawn"}

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def entry(words):
    """Ties a test to the heading with these words. `messages` are the heading's code spans."""
    headings = [heading for heading in ENTRIES if words in heading]
    TESTED.append((words, headings))
    messages = [text for heading in headings for text in re.findall("`(.+?)`", heading)]
    return pytest.mark.parametrize("messages", [messages], ids=["entry"])


def assert_says(text, message):
    assert re.search(".*".join(map(re.escape, message.split("…"))), text, re.DOTALL), text


@contextmanager
def raises(message):
    with pytest.raises(Exception) as caught:
        yield
    traceback.clear_frames(caught.tb)  # stops the workers now: a later collection takes seconds
    assert_says(f"{caught.type.__name__}: {caught.value}", message)


def assert_in_library(name, message):
    """For a message that cannot be provoked here: its fixed parts are in that file of PyTorch."""
    if sys.platform != "linux":
        pytest.skip("the file names are those of PyTorch for Linux")
    with (
        Path(torch.__file__).parent.joinpath(name).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        for part in message.split("…"):
            assert content.find(part.encode()) >= 0, part


def first_batch(dataset, **options):
    return next(iter(DataLoader(dataset, batch_size=len(dataset), **options)))


def noise(mode="RGB", size=16):
    pixels = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    return Image.fromarray(pixels).convert(mode)


def photos():
    return datasets.Dataset.from_dict({"image": [noise(), noise()], "label": [0, 1]})


def on_disk(dataset, folder):
    dataset.save_to_disk(folder)
    return datasets.load_from_disk(folder)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def own_accelerate_state():
    """Accelerate keeps one state for the whole process, which other tests must not inherit."""
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


@pytest.fixture(scope="module")
def processor():
    return transformers.ViTImageProcessor(do_resize=False)


@pytest.fixture(scope="module")
def vit():
    sizes = {"hidden_size": 4, "intermediate_size": 4, "image_size": 16}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    return transformers.ViTForImageClassification(config)


@pytest.fixture(scope="module")
def detect():
    """The losses of a very small detector of torchvision's, for one image and its target."""
    backbone = nn.Conv2d(3, 1, 4, stride=4)
    backbone.out_channels = 1
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    model = FasterRCNN(backbone, 2, min_size=16, max_size=16, rpn_anchor_generator=anchors)
    return lambda image, target: sum(model([image], [target]).values())


# The page


def test_every_entry_has_one_test():
    assert [words for words, headings in TESTED if len(headings) != 1] == []
    assert sorted(headings[0] for _, headings in TESTED) == sorted(re.findall("\n### (.+)", TEXT))


def test_every_entry_has_a_cause_a_fix_and_a_lesson():
    for heading, body in ENTRIES.items():
        assert re.search(r"(?s)\*\*Cause\.\*\*.+\*\*Fix\.\*\*.+\(\.\./notebooks/", body), heading


def test_every_link_leads_somewhere():
    groups = [title.lower().replace(" ", "-") for title in re.findall("\n## (.+)", TEXT)]
    anchors = {"#" + re.sub(r"[^\w-]", "", group) for group in groups}
    for target in re.findall(r"\]\((.+?)\)", TEXT):
        assert target in anchors or (PAGE.parent / target.split("#")[0]).is_file(), target


def site_anchors(lesson):
    """A lesson's sections, named as MyST names headings down to the third level."""
    cells = nbformat.read(lesson, 4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    titles = re.findall(r"(?m)^#{2,3} (.+)", re.sub(r"(?s)```.*?```", "", prose))
    return [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]


def test_every_link_to_a_lesson_names_one_of_its_sections():
    for target in set(re.findall(r"\]\((\.\./notebooks/.+?)\)", TEXT)):
        file, _, anchor = target.partition("#")
        assert site_anchors(PAGE.parent / file).count(anchor) == 1, target


# DataLoader and workers


@entry("stack expects")
def test_unequal_shapes(messages):
    images = [torch.zeros(3, 8, 8), torch.zeros(3, 8, 6)]
    with raises(messages[0]):
        first_batch(images)
    with raises(messages[1]):
        first_batch(images, num_workers=1)
    assert first_batch([v2.Resize((4, 4))(image) for image in images]).shape == (2, 3, 4, 4)


@entry("default_collate")
def test_a_column_of_images_is_left(messages):
    mapped = photos().map(lambda row: {"width": row["image"].width})
    with raises(messages[0]):
        first_batch(mapped)
    assert first_batch(mapped.remove_columns("image"))["width"].tolist() == [16, 16]


@pytest.fixture(scope="module")
def from_a_module():
    """The fix of two entries, which share it because a spawned worker takes seconds to start."""
    return list(
        DataLoader(Stream([1, 2], False), 2, collate_fn=partial(scaled_sum, factor=2), **SPAWNED)
    )


@entry("local object")
@pytest.mark.filterwarnings("ignore:Got pickle error")
@pytest.mark.slow
def test_a_lambda_for_a_spawned_worker(messages, from_a_module):
    with raises(messages[0]):
        first_batch([1, 2], collate_fn=lambda samples: 2 * sum(samples), **SPAWNED)
    assert from_a_module == [6]


@entry("exited unexpectedly")
@pytest.mark.slow
def test_a_class_from_a_cell(messages, from_a_module, monkeypatch, capfd):
    # As in a notebook, the class is in this process's __main__, and in no file.
    in_a_cell = type("InACell", (Stream,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "InACell", in_a_cell, raising=False)
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    with raises(messages[0]):
        list(DataLoader(in_a_cell([7], False), **SPAWNED))
    assert_says(capfd.readouterr().err, messages[1])
    assert from_a_module == [6]


@entry("bus error")
def test_full_shared_memory(messages):
    assert_in_library("lib/libtorch_python.so", messages[0])
    assert_in_library("lib/libtorch_cpu.so", messages[1])


@entry("more than 1 value")
def test_a_last_batch_of_one(messages):
    model, rows = nn.BatchNorm1d(2), torch.rand(5, 2)
    with raises(messages[0]):
        list(map(model, DataLoader(rows, 4)))
    assert len(list(map(model, DataLoader(rows, 4, drop_last=True)))) == 1
    assert len(list(map(model.eval(), DataLoader(rows, 4)))) == 2


# Images


@entry("truncated")
def test_damaged_files(messages, tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        noise(size=64).save(tmp_path / name / "whole.jpg")
    (tmp_path / "cat/cut.jpg").write_bytes((tmp_path / "cat/whole.jpg").read_bytes()[:1500])
    (tmp_path / "dog/page.jpg").write_bytes(b"<html>Not found</html>")
    with Image.open(tmp_path / "cat/cut.jpg") as opened, raises(messages[0]):
        opened.load()
    with raises(messages[1]):
        Image.open(tmp_path / "dog/page.jpg")
    with pytest.warns(UserWarning, match=r"(?s)cut\.jpg.*page\.jpg"):
        loaded = feedlab.load(tmp_path)
    assert [row["image"].size for row in loaded["train"]] == [(64, 64)] * 2


NORMALISE = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.5] * 3)])


@entry("broadcast shape")
def test_a_grey_image(messages):
    with raises(messages[0]):
        NORMALISE(noise("L"))
    assert NORMALISE(noise("L").convert("RGB")).shape == (3, 16, 16)


@entry("tensor a (4)")
def test_four_channels(messages, processor):
    for mode in ("RGBA", "CMYK"):
        for prepare in (NORMALISE, processor):
            with raises(messages[0]):
                prepare(noise(mode))
            prepare(noise(mode).convert("RGB"))


@entry("conv2d")
def test_batches_of_one_are_stacked(messages, processor, vit):
    samples = [processor(noise(), return_tensors="pt")["pixel_values"]] * 2
    for model, message in zip([nn.Conv2d(3, 1, 1), vit], messages, strict=True):
        with raises(message):
            model(first_batch(samples))
        model(first_batch([sample[0] for sample in samples]))


@entry("3 channels")
def test_channels_last(messages):
    model, batch = nn.Conv2d(3, 1, 1), first_batch([np.array(noise())]) / 255
    with raises(messages[0]):
        model(batch)
    model(batch.permute(0, 3, 1, 2))
    assert not batch.reshape(1, 3, 16, 16).equal(batch.permute(0, 3, 1, 2))


@entry("unsigned char")
def test_bytes_reach_the_model(messages):
    model, batch = nn.Conv2d(3, 1, 1), first_batch([v2.functional.pil_to_tensor(noise())])
    with raises(messages[0]):
        model(batch)
    model(batch / 255)


# Audio and speech


@entry("libtorchcodec")
def test_no_ffmpeg(messages):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(800), 8000, format="WAV")
    clips = datasets.Dataset.from_dict({"audio": [{"bytes": file.getvalue(), "path": None}]})
    undecoded = clips.cast_column("audio", datasets.Audio(decode=False))[0]["audio"]
    assert soundfile.read(io.BytesIO(undecoded["bytes"]))[1] == 8000
    if has_ffmpeg():
        pytest.skip("FFmpeg is installed, so decoding does not fail")
    with raises(messages[0]):
        clips.cast_column("audio", datasets.Audio())[0]


@entry("sampling rate")
def test_another_sampling_rate(messages):
    extractor, second = transformers.Wav2Vec2FeatureExtractor(), torch.rand(8000)
    with raises(messages[0]):
        extractor(second.numpy(), sampling_rate=8000)
    for clip, length in [(second, 8000), (resample(second, 8000, 16_000), 16_000)]:
        assert len(extractor(clip.numpy(), sampling_rate=16_000).input_values[0]) == length


@entry("each element in list")
def test_clips_are_cut_and_not_padded(messages):
    def encoded(**options):
        clips, extractor = [np.ones(4), np.ones(12)], transformers.Wav2Vec2FeatureExtractor()
        inputs = extractor(clips, sampling_rate=16_000, max_length=8, truncation=True, **options)
        return datasets.Dataset.from_dict(dict(inputs))

    with raises(messages[0]):
        first_batch(encoded())
    padded = encoded(padding="max_length").with_format("torch")
    assert first_batch(padded)["input_values"].shape == (2, 8)


@entry("CTC loss")
def test_too_few_frames(messages):
    def loss_and_gradient(frames):
        scores, hello = torch.zeros(frames, 5, requires_grad=True), torch.tensor([1, 2, 3, 3, 4])
        loss = ctc_loss(scores.log_softmax(1), hello, [frames], [5])
        return loss, *torch.autograd.grad(loss, scores)

    loss, gradient = loss_and_gradient(5)
    assert loss.isinf() and gradient.isnan().any()
    assert all(value.isfinite().all() for value in loss_and_gradient(6))


@entry("<unk>")
def test_text_outside_the_vocabulary(messages, tmp_path):
    vocabulary = tmp_path / "vocab.json"
    vocabulary.write_text('{"<pad>": 0, "<unk>": 1, "|": 2, "N": 3, "O": 4}', encoding="utf-8")
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(vocabulary))
    assert tokenizer.convert_ids_to_tokens(tokenizer("no").input_ids) == messages * 2
    assert tokenizer("no".upper()).input_ids == [3, 4]


# datasets and Arrow


@entry("'list' object")
def test_no_format(messages):
    mapped = datasets.Dataset.from_dict({"id": [0, 1]}).map(lambda row: {"values": torch.ones(3)})
    with raises(messages[0]):
        first_batch(mapped)["values"].to("cpu")
    assert first_batch(mapped.with_format("torch"))["values"].to("cpu").shape == (2, 3)


@entry("KeyError")
def test_trainer_removes_the_column(messages, processor, vit, tmp_path, own_accelerate_state):
    def to_inputs(rows):
        return {**processor(rows["image"], return_tensors="pt"), "labels": rows["label"]}

    def batch(**options):
        arguments = transformers.TrainingArguments(str(tmp_path), use_cpu=True, **options)
        dataset = photos().with_transform(to_inputs)
        trainer = transformers.Trainer(vit, arguments, train_dataset=dataset)
        return next(iter(trainer.get_train_dataloader()))

    with raises(messages[0]):
        batch()
    assert vit(**batch(remove_unused_columns=False)).loss.isfinite()


@entry("'Column' object")
def test_a_transform_on_a_column(messages):
    dataset = photos()
    with raises(messages[0]):
        dataset["image"].set_transform(NORMALISE)
    dataset.set_transform(lambda rows: {**rows, "image": list(map(NORMALISE, rows["image"]))})
    assert first_batch(dataset)["image"].shape == (2, 3, 16, 16)


@entry("has no len()")
def test_the_length_of_a_stream(messages):
    stream = datasets.Dataset.from_dict({"id": range(8)}).to_iterable_dataset()
    with raises(messages[0]):
        len(DataLoader(stream))
    assert len(list(DataLoader(stream.shuffle(seed=0).take(4)))) == 4


@entry("fills the disk")
def test_floats_in_the_cache(messages, tmp_path):
    def cache_sizes():
        return [file.stat().st_size for file in tmp_path.glob("cache-*.arrow")]

    images = on_disk(datasets.Dataset.from_dict({"image": [noise(size=64)]}), tmp_path)
    store = partial(images.map, input_columns="image", remove_columns="image")
    store(lambda image: {"pixels": np.asarray(image, np.float32) / 255})
    store(lambda image: {"pixels": np.asarray(image, np.float32) / 127.5 - 1})
    floats = cache_sizes()
    features = datasets.Features(pixels=datasets.Array3D((3, 64, 64), "uint8"))
    small = store(lambda image: {"pixels": np.asarray(image).transpose(2, 0, 1)}, features=features)
    assert len(floats) == 2 == small.cleanup_cache_files()
    assert 4 * sum(cache_sizes()) < min(floats)


@entry("old result")
def test_an_edited_module(messages, tmp_path, monkeypatch):
    rows, file = on_disk(photos(), tmp_path / "rows"), tmp_path / "edited_for_errors.py"
    monkeypatch.syspath_prepend(tmp_path)
    plain, fixed = [], []
    for version in ("old", "edited"):  # of two lengths, so that Python sees the edit at once
        file.write_text(f"def tag(row): return {{'version': {version!r}}}", encoding="utf-8")
        module = importlib.reload(importlib.import_module(file.stem))
        source = inspect.getsource(module)
        plain += rows.map(module.tag)[:1]["version"]
        fixed += rows.map(lambda row, source=source, m=module: m.tag(row))[:1]["version"]
    del sys.modules[file.stem]
    assert (plain, fixed) == (["old", "old"], ["old", "edited"])


# Ranks


def prepared(samples, rank, **options):
    """What `accelerator.prepare` gives to this rank of two."""
    loader = DataLoader(range(samples), batch_size=4, **options)
    return prepare_data_loader(loader, num_processes=2, process_index=rank)


@entry("a quarter of the steps")
def test_sharded_twice(messages):
    twice = [prepared(32, r, sampler=DistributedSampler(range(32), 2, r)) for r in range(2)]
    assert len(twice[0]) == 8 / 4
    assert len(torch.cat([*twice[0], *twice[1]]).unique()) == 16
    assert sorted(torch.cat([*prepared(32, 0), *prepared(32, 1)])) == list(range(32))


@entry("more predictions")
def test_the_padding_is_gathered(messages, own_accelerate_state):
    # Only the exchange between the ranks is replaced. Lesson 08 runs it on real ones.
    accelerator, theirs = Accelerator(cpu=True), list(prepared(10, 1))

    def gathered(method, ours, theirs):
        others = iter(theirs)
        accelerator.gather = lambda batch: torch.cat([batch, next(others)])
        return torch.cat([getattr(accelerator, method)(batch) for batch in ours]).tolist()

    assert len(gathered("gather", prepared(10, 0), theirs)) == 16
    after_the_loop = [torch.cat(list(prepared(10, 0)))], [torch.cat(theirs)]
    assert len(gathered("gather_for_metrics", *after_the_loop)) == 16
    assert gathered("gather_for_metrics", prepared(10, 0), theirs) == list(range(10))


@entry("same order")
def test_no_set_epoch(messages):
    stream = datasets.Dataset.from_dict({"id": range(16)}).to_iterable_dataset().shuffle(seed=0)
    for shuffled in (DistributedSampler(range(16), 2, 0), stream):
        first = list(shuffled)
        assert list(shuffled) == first
        shuffled.set_epoch(1)
        assert list(shuffled) != first


# GPU


@entry("re-initialize CUDA")
def test_cuda_in_a_forked_worker(messages):
    assert_in_library("cuda/__init__.py", messages[0])


@entry("weight type")
def test_two_devices(messages):
    for message in messages:
        assert_in_library("lib/libtorch_cpu.so", message)


@entry("cannot pin")
def test_pinning_what_is_on_the_gpu(messages):
    for words in messages[0].split("torch.cuda.FloatTensor"):
        assert_in_library("lib/libtorch_cpu.so", words)


# Remote data and checkpoints


@entry("503")
def test_a_busy_server(messages, tmp_path):
    (tmp_path / "shard.tar").write_bytes(b"samples")
    server, http = feedlab.serve(tmp_path, latency=0), fsspec.filesystem("http")
    url = server.url("shard.tar")

    def retrying():
        for wait in (0.001, 0.002):
            try:
                return http.cat_file(url)
            except aiohttp.ClientError:
                time.sleep(wait)
        return http.cat_file(url)

    server.fail(url, times=3)
    with raises(messages[0]):
        http.cat_file(url)
    assert retrying() == b"samples"


@entry("one or two classes")
def test_shards_in_order_of_class(messages):
    def classes_in_first_batch(table):
        stream = table.to_iterable_dataset().shuffle(seed=0, buffer_size=16)
        return len({row["label"] for row in stream.take(32)})

    by_class = datasets.Dataset.from_dict({"label": np.arange(256) // 32})
    assert classes_in_first_batch(by_class) <= 2
    assert classes_in_first_batch(by_class.shuffle(seed=0)) >= 6


@entry("PytorchStreamReader")
def test_a_kill_during_the_save(messages, tmp_path):
    def killed_while_saving(path):
        torch.save(torch.ones(50_000), path)
        path.write_bytes(path.read_bytes()[:100_000])

    path, temporary = tmp_path / "checkpoint.pt", tmp_path / "checkpoint.partial"
    killed_while_saving(path)
    with raises(messages[0]):
        torch.load(path)
    torch.save("whole", temporary)
    temporary.replace(path)
    killed_while_saving(temporary)
    assert torch.load(path) == "whole"


# Boxes and masks


@entry("positive height and width")
def test_degenerate_boxes(messages, detect):
    image, labels = torch.rand(3, 32, 32), torch.tensor([1, 1])
    xywh = torch.tensor([[2.0, 2, 8, 8], [20, 20, 8, 8]])
    with raises(messages[0]):
        detect(image, {"boxes": xywh, "labels": labels})
    xyxy = box_convert(xywh, "xywh", "xyxy")
    assert detect(image, {"boxes": xyxy, "labels": labels}).isfinite()

    boxes = tv_tensors.BoundingBoxes(xyxy, format="XYXY", canvas_size=(32, 32))
    image, boxes = (v2.functional.crop(one, 0, 0, 16, 16) for one in (image, boxes))
    with raises(messages[0]):
        detect(image, {"boxes": boxes, "labels": labels})
    image, target = v2.SanitizeBoundingBoxes()(image, {"boxes": boxes, "labels": labels})
    assert len(target["labels"]) == 1 and detect(image, target).isfinite()


@entry("shape [N, 4]")
def test_an_image_with_no_objects(messages, detect):
    image, labels = torch.rand(3, 16, 16), torch.tensor([]).long()
    with raises(messages[0]):
        detect(image, {"boxes": torch.tensor([]), "labels": labels})
    assert detect(image, {"boxes": torch.tensor([]).reshape(-1, 4), "labels": labels}).isfinite()


@entry("Target 255")
def test_the_ignore_index(messages):
    scores, label_map = torch.zeros(1, 2, 1, 2), torch.tensor([[[1, 255]]])
    with raises(messages[0]):
        cross_entropy(scores, label_map)
    assert cross_entropy(scores, label_map, ignore_index=255).isfinite()


@entry("boxes and masks are not")
def test_targets_as_plain_tensors(messages):
    image, mask, boxes = torch.rand(3, 1, 2), torch.tensor([[1, 0]]), torch.tensor([[0, 0, 1, 1]])
    flip = v2.RandomHorizontalFlip(p=1)
    flipped, *targets = flip(image, mask, boxes)
    assert flipped.equal(image.flip(-1))
    assert [target.tolist() for target in targets] == [[[1, 0]], [[0, 0, 1, 1]]]
    boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(1, 2))
    _, *targets = flip(image, tv_tensors.Mask(mask), boxes)
    assert [target.tolist() for target in targets] == [[[0, 1]], [[1, 0, 2, 1]]]


@entry("new classes")
def test_a_mask_as_an_image(messages):
    mask = 8 * torch.ones(1, 16, 16, dtype=torch.uint8).tril()
    resize, to_floats = v2.Resize(5), v2.ToDtype(torch.float32, scale=True)
    assert len(resize(mask).unique()) > 2
    assert not to_floats(mask).long().any()
    assert to_floats(resize(tv_tensors.Mask(mask))).unique().tolist() == [0, 8]


# No error, but


@entry("images are black")
def test_scaled_down_too_far(messages, processor):
    def span(image, **options):
        return np.ptp(processor(image, return_tensors="pt", **options)["pixel_values"].numpy())

    image = v2.functional.pil_to_tensor(noise())
    assert span(image / 255) < 0.01
    assert span(image) > 1.9 and span(image / 255, do_rescale=False) > 1.9

    features = datasets.Features(pixels=datasets.Array3D((3, 16, 16), "uint8"))
    stored = datasets.Dataset.from_dict({"pixels": [image.numpy()]}, features)
    read = stored.with_format("torch")[0]["pixels"]
    assert v2.ToDtype(torch.float32, scale=True)(read).max() < 1e-9
    assert (read / 255).equal(image / 255)


@entry("loss becomes NaN")
def test_a_blank_image(messages):
    images, model = torch.stack([torch.rand(16), torch.zeros(16)]), nn.Linear(16, 2)
    centred, std = images - images.mean(1, keepdim=True), images.std(1, keepdim=True)
    assert cross_entropy(model(centred / std), torch.arange(2)).isnan()
    assert cross_entropy(model(centred / std.clamp(min=1e-6)), torch.arange(2)).isfinite()


@entry("sideways")
def test_exif_orientation(messages):
    file, tags = io.BytesIO(), Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (4, 2)).save(file, "JPEG", exif=tags)
    assert Image.open(file).size == (4, 2)
    assert ImageOps.exif_transpose(Image.open(file)).size == (2, 4)
    assert datasets.Image().decode_example({"bytes": file.getvalue(), "path": None}).size == (2, 4)


@entry("same augmentation")
def test_one_call_for_a_batch(messages):
    copies, flip = torch.rand(3, 2, 2).repeat(32, 1, 1, 1), v2.RandomHorizontalFlip()
    assert len(flip(copies).unique(dim=0)) == 1
    assert len(torch.stack([flip(image) for image in copies]).unique(dim=0)) == 2
    flipped = torch.rand(32, 1, 1, 1) < 0.5
    assert len(torch.where(flipped, copies.flip(-1), copies).unique(dim=0)) == 2


@entry("repeat in every worker")
def test_a_generator_of_your_own(messages):
    loader = DataLoader(range(2), collate_fn=random_numbers, num_workers=2)
    two_epochs = [*loader, *loader]
    assert len({batch["own"] for batch in two_epochs}) == 1
    assert len({batch["global"] for batch in two_epochs}) == 4


@entry("arrives twice")
def test_a_stream_in_two_workers(messages):
    for split, expected in [(False, [0, 0, 1, 1, 2, 2]), (True, [0, 1, 2])]:
        assert sorted(DataLoader(Stream(range(3), split), None, num_workers=2)) == expected


KILLED = """
import os, torch
batches = torch.utils.data.DataLoader(range(9), num_workers=1, collate_fn=lambda _: os.kill(os.getpid(), 9))
list(batches)
"""
KEEPING = """
import resource, sys, torch
resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
kept = [batch.clone() if sys.argv[1] else batch for batch in torch.utils.data.DataLoader(range(120), num_workers=1, timeout=20)]
"""


def in_its_own_process(code, *arguments):
    if sys.platform != "linux" or sys.version_info >= (3, 14):
        pytest.skip("it needs workers that are forked")
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


@entry("signal: Killed")
@pytest.mark.slow
def test_a_worker_that_is_killed(messages):
    assert_says(in_its_own_process(KILLED).stderr, messages[0])


@entry("Too many open files")
@pytest.mark.slow
def test_keeping_the_tensors_of_workers(messages):
    assert_says(in_its_own_process(KEEPING, "").stderr, messages[0])
    assert in_its_own_process(KEEPING, "clone").returncode == 0
