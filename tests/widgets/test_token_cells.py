"""The tokens of the padding viewer stay readable."""

from transformers import AutoTokenizer

import feedlab
from feedlab.widgets.padding import LETTERS_ACROSS, wrapped_cells


def test_a_long_sentence_wraps_and_byte_tokens_show_their_text():
    feedlab.fetch("openai/whisper-tiny", whole=True)
    tokenizer = AutoTokenizer.from_pretrained("openai/whisper-tiny")
    text = "Čajkovskij’s naïve 𝄞 symphony, 鬱蒼, " * 4
    tokens = tokenizer(text, add_special_tokens=False).input_ids
    lines = wrapped_cells([*tokens, -100], tokenizer)
    cells = [cell for line in lines for cell in line]
    assert len(lines) > 1 and all(sum(c.width for c in line) <= LETTERS_ACROSS for line in lines)
    assert "".join(cell.text for cell in cells) == text.replace(" ", "")
    assert sum(cell.tokens for cell in cells) == len(tokens) + 1 > len(cells)
