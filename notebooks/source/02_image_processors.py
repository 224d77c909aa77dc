# %% [markdown]
# # 02 · What does an image processor do?
#
# A pretrained model expects its images in exactly the form that it was trained on. Putting them in
# that form is called **preprocessing**, and it is the job of the model's **image processor**.
#
# If the preprocessing is wrong, the model rarely raises an error: its predictions just get worse.
# So we will rebuild a processor by hand, and check every step.
#
# After this lesson you can:
#
# - resize, rescale and normalise an image so that it matches `AutoImageProcessor`;
# - connect a processor to a dataset and a `DataLoader`;
# - recognise the preprocessing bugs that raise no error.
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

# %%
feedlab.diagram("pipeline", here=["decode", "transform"])

# %% [markdown]
# First, load the data. Check in the report that the classes and their counts are what you expect.

# %% tags=["report"]
splits = feedlab.load(SOURCE, default_label="unlabelled", **LOAD_OPTIONS)
splits.report

# %% [markdown]
# We want inputs like those from a camera, so we make some. We pick 32 rows at random (with repeats,
# if there are fewer), and resize and crop their images to 720 × 480. We store them as JPEGs in a
# column called `img`, as some datasets on the Hub do.


# %% tags=["camera-jpeg"]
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

# %% tags=["processor-output"]
photo = photos[0]["img"]
expected = processor(photo, return_tensors="pt")["pixel_values"]
print(expected.shape, expected.dtype, f"from {expected.min():.2f} to {expected.max():.2f}")

# %% [markdown]
# `return_tensors="pt"` asks for one PyTorch tensor. The 1 at the start of its shape is the **batch
# axis**: the result is a batch of one image. This axis will cause a bug later in the lesson.
#
# ## The same steps by hand
#
# **Decode.** We start from the pixel values, with the channel (colour) axis first. Their **dtype**,
# or data type, is `uint8`: one byte each, for whole numbers from 0 to 255. PIL gives a size as
# width × height, but a tensor's shape has the height before the width.

# %% tags=["exif-size"]
decoded = F.pil_to_tensor(photo)
print(photo.size, "→", decoded.shape, decoded.dtype)

# %% [markdown]
# **Resize.** Each new pixel is computed from the old pixels near it, which is called
# **interpolation**. The setting `resample` chooses the method, in PIL's numbering: 2 is bilinear
# and 3 is bicubic.
#
# With `antialias=True`, every old pixel contributes to the smaller image, so that fine detail is
# not skipped.

# %%
resized = F.resize(decoded, [224, 224], interpolation=processor.resample, antialias=True)
show_images([decoded, resized], [tuple(decoded.shape), tuple(resized.shape)])

# %% [markdown]
# This processor does not crop. It squeezes the whole image into a square, which changes the
# **aspect ratio**, the width divided by the height.
#
# **Rescale.** Values from 0 to 255 become floats from 0 to 1. The `rescale_factor` is 1/255.
#
# **Normalise.** From each colour channel, subtract a mean and divide by a standard deviation. These
# are the statistics of the model's *training* set, ImageNet, and not of your images.
#
# We reshape the three means, and the three standard deviations, to `(3, 1, 1)`. PyTorch then
# **broadcasts** them: it repeats each channel's number over the height and the width.

# %% tags=["by-hand"]
rescaled = resized * processor.rescale_factor
mean = torch.tensor(processor.image_mean).reshape(3, 1, 1)
std = torch.tensor(processor.image_std).reshape(3, 1, 1)
normalised = (rescaled - mean) / std
print(f"largest difference from the processor: {(normalised - expected[0]).abs().max():.7f}")

# %% [markdown]
# The difference is only floating-point rounding. Resizing, rescaling and normalising are all that
# this processor does.
#
# The next figure shows the steps side by side. Look at the numbers under the histograms. Rescaling
# changes the range of the values, but not how the image looks.


# %%
def steps(image, processor):
    decoded = F.pil_to_tensor(image)
    resized = processor(decoded, do_rescale=False, do_normalize=False)["pixel_values"][0]
    rescaled = resized * processor.rescale_factor
    normalised = F.normalize(rescaled, processor.image_mean, processor.image_std)
    return {"decoded": decoded, "resized": resized, "rescaled": rescaled, "normalised": normalised}


# %% tags=["steps"]
checkpoints = [SWIN, "google/vit-base-patch16-224", "microsoft/resnet-50"]
feedlab.fetch(*checkpoints)
processors = {name: AutoImageProcessor.from_pretrained(name) for name in checkpoints}
processor_steps(steps, photos[:8]["img"], processors)

