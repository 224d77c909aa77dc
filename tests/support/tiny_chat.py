"""Processors of two more families, built from their classes with a small tokenizer."""

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TURNS = """{% for message in messages %}START{{ message['role'] }}
{% for part in message['content'] %}{% if part['type'] == 'image' %}IMAGE{% else %}{{ part['text'] }}{% endif %}{% endfor %}END
{% endfor %}{% if add_generation_prompt %}STARTassistant
{% endif %}"""


def tokenizer(special, **names):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=330, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(
        ["user assistant How many are there? Describe this image."] * 3, trainer
    )
    if start := names.get("bos_token"):
        core.post_processor = processors.TemplateProcessing(
            f"{start} $A", special_tokens=[(start, core.token_to_id(start))]
        )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)


def template(start, image, end):
    return TURNS.replace("START", start).replace("IMAGE", image).replace("END", end)


def qwen():
    """Flat patches, as many as the image needs, and an end token that also pads."""
    vision = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
    words = tokenizer(
        ["<|im_start|>", "<|im_end|>", "<|video_pad|>", *vision],
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
    )
    images = transformers.Qwen2VLImageProcessor(
        size={"shortest_edge": 56**2, "longest_edge": 168**2}
    )
    chat = template("<|im_start|>", "".join(vision), "<|im_end|>")
    return transformers.Qwen2VLProcessor(
        images, words, transformers.Qwen2VLVideoProcessor(), chat_template=chat
    )


def llava(first="<s>", end="</s>"):
    """One square for each image, and a tokenizer that adds a start token by itself."""
    words = tokenizer(
        ["<s>", "</s>", "<pad>", "<image>"], bos_token="<s>", eos_token="</s>", pad_token="<pad>"
    )
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 56}, crop_size=56)
    return transformers.LlavaProcessor(
        images, words, patch_size=14, chat_template=first + template("", "<image>", end)
    )
