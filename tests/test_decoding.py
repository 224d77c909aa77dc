import io
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

from feedlab import read_audio, read_image

INPUTS = Path(__file__).parents[2] / "shared" / "inputs"
RAMP = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_every_kind_of_image_source_gives_the_same_tensor(tmp_path):
    pixels = np.stack([RAMP, RAMP[::-1], 255 - RAMP], axis=-1)
    content, path = saved(Image.fromarray(pixels)), tmp_path / "é [1].jpg"
    path.write_bytes(content)
    rows = [{"bytes": content, "path": "gone"}, {"bytes": None, "path": str(path)}]
    for source in [path, str(path), content, Image.open(path), *rows]:
        torch.testing.assert_close(read_image(source), torch.tensor(pixels).permute(2, 0, 1))


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.fromarray(RAMP)),
        saved(Image.fromarray(RAMP).convert("RGB").quantize(64)),
        saved(Image.fromarray(RAMP).convert("CMYK"), "TIFF"),
        saved(Image.fromarray(RAMP.astype(np.uint16) * 257)),
        saved(Image.fromarray(RAMP.astype(np.float32) / 255), "TIFF"),
    ],
    ids=["grey", "palette", "cmyk", "16-bit", "float"],
)
def test_any_mode_keeps_its_brightness(content):
    assert torch.equal(read_image(content), torch.tensor(RAMP).expand(3, 6, 8))


def test_a_guessed_scale_is_announced_and_can_be_set():
    twelve_bits = saved(Image.fromarray((RAMP * (4095 / 255)).round().astype(np.uint16)))
    with pytest.warns(UserWarning, match="4095 was taken as white"):
        assert torch.equal(read_image(twelve_bits)[0], torch.tensor(RAMP))
    with warnings.catch_warnings(action="error"):
        assert read_image(twelve_bits, white=65535).max() == 15


def test_transparency_is_laid_over_white():
    assert read_image(saved(Image.new("RGBA", (1, 1), (0, 0, 0, 51)))).unique().tolist() == [204]
    assert read_image(saved(Image.new("P", (1, 1)), transparency=0)).unique().tolist() == [255]


def test_a_photograph_is_turned_upright():
    tags = Image.Exif()
    tags[0x0112] = 6
    sideways = saved(Image.fromarray(np.rot90(RAMP)), exif=tags)
    assert torch.equal(read_image(sideways)[0], torch.tensor(RAMP))


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_audio_becomes_mono_at_the_rate_asked_for(kind, rate):
    tone = 0.8 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    file = io.BytesIO()
    soundfile.write(file, np.stack([tone, 0 * tone], axis=1), rate, format=kind)
    clip = read_audio({"bytes": file.getvalue(), "path": None})
    assert (clip.shape, clip.dtype) == ((16000,), torch.float32)
    assert torch.fft.rfft(clip).abs().argmax() == 440
    assert clip.std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


def test_a_row_that_is_already_decoded_is_resampled():
    assert read_audio({"array": np.zeros(800), "sampling_rate": 8000}, 4000).shape == (400,)


@pytest.mark.parametrize("read", [read_image, read_audio])
def test_bad_input_names_the_file_and_a_remedy(read, tmp_path):
    (tmp_path / "cut.png").write_bytes(saved(Image.effect_noise((64, 64), 50))[:200])
    with pytest.raises(ValueError, match=r"cut\.png.*Replace the file"):
        read(tmp_path / "cut.png")
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")
    with pytest.raises(TypeError, match="For a row, pass"):
        read({"image": None, "label": 0})


@pytest.mark.skipif(not INPUTS.is_dir(), reason="the collection of real files is not here")
@pytest.mark.filterwarnings("ignore:This image does not state its scale")
def test_real_images():
    for name, expected in json.loads((INPUTS / "images/expected.json").read_text()).items():
        image = read_image(INPUTS / "images" / name).float()
        assert list(image.shape[1:]) == [expected["height"], expected["width"]], name
        if expected["mean_rgb"]:
            assert image.mean((1, 2)).tolist() == pytest.approx(expected["mean_rgb"], abs=3), name
        assert image.std() > 10, name
