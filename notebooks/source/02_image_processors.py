# %% [markdown]
# # 02 · What does an image processor do?
#
# A pretrained model expects its images in exactly the form that it was trained on. Its **image
# processor** puts them in that form. If the form is wrong the model rarely complains: it just gets
# worse. So we will rebuild a processor by hand, until there is nothing in it that you have to take
# on trust.
#
# After this lesson you can:
#
# - resize, rescale and normalise an image so that it matches `AutoImageProcessor`;
# - connect a processor to a dataset and a `DataLoader`;
# - recognise the faults that raise no error.
#
# **About 40 minutes**, and 15 more for "Going further". It builds on lesson 01. The first run
# downloads a model of 113 MB.

# %%
import io

import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from torchvision.transforms.v2 import functional as F
from transformers import AutoImageProcessor, AutoModelForImageClassification

import feedlab
from feedlab import check, compare, expect_error, processor_steps, quiz, show_images, timings

SOURCE = "sky"  # or a folder of your images, or on the Hub: "AI-Lab-Makerere/beans"
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": "species"}
lab = feedlab.setup()

# %% [markdown]
# First the data. Check in the report that the classes and their counts are what you expect.

# %%
splits = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
splits.report

# %% [markdown]
# To see what a processor does to a camera's images, we make some. We pick 32 rows at random (with
# repeats, if there are fewer), cut their images to 720 × 480 and keep them as JPEGs, in a column
# called `img`, as some datasets on the Hub do.


# %%
def as_camera_jpeg(row):
    file = io.BytesIO()
    ImageOps.fit(row["image"].convert("RGB"), (720, 480)).save(file, "JPEG")
    return {"img": Image.open(file)}


shuffled = splits["train"].select_columns(["image", "label"]).shuffle(seed=179)
picked = shuffled.select([n % len(shuffled) for n in range(32)])
photos = picked.map(as_camera_jpeg, remove_columns="image")
show_images(photos[:4]["img"], photos.features["label"].int2str(photos[:4]["label"]))

# %% [markdown]
# ## A processor is a list of settings
#
# A **checkpoint** is a trained model, published under a name. We use Swin-tiny, a small vision
# transformer. Its processor has no weights, only settings.

# %%
SWIN = "microsoft/swin-tiny-patch4-window7-224"
feedlab.fetch(SWIN)  # downloads it, or says what to do if you are offline
processor = AutoImageProcessor.from_pretrained(SWIN)
for setting in ["resample", "rescale_factor", "image_mean", "image_std"]:
    print(f"{setting:15}", getattr(processor, setting))
print(f"{'size':15}", processor.size["height"], "×", processor.size["width"])

# %%
quiz("02-shape")

# %%
photo = photos[0]["img"]
expected = processor(photo, return_tensors="pt")["pixel_values"]
print(expected.shape, expected.dtype, f"from {expected.min():.2f} to {expected.max():.2f}")

# %% [markdown]
# `return_tensors="pt"` asks for one PyTorch tensor. Keep that leading 1 in mind: it comes back to
# bite later.
#
# ## The same by hand
#
# **Decode.** We start from the pixel values, with the colour axis first. Their dtype is `uint8`:
# one byte each, for whole numbers from 0 to 255. PIL gives sizes as width × height, and tensors
# have them the other way round.

# %%
decoded = F.pil_to_tensor(photo)
print(photo.size, "→", decoded.shape, decoded.dtype)

# %% [markdown]
# **Resize.** New pixels are computed from their old neighbours, which is called **interpolation**.
# `resample` says how, in PIL's numbering: 2 is bilinear and 3 is bicubic. With `antialias`, every
# old pixel contributes, so that fine detail is not skipped.

# %%
resized = F.resize(decoded, [224, 224], interpolation=processor.resample, antialias=True)
show_images([decoded, resized], [tuple(decoded.shape), tuple(resized.shape)])

# %% [markdown]
# This processor squeezes the image to fit. It does not crop.
#
# **Rescale.** Values from 0 to 255 become floats from 0 to 1. The `rescale_factor` is 1/255.
#
# **Normalise.** From each colour channel, subtract a mean and divide by a standard deviation. These
# are the statistics of the model's *training* set, ImageNet, and not of your images. Reshaped to
# `(3, 1, 1)`, each channel's number is **broadcast**: repeated over the height and the width.

# %%
rescaled = resized * processor.rescale_factor
mean = torch.tensor(processor.image_mean).reshape(3, 1, 1)
std = torch.tensor(processor.image_std).reshape(3, 1, 1)
normalised = (rescaled - mean) / std
print(f"largest difference from the processor: {(normalised - expected[0]).abs().max():.7f}")

# %% [markdown]
# That is float rounding, and nothing else: those three steps are the whole processor. Here they are
# side by side. Watch the numbers under the histograms. Rescaling changes the scale and leaves the
# image alone.


