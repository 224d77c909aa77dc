# %% [markdown]
# # 16 · How do boxes and masks follow their image?
#
# A class label stays correct when you flip or crop its image. A bounding box or a mask does not: it
# must be transformed together with the image. Labels, boxes and masks are the **targets**, which
# the model learns to predict.
#
# If only the image is transformed, nothing raises an error, and the model learns from targets that
# mark the wrong pixels. So we draw the result of every step, and also check it with a metric.
#
# After this lesson you can:
#
# - read a COCO file, and convert between the formats of a box;
# - apply one transform to an image, its boxes and its masks, and test that they stay aligned;
# - batch images that have different numbers of objects, for torchvision's detectors and for DETR.
#
# **About 50 minutes**, and 15 more for "Going further". It builds on lessons 02 and 07.

# %%
import math

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from torch.nn.functional import cross_entropy
from torch.utils.data import default_collate
from torchvision import tv_tensors
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.ops import box_convert, box_iou, masks_to_boxes
from torchvision.transforms import v2
from transformers import AutoImageProcessor

import feedlab
from feedlab import check, expect_error, quiz, show_images, target_viewer

IMAGES = feedlab.sample_path("scenes")  # or the folder that holds your own images
ANNOTATIONS = f"{IMAGES}/annotations.json"  # and your own COCO file
lab = feedlab.setup()

# %%
feedlab.diagram("pipeline", here=["transform", "collate"])

# %% [markdown]
# ## A COCO file
#
# Our sample scenes are synthetic: images of clothes pasted on photographs of the sky, so that every
# box and mask is exact. Their targets are in the **COCO** format, which nearly every labelling tool
# can export. A COCO file is one JSON file with three lists, linked by ids:
#
# ```text
# images                 annotations, one for each object      categories
# id  ←───────────────── image_id     category_id ───────────→ id
# file_name              bbox         segmentation             name
# width, height          area         iscrowd
# ```

# %%
coco = COCO(ANNOTATIONS)
names = {number: category["name"] for number, category in coco.cats.items()}
objects = {n: [a for a in coco.imgToAnns[n] if not a.get("iscrowd")] for n in coco.imgs}
image_ids = [n for n in coco.imgs if objects[n]][:20]
print(f"{len(coco.imgs)} images, {sum(not found for found in objects.values())} with no object")
{key: value for key, value in objects[image_ids[0]][0].items() if key != "segmentation"}

# %% [markdown]
# We leave out annotations with `iscrowd`, which cover a whole group of objects.
#
# A **mask** has a 1 for each pixel of its object, and a 0 elsewhere. The file stores it as a
# polygon or in run-length encoding (RLE), and `annToMask` converts either to an array. If your file
# has only boxes, we use each filled box as a mask, so that the lesson still runs.


# %%
def mask_of(annotation):
    x, y, w, h = annotation["bbox"]
    outline = annotation.get("segmentation") or [[x, y, x + w, y, x + w, y + h, x, y + h]]
    return coco.annToMask({**annotation, "segmentation": outline})


def read(number):
    """An image, uint8 (3, H, W), and its target as plain tensors, with the boxes as in the file."""
    found = objects[image_ids[number]]
    with Image.open(f"{IMAGES}/{coco.imgs[image_ids[number]]['file_name']}") as opened:
        image = v2.functional.pil_to_tensor(opened.convert("RGB"))
    masks = torch.from_numpy(np.array([mask_of(annotation) for annotation in found]))
    boxes = torch.tensor([a["bbox"] for a in found], dtype=torch.float32)
    labels = torch.tensor([a["category_id"] for a in found])
    return image, {"boxes": boxes, "masks": masks, "labels": labels}


