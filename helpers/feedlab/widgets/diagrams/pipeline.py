"""The stages from disk to device: in full, or as a strip that marks a lesson's place."""

from collections.abc import Sequence

from feedlab.widgets.diagrams.sketch import sketch
from feedlab.widgets.markup import BLUE, GREY
from feedlab.widgets.panel import View

STAGES = {  # and what each hands on
    "store": "files or\nshards",
    "sample": "indices, in\nsome order",
    "read": "a file's\nbytes",
    "decode": "an image or\na waveform",
    "transform": "one sample's\ntensor",
    "collate": "a batch, on\nthe CPU",
    "copy": "a batch, on\nthe device",
    "augment": "the model's\ninput",
    "train": "new\nweights",
}
PLACES = {"Disk": (0, 1), "CPU: the DataLoader": (1, 6), "Device: a GPU, if any": (6, 9)}
LEFT, PITCH, BOX = 4, 88, 76


def pipeline(here: Sequence[str]) -> View:
    with sketch(100 if here else 128) as page:
        for place, (first, end) in PLACES.items():
            left, width = LEFT + first * PITCH + 2, (end - first) * PITCH - 4
            page.box((left, 6), (width, 66), dashed=True)
            page.text(left + width / 2, 18, place)
        for number, (stage, result) in enumerate(STAGES.items()):
            left = LEFT + number * PITCH + (PITCH - BOX) // 2
            colour = GREY if here and stage not in here else BLUE
            page.box((left, 32), (BOX, 32), stage, colour, bold=stage in here)
            if number:
                page.arrow((left - PITCH + BOX, 48), (left, 48))
            if not here:
                page.text(left + BOX / 2, 98, result, size=8.5)
            elif stage in here:
                page.text(left + BOX / 2, 86, "▲ this lesson", size=8, color=BLUE)
        if here:
            return page.view(f"The pipeline from disk to device. You are here: {', '.join(here)}.")
        return page.view(
            "The pipeline from disk to device. Files are stored on disk. On the CPU, the "
            "DataLoader samples indices, then reads, decodes, transforms and collates. The batch "
            "is copied to the device, where it is augmented and trained on."
        )