# %%
def steps(image, processor):
    decoded = F.pil_to_tensor(image)
    resized = processor(decoded, do_rescale=False, do_normalize=False)["pixel_values"][0]
    rescaled = resized * processor.rescale_factor
    normalised = F.normalize(rescaled, processor.image_mean, processor.image_std)
    return {"decoded": decoded, "resized": resized, "rescaled": rescaled, "normalised": normalised}


# %%
checkpoints = [SWIN, "google/vit-base-patch16-224", "microsoft/resnet-50"]
feedlab.fetch(*checkpoints)
processors = {name: AutoImageProcessor.from_pretrained(name) for name in checkpoints}
processor_steps(steps, photos[:8]["img"], processors)

# %% [markdown]
# Switch between the checkpoints. ViT, another vision transformer, normalises to the range -1 to 1.
# ResNet crops, where the others squeeze. All three give the same shape, so **a model will accept
# another model's processor without an error**. Load both from the same name.
#
# ### Exercise 1: normalise a whole batch
#
# *7 minutes · easy*
#
# `slow_normalise` is the specification. It takes a `uint8` batch of shape `(N, 3, H, W)`, and two
# lists of three numbers. Write `normalise` to give the same result with tensor arithmetic and no
# loop.
#
# <details><summary>Hint 1</summary>
#
# Broadcasting lines shapes up from the right. Which shape lines up with the channel axis of
# `(N, 3, H, W)`?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The mean and the standard deviation are meant for values from 0 to 1.
#
# </details>


# %%
def slow_normalise(batch, mean, std):
    result = torch.empty(batch.shape)
    for image in range(len(batch)):
        for channel in range(3):
            result[image, channel] = (batch[image, channel] / 255 - mean[channel]) / std[channel]
    return result


def normalise(batch, mean, std):
    ### BEGIN SOLUTION
    mean, std = torch.tensor(mean).reshape(3, 1, 1), torch.tensor(std).reshape(3, 1, 1)
    return (batch / 255 - mean) / std
    ### END SOLUTION


# %%
check("02-normalise", normalise)

# %% [markdown]
# ### Exercise 2: see what the model sees
#
# *7 minutes · medium*
#
# The best test of a pipeline is to look at what comes out of it. Write `to_picture`, which undoes
# the normalising and rescaling of one `(3, H, W)` image and returns the original `uint8` values
# exactly, as a tensor. As before, `mean` and `std` are lists of three numbers.
#
# <details><summary>Hint 1</summary>
#
# Undo the steps in reverse order: the last thing done was the division by `std`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Converting to `uint8` cuts off the fraction, so 199.9999 becomes 199.
#
# </details>


# %%
def to_picture(pixel_values, mean, std):
    ### BEGIN SOLUTION
    mean, std = torch.tensor(mean).reshape(3, 1, 1), torch.tensor(std).reshape(3, 1, 1)
    return ((pixel_values * std + mean) * 255).round().clamp(0, 255).to(torch.uint8)
    ### END SOLUTION


# %%
check("02-undo", to_picture)

# %% [markdown]
# ## From a dataset to the model
#
# Here is what most people try first. `map` calls a function on every row, and stores what it
# returns as new columns. (`expect_error` shows an error that we provoke on purpose, and carries
# on.)

# %%
mapped = photos.map(lambda row: processor(row["img"], return_tensors="pt"))
with expect_error(TypeError):
    next(iter(DataLoader(mapped, batch_size=8, shuffle=True)))

# %% [markdown]
# The `img` column is still there, and a `DataLoader` cannot stack PIL images. We remove it and
# try again. `map` stores plain lists of numbers, so we also ask for tensors, with
# `with_format("torch")`.

# %%
quiz("02-batch")

# %%
tensors = mapped.remove_columns("img").with_format("torch")
odd_batch = next(iter(DataLoader(tensors, batch_size=8, shuffle=True)))
odd_batch["pixel_values"].shape

# %%
model = AutoModelForImageClassification.from_pretrained(SWIN).to(lab.device).requires_grad_(False)
with expect_error(ValueError):
    model(odd_batch["pixel_values"].to(lab.device))

# %% [markdown]
# The message says nothing about the cause, which lies in the `map`. The processor made each image
# a batch of one, and the loader stacked those batches.
#
# The cure is **one processor call per batch**. `with_transform` attaches a function that runs
# whenever rows are read. It gets all the rows of a batch at once, as a dict of lists, and only what
# it returns is passed on. We rename `label` to `labels`, which is what the models of `transformers`
# call it.


# %%
def to_inputs(rows):
    pixel_values = processor(rows["img"], return_tensors="pt")["pixel_values"]
    return {"pixel_values": pixel_values, "labels": rows["label"]}