# %% [markdown]
# ## Four numbers, in three formats
#
# ```text
#  (x1, y1) ┌─────────┐           XYXY     x1, y1, x2, y2       torchvision's models, Pascal VOC
#           │    ·    │ height    XYWH     x1, y1, width, height            COCO files
#           └─────────┘ (x2, y2)  CXCYWH   the centre, width, height        YOLO and DETR, as fractions
#              width                                                        of the image's size
# ```
#
# A plain tensor does not record which format it holds. To detect a mistake, we use **IoU**,
# intersection over union: the area that two regions share, divided by the area that they cover
# together. It is 1 if the regions are the same.
#
# Our first metric, `box_fit`, is the mean IoU of each box with the box around its own mask.


# %%
def around(masks):
    """The XYXY box around each mask. `masks_to_boxes` gives the last pixel, and we want its far edge."""
    return masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])


def box_fit(image, target):
    visible = target["masks"].sum(dim=(1, 2)) > 0
    return box_iou(target["boxes"][visible], around(target["masks"][visible])).diag().mean()


def converted(number):
    image, target = read(number)
    return image, {**target, "boxes": box_convert(target["boxes"], "xywh", "xyxy")}


# %%
methods = {"XYWH, taken for XYXY": read, "converted": converted}
target_viewer(methods, len(image_ids), names, {"box fit": box_fit})

# %% [markdown]
# ### Exercise 1: flip the boxes by hand
#
# *6 minutes · easy*
#
# `boxes` is a float tensor `(N, 4)` in XYXY, for an image of this `width`. Return the boxes for the
# image flipped from left to right. They must be in XYXY again, so `x1` must be less than `x2`.
#
# The coordinates are the edges of pixels: a box around the whole image runs from 0 to `width`. `N`
# may be 0. Leave `boxes` unchanged.
#
# <details><summary>Hint 1</summary>
#
# An edge at `x` goes to `width - x`. Which edge becomes the left one?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `boxes.unbind(1)` gives the four columns, and `torch.stack(..., dim=1)` joins them again.
#
# </details>


# %%
def flip_boxes(boxes, width):
    ### BEGIN SOLUTION
    x1, y1, x2, y2 = boxes.unbind(1)
    return torch.stack([width - x2, y1, width - x1, y2], dim=1)
    ### END SOLUTION


# %%
check("16-flip", flip_boxes)

# %% [markdown]
# ## One transform for the image, boxes and masks
#
# You do not need to write such a function for every transform. The transforms in torchvision's `v2`
# accept an image together with its target, and use the same random parameters for both.

# %%
quiz("16-plain")

# %% [markdown]
# A `v2` transform decides what to do with each value from the value's type. A **tv_tensor** is a
# tensor subclass that says what it holds: an `Image`, a `Mask` or `BoundingBoxes`. Boxes also store
# their format, and the size of their image, which is called `canvas_size`.


# %%
def typed(number):
    image, target = converted(number)
    boxes = tv_tensors.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=image.shape[1:])
    masks = tv_tensors.Mask(target["masks"])
    return tv_tensors.Image(image), {**target, "boxes": boxes, "masks": masks}


# %%
flip = v2.RandomHorizontalFlip(p=1)
methods = {"plain tensors": lambda n: flip(*converted(n)), "tv_tensors": lambda n: flip(*typed(n))}
target_viewer(methods, len(image_ids), names, {"box fit": box_fit})

# %% [markdown]
# This is the rule for plain tensors: **the first plain tensor is treated as the image, and all
# other plain tensors pass through unchanged.** If the input has an `Image` or a PIL image, every
# plain tensor passes through unchanged. That is right for the labels, but wrong for boxes and
# masks.
#
# `box_fit` did not detect this bug. Neither the boxes nor the masks were flipped, so they still
# agree with each other. We need a second metric, which compares the targets with the image.
#
# `mask_fit` makes a test image that is white on the objects and black elsewhere. It passes the test
# image to the transform in place of the real image. Afterwards, the masks must still cover the
# white pixels.


# %%
def mask_fit(transform, image, target):
    """IoU of the masks with the objects in the image, after the transform."""
    test_image = torch.zeros_like(image)
    test_image[:, target["masks"].any(0).bool()] = 255
    moved, moved_target = transform(test_image, target)
    white, marked = moved[0] > moved[0].max() / 2, (moved_target["masks"] == 1).any(0)
    return ((white & marked).sum() / (white | marked).sum()).item()


