import io
import struct
import subprocess
import sys
import warnings
import zlib
from functools import partial

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

import feedlab
from feedlab import read_audio, read_image
from feedlab.recipes.images import deep_values, opened
from sample_files import RAMP, deep_colour_png, encoded_by_ffmpeg, png, saved, tone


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
    for shape in [(2, 800), (800, 2)]:
        row = {"array": np.full(shape, 2**14, np.int16), "sampling_rate": 8000}
        assert read_audio(row, 8000).tolist() == [0.5] * 800


@pytest.mark.parametrize("read", [read_image, read_audio])
def test_bad_input_names_the_file_and_a_remedy(read, tmp_path):
    (tmp_path / "cut.png").write_bytes(saved(Image.effect_noise((64, 64), 50))[:200])
    with pytest.raises(ValueError, match=r"cut\.png.*Replace the file"):
        read(tmp_path / "cut.png")
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")
    with pytest.raises(TypeError, match="For a row, pass"):
        read({"image": None, "label": 0})


@pytest.mark.parametrize(
    "values",
    [
        RAMP * 17.0,
        RAMP - 100.0,
        RAMP * 1e-9,
        RAMP.astype(np.int32) * 10**6,
        np.where(RAMP, RAMP, np.nan),
    ],
)
def test_an_unstated_scale_keeps_the_contrast(values):
    content = saved(
        Image.fromarray(values.astype(np.int32 if values.dtype.kind == "i" else np.float32)), "TIFF"
    )
    with pytest.warns(UserWarning, match="taken as white"):
        image = read_image(content)
    assert (image.min(), image.max() > 230, len(image.unique())) == (0, True, 48)


def test_twelve_bits_in_a_colour_file_do_not_turn_black():
    colours = np.dstack([RAMP, RAMP[::-1], 255 - RAMP])
    with pytest.warns(UserWarning, match="4095 was taken as white"):
        image = read_image(deep_colour_png((colours * (4095 / 255)).round()))
    assert np.array_equal(image.permute(1, 2, 0), colours)


def deep_colour_tiff(values, order, deflate):
    pixels = values.astype(f"{order}u2").tobytes()
    pixels = zlib.compress(pixels) if deflate else pixels
    height, width, channels = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 256}
    tags |= {277: channels, 278: height, 279: len(pixels)}
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags))
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, n, 0) for tag, n in tags.items())
    return (header + entries).ljust(256, b"\0") + pixels


def opaque_deep_png(values):
    rows = np.dstack([values, np.full(values.shape[:2], 65535)]).astype(">u2")
    return png(values.shape[1], len(values), 16, 6, [row.tobytes() for row in rows])


@pytest.mark.parametrize(
    "write",
    [
        deep_colour_png,
        opaque_deep_png,
        *(partial(deep_colour_tiff, order=o, deflate=d) for o in "<>" for d in (False, True)),
    ],
)
def test_all_16_bits_of_a_colour_come_back(write):
    values = np.random.default_rng(0).integers(2**16, size=(6, 8, 3))
    advice = "Pillow has changed its tiles, which recipes/deep_colour.py edits"
    with opened(write(values)) as image:
        found = deep_values(image)
    assert np.array_equal(found, values), advice


