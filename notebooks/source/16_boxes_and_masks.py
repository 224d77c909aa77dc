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
# - batch images that have different numbers of objects.
#
# **About 45 minutes**, and 45 more for "Going further", on semantic segmentation and on DETR. It
# builds on lessons 02 and 07. The part on DETR downloads that model (170 MB), once.

# %%
import json
import math
from pathlib import Path

import matplotlib.cbook
import numpy as np
import torch
import transformers
from PIL import Image
from torch.nn.functional import cross_entropy, pad
from torch.utils.data import default_collate
from torchvision import tv_tensors
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.ops import box_convert, box_iou, masks_to_boxes
from torchvision.transforms import v2
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import feedlab
from feedlab import check, expect_error, quiz, show_images, target_viewer
from feedlab.recipes import coco_names, read_coco

IMAGES = feedlab.sample_path("scenes")  # or the folder that holds your own images
ANNOTATIONS = f"{IMAGES}/annotations.json"  # and your own COCO file
COCO_OPTIONS = {}  # only if an error asks for them, such as {"crowds": "keep"}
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
coco = json.loads(Path(ANNOTATIONS).expanduser().read_bytes())
for part in ("images", "annotations", "categories"):
    first = {key: value for key, value in coco[part][0].items() if key != "segmentation"}
    print(f"{len(coco[part]):,} {part}, such as {first}")

# %% [markdown]
# Tools agree on these lists, but not on the details. Three differences give wrong targets with no
# error:
#
# - **Category ids.** Each export numbers its categories anew, from 0 or from 1. So the training and
#   validation files can disagree. Match classes by their *names*.
# - **`iscrowd`.** In the COCO dataset it marks a whole group of objects, and most code drops such
#   annotations. But the tool CVAT sets it on every mask that you paint with a brush.
# - **EXIF orientation** (lesson 02). Most tools turn a photograph upright before you label it, and
#   some do not.
#
# `read_coco` follows the ids, finds the image files, and gives a list of *scenes*: each is an image
# with its objects. Where your file could mean two things, it stops and asks. Put your answer in
# `COCO_OPTIONS`.

# %%
every_scene = read_coco(ANNOTATIONS, IMAGES, **COCO_OPTIONS)
scenes = [scene for scene in every_scene if scene.objects][:12]
print(f"{len(every_scene)} images, {sum(not s.objects for s in every_scene)} with no object")
[(found.name, found.box) for found in scenes[0].objects[:5]]

# %% [markdown]
# A **mask** has a 1 for each pixel of its object, and a 0 elsewhere. The file stores it as a
# polygon or in run-length encoding (RLE), and `scene.masks()` converts either to a tensor. An object
# that has only a box gets that box, filled, as its mask.
#
# We number the classes ourselves, by their names. Label 0 is kept for the background, as torchvision's detectors
# expect.


# %%
def as_tensors(scene):
    """An image, uint8 (3, H, W), and its target as plain tensors, with the boxes in COCO's format."""
    step = 1 + max(scene.size) // 800  # of a large image, we keep only some rows and columns
    image, masks = (x[:, ::step, ::step].contiguous() for x in (scene.image(), scene.masks()))
    boxes = torch.tensor([found.box for found in scene.objects]) / step
    labels = torch.tensor([names.index(found.name, 1) for found in scene.objects])
    return image, {"boxes": boxes, "masks": masks, "labels": labels}


names = ["background", *dict.fromkeys(coco_names(ANNOTATIONS))]
examples = [as_tensors(scene) for scene in scenes]
outlined = [bool(found.outline) for scene in scenes for found in scene.objects]
print(f"{sum(outlined)} of our {len(outlined)} objects have a mask of their own")

# %% [markdown]
# ## Four numbers, in three formats
#
# ```text
#  (x1, y1) ┌─────────┐           XYXY     x1, y1, x2, y2                   torchvision's models, Pascal VOC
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
    image, target = examples[number]
    return image, {**target, "boxes": box_convert(target["boxes"], "xywh", "xyxy")}


# %% tags=["box-formats"]
methods = {"XYWH, taken for XYXY": examples.__getitem__, "converted": converted}
target_viewer(methods, len(scenes), names, {"box fit": box_fit})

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


# %% tags=["plain-tensors"]
flip = v2.RandomHorizontalFlip(p=1)
methods = {"plain tensors": lambda n: flip(*converted(n)), "tv_tensors": lambda n: flip(*typed(n))}
target_viewer(methods, len(scenes), names, {"box fit": box_fit})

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


