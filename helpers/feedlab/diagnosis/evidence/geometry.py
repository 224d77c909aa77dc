"""Do masks and boxes follow their image?

Two reads of one sample are two views of one scene. The images tell how one view maps onto the
other, and the same map must then hold for the targets.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, one_hot

from feedlab.diagnosis.evidence import roles

SIDE = 64  # of the thumbnails
ID_BINS = 16  # class numbers are folded into so many layers
GUESSES, KEPT, TRIES, ROUNDS = 4000, 12, 40, 6  # of the search for a map
LEAST_OVERLAP = 0.35  # of a view
SAME_SCENE, SAME_VIEW = 0.7, 0.97  # correlations of fine detail
PADDING, LEAST_COVER = 0.05, 0.02  # shares of a view
MIRRORS = torch.tensor([[[x, 0.0, 0], [0, y, 0]] for y, x in product((1, -1), repeat=2)])
LAST_ROW = torch.tensor([[0.0, 0, 1]])
TURNS = torch.cat([MIRRORS, MIRRORS.flip(1)])  # the eight ways to lay a square on itself


@dataclass(frozen=True)
class Fit:
    """How well the targets of two reads coincide under the images' map, from -1 to 1."""

    sample: int
    mirrored: bool  # whether one image is a mirror image of the other
    fit: float
    otherwise: float  # the best fit if the target was mirrored by itself, or not moved at all


def thumbnail(planes: torch.Tensor, side: int = SIDE) -> torch.Tensor:
    return interpolate(planes[None].cpu().float().nan_to_num(0, 0, 0), (side, side), mode="area")[0]


def layers_of(name: str, value: Any, size: torch.Size) -> list[torch.Tensor]:
    """A batch's first mask or boxes as thumbnails. Boxes get one for each format they may be in."""
    if masks := roles.as_masks(name, value):
        mask = masks[0].cpu().reshape(-1, *masks[0].shape[-2:])
        if len(mask) == 1 and not mask.float().frac().any():
            ids = interpolate(mask[None].float(), (2 * SIDE, 2 * SIDE), mode="nearest-exact")[0, 0]
            mask = one_hot(ids.long() % ID_BINS, ID_BINS).permute(2, 0, 1)[1:]
        return [thumbnail(mask)] if len(mask) else []
    each = [boxes for boxes in roles.as_boxes(name, value)[:1] if len(boxes)]
    return [box_layer(boxes, form, size) for boxes in each for form in roles.BOX_FORMATS]


def box_layer(boxes: torch.Tensor, form: str, size: Any) -> torch.Tensor:
    """How many boxes cover each place of a picture of this height and width."""
    shares = boxes if roles.are_shares(boxes) else boxes / torch.tensor([*size[::-1]] * 2)
    low, high = roles.corners_of(shares, form)[..., None].split(2, dim=1)
    places = (torch.arange(SIDE) + 0.5) / SIDE
    across, down = ((low < places) & (places < high)).float().unbind(1)
    return (down[:, :, None] * across[:, None]).sum(0, keepdim=True).clamp(max=3)


def fit_of(sample: int, pictures: list[torch.Tensor], theta: Any, targets: list[Any]) -> Fit | None:
    """`targets` has the `layers_of` both reads. None if too little of them is in both views."""
    square = torch.cat([theta, LAST_ROW]), torch.cat([MIRRORS, LAST_ROW.expand(4, 1, 3)], 1)
    maps = torch.cat([MIRRORS @ square[0], theta @ square[1], MIRRORS[:1]])  # theta itself is first
    content = [_content(picture.mean(0, keepdim=True)) for picture in pictures]
    fits = []
    for first, second in zip(*targets, strict=False):
        # Flips may rightly swap the classes for left and right, so any object counts too.
        ways = [(first, second)] if len(first) == len(second) else []
        for a, b in [*ways, (first.amax(0, keepdim=True), second.amax(0, keepdim=True))]:
            moved, weights = _warp(_blur(a, 3), content[0], maps, SIDE)
            weights = weights * content[1]
            spreads = [_centred(one, weights)[0].square().sum() for one in (moved, _blur(b, 3))]
            if max(spreads) > LEAST_COVER * weights[0].sum():
                fits.append(_correlation(moved, _blur(b, 3), weights))
    if not fits:
        return None
    own, *others = torch.stack(fits).amax(0).tolist()
    return Fit(sample, bool(theta[:, :2].det() < 0), own, max(others))