# %%
def separately(image, target):
    """A common mistake: two calls, each with its own random parameters."""
    return shift(image), {"masks": shift(target["masks"])}


torch.manual_seed(0)
shift = v2.RandomAffine(degrees=0, translate=(0.2, 0.2))
trials = {
    "plain tensors": (shift, converted),
    "two calls": (separately, typed),
    "tv_tensors, one call": (shift, typed),
}
for name, (transform, reader) in trials.items():
    fits = [mask_fit(transform, *reader(number)) for number in range(len(image_ids))]
    print(f"{name:21} mask fit {np.nanmean(fits):.2f}")

# %% [markdown]
# Use `box_fit` and `mask_fit` as tests for your own pipeline. They work on any data that has
# masks, and test a **geometric transform**: one that moves pixels and does not change their
# brightness. If the transform adds a border, as a rotation does, the image's border must be black.
#
# ## A mask is not an image
#
# For **semantic segmentation**, the target is one **label map**: an image in which each pixel holds
# its class number, and 0 is the background. We shrink a label map, and convert it to floats, as we
# would with an ordinary image.

# %%
quiz("16-resize")

# %%
photo, truth = typed(0)
label_map = (truth["masks"] * truth["labels"][:, None, None]).amax(0, keepdim=True).byte()
shrink, to_floats = v2.Resize(64), v2.ToDtype(torch.float32, scale=True)
maps = {
    "the original": label_map,
    "resized as an image": shrink(label_map),
    "scaled, then .long()": to_floats(label_map).long(),
    "resized as a Mask": shrink(tv_tensors.Mask(label_map)),
}
for name, one in maps.items():
    print(f"{name:21} classes {one.unique().tolist()}")
palette = torch.rand(256, 3, generator=torch.Generator().manual_seed(1))
palette[0], palette[255] = 0, 1
show_images([palette[one[0].long()] for one in maps.values()], maps)

# %% [markdown]
# The figure shows two bugs.
#
# The first is in the resizing. An image is resized by **interpolation**: each new pixel is a
# weighted average of its neighbours. The average of class 0 and class 8 is class 4, so each object
# gets a border of wrong classes. A `Mask` is resized by **nearest-neighbour** interpolation, which
# only copies values.
#
# The second is in the rescaling. `ToTensor` and `ToDtype(scale=True)` divide a plain label map by
# 255. Then `.long()` rounds every class down to 0, the background. The values of a `Mask` are not
# rescaled.
#
# ### Pixels that have no class
#
# Rotation and padding add new pixels. By default a mask gets 0 there, which teaches the model that
# those pixels are background. It is better not to train on them at all. By convention they get 255,
# the **ignore index**, which we tell the loss function to leave out.

# %%
turn = v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 255, "others": 0})
turned_photo, turned_map = turn(photo, tv_tensors.Mask(label_map))
scores = torch.zeros(1, max(names) + 1, *turned_map.shape[1:], requires_grad=True)
cross_entropy(scores, turned_map.long(), ignore_index=255).backward()
ignored, no_gradient = turned_map == 255, scores.grad.abs().sum(1) == 0
print(f"{ignored.float().mean():.0%} of the pixels are ignored")
print("exactly those have no gradient:", torch.equal(ignored, no_gradient))
show_images([turned_photo, palette[turned_map[0].long()]], ["rotated", "white is ignored"])

# %% [markdown]
# ### Exercise 2: a batch of label maps
#
# *8 minutes · medium*
#
# `maps` is a list of `uint8` label maps `(H, W)` of different sizes. Return one `int64` tensor
# `(N, H, W)`, with the largest height and the largest width among them. Each map lies in the top left
# corner, and the rest is the ignore index, 255.
#
# <details><summary>Hint 1</summary>
#
# Begin with `torch.full(shape, 255)`, and copy each map into its corner.
#
# </details>


