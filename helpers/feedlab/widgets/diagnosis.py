"""A diagnosis as cards, over what it saw: samples, columns, classes and stages."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from feedlab import diagnosis
from feedlab.diagnosis import report
from feedlab.diagnosis.findings import Preview, Shown
from feedlab.diagnosis.report import Diagnosis
from feedlab.widgets.markup import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    SKY,
    as_typed,
    card,
    inline,
    paragraph,
)

COLOURS = {"healthy": GREEN, "fault": RED, "advice": BLUE, "remark": GREY}
MASK_COLOURS = np.array([ImageColor.getrgb(one) for one in (RED, SKY, GREEN, PINK, ORANGE, BLUE)])
ASSUMED_RATE = 16_000
BAR_EMS = 16
CELL = 'style="text-align:left;padding:.1em 1em .1em 0"'


Arguments = ParamSpec("Arguments")


class ShownDiagnosis(Diagnosis):
    def _repr_html_(self) -> str:
        return diagnosis_html(self)


def _shown(examine: Callable[Arguments, Diagnosis]) -> Callable[Arguments, ShownDiagnosis]:
    @wraps(examine)
    def diagnose(*arguments: Arguments.args, **options: Arguments.kwargs) -> ShownDiagnosis:
        return ShownDiagnosis(**vars(examine(*arguments, **options)))

    return diagnose


if TYPE_CHECKING:  # editors cannot follow the wrapper to the signature
    from feedlab.diagnosis import diagnose as diagnose
else:
    diagnose = _shown(diagnosis.diagnose)


def diagnosis_html(found: Diagnosis) -> str:
    """What a notebook shows for the result of `diagnose`."""
    *cards, gaps = (
        card(title, said, COLOURS[kind]) for title, said, kind in report.sections(found)
    )
    columns = _table([*map(as_typed, row)] for row in report.column_rows(found))
    seen = {
        "The first samples, as the model gets them": _preview(found.preview),
        "Columns": columns,
        "Classes among the inspected samples": _classes(found),
        "The time of a batch": _stages(found),
    }
    shown = "".join(_part(title, body, is_open=True) for title, body in seen.items() if body)
    return "".join(cards) + shown + _part(f"What was not checked ({len(found.unchecked)})", gaps)


def _part(title: str, body: str, *, is_open: bool = False) -> str:
    summary = f'<summary style="margin-top:.5em"><b>{title}</b></summary>'
    return f"<details{' open' * is_open}>{summary}{body}</details>"


def _preview(preview: Preview | None) -> str:
    from feedlab.widgets.images import show_images  # a printed diagnosis needs no matplotlib
    from feedlab.widgets.sound import listen

    if preview is None:
        return ""
    page, remarks = "", list(preview.remarks)
    if preview.pictures:
        titles = [shown.title for shown in preview.pictures]
        page = show_images(map(_with_targets, preview.pictures), titles).picture_html()
    for clip in preview.clips:
        samples = np.nan_to_num(clip.values)
        view = listen(
            samples / max(1, np.abs(samples).max()), preview.sampling_rate or ASSUMED_RATE
        )
        page += paragraph(as_typed(clip.title)) + view.picture_html() + view.caption_html()
    if preview.clips:
        remarks.append("A clip that is louder than 1 is scaled down here.")
    if preview.clips and not preview.sampling_rate:
        remarks.append(
            f"It is played at {ASSUMED_RATE:,} Hz: pass `sampling_rate` if that is wrong."
        )
    return page and page + paragraph(inline(" ".join(remarks)))


def _with_targets(shown: Shown) -> Image.Image:
    pixels = shown.values
    if shown.mask is not None:
        tinted = (pixels + MASK_COLOURS[(shown.mask - 1) % len(MASK_COLOURS)]) // 2
        pixels = np.where(shown.mask[..., None] > 0, tinted, pixels).astype(np.uint8)
    image = Image.fromarray(pixels)
    for left, top, right, bottom in () if shown.boxes is None else np.nan_to_num(shown.boxes):
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        ImageDraw.Draw(image).line(corners, ORANGE, width=4)
    return image


def _classes(found: Diagnosis) -> str:
    counts = found.class_counts
    if len(counts) > report.SHOWN_ROWS:
        return paragraph(as_typed(report.classes_text(found)))
    return _bars(
        [(name, f"{count:,}", count / sum(counts.values())) for name, count in counts.items()]
    )


def _stages(found: Diagnosis) -> str:
    bars = _bars(report.stage_rows(found))
    return bars and bars + paragraph(inline(report.forecast_text(found)))


def _bars(rows: Sequence[tuple[object, str, float]]) -> str:
    def bar(share: float) -> str:
        style = f"display:inline-block;height:.8em;width:{BAR_EMS * share:.2f}em;background:{SKY}"
        return f'<span style="{style}"></span> {share:.0%}'

    return _table([as_typed(name), amount, bar(share)] for name, amount, share in rows)


def _table(rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td {CELL}>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return body and f'<table style="margin:.3em 0">{body}</table>'