# %% tags=["separately"]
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
    fits = [mask_fit(transform, *reader(number)) for number in range(len(scenes))]
    print(f"{name:21} mask fit {np.nanmean(fits):.2f}")

# %% [markdown]
# Use `box_fit` and `mask_fit` as tests for your own pipeline. They work on any data that has
# masks, and test a **geometric transform**: one that moves pixels and does not change their
# brightness. If the transform adds a border, as a rotation does, the image's border must be black.

# %% [markdown]
# ## Objects that are cropped away
#
# We take the image with the most objects, and keep only a window around its last one. (If your images
# have one object each, none is cropped away: run this part on the sample scenes.)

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


busiest = max(range(len(scenes)), key=lambda number: len(scenes[number].objects))
cropped(busiest)[1]["boxes"]

# %% [markdown]
# Every box is still there. A box that was outside the window has been **clamped** to the window's
# edge, so it has no width or no height. Such a box is called **degenerate**, and torchvision's
# detectors raise an error for it.
#
# The obvious fix is to filter the boxes, but then the labels no longer match the boxes.
# `SanitizeBoundingBoxes` removes the box, the label and the mask together.


# %% tags=["filtered"]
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
target_viewer(methods, len(scenes), names, counts, start=busiest)

# %% [markdown]
# In the left image, the first remaining box gets the first label, even if that label belonged to a
# removed object.
#
# Filtering by hand has a second problem. Indexing and arithmetic on a tv_tensor return a plain
# tensor, so the next transform would not move these boxes. `tv_tensors.wrap` restores the type.

# %% tags=["wrapped"]
all_boxes = typed(0)[1]["boxes"]
some_boxes = all_boxes[:1]
wrapped = tv_tensors.wrap(some_boxes, like=all_boxes)
print(*(type(boxes).__name__ for boxes in (all_boxes, some_boxes, wrapped)), sep=" → ")

# %% [markdown]
# ### Exercise 2: drop the tiny objects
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

# %% tags=["ragged"]
with expect_error(RuntimeError):
    default_collate([{"boxes": torch.zeros(4, 4)}, {"boxes": torch.zeros(0, 4)}])

# %% [markdown]
# So do not stack the targets. Detectors take a *list* of targets, and torchvision's detectors take
# a list of images too.
#
# Keep the images that have no object: they teach the model what the background looks like. Their
# boxes must have the shape `(0, 4)`. A tensor made from an empty list has the wrong shape, so
# reshape it.

# %% tags=["empty"]
print(tuple(torch.tensor([]).shape), "→", tuple(torch.tensor([]).reshape(-1, 4).shape))

# %% [markdown]
# ## The recipe
#
# `detection_loader` puts these steps together. `names` lists the classes that get the labels 1, 2 and
# so on. Find them once, in the training file, and **give every split the same list**. The batches are
# dicts, so lesson 07's `OnDevice` can move them to the GPU.

# %% tags=["recipe"]
from torchvision.transforms import v2

import feedlab
from feedlab.recipes import coco_names, detection_loader

my_images = feedlab.sample_path("scenes")  # or the folder that holds your own images
my_file = f"{my_images}/annotations.json"
my_options = {"names": coco_names(my_file)}  # add what an error asks for, such as "crowds"
my_transform = v2.Compose([v2.RandomIoUCrop(), v2.RandomHorizontalFlip()])
my_loader = detection_loader(my_file, my_images, my_transform, batch_size=4, **my_options)
my_batch = next(iter(my_loader))
for my_image, my_target in zip(my_batch["pixels"], my_batch["targets"]):
    print(tuple(my_image.shape), [my_loader.dataset.names[n] for n in my_target["labels"]])


# %% [markdown]
# Now we draw its results, with an augmentation that detectors are often trained with. Move both sliders.

# %%
from feedlab.recipes import detection_loader

resize = v2.Resize(None, max_size=640)
moves = [v2.RandomZoomOut(side_range=(1, 2)), v2.RandomIoUCrop(), v2.RandomHorizontalFlip()]
settings = {"names": coco_names(ANNOTATIONS), "masks": True, "fill_boxes": True, **COCO_OPTIONS}
augment = v2.Compose([resize, *moves])
loader = detection_loader(ANNOTATIONS, IMAGES, augment, batch_size=4, **settings)
plain = detection_loader(ANNOTATIONS, IMAGES, resize, **settings).dataset
methods = {"only resized": plain.__getitem__, "augmented": loader.dataset.__getitem__}
target_viewer(methods, len(plain), names, {"box fit": box_fit}, draws=20)

