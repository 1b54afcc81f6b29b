import re

import pytest

from notebook_chat.context.transcript import Transcript, reproducible


@pytest.mark.parametrize("count", [10, 3000, 5000, 100_000])
def test_start_and_end_are_kept_and_the_rest_is_counted(count):
    transcript = Transcript()
    lines = [f"line{n}\n" for n in range(count)]
    for line in lines:
        transcript.write(line)
    whole, text = "".join(lines).rstrip(), transcript.text()
    assert transcript.text() == text
    if len(whole) < 30_000:
        assert text == whole
    else:
        head, left_out, tail = re.split(r"\n\[([\d,]+) characters left out\]\n", text)
        assert whole == head + whole[len(head) :][: int(left_out.replace(",", ""))] + tail
        assert (head[-1], tail[0]) == ("\n", "\n")
        assert len(text) < 31_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/tmp/ipykernel_12/345.py:1: UserWarning", "<cell>:1: UserWarning"),
        (r'  File "C:\Users\a b\Temp\ipykernel_1\2.py", line 1', '  File "<cell>", line 1'),
        (
            'File "/env/lib/python3.11/site-packages/pandas/a.py", line 1',
            'File "pandas/a.py", line 1',
        ),
        ('File "/usr/lib/python3.11/json/x.py", line 1', 'File "json/x.py", line 1'),
        ("\x1b[1;31m<A object at 0x7f0123456789>\x1b[0m", "<A object>"),
        ("/env/lib/python3.11/site-packages/numpy", "/env/lib/python3.11/site-packages/numpy"),
    ],
)
def test_what_differs_between_kernels_is_taken_out(text, expected):
    assert reproducible(text) == expected


@pytest.mark.parametrize("plain", ["<class 'stats.Table'>", "<style.Styler at 0x7f00deadbeef>"])
def test_a_table_that_is_only_html_keeps_its_rows(plain):
    markup = "<tr><th>a</th>\n<th>P&gt;z</th></tr><tr><td>1</td><td>2</td></tr>"
    transcript = Transcript()
    transcript.show({"text/plain": plain, "text/html": f"<style>a</style><table>{markup}</table>"})
    assert transcript.text() == "a | P>z\n1 | 2"
