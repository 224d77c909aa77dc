"""Lesson 19's recipes: looking ahead, decoding on the device, and Whisper's log-mel."""

import runpy
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from accelerate.state import AcceleratorState
from PIL import Image
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from transformers import WhisperFeatureExtractor

import feedlab
import tiny_models
from editions import ROOT
from feedlab import recipes
from feedlab.recipes import encoded
from sample_files import exif_of, make, saved, stored_for, tone
from sample_shards import number_of, numbered_shards

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
SKY = sorted(feedlab.sample_path("sky").glob("test/*/*.jpg"))
NOISE = {0: lambda numbers: numbers + torch.rand(len(numbers), device=numbers.device)}


def listed(batches):
    return [batch.tolist() for batch in batches]


@pytest.fixture(params=["indices", "shards"])
def new_loader(request, tmp_path):
    if request.param == "indices":
        return lambda: recipes.resumable_loader(range(18), 4)
    files = numbered_shards(tmp_path, [7, 11])
    return lambda: recipes.shard_loader(files, 4, number_of, buffer=3)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("stop", range(6))
def test_looking_ahead_changes_no_batch_and_no_position(new_loader, stop, device):
    plain, ahead, resumed = (
        recipes.OnDevice(new_loader(), device, NOISE, ahead=ahead) for ahead in (False, True, True)
    )
    for one, other in islice(zip(plain, ahead, strict=True), stop):
        assert torch.equal(one, other) and plain.state_dict() == ahead.state_dict()
        assert (plain.place, plain.progress) == (ahead.place, ahead.progress)
    resumed.load_state_dict(ahead.state_dict())
    if stop == len(plain):
        assert listed(resumed) == []  # the end of that epoch
    assert listed(plain) == listed(ahead) == listed(resumed)
    assert listed(plain) == listed(ahead) == listed(resumed)


def test_it_does_look_ahead_and_an_error_loses_no_batch():
    made = []

    def stage(batch):
        made.append(batch[0].tolist())
        if len(made) == 3:
            raise OSError("once")
        return batch

    loader = recipes.OnDevice(recipes.resumable_loader(range(8), 2), "cpu", stage, ahead=True)
    batches = iter(loader)
    seen = [next(batches).tolist()]
    assert len(made) == 2
    with pytest.raises(OSError, match="once"):
        next(batches)
    assert sorted(n for batch in seen + listed(loader) for n in batch) == list(range(8))


def test_what_looking_ahead_would_break_is_refused():
    for loader in (prepare_data_loader(DataLoader(range(4))), StatefulDataLoader(range(4))):
        with pytest.raises(ValueError, match="one batch too far"):
            recipes.OnDevice(loader, "cpu", ahead=True)
    assert listed(recipes.OnDevice(DataLoader(range(3), 2), "cpu", ahead=True)) == [[0, 1], [2]]
    loader = recipes.OnDevice(recipes.resumable_loader(range(8), 2), "cpu", ahead=True)
    with pytest.raises(RuntimeError, match="position changed"):
        for _ in loader:
            loader.set_epoch(5)


@pytest.mark.cuda
def test_a_slow_model_never_reads_a_batch_that_is_being_overwritten():
    images = torch.arange(64.0)[:, None].expand(-1, 2**18)
    loader = recipes.OnDevice(DataLoader(images, 2, pin_memory=True), "cuda", ahead=True)
    means = []
    for batch in loader:
        torch.cuda._sleep(10**7)
        means.append(batch.mean(1))
    assert torch.cat(means).tolist() == list(range(64))


@pytest.fixture
def awkward(tmp_path):
    photo = Image.open(SKY[0]).resize((400, 300))
    files = {
        "plain.jpg": saved(photo, "JPEG"),
        "full colour.jpg": saved(photo, "JPEG", subsampling=0),
        "large.jpg": saved(photo.resize((1200, 900)), "JPEG"),
        "really a PNG.jpg": saved(photo),
        "cmyk.jpg": saved(photo.convert("CMYK"), "JPEG"),
        "grey.jpg": saved(photo.convert("L"), "JPEG"),
        "progressive.jpg": saved(photo, "JPEG", progressive=True),
        "rgb.jpg": saved(photo, "JPEG", keep_rgb=True),
    }
    files |= {f"{n}.jpg": saved(stored_for(photo, n), "JPEG", exif=exif_of(n)) for n in range(1, 9)}
    return [make(tmp_path, files) / name for name in files]