# %%
def pad_maps(maps):
    ### BEGIN SOLUTION
    height, width = (max(one.shape[side] for one in maps) for side in (0, 1))
    padded = torch.full((len(maps), height, width), 255)
    for place, one in zip(padded, maps):
        place[: one.shape[0], : one.shape[1]] = one
    return padded
    ### END SOLUTION


# %%
check("16-pad", pad_maps)

# %% [markdown]
# ## Objects that are cropped away
#
# We take the image with the most objects, and keep only a window around its last one.

# %%
quiz("16-crop")


# %%
def cropped(number):
    image, target = typed(number)
    x1, y1, x2, y2 = target["boxes"][-1].int().tolist()
    window = {
        "top": max(y1 - 30, 0),
        "left": max(x1 - 30, 0),
        "height": y2 - y1 + 60,
        "width": x2 - x1 + 60,
    }
    moved = {key: v2.functional.crop(target[key], **window) for key in ("boxes", "masks")}
    return v2.functional.crop(image, **window), {**target, **moved}


busiest = max(range(len(image_ids)), key=lambda number: len(objects[image_ids[number]]))
cropped(busiest)[1]["boxes"]

# %% [markdown]
# Every box is still there. A box that was outside the window has been **clamped** to the window's
# edge, so it has no width or no height. Such a box is called **degenerate**, and torchvision's
# detectors raise an error for it.
#
# The obvious fix is to filter the boxes, but then the labels no longer match the boxes.
# `SanitizeBoundingBoxes` removes the box, the label and the mask together.


# %%
def boxes_filtered(number):
    image, target = cropped(number)
    keep = (target["boxes"][:, 2:] > target["boxes"][:, :2]).all(1)
    return image, {"boxes": target["boxes"][keep], "labels": target["labels"]}


def sanitised(number):
    return v2.SanitizeBoundingBoxes()(*cropped(number))


counts = {
    "boxes": lambda image, target: len(target["boxes"]),
    "labels": lambda image, target: len(target["labels"]),
}
methods = {"only the boxes filtered": boxes_filtered, "sanitised": sanitised}
target_viewer(methods, len(image_ids), names, counts, start=busiest)

# %% [markdown]
# In the left image, the first remaining box gets the first label, even if that label belonged to a
# removed object.
#
# Filtering by hand has a second problem. Indexing and arithmetic on a tv_tensor return a plain
# tensor, so the next transform would not move these boxes. `tv_tensors.wrap` restores the type.

# %%
some_boxes = truth["boxes"][:1]
wrapped = tv_tensors.wrap(some_boxes, like=truth["boxes"])
print(*(type(boxes).__name__ for boxes in (truth["boxes"], some_boxes, wrapped)), sep=" → ")

# %% [markdown]
# ### Exercise 3: drop the tiny objects
#
# *8 minutes · medium*
#
# A crop can leave only a few pixels of an object, a *sliver*. `target` is a dict of `"boxes"`,
# `"masks"` and `"labels"`, as `typed` makes it. Return a new dict with only the objects whose
# *mask* has at least `least` pixels. Keep each value's type, so that more transforms can follow.
#
# <details><summary>Hint 1</summary>
#
# `target["masks"].sum(dim=(1, 2))` counts each mask's pixels. Compare it with `least`, and index all
# three values with the result.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `tv_tensors.wrap(..., like=...)` works for masks as well as for boxes.
#
# </details>


# %%
def drop_slivers(target, least):
    ### BEGIN SOLUTION
    keep = target["masks"].sum(dim=(1, 2)) >= least
    kept = {key: tv_tensors.wrap(target[key][keep], like=target[key]) for key in ("boxes", "masks")}
    return {**kept, "labels": target["labels"][keep]}
    ### END SOLUTION


# %%
check("16-slivers", drop_slivers)

# %% [markdown]
# ## Batches of unequal targets
#
# One image has four objects and the next has none. Such data is called **ragged**, and
# `default_collate` cannot stack it.

# %%
with expect_error(RuntimeError):
    default_collate([{"boxes": torch.zeros(4, 4)}, {"boxes": torch.zeros(0, 4)}])

