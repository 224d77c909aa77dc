"""Convert the files that a plain reader would get wrong."""

import shutil
from collections import defaultdict
from pathlib import Path

import soundfile

from feedlab.base.paths import digest
from feedlab.base.scratch import replacing
from feedlab.loading import scales
from feedlab.loading.files.checks import FileFacts, folder_cache, in_threads
from feedlab.loading.notes import Notes, some
from feedlab.loading.scales import Scale
from feedlab.recipes import audio, images


def usable_paths(
    root: Path,
    facts: dict[str, FileFacts],
    white: float | None,
    background: images.Colour,
    notes: Notes,
) -> dict[str, str]:
    """For each file, a path that any plain reader gets right."""
    chosen = _choose_scales(facts, white, notes)
    if huge := [path for path, known in facts.items() if known.huge]:
        notes.say(f"{some(huge)} have more pixels than `datasets` decodes, and are at half size.")

    def usable(path: str) -> str:
        return _usable_path(root, path, facts[path], chosen.get(path), background)

    small = [path for path, known in facts.items() if not known.large]
    files = dict(in_threads(usable, small, "Converting files"))
    large = [path for path in facts if path not in files]
    return files | dict(in_threads(usable, large, "Converting large files", threads=1))


def _choose_scales(
    facts: dict[str, FileFacts], white: float | None, notes: Notes
) -> dict[str, Scale]:
    """Black and white for each deep image, shared so that a dark image stays darker.

    Images of one size are taken to come from one camera. If any of them uses the full scale, all
    get it. The rest share a guess.
    """
    cameras = defaultdict(list)
    for path, known in facts.items():
        if known.deep:
            cameras[tuple(known.deep[:3])].append(path)

    def guess(paths: list[str], floats: bool) -> Scale:
        darkest, brightest = zip(*(facts[path].deep[3:] for path in paths), strict=True)
        return scales.guess_scale((min(darkest), max(brightest)), floats=floats)

    chosen, unstated = dict[str, Scale](), defaultdict[bool, list[str]](list)
    for (floats, *_), paths in cameras.items():
        full = scales.full_scale(floats=floats)
        if white or guess(paths, floats) == full:
            chosen |= dict.fromkeys(paths, (0, white) if white else full)
        else:
            unstated[floats] += paths
    for floats, paths in unstated.items():
        chosen |= dict.fromkeys(paths, scale := guess(paths, floats))
        notes.say(
            f"The scale of {len(paths):,} image(s), such as {paths[0]}, is not stated, so "
            f"{scales.describe(scale)}. Pass white=... to set one scale for the whole dataset."
        )
    return chosen


def _usable_path(
    root: Path, path: str, facts: FileFacts, scale: Scale | None, background: images.Colour
) -> str:
    """The file itself, or a copy in our cache that any plain reader gets right."""
    file = f"{root}/{path}"
    storable = file == file.encode(errors="replace").decode()  # Arrow holds only valid UTF-8
    if facts.plain and storable:
        return file
    suffix = "" if facts.plain else ".wav" if facts.kind == "audio" else ".png"
    copy = folder_cache(root) / f"{digest(facts.stamp, scale, background)}{suffix}"
    if not copy.exists():
        with replacing(copy) as draft:
            if facts.plain:
                shutil.copyfile(file, draft)
            elif facts.kind == "audio":
                _write_wav(file, draft)
            else:
                black, white = scale or (0, None)
                with images.opened(file) as image:
                    image = images.upright(images.eight_bits(image, white, background, black=black))
                    image = image.reduce(2 if facts.huge else 1)
                image.info = {}
                image.save(draft, "PNG", compress_level=1)
    return str(copy)


def _write_wav(file: str, copy: Path) -> None:
    """In mono, and block by block, since hours of samples would fill the memory."""
    with (
        audio.opened(file) as recording,
        soundfile.SoundFile(copy, "w", recording.rate, 1, "FLOAT", format="RF64") as wav,
    ):
        for block in recording.blocks:
            wav.write(block.mean(axis=1))