# %% [markdown]
# Here `box_fit` can fall below 1 even though there is no bug. A crop cuts the box and the mask at
# the same place. But the remaining part of the object may be smaller than the remaining part of its
# box.
#
# The last test is to pass a batch to a real detector. This detector has random weights, so nothing
# is downloaded. It expects floats from 0 to 1, and does its own resizing and normalising.

# %% tags=["detector"]
torch.manual_seed(0)
batch, classes = next(iter(loader)), len(loader.dataset.names)
detector = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=classes)
with torch.no_grad():
    losses = detector([image / 255 for image in batch["pixels"]], batch["targets"])
print("objects in each image:", [len(target["boxes"]) for target in batch["targets"]])
print({name: round(loss.item(), 2) for name, loss in losses.items()})

# %% [markdown]
# ## Going further: semantic segmentation
#
# ### A mask is not an image
#
# For **semantic segmentation**, the target is one **label map**: an image in which each pixel holds
# its class number, and 0 is the background. We shrink a label map, and convert it to floats, as we
# would with an ordinary image.

# %%
quiz("16-resize")


# %%
def with_label_map(number):
    """Where objects overlap, the higher class number wins. A real label map shows the nearer."""
    image, target = typed(number)
    labels = target["labels"].clamp(max=254).byte()  # a pixel is one byte, and 255 is reserved
    return image, (target["masks"] * labels[:, None, None]).amax(0, keepdim=True)


photo, label_map = with_label_map(0)

# %% tags=["palette"]
shrink, to_floats = v2.Resize(64), v2.ToDtype(torch.float32, scale=True)
maps = {
    "the original": label_map,
    "resized as an image": shrink(label_map),
    "scaled, then .long()": to_floats(label_map).long(),
    "resized as a Mask": shrink(tv_tensors.Mask(label_map)),
}
for name, one in maps.items():
    print(f"{name:21} classes {one.unique().tolist()}")
palette = torch.randint(60, 240, (256, 3), generator=torch.Generator().manual_seed(1)).byte()
palette[0], palette[255] = 0, 255
show_images([palette[one[0].long()] for one in maps.values()], maps)

# %% [markdown]
# There are two bugs.
#
# The first is in the resizing. An image is resized by **interpolation**: each new pixel is a
# weighted average of its neighbours. The average of class 0 and class 8 is class 4, so each object
# gets a border of wrong classes. With few classes, look for that border in the figure, since the
# lists may not show it. With a single class there is none. A `Mask` is resized by **nearest-neighbour** interpolation, which
# only copies values.
#
# The second is in the rescaling. `ToTensor` and `ToDtype(scale=True)` divide a plain label map by
# 255. Then `.long()` rounds every class down to 0, the background. The values of a `Mask` are not
# rescaled.

# %% [markdown]
# ### Label maps in files
#
# A segmentation dataset is usually two folders: the images, and a PNG label map of the same name for
# each. We make one from our scenes.
#
# Class numbers are small, so a label map looks black in an image viewer. Pascal VOC and many tools
# therefore save it as a **palette image**. Its pixels hold the class numbers, and a table in the file
# gives each number a colour to be shown in.

# %%
image_folder, mask_folder = lab.scratch / "images", lab.scratch / "masks"
for folder in (image_folder, mask_folder):
    folder.mkdir(exist_ok=True)
for number in range(min(4, len(scenes))):
    scene_image, scene_map = with_label_map(number)
    v2.functional.to_pil_image(scene_image).save(image_folder / f"{number}.jpg")
    painted = Image.fromarray(scene_map[0].numpy())
    painted.putpalette(palette.flatten().tolist())
    painted.save(mask_folder / f"{number}.png")

# %%
quiz("16-palette")

# %% tags=["as-stored"]
with Image.open(mask_folder / "0.png") as stored:
    print("as stored:     ", np.unique(stored).tolist())
    print('convert("L"):  ', np.unique(stored.convert("L")).tolist())
    print('convert("RGB"):', np.unique(np.reshape(stored.convert("RGB"), (-1, 3)), axis=0).tolist())
    stored.convert("RGB").save(lab.scratch / "colours.png")

