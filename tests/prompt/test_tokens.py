import base64
import random

import pytest

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.prompt.tokens import clip_to_tokens, estimate

ANY = ModelFacts()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", 0),
        ("the quick fox", 3),
        ("internationalisation", 4),
        ("12345", 5),
        ("a 1\n", 4),
        ("    pass", 2),
        ("()()()()()", 7),
        ("数据分析", 4),
    ],
)
def test_the_estimate_counts_by_character_class(text, tokens):
    assert estimate(text, ANY) == tokens


def test_base64_counts_nearly_by_the_character():
    text = base64.b64encode(random.Random(0).randbytes(3000)).decode()
    assert 0.74 < estimate(text, ANY) / len(text) < 0.8


def test_a_small_vocabulary_spells_other_scripts_by_the_byte():
    assert estimate("数据分析" * 5, ModelFacts(vocabulary=49_152)) == 51


@pytest.mark.parametrize("text", ["word " * 5000, "字" * 5000, "1" * 200 + "a" * 30_000], ids=len)
def test_clipping_keeps_the_head_within_the_limit(text):
    kept = clip_to_tokens(text, 100, ANY)
    assert 50 < estimate(kept, ANY) <= 100
    assert kept[:30] == text[:30]