def one_batch(kind, files, device, size=96, ahead=True, **options):
    loader = recipes.resumable_loader(kind(files, range(len(files)), size), len(files), **options)
    (batch,) = recipes.OnDevice(loader, device, ahead=ahead)
    return batch


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("workers", [0, 1])
def test_the_device_makes_the_same_crops_of_any_file(awkward, device, workers, monkeypatch):
    monkeypatch.setattr(encoded, "AT_ONCE", 3)
    files = awkward + SKY[:16]
    wanted = one_batch(recipes.CroppedImages, files, "cpu")
    found = one_batch(recipes.EncodedImages, files, device, num_workers=workers)
    assert found["pixels"].dtype == torch.uint8 and found["pixels"].device.type == device
    assert torch.equal(found["labels"].cpu(), wanted["labels"])
    assert (found["pixels"].cpu() - wanted["pixels"].float()).abs().mean((1, 2, 3)).max() < 4


def test_only_plain_jpegs_are_left_to_the_device_and_any_mix_makes_a_batch(awkward):
    images = recipes.EncodedImages(awkward, size=32)
    crops = images.collate_samples(images.__getitems__(range(len(awkward))))["pixels"]
    left = [file.name for file, order in zip(awkward, crops.orders, strict=True) if order]
    assert left == ["plain.jpg", "full colour.jpg", "large.jpg", "1.jpg"]
    for files in (awkward, awkward[:1], awkward[3:5]):
        pixels = one_batch(recipes.EncodedImages, files, "meta")["pixels"]
        assert pixels.is_meta and pixels.shape == (len(files), 3, 96, 96)


def test_a_cut_file_is_named_and_a_decoder_that_is_wrong_is_caught(tmp_path, monkeypatch):
    cut = make(tmp_path, {"cut.jpg": SKY[0].read_bytes()[:3000]}) / "cut.jpg"
    with pytest.raises(ValueError, match=r"cut\.jpg"):
        one_batch(recipes.EncodedImages, [SKY[0], cut], "cpu")
    right = encoded.decode_jpegs
    monkeypatch.setattr(encoded.EncodedCrops, "checked", set())
    monkeypatch.setattr(encoded, "decode_jpegs", lambda *given: [255 - x for x in right(*given)])
    with pytest.raises(RuntimeError, match="does not agree with Pillow"):
        one_batch(recipes.EncodedImages, SKY[:2], "cpu")


def test_a_batch_that_the_decoder_refuses_goes_through_pillow(monkeypatch):
    wanted = one_batch(recipes.EncodedImages, SKY[:2], "cpu")["pixels"]

    def refusing(*_):
        raise RuntimeError("nvjpegDecodeBatched failed")

    monkeypatch.setattr(encoded, "decode_jpegs", refusing)
    assert (
        one_batch(recipes.EncodedImages, SKY[:2], "cpu")["pixels"] - wanted.float()
    ).abs().mean() < 1


@pytest.mark.cuda
@pytest.mark.parametrize("ahead", [False, True])
def test_decoding_leaves_queued_work_alone(ahead):
    for _ in range(20):
        blocks = [torch.ones(3, 320, 320, dtype=torch.uint8, device="cuda") for _ in range(16)]
        torch.cuda._sleep(10**8)
        sums = torch.stack([block.sum() for block in blocks])
        del blocks
        one_batch(recipes.EncodedImages, SKY[:16], "cuda", ahead=ahead)
        assert sums.unique().tolist() == [3 * 320 * 320]


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize("lengths", [(1, 159, 32_000), (479_700, 5), (480_000, 4321), (160,)])
def test_log_mel_equals_the_extractor(device, bins, lengths):
    extractor, rng = WhisperFeatureExtractor(bins), np.random.default_rng(0)
    speech = recipes.read_audio(next(feedlab.sample_path("speech").glob("test/*/*"))).numpy()
    clips = [(rng.normal(0, 10.0**-n, size)).astype(np.float32) for n, size in enumerate(lengths)]
    clips += [speech, np.zeros(100, np.float32)]
    wanted = extractor(clips, sampling_rate=16_000, return_attention_mask=True, return_tensors="pt")
    stage = recipes.LogMel(extractor)
    (found,) = recipes.OnDevice(
        [stage.of_clips(clips, with_mask=True, waveforms=True)], device, stage
    )
    torch.testing.assert_close(found, dict(wanted), rtol=0, atol=1e-4, check_device=False)


