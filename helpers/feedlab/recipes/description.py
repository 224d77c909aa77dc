"""A look at a dataset before training on it."""

import os
import random
from collections import Counter, defaultdict
from typing import Any

from . import audio, images
from .samples import Files, first_few
from .sources import Unreadable
from .splits import load_splits

MOST_KINDS = 8  # enough for all the modes that a dataset is likely to have


def describe(
    source: str | os.PathLike[str], name: str | None = None, sample: int = 50, **options: Any
) -> None:
    """Print each split's size and rarest classes, and the kinds of file among `sample` rows.

    `source`, `name` and `options` are those of `load_splits`.
    """
    for split, rows in load_splits(source, name, **options).items():
        print(f"{split}: {len(rows):,} rows")
        for column, feature in rows.features.items():
            if column in FACTS_OF:
                print(f"  {column}: {_kinds(Files(rows, column), sample)}")
            elif hasattr(feature, "names"):
                counts = Counter(rows[column][:])
                by_name = Counter({label: counts[n] for n, label in enumerate(feature.names)})
                missing = counts[-1] + counts[None]
                rest = f", and {missing:,} row(s) have none" if missing else ""
                rarest = by_name.most_common()[::-1][:3]
                print(f"  {column}: the rarest of {len(by_name)} are {rarest}{rest}")
            else:
                print(f"  {column}: {feature}")


def _kinds(files: Files, sample: int) -> str:
    chosen = random.Random(0).sample(range(len(files)), min(sample, len(files)))
    kinds, errors = defaultdict[str, Counter[Any]](Counter), []
    for file in files.take(chosen):
        try:
            for fact, value in FACTS_OF[files.column](file).items():
                kinds[fact][value] += 1
        except (Unreadable, OSError) as error:
            errors.append(error)
    lines = [
        f"\n    {fact}: {dict(counts.most_common(MOST_KINDS))}" for fact, counts in kinds.items()
    ]
    unreadable = f"\n    {len(errors)} unreadable:{first_few(errors)}" if errors else ""
    return f"among {len(chosen)} rows{''.join(lines)}{unreadable}"


def _facts_of_image(file: Any) -> dict[str, Any]:
    with images.opened(file) as image:
        mode = f"{image.mode}, over 8 bits" if images.is_deep(image) else image.mode
        return {"modes": mode, "commonest sizes": images.upright(image).size}


def _facts_of_clip(file: Any) -> dict[str, Any]:
    with audio.opened(file) as recording:
        channels = max(block.shape[1] for block in recording.blocks)
    return {"sampling rates": recording.rate, "channels": channels}


FACTS_OF = {"image": _facts_of_image, "audio": _facts_of_clip}
