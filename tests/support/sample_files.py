"""Small files of every kind, made on the spot."""

import io
import os
import re
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import feedlab

INPUTS = Path(__file__).parents[3] / "shared" / "inputs"
needs_inputs = pytest.mark.skipif(not INPUTS.is_dir(), reason="the real files are not here")
RAMP = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif_of(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def stored_for(upright, orientation):
    """The pixels that a camera stores for this picture, under that EXIF orientation."""
    turns = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}  # fmt: skip
    return upright.transpose(Image.Transpose[turns[orientation]]) if orientation > 1 else upright


def encoded_by_ffmpeg(container, codec, seconds=1, rate=48_000, wave=None, **options):
    """The tone in a format that soundfile cannot write."""
    import av

    if wave is None:
        wave = 0.8 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)
    with av.open(file := io.BytesIO(), "w", container, options=options) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        stream.bit_rate = 96_000
        frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def tone(rate=8000, kind="WAV", seconds=1, channels=1, **options):
    wave = 0.8 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)
    file = io.BytesIO()
    soundfile.write(file, np.tile(wave[:, None], channels), rate, format=kind, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows):
    """Pillow cannot write 16-bit colour, nor a header without the pixels."""

    def chunk(name, content):
        return (
            struct.pack(">I", len(content))
            + name
            + content
            + struct.pack(">I", zlib.crc32(name + content))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def deep_colour_png(values):
    return png(values.shape[1], len(values), 16, 2, [row.astype(">u2").tobytes() for row in values])


JPEG = saved(Image.effect_noise((32, 24), 60).convert("RGB"), "JPEG")


def make(folder, files):
    """Write files from a dict of contents, or from paths alone, which all get a JPEG."""
    for path, content in (files if isinstance(files, dict) else dict.fromkeys(files, JPEG)).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        encoded = content.encode() if isinstance(content, str) else content
        (folder / path).write_bytes(_no_copy(encoded, path))
    return folder


def _no_copy(content, path):
    """The same picture or sound in other bytes, since `load` reports a file that two splits share."""
    mark = zlib.crc32(os.fsencode(path)).to_bytes(4)
    if content is JPEG:
        return content[:2] + b"\xff\xfe\x00\x06" + mark + content[2:]  # a comment
    if content[:4] == b"RIFF" and int.from_bytes(content[4:8], "little") == len(content) - 8:
        return (
            b"RIFF"
            + (len(content) + 4).to_bytes(4, "little")
            + content[8:]
            + b"JUNK\4\0\0\0"
            + mark
        )
    return content


def load(folder, **options):
    """The dataset, the files left out, and the other warnings as one text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        loaded = feedlab.load(folder, **options)
    lists = [w.message.files for w in caught if w.category is feedlab.LeftOutWarning]
    notes = "\n".join(str(w.message) for w in caught if w.category is UserWarning)
    return loaded, lists[0] if lists else {}, notes


def placed(loaded, folder):
    """The split and the class of each file, by its path below the folder."""
    found = {}
    for split, rows in loaded.items():
        names = getattr(rows.features.get("label"), "names", [])
        for row in rows.with_format("arrow")[:].to_pylist():
            path = Path((row.get("image") or row["audio"])["path"]).relative_to(folder.resolve())
            label = names[row["label"]] if names and row["label"] >= 0 else ""
            found[path.as_posix()] = [split, label]
    return found


def said(folder, **options):
    """All that a user reads: the text of every warning, or of the error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            feedlab.load(folder, **options)
        except ValueError as error:
            return str(error)
    return "\n".join(str(w.message) for w in caught if issubclass(w.category, UserWarning))


def advised(message):
    """Each line of arguments that a message offers, run as if it were pasted into a call."""
    return {line: eval(f"dict({line})") for line in re.findall(r"pass:\n    (.+)", message)}