# %% [markdown]
# So do not stack the targets. Detectors take a *list* of targets, and torchvision's detectors take
# a list of images too.
#
# Keep the images that have no object: they teach the model what the background looks like. Their
# boxes must have the shape `(0, 4)`. A tensor made from an empty list has the wrong shape, so
# reshape it.

# %%
print(tuple(torch.tensor([]).shape), "→", tuple(torch.tensor([]).reshape(-1, 4).shape))

# %% [markdown]
# ## The recipe
#
# COCO's category ids can have gaps, and can begin at 0. But torchvision's detectors reserve class 0
# for the background. So `detection_loader` numbers the classes from 1, and keeps their names in
# `dataset.names`. Its batches are dicts, so lesson 07's `OnDevice` can move them to the GPU.
#
# Some labelling tools turn a photograph as its EXIF tag says, and some do not. The recipe tells
# which from the width and height in the COCO file. Where those cannot tell, as for a half turn, it
# asks you for `labelled_upright`.

# %% tags=["recipe"]
from torchvision.transforms import v2

import feedlab
from feedlab.recipes import detection_loader

my_images = feedlab.sample_path("scenes")  # or the folder that holds your own images
my_transform = v2.Compose([v2.RandomIoUCrop(), v2.RandomHorizontalFlip()])
my_loader = detection_loader(my_images / "annotations.json", my_images, my_transform, batch_size=4)
my_batch = next(iter(my_loader))
for my_image, my_target in zip(my_batch["pixels"], my_batch["targets"]):
    print(tuple(my_image.shape), [my_loader.dataset.names[n] for n in my_target["labels"]])


# %% [markdown]
# Now we draw its results, with an augmentation that detectors are often trained with. Move both sliders.

# %%
augment = v2.Compose(
    [v2.RandomZoomOut(side_range=(1, 2)), v2.RandomIoUCrop(), v2.RandomHorizontalFlip()]
)
has_masks = all(a.get("segmentation") for found in objects.values() for a in found)
loader = detection_loader(ANNOTATIONS, IMAGES, augment, masks=has_masks, batch_size=4)
as_stored = detection_loader(ANNOTATIONS, IMAGES, masks=has_masks).dataset
methods = {"as stored": as_stored.__getitem__, "augmented": loader.dataset.__getitem__}
target_viewer(
    methods,
    len(as_stored),
    as_stored.names,
    {"box fit": box_fit} if has_masks else counts,
    draws=20,
)

# %% [markdown]
# Here `box_fit` can fall below 1 even though there is no bug. A crop cuts the box and the mask at
# the same place. But the remaining part of the object may be smaller than the remaining part of its
# box.
#
# The last test is to pass a batch to a real detector. This detector has random weights, so nothing
# is downloaded. It expects floats from 0 to 1, and does its own resizing and normalising.

# %%
torch.manual_seed(0)
batch, classes = next(iter(loader)), len(loader.dataset.names)
detector = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=classes)
with torch.no_grad():
    losses = detector([to_floats(image) for image in batch["pixels"]], batch["targets"])
print("objects in each image:", [len(target["boxes"]) for target in batch["targets"]])
print({name: round(loss.item(), 2) for name, loss in losses.items()})

# %% [markdown]
# ## Going further: a detector's processor
#
# In `transformers`, a detector's image processor resizes the targets along with the images, and
# pads the images to one size. The processor of the detector DETR takes annotations as they are in a
# COCO file: in XYWH, and in pixels. We download only the processor's settings, and give it a wide
# image and a tall one.

# %%
feedlab.fetch("facebook/detr-resnet-50")
processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
by_shape = sorted(range(len(image_ids)), key=lambda n: read(n)[0].shape[1] / read(n)[0].shape[2])
pair = [by_shape[0], by_shape[-1]]
annotations = [{"image_id": image_ids[n], "annotations": objects[image_ids[n]]} for n in pair]
inputs = processor([read(n)[0] for n in pair], annotations=annotations, return_tensors="pt")
print("pixel_values", tuple(inputs["pixel_values"].shape))
print("a box, before:", annotations[0]["annotations"][0]["bbox"])
print("and after:    ", inputs["labels"][0]["boxes"][0])