on_the_fly = photos.with_transform(to_inputs)
batch = next(iter(DataLoader(on_the_fly, batch_size=8)))
logits = model(batch["pixel_values"].to(lab.device)).logits
print(batch["pixel_values"].shape, "→", logits.shape)

# %% [markdown]
# The real model takes the batch, and returns a score, or **logit**, for each of ImageNet's 1,000
# classes. It gives the image that we made by hand the same scores:

# %%
ours = model(normalised[None].to(lab.device)).logits
print(f"largest difference in the logits: {(ours[0] - logits[0]).abs().max():.4f}")

# %% [markdown]
# Do not combine `with_transform` with `with_format`. A dataset keeps both in one place, so
# **whichever comes later erases the other**, with no warning. Here is one row, with the two calls
# in either order.

# %%
orders = {
    "format, then transform": photos.with_format("torch").with_transform(to_inputs),
    "transform, then format": photos.with_transform(to_inputs).with_format("torch"),
}
for order, both in orders.items():
    print(f"{order}:", {name: type(value).__name__ for name, value in both[0].items()})

# %% [markdown]
# In the first line the label is a plain `int`: the format is gone. In the second there are no
# `pixel_values`: the processor never ran. So use one transform, and let it return the tensors.
#
# You might still prefer `map`, since it does the work only once. Let us see what reading its result
# costs.

# %%
reads = {"process on the fly": lambda: on_the_fly[:8], "read what map stored": lambda: tensors[:8]}
timings(compare(reads, repeats=3), per="batch of 8")

# %% [markdown]
# With no type given, `map` stored each image as lists inside lists, which are slow to turn back
# into a tensor. Converting once *can* be by far the fastest way, and lesson 04 shows how.
#
# ### Exercise 3: mend the `map`
#
# *7 minutes · medium*
#
# Suppose that you must work row by row. Write `encode_row(row, processor)` for `map`. The image
# is in `row["img"]`. Return a dict with `pixel_values`, such that a `DataLoader` makes batches of
# shape `(8, 3, 224, 224)`.
#
# <details><summary>Hint 1</summary>
#
# What shape must one sample have, if stacking eight of them is to give that batch?
#
# </details>
# <details><summary>Hint 2</summary>
#
# A batch of one is indexed like any other batch.
#
# </details>


# %%
def encode_row(row, processor):
    ### BEGIN SOLUTION
    return {"pixel_values": processor(row["img"], return_tensors="pt")["pixel_values"][0]}
    ### END SOLUTION


# %%
check("02-map", encode_row)

# %% [markdown]
# ## Floats in place of `uint8`
#
# Many pipelines convert images to floats from 0 to 1 first, for instance to augment them, and
# call the processor afterwards.

# %%
quiz("02-twice")

# %%
floats = [F.pil_to_tensor(image) / 255 for image in photos[:8]["img"]]
twice = processor(floats, return_tensors="pt")["pixel_values"]
once = processor(floats, do_rescale=False, return_tensors="pt")["pixel_values"]
reds = {"once": once[0, 0], "twice": twice[0, 0]}
titles = [f"rescaled {n}: red from {red.min():.2f} to {red.max():.2f}" for n, red in reds.items()]
show_images([once[0] * std + mean, twice[0] * std + mean], titles)

# %% [markdown]
# On the right, the processor has divided by 255 a second time, and the model is shown a black
# square. The shape is right and the loss will be a number. But the model can no longer tell the
# images apart as it did:

# %%
for name, pixel_values in [("rescaled once", once), ("rescaled twice", twice)]:
    variation = model(pixel_values.to(lab.device)).logits.std(dim=0).mean()
    print(f"{name:15} a logit varies by {variation:.2f} from image to image")

# %% [markdown]
# Pass `uint8` images, or say `do_rescale=False`. And print the range of one batch before you
# train: after this processor, ordinary photographs span a few units.
#
# ## The recipe
#
# One call per batch, on images that have been made RGB ("Going further" shows why). Whether they
# are squashed or cropped is up to the checkpoint's processor. A `transform` of your own, such as a
# random flip, gets each PIL image before the processor does. To use the recipe with workers on
# Windows or macOS, save it in a module.

# %% tags=["recipe"]
from torch.utils.data import DataLoader
from transformers import AutoImageProcessor


class ProcessImages:
    def __init__(self, checkpoint, column, *, transform=None):
        self.processor = AutoImageProcessor.from_pretrained(checkpoint)
        self.column, self.transform = column, transform

    def __call__(self, rows):
        images = [image.convert("RGB") for image in rows[self.column]]
        if self.transform:
            images = [self.transform(image) for image in images]
        inputs = self.processor(images, return_tensors="pt")
        labels = rows.get("label", rows.get("labels"))
        return {**inputs} if labels is None else {**inputs, "labels": labels}