def test_a_deep_scan_past_pillows_own_limit_is_read(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    scan = deep_colour_png(np.dstack([RAMP] * 3).astype(np.uint16) * 257)
    assert np.array_equal(read_image(scan)[0], RAMP)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_what_is_past_a_limit_is_refused_from_its_header(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(ValueError, match="50,000 × 50,000 pixels is past the limit of 300,000,000"):
        read_image(png(50_000, 50_000, 8, 0, []))
    assert limit == Image.MAX_IMAGE_PIXELS
    with pytest.raises(ValueError, match="limit of 12 hours"):
        read_audio(tone(rate=1, seconds=13 * 3600))


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("1.jpg", b"\0\0\0\x18ftypheic", "pip install pillow-heif"),
        ("1.jxl", b"\xff\x0a....", "pip install pillow-jxl-plugin"),
        ("1.NEF", saved(Image.fromarray(RAMP), "TIFF"), "Export it"),
        ("1.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "format is unknown"),
    ],
)
def test_a_format_that_needs_more_names_it(name, content, remedy, monkeypatch):
    for module in ("pillow_heif", "pillow_jxl"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=remedy):
        read_image({"bytes": content, "path": name})


@pytest.mark.parametrize("rate", [11025, 44101, 7999, 192000])
def test_any_rate_keeps_its_pitch_and_loudness(rate):
    clip = read_audio(tone(rate, channels=6))
    assert (len(clip), torch.fft.rfft(clip).abs().argmax()) == (16000, 440)
    assert clip.std() == pytest.approx(0.8 / 2**0.5, rel=0.02)


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "AU", "W64", "RF64", "NIST", "FLAC", "OGG", "MP3", "WEBM"])  # fmt: skip
def test_a_clip_that_is_cut_short_is_refused(kind):
    content = (
        encoded_by_ffmpeg("webm", "libopus", 20) if kind == "WEBM" else tone(kind=kind, seconds=20)
    )
    assert len(read_audio(content)) == 20 * 16000
    with pytest.raises(ValueError, match="Replace the file"):
        read_audio(content[: len(content) * 2 // 3])


def test_a_stack_of_pages_is_refused_but_a_page_with_a_preview_is_read():
    page = Image.fromarray(RAMP)
    with pytest.raises(ValueError, match="stack of several pages"):
        read_image(saved(page, "TIFF", save_all=True, append_images=[page]))
    with_preview = saved(page, "TIFF", save_all=True, append_images=[page.reduce(2)])
    assert read_image(with_preview)[0].tolist() == RAMP.tolist()


@pytest.mark.parametrize("tag_size", [0, 300, 70_000])
def test_a_cut_mp3_is_told_from_a_whole_one_behind_any_tag(tag_size):
    size = bytes(tag_size >> shift & 127 for shift in (21, 14, 7, 0))
    tag = b"ID3\3\0\0" + size + bytes(tag_size) if tag_size else b""
    sound = tone(16000, "MP3", seconds=8)
    assert len(read_audio(tag + sound)) == 8 * 16000
    with pytest.raises(ValueError, match="cut short"):
        read_audio(tag + sound[: len(sound) // 2])


def test_an_mp3_whose_length_is_guessed_too_high_is_not_taken_for_cut():
    noise = np.random.default_rng(0).normal(0, 0.2, 44100)
    file = io.BytesIO()
    soundfile.write(file, np.concatenate([0 * noise, noise]), 44100, format="MP3")
    content = file.getvalue()
    content = content[content.index(content[:2], 200) :]  # without the frame that holds the length
    assert soundfile.info(io.BytesIO(content)).duration > 3  # guessed from a small, silent frame
    assert len(read_audio(content)) / 16000 == pytest.approx(2, abs=0.1)


def test_a_recorder_that_states_no_length_is_not_taken_for_damage():
    content = bytearray(tone())
    content[4:8] = content[40:44] = b"\xff" * 4
    assert len(read_audio(content, 8000)) == 8000


def test_an_mp3_that_states_no_length_is_read_whole():
    noise = np.random.default_rng(0).normal(0, 0.2, 44100)
    file = io.BytesIO()
    soundfile.write(file, np.concatenate([noise, np.tile(noise / 2000, 5)]), 44100, format="MP3")
    content = file.getvalue()
    content = content[content.index(content[:2], 200) :]  # without the frame that holds the length
    assert len(read_audio(content)) / 16000 == pytest.approx(6, abs=0.1)


def test_a_tiff_that_pillow_would_invert_is_refused():
    content = saved(Image.fromarray(RAMP.astype(np.uint16)), "TIFF")
    black_is_zero = b"\x06\x01\x03\x00\x01\x00\x00\x00\x01"
    with pytest.raises(ValueError, match="misreads this kind of TIFF"):
        read_image(content.replace(black_is_zero, black_is_zero[:-1] + b"\x00"))


def test_an_unsigned_32_bit_tiff_does_not_wrap_round():
    content = saved(Image.fromarray((RAMP.astype(np.uint32) << 24).view(np.int32)), "TIFF")
    signed = b"\x53\x01\x03\x00\x01\x00\x00\x00\x02"
    image = read_image(content.replace(signed, signed[:-1] + b"\x01"), white=255 << 24)
    assert np.array_equal(image[0], RAMP)


def test_twelve_bits_keep_their_scale_beside_an_alpha_channel():
    grey, alpha = np.full((2, 2), 2048), np.array([[65535, 0]] * 2)
    for colour_type, channels in [(4, [grey, alpha]), (6, [grey, grey, grey, alpha])]:
        content = png(
            2, 2, 16, colour_type, [r.tobytes() for r in np.dstack(channels).astype(">u2")]
        )
        assert read_image(content, white=4095)[0, 0].tolist() == [128, 255]


@pytest.mark.parametrize(
    ("container", "codec"),
    [("ipod", "aac"), ("adts", "aac"), ("asf", "wmav2"), ("webm", "libopus"), ("ipod", "alac")],
)
def test_a_voice_memo_needs_no_ffmpeg_program(container, codec, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (file := tmp_path / "memo").write_bytes(encoded_by_ffmpeg(container, codec))
    row = feedlab.load(tmp_path)["train"][0]["audio"]
    assert soundfile.info(row["path"]).duration == pytest.approx(1, abs=0.1)
    assert feedlab.recipes.seconds_of(file) == soundfile.info(row["path"]).duration
    assert torch.equal(read_audio(row), read_audio(file))
    assert torch.fft.rfft(read_audio(row), 16000).abs().argmax() == 440


def test_a_title_in_another_encoding_does_no_harm():
    old_tag = (b"TAG" + "été".encode("latin-1")).ljust(128, b"\0")
    assert len(read_audio(tone(16000, "MP3") + old_tag)) == 16000


def test_a_memo_that_is_cut_short_is_refused():
    content = encoded_by_ffmpeg("ipod", "aac", seconds=5)
    with pytest.raises(ValueError, match=r"memo\.m4a.*Replace the file"):
        read_audio({"bytes": content[: len(content) // 2], "path": "memo.m4a"})


def test_a_playlist_does_not_lead_to_other_files(tmp_path):
    (tmp_path / "other.wav").write_bytes(tone())
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(ValueError, match="format is unknown"):
        read_audio(tmp_path / "list.wav")


PEAK_MEMORY = """
import resource, sys
from feedlab.recipes import read_audio
for file in sys.argv[1:]:
    read_audio(file)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
def test_an_odd_rate_takes_no_more_memory(tmp_path):
    files = [tmp_path / f"{rate}.wav" for rate in (44_100, 44_101, 22_254)]
    for file in files:
        file.write_bytes(tone(int(file.stem), seconds=10))
    usual, *odd = map(
        int, subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *files]).split()
    )
    assert max(odd) - usual < 5000  # kB


def test_load_lays_transparency_over_the_background_that_it_is_given(tmp_path):
    drawing = Image.new("RGBA", (4, 4), (255, 255, 255, 0))
    drawing.putpixel((1, 1), (255, 255, 255, 255))
    drawing.save(tmp_path / "chalk.png")
    with pytest.raises(ValueError, match=r"chalk\.png.*`background`, such as 'black'"):
        feedlab.load(tmp_path)
    assert feedlab.load(tmp_path, background="black")["train"][0]["image"].getbbox() == (1, 1, 2, 2)
