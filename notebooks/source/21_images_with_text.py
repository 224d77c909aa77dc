# %% [markdown]
# # 21 · How do I batch images with text?
#
# A **vision-language model** reads images and text as one row of tokens, and answers in text. Its
# batches join the image processor of lesson 02 with the padding of lesson 17. The defaults are
# costly, and most mistakes still give a loss that goes down.
#
# After this lesson you can:
#
# - say how many tokens an image becomes, and choose that number;
# - make labels in which only the answers count;
# - batch rows of very different lengths, and images of very different shapes.
#
# **About 50 minutes**, and 45 more for "Going further". It builds on lessons 02 and 17. It needs only
# a model's processor. One optional part loads the weights, of 510 MB.

# %%
import math
from collections import Counter
from functools import cache

import datasets
import torch
import transformers
from PIL import Image, ImageDraw
from transformers import AutoModelForImageTextToText, AutoProcessor

import feedlab
from feedlab import check, compare, quiz, recipes, show_images, tile_viewer, timings, token_map

SOURCE = "scenes"  # or a folder of your own images, with captions or classes
LOAD_OPTIONS = {}  # only if `load` asks for them, such as {"label_column": False}
lab = feedlab.setup()
transformers.logging.set_verbosity_error()  # the text explains what it would warn of

# %%
feedlab.diagram("pipeline", here=["sample", "transform", "collate"])

# %% [markdown]
# ## Rows with a question and an answer
#
# The sample set `scenes` is simulated, so we know how many objects each image has, and can ask that.
# For your own images, put a `metadata.csv` beside them, with the columns `file_name` and `caption`.
# This lesson takes one caption for each image, and skips blank ones.

# %%
splits = feedlab.load(SOURCE, **LOAD_OPTIONS)
splits.report

# %%
table = next(iter(splits.values())).shuffle(seed=1)
table = table.cast_column("image", datasets.Image(decode=False))


def question_and_answer(row):
    if "objects" in row:
        return "How many garments are there?", f"There are {len(row['objects']['bbox'])}."
    if column := recipes.caption_column(row):
        return "Describe this image.", row[column] or ""
    if row.get("label", -1) >= 0:
        return "What is this?", table.features["label"].int2str(row["label"])
    return "", ""


# %%
rows = []
for row in table.take(min(len(table), 200)):
    question, answer = question_and_answer(row)
    if answer.strip():
        rows.append({"image": row["image"], "question": question, "answer": answer})
assert len(rows) >= 4, "Fewer than four images have a caption or a class: see the report above."
examples = [feedlab.read_image(row["image"]) for row in rows[:4]]
show_images(examples, [row["answer"] for row in rows[:4]], columns=4)

# %% [markdown]
# ## From an image to tokens
#
# We use SmolVLM, one of the smallest such models. Its **processor** holds an image processor and a
# tokenizer. The model's vision encoder takes only squares of 512 pixels, so the processor cuts an
# image into **tiles** of that size, and adds one more tile with the whole image, stretched to a
# square. Each tile becomes 64
# **image tokens**: places in the text, which the model fills with what it sees.
#
# ```text
# image ─ resize to longest_edge ─ cut into tiles ─┐
#                                                  ▼
# text:  User: <image> How many...?   →   User: [64] [64] ... [64] How many...?
# ```

# %%
CHECKPOINT = "HuggingFaceTB/SmolVLM-256M-Instruct"
feedlab.fetch(CHECKPOINT)


@cache
def processor_at(longest_edge):
    return AutoProcessor.from_pretrained(CHECKPOINT, size={"longest_edge": longest_edge})


def process(longest_edge):
    text = "<image>" + rows[0]["question"]
    return processor_at(longest_edge)(text=text, images=examples[:1], return_tensors="pt")


# %%
quiz("21-tiles")

# %% tags=["tiles"]
processor = processor_at(512)
tokenizer = processor.tokenizer
print(f"Our image is {examples[0].shape[2]} pixels wide and {examples[0].shape[1]} high.")
tile_viewer(process, processor)