def image_loader(dataset, checkpoint, column="image", *, transform=None, **options):
    """Batches that `model(**batch)` takes. A column `label` or `labels` becomes `labels`."""
    process = ProcessImages(checkpoint, column, transform=transform)
    return DataLoader(dataset.with_transform(process), **options)


# %%
batch = next(iter(image_loader(photos, SWIN, column="img", batch_size=32, shuffle=True)))
{name: tuple(values.shape) for name, values in batch.items()}

# %% [markdown]
# ## Going further
#
# ### Not every image is RGB
#
# An image's **mode** says what its numbers mean. `L` is grey. `RGBA` adds transparency, and `CMYK`
# is for print. `P` stores, for each pixel, a position in a palette of colours. The processor
# assumes RGB.

# %%
with expect_error((RuntimeError, ValueError)):
    processor(photo.convert("RGBA"))

# %% [markdown]
# That one at least fails. A palette image passes, with its palette positions taken for
# brightness:

# %%
palette = photo.quantize(64)
seen = [processor(image)["pixel_values"][0] for image in (palette, palette.convert("RGB"))]
show_images([values * std + mean for values in seen], ["mode P, as it is", 'after convert("RGB")'])

# %% [markdown]
# `convert("RGB")` mends the ordinary modes. It does not mend 16-bit images, as microscopes and
# telescopes write them: everything above 255 is clipped to white. Scale those down yourself.

# %%
deep = Image.fromarray(F.pil_to_tensor(photo.convert("L"))[0].numpy().astype("uint16") * 257)
scaled = deep.point(lambda value: value / 257)
show_images([deep.convert("RGB"), scaled.convert("RGB")], ["16 bits, converted", "scaled first"])

# %% [markdown]
# ### Which way is up?
#
# A phone stores its pixels as the sensor saw them, and adds an **EXIF** tag that says how to turn
# them. Here is such a file. `datasets` obeys the tag when it decodes a row. Plain `Image.open` does
# not.

# %%
file, tags = io.BytesIO(), Image.Exif()
tags[0x0112] = 6  # the orientation tag: "turn me a quarter clockwise"
boot = feedlab.load("fashion")["train"][0]["image"]  # a sample with an obvious up
boot.rotate(90).save(file, "JPEG", exif=tags)
opened = Image.open(file)
from_row = photos.features["img"].decode_example({"bytes": file.getvalue(), "path": None})
upright = ImageOps.exif_transpose(opened)
show_images([opened, upright, from_row], ["Image.open", "then exif_transpose", "datasets"])

# %% [markdown]
# If you train through `datasets` and serve with `Image.open`, your model meets sideways photographs
# only in production. `feedlab.read_image` deals with modes, depth and orientation together.
#
# ### Exercise 4: ResNet's processor, by hand
#
# *12 minutes · hard*
#
# ResNet-50's processor keeps proportions. It resizes the image so that its *shorter* side is 256,
# with bicubic interpolation, and cuts out the central 224 × 224, all in `uint8`. Then it rescales
# and normalises. Write it, for an RGB PIL image of any shape, without calling a processor. `mean`
# and `std` are lists. Return a tensor of shape `(3, 224, 224)`.
#
# <details><summary>Hint 1</summary>
#
# Given one number in place of a pair, `F.resize` sets the shorter side. Its default interpolation
# is not bicubic.
#
# </details>
# <details><summary>Hint 2</summary>
#
# There is an `F.center_crop`, and the `steps` function above shows `F.normalize`.
#
# </details>


# %%
def resnet_pixels(image, mean, std):
    ### BEGIN SOLUTION
    resized = F.resize(F.pil_to_tensor(image), 256, interpolation=F.InterpolationMode.BICUBIC)
    return F.normalize(F.center_crop(resized, 224) / 255, mean, std)
    ### END SOLUTION


# %%
check("02-resnet", resnet_pixels)

# %% [markdown]
# ## What to remember
#
# - A processor resizes, rescales and normalises, with settings that belong to one checkpoint.
# - It always returns a batch. Call it once per batch, in `with_transform`.
# - Give it RGB images with values from 0 to 255.
# - Before you train, print one batch's shape and range, and look at one image.
#
# **When this does not hold.** Processors for detection and segmentation also pad, and move boxes
# and masks along with the image. And a processor does not augment: it gives the same result every
# time. Lesson 07 adds the randomness.
#
# **Read more:** `transformers` on
# [image processors](https://huggingface.co/docs/transformers/image_processors), and Pillow on
# [modes](https://pillow.readthedocs.io/en/stable/handbook/concepts.html#modes).
#
# **Next:** [03 · What does a feature extractor do?](03_audio_features.ipynb)
