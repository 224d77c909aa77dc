"""Fine-tune Whisper, or a CTC model such as wav2vec2, on a folder of clips with a CSV of texts.

    python train_speech.py FOLDER --language english --output runs/first
    torchrun --nproc-per-node=2 train_speech.py FOLDER --language english --output runs/first

To resume, run the command again, on any number of ranks. The loop is in recipes/training.py.
"""

import argparse

import torch
from transformers import AutoModelForCTC, AutoModelForSpeechSeq2Seq

import recipes


def parse_options() -> argparse.Namespace:
    parser = recipes.run_options(__doc__, "openai/whisper-tiny", lr=2e-5)
    add = parser.add_argument
    add("--text-column", help="the table's heading for the transcripts")
    add("--language", help="of the clips, for Whisper, such as english")
    add("--batch-size", type=int, default=8, help="clips for each rank, for Whisper (%(default)s)")
    add("--seconds", type=float, default=40, help="for each rank, for a CTC model (%(default)s)")
    add("--freeze-encoder", action="store_true", help="train only Whisper's decoder")
    add("--on-device", action="store_true", help="compute Whisper's spectrograms on the GPU")
    add("--skip-unusable", action="store_true", help="leave out clips that the model cannot take")
    return parser.parse_args()


def load_model(options: argparse.Namespace, is_whisper: bool) -> torch.nn.Module:
    if is_whisper:
        model = AutoModelForSpeechSeq2Seq.from_pretrained(options.checkpoint)
        if options.freeze_encoder:
            model.freeze_encoder()
        return model
    # A summed loss would grow with the batch, whose size varies.
    model, loading = AutoModelForCTC.from_pretrained(
        options.checkpoint, ctc_loss_reduction="mean", output_loading_info=True
    )
    for name in sorted(loading["missing_keys"]):
        if name.endswith("masked_spec_embed"):  # what fills a time mask is left uninitialised
            torch.nn.init.uniform_(model.get_parameter(name))
    if hasattr(model, "freeze_feature_encoder"):  # its convolutions are best left as they are
        model.freeze_feature_encoder()
    return model


def main(options: argparse.Namespace) -> None:
    run = recipes.Run(options, skips_layers=True)
    # Without its leading space, a first word would have other tokens than Whisper has learnt.
    collator = recipes.SpeechCollator(
        options.checkpoint,
        language=options.language,
        leading_space=True,
        waveforms=options.on_device,
    )
    stages = [collator.log_mel] if options.on_device else []
    splits = recipes.load_splits(
        options.source,
        options.name,
        table=options.table,
        file_column=options.file_column,
        text_column=options.text_column,
    )
    train, validation = (
        recipes.usable_clips(rows, collator, skip_unusable=options.skip_unusable)
        for rows in recipes.train_and_validation(splits, "text")
    )
    run.print(f"{len(train):,} clips to train on, {len(validation):,} to validate on")

    # Whisper pads every clip to 30 s. A CTC model pads to the longest, so it batches by seconds.
    if collator.is_whisper:
        batching = {"batch_size": options.batch_size}
    else:
        by_seconds = recipes.BatchesBySeconds(train["seconds"], options.seconds, options.seed)
        batching = {"batch_sampler": by_seconds}
    loading = {"collate_fn": collator, **run.loader_options}
    train_loader = recipes.OnDevice(
        recipes.resumable_loader(train, seed=options.seed, **batching, **loading),
        run.device,
        stages,
    )
    # Padding changes what some CTC models hear, so their score is taken one clip at a time.
    validation_size = options.batch_size if collator.is_whisper else 1
    validation_loader = recipes.OnDevice(
        recipes.resumable_loader(validation, validation_size, shuffle=False, **loading),
        run.device,
        stages,
    )

    def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return model(**batch).loss

    def validate(model: torch.nn.Module) -> str:
        spoken, heard = [], []
        for batch in validation_loader:
            spoken += collator.texts_of(batch["labels"])
            heard += collator.transcribe(model, batch)
        errors, words = recipes.sum_over_ranks(*recipes.word_errors(spoken, heard))
        return f"WER {errors / words:.1%} on {words:,.0f} words"

    model = load_model(options, collator.is_whisper)
    run.train(model, train_loader, loss_of, validate, train)
    run.finish(model, collator.processor)


if __name__ == "__main__":
    main(parse_options())
