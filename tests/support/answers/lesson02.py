import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2
from transformers import ConvNextImageProcessor, ViTImageProcessor

NORMALISED = "(batch / 255 - mean) / std"
UNDONE = "((pixel_values * std + mean) * 255).round().clamp(0, 255).to(torch.uint8)"
ROW = 'processor(row["img"], return_tensors="pt")["pixel_values"][0]'


def normalise_with_numpy(batch, mean, std):
    return torch.from_numpy((batch.numpy().transpose(0, 2, 3, 1) / 255 - mean) / std).movedim(3, 1)


def normalise_in_one_step(batch, mean, std):
    mean, std = (255 * torch.tensor(values).view(1, 3, 1, 1) for values in (mean, std))
    return batch.float().sub_(mean).div_(std)


def undo_with_numpy(pixel_values, mean, std):
    values = pixel_values.permute(1, 2, 0).numpy() * std + mean
    return Image.fromarray(np.rint(values * 255).astype("uint8"))


def stretched(pixel_values, mean, std):
    low, high = pixel_values.amin((1, 2), keepdim=True), pixel_values.amax((1, 2), keepdim=True)
    return (255 * (pixel_values - low) / (high - low)).round().byte()


def added_to_the_row(row, processor):
    row["pixel_values"] = processor([row["img"]], return_tensors="np").pixel_values.squeeze()
    return row


def with_a_processor_of_its_own(row, processor):
    own = ViTImageProcessor(image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225])
    return {"pixel_values": own(row["img"])["pixel_values"][0]}


def resnet_with_pillow(image, mean, std):
    crop = ImageOps.cover(image, (256, 256), Image.Resampling.BICUBIC)
    left, top = (crop.width - 224) // 2, (crop.height - 224) // 2
    pixels = np.asarray(crop.crop((left, top, left + 224, top + 224)))
    return torch.tensor((pixels / 255 - mean) / std).permute(2, 0, 1)


def resnet_with_transforms(image, mean, std):
    steps = [v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224), v2.ToImage()]
    return v2.Compose([*steps, v2.ToDtype(torch.float32, True), v2.Normalize(mean, std)])(image)


def resnet_with_a_processor(image, mean, std):
    settings = {"size": {"shortest_edge": 224}, "crop_pct": 0.875, "resample": 3}
    processor = ConvNextImageProcessor(image_mean=mean, image_std=std, **settings)
    return processor(image, return_tensors="pt")["pixel_values"][0]


WRONG = {
    "02-normalise": [
        ("batch / 255", "batch", "never rescaled"),
        ("255", "256", "by 1/256"),
        (".reshape(3, 1, 1)", "", "align with the width"),
        ("torch.tensor(mean)", "torch.tensor([0.485, 0.456, 0.406])", "With mean=[0.2, 0.5, 0.7]"),
        (NORMALISED, "torch.stack([(x / 255 - mean) / std for x in batch])", "still loop over rows"),
        (NORMALISED, "torch.stack([(batch[:, c] / 255 - mean[c]) / std[c] for c in range(3)], 1)", "ran 3 times"),
        (NORMALISED, f"({NORMALISED}, batch.zero_())[0]", "changed its input"),
    ],
    "02-undo": [
        (".round()", "", "Round before you convert"),
        ("* 255", "* 256", "multiplying by 256"),
        ("* 255).round().clamp(0, 255)", "* 256).round()", "multiplying by 256"),
        ("pixel_values * std + mean", "(pixel_values + mean) * std", "Undo the last step first"),
        (" * 255", "", "scale of 0 to 1"),
        (".to(torch.uint8)", "", "should have torch.uint8"),
        ("pixel_values * std", "pixel_values.mul_(std)", "changed its input"),
        (stretched, "differ from the original"),
    ],
    "02-map": [
        ("[0]", "", "Your batch is (8, 1, 3, 224, 224), but should be (8, 3, 224, 224): the processor already adds a batch axis"),
        (', return_tensors="pt")["pixel_values"][0]', ')["pixel_values"]', "already adds a batch axis"),
        ('{"pixel_values"', '{"pixels"', "no `pixel_values`"),
        ('["pixel_values"][0]', "", "of type BatchFeature"),
        (ROW, "torch.zeros(3, 224, 224)", "differ from the processor's"),
        (with_a_processor_of_its_own, "differ from the processor's"),
    ],
    "02-resnet": [
        ("BICUBIC", "BILINEAR", "bilinear interpolation"),
        ("BICUBIC", "BICUBIC, antialias=False", "without `antialias`"),
        (", 256,", ", [256, 256],", "squeezed"),
        (", 256,", ", 224,", "You resized to 224"),
        (", 256,", ", [256, 384] if image.width > image.height else [384, 256],", "300 wide and 300 high"),
        ("F.pil_to_tensor(image)", "F.pil_to_tensor(image).float()", "between the 256 levels"),
        ("255, mean, std)", "255, mean, std)[None]", "leave out the batch axis"),
        (resnet_with_a_processor, "You called a processor"),
    ],
}  # fmt: skip

NEAR_MISSES = {
    "02-normalise": [
        (NORMALISED, "batch / 255 / std - mean", r"by up to [\d.]+\.$"),
        (NORMALISED, "batch - mean", r"by up to [\d.]+\.$"),
    ],
    "02-undo": [
        ("* 255", "* 254", r"by up to 1\. Yours run from 0 to 254\.$"),
        (".round()", ".ceil()", r"by up to 1\. Yours run from \d to 255\.$"),
        ("+ mean", "- mean", r"Yours run from \d+ to \d+\.$"),
        (UNDONE, "torch.zeros(pixel_values.shape, dtype=torch.uint8)", r"Yours run from 0 to 0\.$"),
    ],
    "02-resnet": [
        ("F.center_crop(resized, 224)", "resized[:, :224, :224]", r"by up to [\d.]+\.$"),
        (" / 255", " / 1", r"by up to [\d.e+]+\.$"),
        ("BICUBIC", "NEAREST", r"by up to [\d.]+\.$"),
    ],
}  # fmt: skip

RIGHT = {
    "02-normalise": [
        normalise_with_numpy,
        normalise_in_one_step,
        (NORMALISED, "torch.addcmul(-mean / std, batch.to(torch.float32), 1 / (255 * std))"),
        (NORMALISED, "-(mean - batch.type(torch.float) * (1 / 255)) * (1 / std)"),
        (NORMALISED, "torch.vmap(lambda image: (image / 255 - mean) / std)(batch)"),
        lambda batch, mean, std: v2.Normalize(mean, std)(v2.ToDtype(torch.float32, True)(batch)),
        lambda batch, mean, std: v2.functional.normalize(batch / 255, mean, std),
    ],
    "02-undo": [
        undo_with_numpy,
        (UNDONE, "((pixel_values * std + mean) * 255 + 0.5).numpy().astype('uint8')"),
        (UNDONE, "(pixel_values.double() * std + mean).mul(255).round().byte()"),
    ],
    "02-map": [
        added_to_the_row,
        (', return_tensors="pt")', ")"),
        (ROW, f"{ROW}.tolist()"),
        (ROW, f"list({ROW})"),
    ],
    "02-resnet": [resnet_with_pillow, resnet_with_transforms],
}