def map_between(first: torch.Tensor, second: torch.Tensor) -> Any:
    """The affine map, (2, 3), that makes the second thumbnail from the first. None if unsure."""
    greys = [picture.mean(0, keepdim=True) for picture in (first, second)]
    content = [*map(_content, greys)]

    def scores(maps: torch.Tensor, views: list[torch.Tensor], side: int) -> torch.Tensor:
        moved, weights = _warp(views[0], content[0], maps, side)
        target, inside = (_warp(v, v, MIRRORS[:1], side)[0] for v in (views[1], content[1]))
        weights = weights * (inside > 0.99)
        overlaps = weights.sum((1, 2, 3)) > LEAST_OVERLAP * max(inside.sum(), side**2 / 2)
        return _correlation(moved, target, weights) * overlaps

    details = [_blur(grey, 3) - _blur(grey, 9) for grey in greys]
    maps, views = TURNS, [_blur(grey, 5) for grey in greys]
    if scores(TURNS, details, SIDE).max() < SAME_VIEW:
        draws = torch.Generator().manual_seed(0)
        maps = _guesses(draws)
        maps = torch.cat([TURNS, maps[scores(maps, views, 10).topk(3 * KEPT).indices]])
        for spread in torch.logspace(-0.9, -2, ROUNDS):
            steps = spread * torch.randn(len(maps), TRIES, 2, 3, generator=draws)
            steps[..., :2] *= 0.3 + 0.7 * maps[:, None, :, :2].abs().clamp(max=1)  # turns are rare
            steps[:, 0] = 0
            near = maps[:, None] + steps
            best = scores(near.flatten(0, 1), views, 16).view(len(maps), TRIES).max(1)
            maps = near[range(len(maps)), best.indices][best.values.topk(KEPT).indices]
    alike = scores(maps, details, SIDE)
    return maps[alike.argmax()] if alike.max() > SAME_SCENE else None


def edge_fits(pictures: torch.Tensor, masks: list[torch.Tensor]) -> list[float]:
    """For each of the `TURNS`: how often a mask so turned suits its own image better than another.

    A mask suits an image where its outline lies on the image's edges. Chance gives 0.5.
    """

    def edges(planes: torch.Tensor) -> torch.Tensor:
        return torch.cat(torch.gradient(planes, dim=(1, 2))).square().sum(0, keepdim=True).sqrt()

    seen = torch.stack([edges(picture) for picture in pictures]).sqrt()
    seen = (seen - seen.mean(0)).flatten(1)  # what all have in common says nothing about a pair
    seen = (seen - seen.mean(1, keepdim=True)) / seen.std(1, keepdim=True).clamp(min=1e-9)
    turned = torch.stack([_warp(one, one, TURNS, SIDE)[0] for one in map(edges, masks)], 1).flatten(
        2
    )
    suits = turned @ seen.T  # by turn, mask and image
    own = suits.diagonal(dim1=1, dim2=2)[..., None]
    return ((own > suits).sum((1, 2)) / (len(masks) * (len(masks) - 1))).tolist()


def _guesses(draws: torch.Generator) -> torch.Tensor:
    zoom, stretch, x, y = 2 * torch.rand(4, GUESSES, generator=draws) - 1
    zoom[: GUESSES // 4] = stretch[: GUESSES // 2] = 0  # many crops keep the scale or the shape
    scales = (0.8 * zoom[:, None] + 0.2 * torch.stack([stretch, -stretch], 1)).exp()
    is_upright = torch.rand(GUESSES, generator=draws) < 0.7
    turns = torch.randint(len(TURNS), (GUESSES,), generator=draws)
    maps = TURNS[torch.where(is_upright, turns % 2, turns)] * scales[..., None]
    maps[..., 2] = torch.stack([x, y], 1) * ((1 - scales).abs() + 0.6)
    return maps


def _content(grey: torch.Tensor) -> torch.Tensor:
    """1 where the picture is, and 0 on and beside padding."""
    border = torch.cat([grey[0, 0], grey[0, -1], grey[0, :, 0], grey[0, :, -1]])
    flat = ((grey - border.mode().values).abs() <= 1e-4 * grey.std()).float()
    return (_blur(flat, 7) < 0.1).float() if flat.mean() > PADDING else torch.ones_like(grey)


def _blur(planes: torch.Tensor, width: int) -> torch.Tensor:
    return avg_pool2d(planes, width, 1, width // 2, count_include_pad=False)


def _warp(planes: Any, content: Any, maps: torch.Tensor, side: int) -> tuple[Any, Any]:
    """The planes under each map, and where each result has content."""
    grid = affine_grid(maps, [len(maps), 1, side, side], align_corners=False)
    both = torch.cat([planes, content])[None]
    moved = grid_sample(both, grid.reshape(1, -1, side, 2), align_corners=False)
    moved = moved.view(-1, len(maps), side, side).transpose(0, 1)
    return moved[:, :-1], (moved[:, -1:] > 0.99).float()


def _centred(planes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    total = weights.sum((2, 3), keepdim=True).clamp(min=1)
    return weights * (planes - (weights * planes).sum((2, 3), keepdim=True) / total)


def _correlation(first: torch.Tensor, second: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    first, second = (_centred(one, weights).flatten(1) for one in (first, second))
    return torch.cosine_similarity(first, second)
