"""Checks for lesson 17."""

import copy
import math
import random
import string
from collections.abc import Mapping
from itertools import product

import numpy as np
import torch
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence

from feedlab.exercises.judging import Answer, Judge, expect, expect_tensor, expect_type, if_so

START, END, IGNORED = 50258, 50257, -100


def unknown_characters(answer: Answer) -> str:
    capitals, small = [*string.ascii_uppercase, "'"], [*string.ascii_lowercase, "é", "."]
    cases = [
        (["NO 9", "OK, 99"], capitals, {"9": 3, ",": 1}),
        (["IT'S Me", "CAFÉ <3"], capitals, {"e": 1, "É": 1, "<": 1, "3": 1}),
        (["un café.", "Oui\tmerci", ""], small, {"O": 1, "\t": 1}),
        (["ALL IS WELL"], capitals, {}),
    ]
    for texts, alphabet, wanted in cases:
        tokens = ["<pad>", "<unk>", "|", *alphabet]
        got = answer(list(texts), {token: number for number, token in enumerate(tokens)})
        expect_type(got, Mapping, "a dict")
        expect(" " not in got, "You count the space, which the tokenizer writes as `|`.")
        expect(
            dict(got) == wanted,
            f"For {texts}, with the vocabulary {''.join(alphabet)}, you return {dict(got)}, "
            f"and not {wanted}.",
        )
    return "Run it on your texts after `normalise` too. Write what is left in words, or drop it."


def ctc_fits(answer: Answer) -> str:
    transcripts = [[5], [5, 6, 7], [5, 6, 5, 6], [5, 6, 7, 7, 8], [4, 4, 4], [3, 3, 9, 9, 2, 3]]
    for tokens, frames, spare in product(transcripts, range(1, 10), (0, 250, 319)):
        samples = 400 + 320 * (frames - 1) + spare
        scores, target = torch.zeros(frames, 10).log_softmax(1), torch.tensor(tokens)
        loss = ctc_loss(scores, target, torch.tensor(frames), torch.tensor(len(tokens)))
        got = answer(samples, list(tokens))
        got = got.item() if torch.is_tensor(got) and got.ndim == 0 else got
        expect_type(got, bool | np.bool_, "True or False")
        expect(
            got == loss.isfinite().item(),
            f"For {samples} samples, which are {frames} frame(s), and the tokens {tokens}, you "
            f"return {got}. The CTC loss is {'finite' if loss.isfinite() else 'infinite'} there."
            + if_so(
                bool(got and frames == len(tokens)), " Equal neighbours need a blank between them."
            ),
        )
    return "A clip that only just fits is probably wrong too: nobody says 50 letters a second."


def labels_for_whisper(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [(START, [True, True]), (START, [False, False]), (1, [True, False, True, False])]
    for start, begun in [*cases, (START, [False, True]), (START, [True])]:
        rows = [[*rng.choices(range(2, 99), k=1 + n * 2 % 5), END] for n in range(len(begun))]
        rows[-1][0] = 0  # a real token: "!" for Whisper
        sequences = [[start] * has + row for has, row in zip(begun, rows, strict=True)]
        given = copy.deepcopy(sequences)
        got, wanted = answer(given, start), pad_sequence([*map(torch.tensor, rows)], True, IGNORED)
        expect_tensor(got, wanted, f"For {sequences} and {start=}, your result")
        expect(given == sequences, "You changed the lists, which may be the dataset's own.")
        for sequence, yours, right in zip(sequences, got.tolist(), wanted.tolist(), strict=True):
            expect(
                yours == right,
                f"With {start=}, {sequence} should become {right}, and not {yours}."
                + if_so(END not in yours, " Its end token is gone."),
            )
    return "To decode such labels for a WER, put the pad token back in place of -100 first."


def deal_batches(answer: Answer) -> str:
    for count, ranks in [(6, 2), (7, 2), (10, 4), (5, 1), (1, 3), (2, 5)]:
        batches = [
            list(range(10 * number, 10 * number + 1 + number % 3)) for number in range(count)
        ]
        case, shares = f"With {count} batch(es) and {ranks} rank(s),", []
        for rank in range(ranks):
            given = copy.deepcopy(batches)
            shares.append(answer(given, rank, ranks))
            expect_type(shares[-1], list | tuple, "a list of batches")
            expect(given == batches, "You changed `batches`.")
        dealt, steps = [batch for share in shares for batch in share], [*map(len, shares)]
        expect(
            all(batch in batches for batch in dealt),
            f"{case} you return a batch that is not in `batches`.",
        )
        expect(
            len(set(steps)) == 1, f"{case} the ranks make {steps} steps, so training would hang."
        )
        lost = [batch for batch in batches if batch not in dealt]
        expect(not lost, f"{case} no rank gets {lost}.")
        least = math.ceil(count / ranks)
        expect(
            steps[0] == least, f"{case} each makes {steps[0]} steps, but {least} would be enough."
        )
    return "Batches of about equal seconds also take about equal time, so no rank waits long."


CHECKS: dict[str, Judge] = {
    "17-unknown": unknown_characters,
    "17-fits": ctc_fits,
    "17-labels": labels_for_whisper,
    "17-deal": deal_batches,
}
