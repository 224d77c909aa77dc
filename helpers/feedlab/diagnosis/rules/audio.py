"""Faults in sound."""

import torch

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.audio_calls import SPEED_CHANGE
from feedlab.diagnosis.evidence.roles import is_unnamed
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice, fault

INTEGER_PEAK = 100  # far above a standardised clip's peak, and below a whisper's in 16 bits
# Whisper's features span 2, and end below 2 for a clip at full scale. 16 bits add 2.26 to them.
UNSCALED_MEL_LOW, UNSCALED_MEL_HIGH, MEL_STEPS = 0, (2.3, 4.5), 3000
RESAMPLE = "Resample each clip from its own rate to the model's, before anything else."


@fault("sampling-rate", "03", RESAMPLE, at="decode")
def sampling_rate(evidence: Evidence) -> Messages:
    """a clip reaches an extractor, a filter bank or the batch at another rate than is wanted"""
    calls, wanted, places = evidence.calls.audio, evidence.sampling_rate, evidence.calls.places
    rates = evidence.seen.rates or calls.filter_rates or calls.delivered_rates
    if calls.wrong_rate:
        who, rate, expected = calls.wrong_rate
        found = (
            f"A clip recorded at {rate:,} Hz reached {who}, which takes it for {expected:,} Hz. "
            f"So the model hears it at {expected / rate:.2g}× its speed."
        )
        yield Tailored(found, RESAMPLE, place=places.get("wrong rate", places.get("features", "")))
    if wanted and (targets := calls.target_rates):
        nearest = min(targets, key=lambda rate: abs(rate - wanted))
        if max(nearest / wanted, wanted / nearest) > SPEED_CHANGE:
            found = f"Clips are resampled to {nearest:,} Hz, and the model wants {wanted:,}."
            yield Tailored(
                found, "State the rate. `librosa.load` takes 22,050 Hz unless it gets `sr`."
            )
    if len(rates) > 1 or (wanted and rates - {wanted}):
        model = f", and the model wants {wanted:,}" if wanted else ""
        yield f"The clips are at {sorted(rates)} Hz{model}."


@fault("stereo-as-batch", "03", "Average the channels before the extractor.", at="features")
def stereo_as_batch(evidence: Evidence) -> Messages:
    """a clip's channels reach the extractor as separate clips"""
    if shape := evidence.calls.audio.stereo_shape:
        yield f"An array of {shape} reached the extractor, which takes it for {shape[0]:,} clips."


@fault(
    "audio-cut",
    "03",
    "Cut long recordings into pieces that fit, before the extractor.",
    at="features",
)
def audio_cut(evidence: Evidence) -> Messages:
    """a clip is longer than Whisper's extractor keeps"""
    if cut := evidence.calls.audio.cut:
        yield f"A clip of {cut[0]:.1f} s reached the extractor, which keeps {cut[1]:.0f} s."


@fault(
    "audio-not-scaled",
    "03",
    'Read clips with `dtype="float32"`, or divide int16 by 32,768.',
    at="decode",
)
def audio_not_scaled(evidence: Evidence) -> Messages:
    """samples in the range of integers reach a spectrogram, or arrive as floats"""
    seen, calls, scale = evidence.seen, evidence.calls.audio, "where sound runs from -1 to 1"
    if calls.peak > INTEGER_PEAK:
        yield f"A clip with a peak of {calls.peak:,.0f} was turned into features, {scale}."
    if (sound := seen.columns.get(seen.sound)) and sound.range and "float" in sound.dtype:
        (low, high), other_signal = sound.range, is_unnamed(sound.name) and not seen.whole_sound
        if min(-low, high) > INTEGER_PEAK and (calls.decoded_rates or not other_signal):
            yield f"`{sound.name}` runs from {low:,.0f} to {high:,.0f}, {scale}."
    shape, _ = seen.tensors.get("input_features", (torch.Size(), None))
    if shape[-1:] == (MEL_STEPS,) and (span := seen.columns["input_features"].range):
        (low, high), (above, below) = span, UNSCALED_MEL_HIGH
        if low > UNSCALED_MEL_LOW and above < high < below:
            yield f"`input_features` reach {high:.2f}, as Whisper's do only for integer samples."


@advice("audio-not-scaled", "03", "Use the scale that your model was trained with.", at="decode")
def kaldi_scale(evidence: Evidence) -> Messages:
    """samples in the range of integers reach Kaldi's filter bank, as some models want them"""
    if (peak := evidence.calls.audio.kaldi_peak) > INTEGER_PEAK:
        yield f"A clip with a peak of {peak:,.0f} reached Kaldi's filter bank. AST expects -1 to 1."