def test_the_collator_can_leave_its_spectrograms_to_the_device():
    feedlab.fetch(tiny_models.WHISPER, whole=True)
    rows = [{"audio": tone(seconds=seconds), "text": "yes"} for seconds in (1, 2)]
    usual, late = (
        recipes.SpeechCollator(tiny_models.WHISPER, language="english", waveforms=waveforms)
        for waveforms in (False, True)
    )
    assert late(rows)["audio"].shape == (2, 32_000)
    torch.testing.assert_close(late.log_mel(late(rows)), usual(rows))
    (batch,) = recipes.OnDevice([late(rows)], "meta", late.log_mel)
    assert batch["input_features"].is_meta and batch["input_features"].shape == (2, 80, 3000)


def stages_of(name):
    pixels = {
        "pixels": torch.randint(256, (4, 3, 16, 16), dtype=torch.uint8),
        "labels": torch.arange(4),
    }
    whisper = recipes.LogMel(WhisperFeatureExtractor())
    clips = whisper.of_clips([torch.rand(900), torch.rand(400)], with_mask=True, waveforms=True)
    images = recipes.EncodedImages([SKY[0], saved(Image.new("L", (9, 9)))], size=16)

    def augmented(images):
        return recipes.add_noise(recipes.flips(recipes.random_crop(images.float(), 8)), 0.1)

    return {
        "MixUp": (pixels, [recipes.Normalise(), recipes.Mix(4, cutmix=0)]),
        "CutMix": (pixels, [recipes.Normalise(), recipes.Mix(4, mixup=0)]),
        "augment": (pixels, {"pixels": augmented}),
        "to_model_range": (pixels, {"pixels": lambda x: recipes.to_model_range(x, x.device)}),
        "Whisper": (clips, [whisper, recipes.MaskSpectrograms()]),
        "encoded": (images.collate_samples([images[0], images[1]]), recipes.Normalise()),
    }[name]


@pytest.mark.skipif(torch.cuda.is_available(), reason="real streams cannot be pretended")
@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize(
    "name", ["MixUp", "CutMix", "augment", "to_model_range", "Whisper", "encoded"]
)
def test_no_stage_makes_the_cpu_wait(name, ahead):
    batch, stages = stages_of(name)

    def make_step(device):
        loader = recipes.OnDevice([batch] * 3, device, stages, ahead=ahead)
        return lambda: list(loader)

    assert feedlab.find_syncs(make_step) == []


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="Accelerate would take the real GPU")
@pytest.mark.parametrize("kind", ["images", "speech"])
def test_the_scripts_own_lines_wait_only_when_they_log(kind, tmp_path, monkeypatch):
    checkpoint = tmp_path / "pretrained"
    (tiny_models.resnet if kind == "images" else tiny_models.ctc)(checkpoint)
    source = {
        "images": ["data/sky", "--mix", "--on-device"],
        "speech": ["data/speech", "--table", "data/transcripts/english.csv", "--skip-unusable", "--seconds", 8],
    }[kind]  # fmt: skip
    arguments = [*source, "--checkpoint", checkpoint, "--output", tmp_path / "out"]
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "argv", ["train", *map(str, arguments)])
    monkeypatch.setitem(sys.modules, "recipes", recipes)
    script, found = runpy.run_path(f"scripts/train_{kind}.py"), []

    def watched(run, model, loader, loss_of, *_):
        def make_step(device):
            run.model = run.on_ranks = model.to(device)
            run.optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
            run.loader, run.device, loader.device = loader, device, device
            return lambda: run.one_epoch(loss_of)

        found.extend(feedlab.find_syncs(make_step))

    monkeypatch.setattr(recipes.Run, "train", watched)
    monkeypatch.setattr(
        "feedlab.measuring.syncs.results.is_users",
        lambda file: "recipes" in file or "scripts" in file,
    )
    try:
        script["main"](script["parse_options"]())
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    own = {one.code: one.count for one in found if not one.inside}
    assert own == {
        'bar.set_postfix(loss=f"{_finite(total.item()) / batches:.3f}")': 1,
        "everyones = from_all_ranks([float(count) for count in counts])": 1,
    }


def test_encoded_images_work_in_a_plain_dataloader():
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))[:3]
    loader = torch.utils.data.DataLoader(recipes.EncodedImages(files, [0, 1, 2], size=16), 3)
    (batch,) = recipes.OnDevice(loader, "cpu", recipes.Normalise())
    assert batch["pixel_values"].shape == (3, 3, 16, 16)