# %% [markdown]
# The boxes come back as CXCYWH, in **normalised coordinates**: fractions of the width and height,
# from 0 to 1. Are they fractions of the image itself, or of the image with its padding? We draw
# both to find out.


# %%
def after_processor(number, of_padded):
    pixels, real = inputs["pixel_values"][number], inputs["pixel_mask"][number]
    height, width = real.shape if of_padded else (real[:, 0].sum(), real[0].sum())
    fractions = box_convert(inputs["labels"][number]["boxes"], "cxcywh", "xyxy")
    boxes = fractions * torch.tensor([width, height, width, height])
    masks = v2.Resize((int(real[:, 0].sum()), int(real[0].sum())))(typed(pair[number])[1]["masks"])
    masks = v2.Pad([0, 0, real.shape[1] - masks.shape[2], real.shape[0] - masks.shape[1]])(masks)
    image = (pixels - pixels.min()) / (pixels.max() - pixels.min())
    return image, {
        "boxes": boxes,
        "masks": masks,
        "labels": inputs["labels"][number]["class_labels"],
    }


methods = {
    "as fractions of the image": lambda number: after_processor(number, of_padded=False),
    "as fractions of the padded image": lambda number: after_processor(number, of_padded=True),
}
target_viewer(methods, len(pair), names, {"box fit": box_fit})

# %% [markdown]
# They are fractions of the padded image. (If all your images have one shape, there is no padding,
# and both are the same.) So call the processor on a whole batch, in the `collate_fn`. If you
# process single images and pad them yourself later, you must rescale their boxes too.
#
# ### Exercise 4: from the recipe to the processor
#
# *8 minutes · medium*
#
# To augment first and call the processor afterwards, you must convert a target back to the COCO
# format. Return `{"image_id": image_id, "annotations": [...]}`, with a dict for each object that
# holds:
#
# - `"bbox"`: its box, as a list in XYWH;
# - `"area"`: the area of that box;
# - `"category_id"`: the recipe's label minus 1, because DETR counts classes from 0.
#
# Use plain Python numbers. There may be no objects.
#
# <details><summary>Hint 1</summary>
#
# `box_convert(target["boxes"], "xyxy", "xywh").tolist()` gives a list of four floats for each box.
#
# </details>


# %%
def to_coco(target, image_id):
    ### BEGIN SOLUTION
    boxes, labels = box_convert(target["boxes"], "xyxy", "xywh").tolist(), target["labels"].tolist()
    found = [
        {"bbox": box, "area": math.prod(box[2:]), "category_id": label - 1}
        for box, label in zip(boxes, labels)
    ]
    return {"image_id": image_id, "annotations": found}
    ### END SOLUTION


# %%
check("16-coco", to_coco)

# %% [markdown]
# ## What to remember
#
# - A box's four numbers do not tell you its format. Convert boxes once, where you read them.
# - Wrap boxes and masks as tv_tensors, and pass them with their image in one call.
# - Resize a mask by nearest neighbour, never rescale its values, and pad it with the ignore index.
# - After a crop, remove degenerate boxes together with their labels and masks.
# - Draw the targets as the model gets them, and test them with a metric.
#
# **When this does not hold.**
#
# - A rotated box is replaced by the upright box around it, which is too large. Compute a new box
#   from the mask, as `around` does.
# - Keypoints that have a left and a right, such as eyes, must swap names in a flip.
# - The library Albumentations has conventions of its own, but `box_fit` and `mask_fit` apply there
#   too.
#
# **Read more:** torchvision on [tv_tensors](https://docs.pytorch.org/vision/stable/tv_tensors.html),
# the [COCO format](https://cocodataset.org/#format-data), and `transformers` on
# [object detection](https://huggingface.co/docs/transformers/tasks/object_detection).
#
# **Next:** [17 · How do I batch speech with transcripts?](17_transcripts.ipynb)
