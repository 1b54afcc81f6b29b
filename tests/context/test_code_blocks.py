import pytest

from notebook_chat.context.code_blocks import python_blocks


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Try:\n```Python\na = 1\n```\n```bash\nls\n```\n~~~\nb = 2\n~~~", "a = 1"),
        ("```\na = 1\n```\n```bash\nls\n```\n~~~\nb = 2\n~~~", "a = 1\n\nb = 2"),
        ("1. Step\n   ```py\n   if a:\n       b()\n   ```", "if a:\n    b()"),
        ("````python\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("</think>\n```python\ncut_short(", "cut_short("),
        ("Only `inline`.\n\n    indented\n```python\n```", ""),
        ("fit = model(a * b * c)\nprint(fit)\n", "fit = model(a * b * c)\nprint(fit)"),
        ("`df.dropna()`", "df.dropna()"),
        ("Yes", ""),
        ("Answer: no", ""),
        ("Call df.dropna() first.", ""),
    ],
)
def test_only_the_python_is_taken(reply, code):
    assert python_blocks(reply) == code