# %% [markdown]
# Switch between the checkpoints. The processor of ViT, another vision transformer, normalises to
# the range -1 to 1. ResNet's processor crops the image, while the other two squeeze it.
#
# All three give the same shape, so **a model will accept another model's processor without an
# error**. Load the model and its processor from the same checkpoint name.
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
# Broadcasting aligns shapes from the right. Which shape aligns with the channel axis of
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
# The best test of a pipeline is to look at its output. Write `to_picture`, which undoes the
# normalising and rescaling of one `(3, H, W)` image. It returns the original `uint8` values
# exactly, as a tensor. As before, `mean` and `std` are lists of three numbers.
#
# <details><summary>Hint 1</summary>
#
# Undo the steps in reverse order: the last thing done was the division by `std`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Converting to `uint8` drops the fraction and does not round, so 199.9999 becomes 199.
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
# Most people first try `map`, which calls a function on every row and stores the results as new
# columns. (`expect_error` shows an error that we cause on purpose, and lets the notebook continue.)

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

# %% tags=["mapped-column"]
tensors = mapped.remove_columns("img").with_format("torch")
odd_batch = next(iter(DataLoader(tensors, batch_size=8, shuffle=True)))
odd_batch["pixel_values"].shape

# %%
model = AutoModelForImageClassification.from_pretrained(SWIN).to(lab.device).requires_grad_(False)
with expect_error(ValueError):
    model(odd_batch["pixel_values"].to(lab.device))

# %% [markdown]
# The error message does not name the cause, which is in our call to `map`. The processor made each
# image a batch of one. The loader then stacked those batches, so there are two batch axes.
#
# The fix is **one processor call per batch**. `with_transform` attaches a **transform** to the
# dataset: a function that runs **on the fly**, each time that rows are read.
#
# The transform gets all the rows of a batch at once, as a dict of lists. The loader receives only
# what the transform returns. We rename `label` to `labels`, which is the argument name that the
# models of `transformers` use.


# %% tags=["on-the-fly"]
def to_inputs(rows):
    pixel_values = processor(rows["img"], return_tensors="pt")["pixel_values"]
    return {"pixel_values": pixel_values, "labels": rows["label"]}


on_the_fly = photos.with_transform(to_inputs)
batch = next(iter(DataLoader(on_the_fly, batch_size=8)))
logits = model(batch["pixel_values"].to(lab.device)).logits
print(batch["pixel_values"].shape, "→", logits.shape)

# %% [markdown]
# The model accepts this batch, and returns a score, or **logit**, for each of ImageNet's 1,000
# classes. The image that we preprocessed by hand gets the same logits as the processor's version:

# %% tags=["model-output"]
ours = model(normalised[None].to(lab.device)).logits
print(f"largest difference in the logits: {(ours[0] - logits[0]).abs().max():.4f}")

# %% [markdown]
# Do not combine `with_transform` with `with_format`. A dataset stores both in the same setting, so
# **the later call replaces the earlier one**, with no warning. Here is one row, with the two calls
# in each order.

# %% tags=["resize-order"]
orders = {
    "format, then transform": photos.with_format("torch").with_transform(to_inputs),
    "transform, then format": photos.with_transform(to_inputs).with_format("torch"),
}
for order, both in orders.items():
    print(f"{order}:", {name: type(value).__name__ for name, value in both[0].items()})

# %% [markdown]
# In the first line of output, the label is a plain `int`, so the format was lost. In the second,
# there are no `pixel_values`, so the processor never ran. Use one transform, and let it return the
# tensors.
#
# You might still prefer `map`, since it does the preprocessing only once. Let us measure how long
# it takes to read what `map` stored.

# %%
reads = {"process on the fly": lambda: on_the_fly[:8], "read what map stored": lambda: tensors[:8]}
timings(compare(reads, repeats=3), per="batch of 8")

# %% [markdown]
# We gave `map` no column type, so it stored each image as nested lists, which are slow to convert
# back into a tensor. Converting once *can* be by far the fastest method, and lesson 04 shows how.
#
# ### Exercise 3: fix the `map`
#
# *7 minutes · medium*
#
# Suppose that you must work row by row. Write `encode_row(row, processor)` for `map`. The image
# is in `row["img"]`. Return a dict with `pixel_values`, such that a `DataLoader` makes batches of
# shape `(8, 3, 224, 224)`.
#
# <details><summary>Hint 1</summary>
#
# The loader stacks eight samples to make that batch. What shape must one sample have?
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
# Many pipelines first convert images to floats from 0 to 1, and call the processor afterwards. One
# reason is **augmentation**: making random changes to the training images.

# %%
quiz("02-twice")

# %% tags=["rescaled-twice"]
floats = [F.pil_to_tensor(image) / 255 for image in photos[:8]["img"]]
twice = processor(floats, return_tensors="pt")["pixel_values"]
once = processor(floats, do_rescale=False, return_tensors="pt")["pixel_values"]
reds = {"once": once[0, 0], "twice": twice[0, 0]}
titles = [f"rescaled {n}: red from {red.min():.2f} to {red.max():.2f}" for n, red in reds.items()]
show_images([once[0] * std + mean, twice[0] * std + mean], titles)

# %% [markdown]
# On the right, the processor has divided by 255 a second time, so the model receives a black
# square. Nothing fails: the shape is right, and the loss will be an ordinary number. But the images
# all look much more alike to the model, as the standard deviation of their logits shows:

