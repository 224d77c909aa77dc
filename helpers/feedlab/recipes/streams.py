"""Prepare the next batch on a second CUDA stream, while the model works on this one.

On any other device the same code runs with PyTorch's stand-in streams, which do nothing.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

Bookmark = dict[str, Any]
END = object()


def has_streams(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_available()


def one_ahead(batches: Iterable[Any], device: torch.device, positions: list[Any]) -> Iterator[Any]:
    """The same batches, each made before the one in front of it is handed over.

    Making a batch moves the loader's `positions`. So whenever the caller has a batch, they are put
    back to that batch: a checkpoint, or a pass that is left early, then loses nothing.
    """
    streams: Any = torch.cuda if has_streams(device) else torch.cpu
    main, batches = streams.current_stream(device), iter(batches)
    side = torch.cuda.Stream(device) if has_streams(device) else torch.cpu.Stream()
    side.wait_stream(main)  # a stage's constants may still be on their way

    def bookmarks() -> list[Bookmark]:
        return [position.bookmark() for position in positions]

    def make_next() -> tuple[Any, list[Bookmark]]:
        try:
            with streams.stream(side):
                return next(batches, END), bookmarks()
        except BaseException:  # the caller has not had the batch that was waiting
            return_to(delivered)
            raise

    def return_to(places: list[Bookmark]) -> None:
        for position, bookmark in zip(positions, places, strict=True):
            vars(position).update(bookmark)

    delivered = bookmarks()
    coming, after_coming = make_next()
    while coming is not END:
        batch, after_batch = coming, after_coming
        main.wait_stream(side)  # the GPU waits for the batch here, and the CPU does not
        for tensor in tensors_in(batch) if has_streams(device) else ():
            if tensor.is_cuda:  # or the side stream could reuse its memory while the model reads it
                tensor.record_stream(main)
        coming, after_coming = make_next()
        return_to(delivered := after_batch)
        yield batch
        if bookmarks() != delivered:
            raise RuntimeError("The loader's position changed during this pass. Start a new pass.")
        return_to(after_coming)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