# %% [markdown]
# Any conversion replaces the numbers with their colours, or with the brightness of those colours.
# So do OpenCV's `imread`, and our own `read_image`. **Never convert a label map.**
#
# Other tools, such as CVAT, save a **colour mask**: an RGB file with one colour for each class. Then
# the numbers are not in the file at all. You need the table of colours that comes with the dataset.
# `read_mask` reads both kinds, and refuses a colour mask that has no table.

# %% tags=["colours"]
from feedlab.recipes import read_mask

with expect_error(ValueError):
    read_mask(lab.scratch / "colours.png")
from_colours = read_mask(lab.scratch / "colours.png", colours=palette[: len(names)].tolist())
print("with the table, both agree:", torch.equal(from_colours, read_mask(mask_folder / "0.png")))

# %% [markdown]
# ### Pixels that have no class
#
# Rotation and padding add new pixels. By default a mask gets 0 there, which teaches the model that
# those pixels are background. It is better not to train on them at all. By convention they get 255,
# the **ignore index**, which we tell the loss function to leave out.

# %% tags=["ignore-index"]
turn = v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 255, "others": 0})
turned_photo, turned_map = turn(photo, tv_tensors.Mask(label_map))
scores = torch.zeros(1, int(label_map.max()) + 1, *turned_map.shape[1:], requires_grad=True)
cross_entropy(scores, turned_map.long(), ignore_index=255).backward()
ignored, no_gradient = turned_map == 255, scores.grad.abs().sum(1) == 0
print(f"{ignored.float().mean():.0%} of the pixels are ignored")
print("exactly those have no gradient:", torch.equal(ignored, no_gradient))
show_images([turned_photo, palette[turned_map[0].long()]], ["rotated", "white is ignored"])

# %% [markdown]
# ### Exercise 3: a batch of label maps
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
# ### What 0 and 255 mean
#
# Datasets disagree about these two numbers, and the file does not say which is meant:
#
# | Kind of dataset | 0 | 255 | Tell the recipe |
# |---|---|---|---|
# | Pascal VOC | the background, a class | ignore | nothing |
# | ADE20K | not labelled: ignore | not used | `reduce_labels=True` |
# | white objects on black | the background, a class | the object | `colours=[0, 255]` |
#
# **`reduce_labels`** turns 0 into the ignore index, and subtracts 1 from every other class. The
# processors of `transformers` call it `do_reduce_labels`, and checkpoints that were trained on ADE20K
# may have it switched on. On data whose 0 is a class, the model is then never trained on the
# background, and paints objects everywhere.
#
# `segmentation_loader` pairs the two folders by name. It gives the ignore index to every pixel that a
# `v2` transform or the batch's padding adds. (If you wrap the transform in a function of your own, pass
# its `fill` as above.) For your own data, change the next cell's first two lines.

# %%
from feedlab.recipes import segmentation_loader

my_folders = image_folder, mask_folder
my_classes = names[:255]  # from label 0 on, with the background

tilt = v2.RandomRotation((15, 15))
pairs = segmentation_loader(*my_folders, tilt, names=my_classes, batch_size=4)
maps_batch = next(iter(pairs))
{name: (tuple(values.shape), values.dtype) for name, values in maps_batch.items()}

# %% [markdown]
# Here is its first label map, and what `reduce_labels` would make of it. White is ignored.

# %% tags=["reduce-labels"]
first_map = maps_batch["labels"][0]
reduced = torch.where((first_map == 0) | (first_map == 255), 255, first_map - 1)
versions = {"as loaded": first_map, "with reduce_labels": reduced}
for name, one in versions.items():
    print(f"{name:18} {one.unique().tolist()}, {(one == 255).float().mean():.0%} ignored")
show_images(
    [maps_batch["pixels"][0], *(palette[one] for one in versions.values())], ["image", *versions]
)

# %% [markdown]
# ## Going further: DETR's targets
#
# The detector DETR takes a batch as one tensor, so its image processor pads the images to one size.
# A `pixel_mask` tells the model which pixels are real. DETR predicts boxes as CXCYWH, in **normalised
# coordinates**: fractions of the width and height, from 0 to 1.

# %%
quiz("16-detr")

