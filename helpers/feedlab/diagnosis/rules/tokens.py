"""Faults in batches of images with text."""

import math

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.rules.registry import Messages, advice, fault

ENLARGED = 4  # times the file's pixels


@fault("labels-ignored", "21", "Never cut a row's answer off. Look at what `labels` decode to.")
def labels_ignored(evidence: Evidence) -> Messages:
    """beside `input_ids`, every label of a row is -100"""
    tokens = evidence.seen.tokens
    if tokens.unlabelled == tokens.rows > 0 or (tokens.unlabelled and not tokens.are_scattered):
        yield f"In {tokens.unlabelled:,} of {tokens.rows:,} rows, no token counts in the loss."


@fault("labels-unmasked", "21", "Set the labels to -100 everywhere but in the answers.")
def labels_unmasked(evidence: Evidence) -> Messages:
    """padding, or the tokens that stand for an image, count in the loss"""
    tokens = evidence.seen.tokens
    counts = {"padding": tokens.counted_padding, "image": tokens.counted_image}
    if wrong := [f"{count:,} {kind} tokens" for kind, count in counts.items() if count]:
        yield f"Of {tokens.counted:,} tokens that count in the loss, there are {' and '.join(wrong)}."


@advice(
    "enlarged-tiles", "21", 'Lower the size of the processor, as with `size={"longest_edge": 512}`.'
)
def enlarged_tiles(evidence: Evidence) -> Messages:
    """most images become several tiles, with over four times the pixels of their file"""
    traces = [one for one in evidence.calls.traces if one.decoded and one.size]
    tiled = [
        one
        for one in traces
        if one.tiles > len(one.decoded) and "input_ids" in evidence.seen.columns
    ]
    enlarged = [
        one
        for one in tiled
        if one.tiles * math.prod(one.size) > ENLARGED * sum(math.prod(f.size) for f in one.decoded)
    ]
    if 2 * len(enlarged) > len(traces):
        (height, width), first = enlarged[0].decoded[0].size, enlarged[0]
        yield f"A file of {width} by {height} pixels becomes {first.tiles} tiles of {first.size[0]}. They cost tokens, and add no detail."
