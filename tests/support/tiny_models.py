"""Checkpoints of real architectures, small enough to train in a test."""

import torch
import transformers

import feedlab

WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


def saved(folder, kind, config, processor):
    torch.manual_seed(0)
    model = kind.from_config(config)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model


def resnet(folder):
    """It has BatchNorm, whose statistics differ between ranks."""
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 32], depths=[1, 1])
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    return saved(folder, transformers.AutoModelForImageClassification, config, processor)


def ctc(folder, kind="wav2vec2"):
    """It has dropout, layerdrop and time masks, which all draw at random."""
    feedlab.fetch(WAV2VEC2)
    processor = transformers.AutoProcessor.from_pretrained(WAV2VEC2)
    config = transformers.Wav2Vec2Config(**SMALL, conv_dim=[8] * 7, layerdrop=0.3)
    if kind == "w2v-bert":
        config = transformers.Wav2Vec2BertConfig(**SMALL, vocab_size=32)
        extractor = transformers.SeamlessM4TFeatureExtractor()
        processor = transformers.Wav2Vec2BertProcessor(extractor, processor.tokenizer)
    return saved(folder, transformers.AutoModelForCTC, config, processor)