# %% tags=["variation"]
for name, pixel_values in [("rescaled once", once), ("rescaled twice", twice)]:
    variation = model(pixel_values.to(lab.device)).logits.std(dim=0).mean()
    print(f"{name:15} a logit varies by {variation:.2f} from image to image")

# %% [markdown]
# To avoid this bug, pass `uint8` images, or set `do_rescale=False`. Also print the minimum and
# maximum of one batch before you train. After this processor, they are a few units apart for
# ordinary images.
#
# ## The recipe
#
# `image_loader` decodes each file into upright RGB ("Going further" shows why that takes care), and
# calls the processor once per batch. The checkpoint's processor decides whether the images are
# squeezed or cropped.
#
# You can pass your own `transform`, such as a random flip. It gets each PIL image before the
# processor does.

# %% tags=["recipe"]
import feedlab
from feedlab.recipes import image_loader, load_splits

my_checkpoint = "microsoft/swin-tiny-patch4-window7-224"
my_splits = load_splits(feedlab.sample_path("sky"))  # or your own folder, or a Hub id
my_loader = image_loader(my_splits["train"], my_checkpoint, batch_size=32, shuffle=True)
{name: tuple(values.shape) for name, values in next(iter(my_loader)).items()}


# %% [markdown]
# It takes any `Dataset` with a column of images, such as this lesson's `photos`.

# %% tags=["image-loader"]
batch = next(iter(image_loader(photos, SWIN, column="img", batch_size=32, shuffle=True)))
{name: tuple(values.shape) for name, values in batch.items()}

# %% [markdown]
# ## Going further
#
# ### Not every image is RGB
#
# A PIL image's **mode** says what its numbers mean:
#
# - `L` is greyscale.
# - `RGBA` is RGB with a fourth channel, for transparency.
# - `CMYK` is for printing.
# - `P` stores, for each pixel, an index into a **palette**, or list of colours.
#
# The processor assumes RGB.

# %%
with expect_error((RuntimeError, ValueError)):
    processor(photo.convert("RGBA"))

# %% [markdown]
# The RGBA image at least raises an error. A palette image does not: the processor treats its
# palette indices as brightness values.

# %%
palette = photo.quantize(64)
seen = [processor(image)["pixel_values"][0] for image in (palette, palette.convert("RGB"))]
show_images([values * std + mean for values in seen], ["mode P, as it is", 'after convert("RGB")'])

# %% [markdown]
# `convert("RGB")` fixes the ordinary modes. It does not fix 16-bit images, such as those from
# microscopes and telescopes: every value above 255 is clipped to white. Scale their values to the
# range 0 to 255 yourself.

# %%
deep = Image.fromarray(F.pil_to_tensor(photo.convert("L"))[0].numpy().astype("uint16") * 257)
scaled = deep.point(lambda value: value / 257)
show_images([deep.convert("RGB"), scaled.convert("RGB")], ["16 bits, converted", "scaled first"])

# %% [markdown]
# ### Which way is up?
#
# A phone stores the pixels as its sensor recorded them, and adds an **EXIF** orientation tag that
# says how to rotate them. Here is such a file. `datasets` applies the rotation when it decodes a
# row. Plain `Image.open` does not.

# %%
file, tags = io.BytesIO(), Image.Exif()
tags[0x0112] = 6  # the orientation tag: "rotate by 90 degrees clockwise"
boot = feedlab.load("fashion")["train"][0]["image"]  # an image whose top is easy to recognise
boot.rotate(90).save(file, "JPEG", exif=tags)
opened = Image.open(file)
from_row = photos.features["img"].decode_example({"bytes": file.getvalue(), "path": None})
upright = ImageOps.exif_transpose(opened)
show_images([opened, upright, from_row], ["Image.open", "then exif_transpose", "datasets"])

# %% [markdown]
# If you train with `datasets` but use `Image.open` in production, your model gets sideways
# photographs that it never saw in training. So use one decoder in both places.
#
# All the recipes use `feedlab.recipes.read_image`'s, which handles modes, depth and orientation
# together. It lays transparent parts over a `background`. For a 16-bit image it asks for `white`:
# the stored value that means full brightness.
#
# ### Exercise 4: ResNet's processor, by hand
#
# *12 minutes · hard*
#
# ResNet-50's processor keeps the aspect ratio. It resizes the image so that its *shorter* side is
# 256, with bicubic interpolation, and crops the central 224 × 224, all in `uint8`. Then it rescales
# and normalises.
#
# Write these steps for an RGB PIL image of any shape, without calling a processor. `mean` and `std`
# are lists. Return a tensor of shape `(3, 224, 224)`.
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
# **When this does not hold.** Processors for detection and segmentation also pad the image, and
# transform its boxes and masks to match. Also, a processor does not augment: it gives the same
# result every time. Lesson 07 adds random augmentation.
#
# **Read more:** `transformers` on
# [image processors](https://huggingface.co/docs/transformers/image_processors), and Pillow on
# [modes](https://pillow.readthedocs.io/en/stable/handbook/concepts.html#modes).
#
# **Next:** [03 · What does a feature extractor do?](03_audio_features.ipynb)
