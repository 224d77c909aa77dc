"""Fine-tune a pretrained image classifier on class folders, or on a folder with a CSV.

    python train_images.py FOLDER --output runs/first
    torchrun --nproc-per-node=2 train_images.py FOLDER --output runs/first

To resume, run the command again, on any number of ranks. The loop is in recipes/training.py.
"""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torchvision.transforms import v2
from transformers import AutoModelForImageClassification

import recipes


def parse_options() -> argparse.Namespace:
    parser = recipes.run_options(__doc__, "microsoft/swin-tiny-patch4-window7-224", lr=1e-4)
    add = parser.add_argument
    add("--label-column", help="the table's heading for the classes")
    add("--names", nargs="+", help="the classes, in order (otherwise they are sorted)")
    add("--batch-size", type=int, default=16, help="for each rank (%(default)s)")
    add("--smallest-crop", type=float, default=0.3, help="of an image's area (%(default)s)")
    add("--no-flip", action="store_true", help="for classes that a mirror changes, such as digits")
    add("--rand-augment", action="store_true", help="add RandAugment, which suits long runs")
    add("--mix", action="store_true", help="add MixUp and CutMix, which suit long runs")
    add("--on-device", action="store_true", help="decode JPEGs on the GPU, ahead of the step")
    add("--white", type=float, help="full brightness in 16-bit or float images, such as 65535")
    add("--background", default="white", help="behind transparent images (%(default)s)")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    run = recipes.Run(options)
    splits = recipes.load_splits(
        options.source,
        options.name,
        table=options.table,
        file_column=options.file_column,
        label_column=options.label_column,
        names=options.names,
    )
    train, validation = recipes.train_and_validation(splits, "label", white=options.white)
    names = train.features["label"].names
    run.print(f"{len(train):,} images to train on, {len(validation):,} to validate on: {names}")

    decoding = {"white": options.white, "background": options.background}
    if not run.is_resumed:
        recipes.check_files(train, validation, **decoding)

    # Training gets random crops as uint8, and the device turns them into the model's input.
    size, normalise = recipes.expected_input(options.checkpoint)
    crops = (recipes.EncodedImages if options.on_device else recipes.CroppedImages)(
        train,
        size=size,
        scale=(options.smallest_crop, 1.0),
        flip=not options.no_flip,
        transform=v2.RandAugment() if options.rand_augment else None,
        **decoding,
    )
    train_loader = recipes.OnDevice(
        recipes.resumable_loader(crops, options.batch_size, options.seed, **run.loader_options),
        run.device,
        [normalise, recipes.Mix(len(names))] if options.mix else normalise,
        ahead=options.on_device,
    )
    # Validation goes through the checkpoint's own processor, as the saved model's users will.
    held_out = recipes.ProcessedImages(validation, options.checkpoint, **decoding)
    validation_loader = recipes.OnDevice(
        recipes.resumable_loader(held_out, options.batch_size, shuffle=False, **run.loader_options),
        run.device,
    )

    model = AutoModelForImageClassification.from_pretrained(
        options.checkpoint,
        id2label=dict(enumerate(names)),
        label2id={name: number for number, name in enumerate(names)},
        ignore_mismatched_sizes=True,  # a new head replaces the checkpoint's
    )

    def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        targets = batch["soft_labels" if options.mix else "labels"]
        return cross_entropy(model(pixel_values=batch["pixel_values"]).logits, targets)

    def validate(model: torch.nn.Module) -> str:
        right, seen = 0, 0
        for batch in validation_loader:
            guesses = model(pixel_values=batch["pixel_values"]).logits.argmax(dim=1)
            right, seen = right + (guesses == batch["labels"]).sum(), seen + len(guesses)
        right, seen = recipes.sum_over_ranks(right, seen)
        return f"accuracy {right / seen:.1%} on {seen:,.0f} images"

    run.train(model, train_loader, loss_of, validate, train)
    run.finish(model, held_out.processor)


if __name__ == "__main__":
    main(parse_options())