# %% [markdown]
# The slider starts at the checkpoint's default, 2,048. Every image is resized so that its longer side
# has that length, *even a small one*. Enlarging adds no detail, but each tile costs memory, time in
# the loader, and far more time in the model. Move the slider to 512.

# %%
timings(compare({"2,048": lambda: process(2048), "512": lambda: process(512)}), per="image")

# %% [markdown]
# Tiles are worth their cost when a large image has small details that matter, as a page of text does.
# Here is the same corner of such a page, as the model gets it.

# %%
page = Image.new("RGB", (2048, 2048), "white")
ImageDraw.Draw(page).text(
    (20, 20), "Invoice 20-4471\nTotal: 1,380.56\nDue: 3 March", "black", font_size=22
)
corners = []
for edge in (512, 2048):
    tile = processor_at(edge).image_processor([page], return_tensors="pt")["pixel_values"][0, 0]
    corners.append(tile[:, : edge // 16, : edge // 8] / 2 + 0.5)
show_images(corners, ["longest_edge 512: one tile", "2,048: 17 tiles"], columns=2)

# %% [markdown]
# So choose a size no larger than your images, and no larger than your questions need. Use the same
# size in training and afterwards. From here on, ours is 512.
#
# ## The chat template
#
# The model was trained on conversations in one exact format. Its **chat template** writes that format
# from a list of **messages**, each with a role and a list of parts.


# %% tags=["template"]
def messages_of(row):
    asked = [{"type": "image"}, {"type": "text", "text": row["question"]}]
    answered = [{"type": "text", "text": row["answer"]}]
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]


messages = messages_of(rows[0])
for_training = processor.apply_chat_template(messages)
for_generation = processor.apply_chat_template(messages[:1], add_generation_prompt=True)
print(f"training:   {for_training!r}\ngeneration: {for_generation!r}")

# %% [markdown]
# The training text is the generation prompt, then the answer, then a **special token** that ends the
# turn. If you write your own format for training, the model is later asked in one that it has not seen.
#
# The template has also written the special token that *starts* a text. Many tokenizers add theirs by
# themselves, and it would then be there twice. So after a template that has it, pass
# `add_special_tokens=False`. SmolVLM's tokenizer adds none, but Llama's and Gemma's do.
#
# ## Which tokens count in the loss
#
# The model learns to predict each token from those before it. `labels` has the shape of `input_ids`,
# with -100 wherever a prediction should not count. The model shifts it by one position for you.

# %%
quiz("21-labels")


# %% [markdown]
# We make a batch of two rows. The second has a longer question, so the first gets padding.


# %%
def encode(some, **options):
    texts = [processor.apply_chat_template(messages_of(row)) for row in some]
    images = [[feedlab.read_image(row["image"])] for row in some]
    options = {"padding": True, "add_special_tokens": False, "return_tensors": "pt", **options}
    return processor(text=texts, images=images, **options)


longer = {**rows[0], "question": "Look closely, and take your time. " * 4 + rows[0]["question"]}
pair = [rows[0], longer]
batch = encode(pair)

# %% [markdown]
# The library has an option that should mark the answer for us. It works only if the template marks
# the answer with `{% generation %}`. Otherwise it logs one warning, and marks nothing.

# %% tags=["answer-mask"]
print("the template has the mark:", "{% generation %}" in processor.chat_template)
with_image = [{"type": "image", "image": examples[0]}, *messages[0]["content"][1:]]
marked = processor.apply_chat_template(
    [{"role": "user", "content": with_image}, messages[1]],
    tokenize=True, return_dict=True, return_assistant_tokens_mask=True,
)  # fmt: skip
print("tokens marked as the answer:", sum(marked["assistant_masks"][0]))

# %% [markdown]
# So we find the answer ourselves. It begins where the generation prompt ends. It must include the token
# that ends the turn, or the model never learns to stop.


# %%
def answer_labels(batch, some):
    labels = torch.full_like(batch["input_ids"], -100)
    for number, row in enumerate(some):
        prompt = processor.apply_chat_template(messages_of(row)[:1], add_generation_prompt=True)
        images, ids = [feedlab.read_image(row["image"])], batch["input_ids"][number]
        start = len(processor(text=prompt, images=images, add_special_tokens=False)["input_ids"][0])
        stop = (ids == tokenizer.eos_token_id).nonzero().max() + 1
        labels[number, start:stop] = ids[start:stop]
    return labels


# %% tags=["loss-shares"]
ids = batch["input_ids"]
is_text = batch["attention_mask"].bool() & (ids != processor.image_token_id)
ways = {"a copy of input_ids": ids, "all the text": ids.where(is_text, -100)}
ways["only the answer"] = answer_labels(batch, pair)
answer_count = (ways["only the answer"] != -100).sum()
for name, labels in ways.items():
    print(f"{name:20} the answers are {answer_count / (labels != -100).sum():4.0%} of what counts")
token_map({name: {**batch, "labels": labels} for name, labels in ways.items()}, processor)

# %% [markdown]
# The loss is a mean over the tokens that count. With a copy of `input_ids`, much of it is for
# predicting `<image>` and padding. The model learns that quickly, so the loss falls, and says little
# about the answers. With all the text, it also learns to write your questions.
#
# Always decode the labels of one batch, and read them:

# %% tags=["labels"]
[tokenizer.decode(labels[labels != -100]) for labels in ways["only the answer"]]

# %% [markdown]
# ### Exercise 1: labels for several turns
#
# *12 minutes · medium*
#
# A conversation can have several answers. `ids` is one row, as a tensor. Each answer follows a token
# `begin`. Every turn, the user's too, finishes with a token `end`. **The row is also padded with
# `end`**, as many tokenizers do it. Return the labels: a new tensor with the tokens of each answer and its `end`, and
# -100 everywhere else. With `begin=1` and `end=2`:
#
# ```text
# ids       7     2     1   8  9  2     7     2     1   5  2     2     2
# labels -100  -100  -100   8  9  2  -100  -100  -100   5  2  -100  -100
# ```
#
# <details><summary>Hint 1</summary>
#
# Walk along the row, and keep a flag that says whether you are inside an answer.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Use the flag for the present token first, and change it afterwards.
#
# </details>


# %%
def mark_answers(ids, begin, end):
    ### BEGIN SOLUTION
    labels, inside = torch.full_like(ids, -100), False
    for position, token in enumerate(ids.tolist()):
        if inside:
            labels[position] = token
        inside = token == begin or (inside and token != end)
    return labels
    ### END SOLUTION


# %%
check("21-answers", mark_answers)

# %% [markdown]
# ## Truncation and padding
#
# For plain text, it is usual to cut long rows with `truncation=True`. Most tokenizers then cut off the end.

# %%
quiz("21-cut")

# %% tags=["truncation"]
answer_start = (ways["only the answer"][1] != -100).nonzero().min().item()
labelled = {**batch, "labels": ways["only the answer"]}
cut = {name: labelled[name][:, :answer_start] for name in ("input_ids", "attention_mask", "labels")}
print("tokens that count, in each row:", (cut["labels"] != -100).sum(dim=1).tolist())
token_map({"whole": labelled, "cut at the end": cut}, processor)

# %% [markdown]
# The answer comes last, so it is lost first, with no error. That row now teaches nothing, and a batch
# of such rows has a loss of NaN. SmolVLM's tokenizer is set to cut off the *start* instead. That is where
# the image is, so the processor fails, with a message that does not say why:

# %%
print("it truncates on the", tokenizer.truncation_side)
with feedlab.expect_error((TypeError, ValueError)):
    encode(pair, truncation=True, max_length=answer_start)

# %% [markdown]
# So do not truncate. Count each row's tokens beforehand, and then use fewer tiles, shorten its text, or
# leave it out.
#
# The side of the padding matters too. For training, pad on the right, as we did. But `generate` adds
# its tokens at the end of the *batch*, so there the padding must be on the left. The recipe
# `ChatCollator` does all that we have done by hand, for any number of turns and images.

# %% tags=["pixels"]
mixed = [
    rows[0],
    {"question": "What is the capital of Peru?", "answer": "Lima."},
    {"images": [rows[0]["image"], rows[1]["image"]], "question": "The same?", "answer": "No."},
]
collate, collate_prompts = (recipes.ChatCollator(processor, training=t) for t in (True, False))
print("pixel_values:", tuple(collate(mixed)["pixel_values"].shape))
token_map({"to train": collate(mixed), "to generate": collate_prompts(mixed)}, processor)

# %% [markdown]
# These rows have one image, none, and two. `pixel_values` is `(rows, tiles, 3, 512, 512)`, so the tiles
# are padded as well, with zeros, which the model skips.
#
# ## The recipe
#
# `chat_loader` counts every row's tokens, stops if some do not fit, and batches rows of similar
# length, up to a number of tokens.
# It shards and resumes as `resumable_loader` does. Its workers send tiles as `uint8`, without those
# that are padding, and the device makes the floats.
#
# A row has its `image`, with `messages`, or a `caption`, or a `question` and an `answer`. Our list
# `rows` would do. If an image has several captions, give each a row of its own.

# %% tags=["recipe"]
from transformers import AutoProcessor

import feedlab
from feedlab import recipes

my_checkpoint = "HuggingFaceTB/SmolVLM-256M-Instruct"
my_processor = AutoProcessor.from_pretrained(my_checkpoint, size={"longest_edge": 512})
my_files = sorted(feedlab.sample_path("sky").glob("test/*/*.jpg"))
my_rows = [{"image": file, "caption": file.parent.name} for file in my_files]  # or a table

my_loader = recipes.chat_loader(my_rows, my_processor, tokens=512, device="cpu")
my_batch = next(iter(my_loader))  # for model(**my_batch)
print({name: tuple(values.shape) for name, values in my_batch.items()})
print([my_processor.decode(labels[labels != -100]) for labels in my_batch["labels"]])

# %% [markdown]
# ## Going further
#
# ### Batches by tokens
#
# With more tiles, rows differ widely in length. As with clips in lesson 17, a fixed number of rows then
# wastes work on padding, and one unlucky batch decides how much memory you need.
#
# To batch by length we need each row's length in advance. The number of tiles follows from an image's
# width and height, which are in its file's header. So `count_tokens` decodes nothing. We add some rows
# with no image and some with two, as real mixtures have.

# %% tags=["token-counts"]
tiled = recipes.ChatCollator(processor_at(1024))
mixture = rows + mixed[1:] * (len(rows) // 4)
lengths = torch.tensor([tiled.count_tokens(row) for row in mixture])
print(f"from {lengths.min()} to {lengths.max()} tokens in a row")
print("counted:", lengths[0].item(), "· really:", tiled(mixture[:1])["input_ids"].shape[1])

# %% tags=["by-tokens"]
order = torch.randperm(len(mixture), generator=torch.Generator().manual_seed(0))
budget = max(2500, lengths.max().item())
plans = {"8 rows": order.split(8), f"{budget:,} tokens": recipes.BatchesByTokens(lengths, budget)}
for name, plan in plans.items():
    sizes = torch.tensor([len(some) * lengths[some].max() for some in plan])
    padding = 1 - lengths.sum() / sizes.sum()
    print(
        f"{name:13} {len(sizes):3} batches, {padding:4.0%} padding, at most {sizes.max():,} tokens"
    )

# %% [markdown]
# ### Aspect-ratio buckets
#
# A diffusion model, which *makes* images from text, needs one shape in each batch. If you crop every
# image to a square, the model learns to draw people with no heads, and captions mention things that were
# cut off. **Buckets** are a list of shapes with about the same area. Each image goes to the shape that
# is nearest to its own, and each batch comes from one bucket.

# %%
shapes = recipes.bucket_shapes(side=512, step=64)
bucketed = recipes.BucketedImages([r["image"] for r in rows], [r["answer"] for r in rows], shapes)
print("shapes:", shapes, "\nin use:", dict(Counter(bucketed.buckets)))


# %% tags=["buckets"]
def share_lost(shape, target):
    ratio = (shape[0] / shape[1]) / (target[0] / target[1])
    return 1 - min(ratio, 1 / ratio)


own_shapes = [recipes.image_shape(row["image"]) for row in rows]
for name, targets in {"squares": [(1, 1)] * len(rows), "buckets": bucketed.buckets}.items():
    lost = torch.tensor([*map(share_lost, own_shapes, targets)])
    print(f"{name}: a crop loses {lost.mean():3.0%} on average, and {lost.max():3.0%} at most")

# %%
saved = [
    share_lost(own, (1, 1)) - share_lost(own, b) for own, b in zip(own_shapes, bucketed.buckets)
]
worst = saved.index(max(saved))
square = recipes.BucketedImages([rows[worst]["image"]], shapes=[(512, 512)])[0]["pixels"]
whole = feedlab.read_image(rows[worst]["image"])
show_images(
    [whole, square, bucketed[worst]["pixels"]], ["the file", "a square", "its bucket"], columns=3
)

# %% [markdown]
# A panorama fits no bucket, and loses much in any case: raise `widest` in `bucket_shapes`, or leave
# it out.
#
# Under torchrun, do not give each rank a share of the *images* to put in buckets. The shares would make
# different numbers of batches, and the rank with the most would wait for ever (lesson 08). We imitate
# that, for four ranks:

# %%
shares = [bucketed.buckets[rank::4] for rank in range(4)]
print("steps on each rank:", [len(list(recipes.BatchesByBucket(share, 4))) for share in shares])

# %% [markdown]
# Those numbers are equal only by luck. Instead, let every rank make the same list of batches, and share
# out the *batches*. `resumable_loader` does that. If they do not divide evenly, it cuts the last ones
# in two, so nothing is dropped or repeated.

# %%
by_bucket = recipes.BatchesByBucket(bucketed.buckets, batch_size=4)
loader = recipes.resumable_loader(bucketed, batch_sampler=by_bucket)
[(tuple(one["pixels"].shape), one["text"][0]) for one, _ in zip(loader, range(3))]

# %% [markdown]
# ### Exercise 2: choose the bucket
#
# *8 minutes · easy*
#
# `shape` and each of `shapes` is `(height, width)`. An image is resized until it covers its bucket, and
# the rest is cropped off. Return the one of `shapes` for which the smallest share of the image is lost.
#
# <details><summary>Hint 1</summary>
#
# Only the aspect ratios matter. Compare them by dividing, and not by subtracting: 1 is as far from 2
# as it is from 0.5.
#
# </details>


# %%
def best_bucket(shape, shapes):
    ### BEGIN SOLUTION
    def distance(other):
        return abs(math.log(shape[0] / shape[1]) - math.log(other[0] / other[1]))

    return min(shapes, key=distance)
    ### END SOLUTION


# %%
check("21-bucket", best_bucket)

# %% [markdown]
# ### Each trap as a loss
#
# Set `WITH_WEIGHTS` to `True` to load the model. It runs on a CPU too.
# We compute the predictions once, and score them against each kind of labels.

# %%
WITH_WEIGHTS = False
if WITH_WEIGHTS:
    feedlab.fetch(CHECKPOINT, whole=True)
    model = AutoModelForImageTextToText.from_pretrained(CHECKPOINT, dtype=torch.float32)
    model.to(lab.device)
    with torch.no_grad():
        scores = model(**encode(pair).to(lab.device)).logits[:, :-1].flatten(0, 1).cpu()
    for name, labels in {**ways, "the answer was cut off": torch.full_like(ids, -100)}.items():
        loss = torch.nn.functional.cross_entropy(scores, labels[:, 1:].flatten())
        print(f"{name:22} a loss of {loss:.2f}")

# %% [markdown]
# The model and its answers are the same in each line, and only the third loss says how good they are.
# Next, we generate for the shorter of our two rows, with the padding on each side.


# %%
def generate(side):
    asked = [messages_of(row)[:1] for row in pair]
    texts = processor.apply_chat_template(asked, add_generation_prompt=True)
    options = {"padding": True, "padding_side": side, "return_tensors": "pt"}
    prompts = processor(text=texts, images=[examples[:1]] * 2, **options).to(lab.device)
    written = model.generate(**prompts, max_new_tokens=12, do_sample=False)
    return tokenizer.decode(written[0, prompts["input_ids"].shape[1] :])


if WITH_WEIGHTS:
    for side in ("left", "right"):
        print(f"padded on the {side:5}: {generate(side)!r}")

# %% [markdown]
# ### Exercise 3: move the padding to the left
#
# *8 minutes · medium*
#
# `ids` and `mask` are the `input_ids` and `attention_mask` of a batch that was padded on the right.
# Return both, padded on the left, with the same shapes and the same token for padding. That token can
# also occur in the text. Leave the inputs unchanged.
#
# <details><summary>Hint 1</summary>
#
# `row.roll(n)` moves the last `n` entries to the front. The mask says how many are padding.
#
# </details>


# %%
def pad_left(ids, mask):
    ### BEGIN SOLUTION
    shifts = (mask == 0).sum(dim=1).tolist()
    moved = torch.stack([row.roll(shift) for row, shift in zip(ids, shifts)])
    return moved, mask.flip(1)
    ### END SOLUTION


# %%
check("21-left", pad_left)

# %% [markdown]
# ### Mixing two datasets
#
# A small set of your own is often mixed with a large general one, so that the model does not forget
# what it knew. Say that you have 100 rows and 2,000, and want half of the samples from each.

# %%
quiz("21-mix")

# %% tags=["mixing"]
own = datasets.Dataset.from_dict({"id": range(100)})
general = datasets.Dataset.from_dict({"id": range(100, 2100)})
for strategy in ("first_exhausted", "all_exhausted"):
    mix = datasets.interleave_datasets(
        [own, general], [0.5, 0.5], seed=0, stopping_strategy=strategy
    )
    drawn = torch.tensor(mix["id"][:])
    times, seen = (drawn < 100).sum() / 100, len(drawn[drawn >= 100].unique()) / 2000
    print(
        f"{strategy:15} {len(mix):5,} samples: each of yours {times:4.1f} times, {seen:4.0%} of the rest"
    )

# %% [markdown]
# With weights, an epoch no longer means "each sample once". It either leaves out most of the large set,
# *the same part in every epoch*, or repeats the small one many times. So count steps, work out how often
# each set will repeat, and keep a validation score for each. To draw anew in each epoch, give
# `resumable_loader` a `WeightedRandomSampler` over a `ConcatDataset`. The weights are of *rows*: a set
# with longer answers has a larger share of the loss than of the rows.
#
# ## What to remember
#
# - An image becomes tiles, and each tile becomes tokens. Set `longest_edge` for your own images.
# - Use the model's chat template, for training and for generation.
# - Only an answer and its end count in the loss. Decode your labels, and read them.
# - Count tokens beforehand, and never truncate. Pad on the right to train, and on the left to generate.
# - Batch rows by tokens, and images by shape. Share out batches between ranks, and not samples.
#
# **When this does not hold.**
#
# - Other models make tokens in other ways. Qwen2-VL makes more for a larger image, with no tiles, and
#   LLaVA 1.5 always makes the same number. Their settings have other names.
# - In pretraining on documents with images, all the text counts in the loss.
# - A model that already reads your small print at 2,048 can get worse at 512. Compare on your own data.
#
# **Read more:** `transformers` on [multimodal chat templates](https://huggingface.co/docs/transformers/chat_templating_multimodal),
# [SmolVLM's model card](https://huggingface.co/HuggingFaceTB/SmolVLM-256M-Instruct), and `datasets` on
# [interleaving](https://huggingface.co/docs/datasets/process#interleave).
