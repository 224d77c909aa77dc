import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torchaudio.transforms import Resample

MONO = "recording.mean(dim=1)"
RESAMPLED = f"resample({MONO}, rate, 16_000)"
SQUARES = "centred.square().sum(dim=1, keepdim=True)"
PIECE = "samples[start : start + size]"
STOP = "max(len(samples) - overlap, 1)"


def padded_before_resampling(recording, rate):
    second = torch.zeros(rate, recording.shape[1])
    second[: len(recording)] = recording[:rate]
    return Resample(rate, 16_000, lowpass_filter_width=64)(second.T).mean(0)


def interpolated_with_numpy(recording, rate):
    times = np.arange(len(recording)) / rate
    return torch.tensor(np.interp(np.arange(16_000) / 16_000, times, recording.mean(1), right=0))


def with_pad_sequence(clips):
    values, lengths = pad_sequence(clips, batch_first=True), torch.tensor([*map(len, clips)])
    return values, torch.arange(values.shape[1]) < lengths[:, None]


def padded_with_numpy(clips):
    longest = max(map(len, clips))
    values = np.array([np.pad(clip.double(), (0, longest - len(clip))) for clip in clips])
    mask = [[1] * len(clip) + [0] * (longest - len(clip)) for clip in clips]
    return [torch.from_numpy(values), torch.tensor(mask, dtype=torch.uint8)]


def with_nanmean(values, mask):
    real = values.double().masked_fill(mask == 0, torch.nan)
    centred = real - real.nanmean(1, keepdim=True)
    return (centred * (centred.square().nanmean(1, keepdim=True) + 1e-7).rsqrt()).nan_to_num()


def from_mean_square(values, mask):
    mean, square = (x.sum(1, True) / mask.sum(1, True) for x in (values, values**2))
    return torch.where(mask.bool(), (values - mean) / (square - mean**2 + 1e-7) ** 0.5, 0)


def row_by_row(values, mask):
    return torch.cat([with_nanmean(v[None], m[None]) for v, m in zip(values, mask, strict=True)])


def yielded_pieces(samples, size, overlap):
    while len(samples) > size:
        yield samples[:size].numpy()
        samples = samples[size - overlap :]
    yield samples.numpy()


WRONG = {
    "03-one-second": [
        (RESAMPLED, MONO, "never resampled"),
        ("rate, 16_000)", "16_000, rate)", "from 16,000 Hz to `rate`"),
        ("rate, 16_000)", "44_100, 16_000)", "at 8,000 Hz"),
        (MONO, "recording[:16_000].mean(dim=1)", "cut to 16,000 samples before"),
        (MONO, "recording[:, 0]", "first channel alone"),
        (MONO, "recording[:, :2].mean(dim=1)", "shape (15435, 3)"),
        (".mean(", ".sum(", "sum of the channels"),
        ("[:16_000]", "[-16_000:]", "ends where the clip ends"),
        ("(0, 16_000 - len(mono))", "(16_000 - len(mono), 0)", "ends where the clip ends"),
        ("(mono, (0, 16_000 - len(mono)))", '(mono[None], (0, 16_000 - len(mono)), "replicate")[0]', "Yours has sound from 0.00 to 1.00 s"),
        ("torch.nn.functional.pad(mono, (0, 16_000 - len(mono)))", "mono", "cut or pad it"),
        ("pad(mono,", "pad(mono[None],", "(1, 16000), but should be (16000,)"),
    ],
    "03-pad": [
        ("return values, mask", "return values, 1 - mask", "inverted"),
        ("return values, mask", "return values, (values != 0).long()", "happen to be zero"),
        ("return values, mask", "return values, mask.float()", "integers or booleans"),
        ("return values, mask", "return mask, values", "second result is the padded clips"),
        ("return values,", "return values.T,", "each clip should be a row"),
        ("values[row, : len(clip)]", "values[row, -len(clip) :]", "and then zeros"),
        ("= clip\n", "= clip - clip.mean()\n", "the clip unchanged"),
        ("max(len(clip) for clip in clips)", "9", "should be (1, 4)"),
        ("    return", "    clips.clear()\n    return", "changed the list"),
    ],
    "03-normalise": [
        ("values.sum(dim=1, keepdim=True) / count", "values.mean(dim=1, keepdim=True)", "the mean counts the padding"),
        (" * mask", "", "padding's squares"),
        (" * mask", " * (torch.arange(mask.shape[1]) < count)", "mix devices"),
        ("torch.sqrt(", "(lambda v: torch.from_numpy(v.numpy() ** 0.5))(", "NumPy can read only"),
        (f"{SQUARES} / count", f"{SQUARES} / (count - 1)", "one less than the count"),
        (f"{SQUARES} / count", "centred.square().mean(dim=1, keepdim=True)", "squares by the padded length"),
        ("return centred", "return (1 - mask.long()) + centred", "padding is not zero"),
        (" + 1e-7", "", "silent clip gives NaN"),
        (" * mask", " * (values != 0)", "those of `slow_normalise`"),
        (" * mask", " * (1 - (1 - mask))", "bool"),
        (row_by_row, "still loop"),
    ],
    "03-pieces": [
        (STOP, "len(samples)", "follows one that reached the end"),
        (STOP, "len(samples) - size + 1", "are in no piece"),
        (STOP, "len(samples) - overlap", "For 2 samples"),
        ("size - overlap)", "size)", "share 0 samples"),
        ("in starts", "in starts[::-1]", "out of order"),
        (PIECE, "torch.arange(len(samples))[start : start + size]", "not a slice of the clip"),
        (PIECE, f"torch.cat([{PIECE}, torch.zeros(size)])[:size]", "not a slice of the clip"),
        (lambda samples, size, overlap: [samples], "a piece has 23 samples"),
    ],
}  # fmt: skip

NEAR_MISSES = {
    "03-one-second": [
        ("dim=1", "dim=0", r"peak of [\d.]+\.$"),
        (RESAMPLED, f"3 * {RESAMPLED}", r"peak of [\d.]+\.$"),
        ("16_000)[:16_000]", "8000)[:16_000]", r"peak of [\d.]+\.$"),
    ],
    "03-normalise": [
        ("values.sum(dim=1, keepdim=True) / count", "values.sum() / count.sum()", r"variance of 1\.000\.$"),
        ("torch.sqrt", "", r"variance of 1\.000\.$"),
        (" + 1e-7)", ").add(1e-7)", r"variance of 0\.\d+\.$"),
    ],
}  # fmt: skip

RIGHT = {
    "03-one-second": [
        padded_before_resampling,
        interpolated_with_numpy,
        (MONO, "recording[:rate].mean(dim=1)"),
    ],
    "03-pad": [with_pad_sequence, padded_with_numpy],
    "03-normalise": [with_nanmean, from_mean_square],
    "03-pieces": [
        yielded_pieces,
        (f"[{PIECE} for start in starts]", f"tuple({PIECE}.tolist() for start in starts)"),
    ],
}
