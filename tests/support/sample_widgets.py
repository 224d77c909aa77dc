"""Each widget as its lesson sets it up, for the tests and for the redraw benchmark."""

import time
from types import SimpleNamespace

import ipywidgets
import torch
from torchvision.transforms import v2
from transformers import ConvNextImageProcessor, ViTImageProcessor

import feedlab
import tiny_chat
from feedlab import recipes, tfrecord
from feedlab.measuring.slow_server import Request, Traffic
from feedlab.measuring.timing import Comparison
from lessons import definitions
from sample_records import photo_records


def processor_steps():
    photos = [image.resize((720, 480)) for image in feedlab.load("sky")["train"][:3]["image"]]
    cropping = ConvNextImageProcessor(size={"shortest_edge": 224})
    processors = {"squeeze": ViTImageProcessor(), "crop": cropping}
    return feedlab.processor_steps(definitions("02", "steps")["steps"], photos, processors)


def augmentation_explorer():
    names = definitions("07", "random_flip", "flips", "random_crop", "add_noise", "augment")
    batch = next(iter(feedlab.batch_loader(feedlab.load("galaxies")["test"], 6)))
    settings = {
        "crop_size": (32, 152, 112),
        "flip_chance": (0.0, 1.0, 0.5),
        "noise": (0.0, 0.4, 0.04),
    }
    return feedlab.augmentation_explorer(
        names["augment"], batch["image"].permute(0, 3, 1, 2), **settings
    )


def spectrogram_explorer():
    clip = feedlab.load("speech")["train"][0]["audio"]
    return feedlab.spectrogram_explorer(feedlab.read_audio(clip, 8000), 8000)


def timeline():
    def record(batch_size):
        return feedlab.record_epochs(range(32), lambda _: time.sleep(0.001), batch_size=batch_size)

    panel = feedlab.timeline({"small batches": record(4), "large batches": record(16)})
    panel.controls["zoom"].value = 2  # with all of it in view, there is nowhere to move to
    return panel


def loader_simulator():
    panel = feedlab.loader_simulator(definitions("13", "simulate")["simulate"])
    panel.controls["uneven"].value = 1  # with even batches, prefetching changes nothing
    panel.controls["workers"].value = 6  # and with few workers, nor do the cores
    return panel


def chat_batch(longest_edge):
    rows = [{"image": min(feedlab.sample_path("sky").glob("test/*/*")), "caption": "A galaxy."}]
    batch = feedlab.recipes.ChatCollator(tiny_chat.llava())(rows)
    return {**batch, "pixel_values": batch["pixel_values"].repeat(1, longest_edge // 512, 1, 1, 1)}


def request_timeline():
    def record(count, seconds):
        times = [(n / count, (n + 0.8) / count, (n + 1) / count) for n in range(count)]
        return Traffic(0, seconds, [Request("GET", "0.jpg", *each) for each in times])

    return feedlab.request_timeline({"few": record(4, 1), "many": record(190, 2)})


def target_viewer():
    scenes = feedlab.sample_path("scenes")
    detections, shift = recipes.Detections, v2.RandomAffine(0, (0.2, 0.2))
    names = recipes.coco_names(scenes / "annotations.json")
    plain = detections(scenes / "annotations.json", scenes, masks=True, names=names)
    ways = {"plain": plain.__getitem__, "shifted": lambda number: shift(*plain[number])}
    return feedlab.target_viewer(ways, len(plain), plain.names, draws=3)


def padding_viewer():
    clips = [feedlab.read_audio(clip) for clip in feedlab.load("prompts")["test"][:4]["audio"]]
    tokenizer = SimpleNamespace(all_special_ids=[0], convert_ids_to_tokens=str)
    labels = torch.arange(320).reshape(4, 80)
    masked = labels.masked_fill(labels % 80 > 20, -100)
    return feedlab.padding_viewer(clips, 16000, {"whole": labels, "masked": masked}, tokenizer)


def as_read(records):
    return [tfrecord.decode(tfrecord.encode(record)) for record in records]


WIDGETS = {
    "browse images": lambda: feedlab.browse(feedlab.load("sky")["train"]),
    "browse audio": lambda: feedlab.browse(feedlab.load("speech")["test"]),
    "processor_steps": processor_steps,
    "spectrogram_explorer": lambda: at_another_rate(spectrogram_explorer()),
    "timings": lambda: feedlab.timings(Comparison({f"way {n}": (n, 1.1 * n) for n in range(1, 6)})),
    "break_even": lambda: feedlab.break_even({"lazy": (0, 2), "eager": (9, 0.1)}),
    "cache_chart": lambda: feedlab.cache_chart(
        {f"way {n}": (1e5 * n, 0.001 * 4**n) for n in range(5)}
    ),
    "timeline": timeline,
    "record_browser": lambda: feedlab.record_browser(as_read(photo_records(3))),
    "augmentation_explorer": augmentation_explorer,
    "shard_map": feedlab.shard_map,
    "loader_simulator": loader_simulator,
    "lanes_viewer": lambda: feedlab.lanes_viewer(definitions("19", "simulate")["simulate"]),
    "tile_viewer": lambda: feedlab.tile_viewer(chat_batch, tiny_chat.llava()),
    "request_timeline": request_timeline,
    "resume_map": lambda: feedlab.resume_map({"a": ([3, 1], [1, 0]), "b": ([0], [1, 2, 3])}, 4),
    "target_viewer": target_viewer,
    "padding_viewer": padding_viewer,
}


def at_another_rate(explorer):
    explorer.controls["rate"].value = 16000  # at the clip's own rate, resampling changes nothing
    return explorer


def other_values(control):
    """The ends of a control's range."""
    if isinstance(control, ipywidgets.Checkbox):
        return [not control.value]
    if hasattr(control, "options"):
        ends = [control.options[0], control.options[-1]]
        return [end[1] if isinstance(end, tuple) else end for end in ends]
    return [control.min, control.max]
