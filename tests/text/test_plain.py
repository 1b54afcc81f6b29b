import pytest

from notebook_chat.text.plain import clean, clip


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain", "plain"),
        ("\ufeff数据😀", "\ufeff数据😀"),
        ("a\ud800b\udfff", "a\ufffdb\ufffd"),
        ("\ud83d\ude00", "😀"),
    ],
)
def test_clean_replaces_only_lone_surrogates(text, expected):
    assert clean(text) == expected


def test_text_that_just_fits_is_whole():
    assert clip("数据", 6) == ("数据", False)


@pytest.mark.parametrize("limit", range(60, 66))
def test_clip_keeps_whole_characters_and_counts_the_rest(limit):
    text, clipped = clip("数" * 2000, limit)
    assert clipped
    kept = text.count("数")
    assert text == "数" * kept + f"...\n[clipped: {2000 - kept:,} more characters]"
    assert limit - 3 < len(text.encode()) <= limit


@pytest.mark.parametrize("limit", [0, 5, 50])
def test_clip_never_passes_the_limit(limit):
    assert len(clip("\ud800" * 100, limit)[0].encode()) <= limit