# %% [markdown]
# We ask the pretrained model. It knows everyday objects, so we give it a real photograph that comes
# with matplotlib: once alone, and once in a batch with a wide image, which forces padding.

# %%
DETR = "facebook/detr-resnet-50"
feedlab.fetch(DETR, whole=True)
transformers.logging.set_verbosity_error()  # skip a notice about weights that are not needed
detr = AutoModelForObjectDetection.from_pretrained(DETR).requires_grad_(False)
processor = AutoImageProcessor.from_pretrained(
    DETR, size={"shortest_edge": 400, "longest_edge": 800}
)
portrait = feedlab.read_image(matplotlib.cbook.get_sample_data("grace_hopper.jpg", False))
wide = torch.zeros(3, 400, 800, dtype=torch.uint8)


# %% tags=["predicted"]
def predicted_tie(images):
    """The model's most confident box for a tie, in the first image."""
    found = detr(**processor(images, return_tensors="pt"))
    return found.pred_boxes[0, found.logits[0].softmax(1)[:, detr.config.label2id["tie"]].argmax()]


alone, padded = predicted_tie([portrait]), predicted_tie([portrait, wide])
print("predicted alone:", alone.numpy().round(2))
print("and padded:     ", padded.numpy().round(2))

# %% [markdown]
# The padding doubled the width, and the numbers hardly moved. So the model predicts fractions of the
# image itself, **without its padding**. Its training targets must be such fractions too.
#
# The processor can make the targets, from annotations in COCO's XYWH. We take the model's own box as
# the annotation, so a right target has the same four numbers again.

# %%
sides = torch.tensor([portrait.shape[2], portrait.shape[1]] * 2)
tie_box = box_convert(alone * sides, "cxcywh", "xywh").tolist()
tie = {"bbox": tie_box, "area": math.prod(tie_box[2:]), "category_id": 0}
annotations = [{"image_id": 0, "annotations": [tie]}, {"image_id": 1, "annotations": []}]
in_one_call = processor([portrait, wide], annotations=annotations, return_tensors="pt")
print("target from one call:", in_one_call["labels"][0]["boxes"][0].numpy().round(2))

# %% [markdown]
# They are not the same. Given a batch, the processor makes fractions of the *padded* image. So an
# object's target depends on which other images happen to be in its batch, and contradicts what the
# model has learnt. Nothing raises an error.
#
# The fix is to process each image alone, with its annotations. Then pad the pixels, and leave the
# boxes as they are. This function is the `collate_fn`'s work:


# %%
def detr_batch(images, annotations):
    singles = [
        processor(i, annotations=a, return_tensors="pt") for i, a in zip(images, annotations)
    ]
    height, width = (max(one["pixel_mask"].shape[side] for one in singles) for side in (1, 2))

    def joined(name):
        parts = [one[name] for one in singles]
        return torch.cat([pad(x, (0, width - x.shape[-1], 0, height - x.shape[-2])) for x in parts])

    labels = [dict(one["labels"][0]) for one in singles]
    return {
        "pixel_values": joined("pixel_values"),
        "pixel_mask": joined("pixel_mask"),
        "labels": labels,
    }


# %% tags=["detr"]
def as_detr_reads(inputs):
    boxes = box_convert(inputs["labels"][0]["boxes"] * sides, "cxcywh", "xyxy")
    return lambda _: (portrait, {"boxes": boxes})


def agreement(image, target):
    return box_iou(target["boxes"], box_convert(padded * sides, "cxcywh", "xyxy")[None]).item()


one_by_one = detr_batch([portrait, wide], annotations)
methods = {"one call": as_detr_reads(in_one_call), "each image alone": as_detr_reads(one_by_one)}
target_viewer(methods, 1, measures={"IoU with the prediction": agreement})

# %% [markdown]
# Other detectors have conventions of their own, and many resize all images to one size, with no
# padding. For any of them, this test settles it: compare a target with the pretrained model's
# prediction.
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
# - Match classes by name, with one list for all splits.
# - A box's four numbers do not tell you its format. Convert boxes once, where you read them.
# - Wrap boxes and masks as tv_tensors, and pass them with their image in one call.
# - Resize a mask by nearest neighbour, never rescale its values, and pad it with the ignore index.
# - Never convert a label map's mode, and find out what its 0 and 255 mean.
# - After a crop, remove degenerate boxes together with their labels and masks.
# - DETR's boxes are fractions of the image without its padding.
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
