import os
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from notebook_chat.context.completion import complete_mention
from notebook_chat.conversation.messages import Attachment
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.content import Content


class Model:
    size = 3

    def fit(self):
        raise AssertionError("called")

    @property
    def broken(self):
        raise RuntimeError


VARIABLES = {"df": Model(), "df2": 2, "数据": 3, "数据集": 4, "caf": 5, "cache": 6}


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("@df", ["@df"]),
        ("(@df2), @df. Is @df's **@df**? @df...", ["@df2", "@df"]),
        ("@df: a @df-based @df/@df2", ["@df", "@df2"]),
        ("看看@df的形状", ["@df"]),
        ("比较@数据集和@数据的@df.size属性。@df2.然后", ["@数据集", "@数据", "@df.size", "@df2"]),
        ("@df를 보세요", ["@df"]),
        ("@df.fit", ["@df.fit"]),
        ("me@df.com a1@df 张三@example.com A @ df @@ @.", []),
        ("https://example.com/@df", []),
        ("`@df` ``a ` @df`` @df2", ["@df2"]),
        ("a lone ` then\n\n@df and `", ["@df"]),
        ("```python\n@df\n```\n@df2\n~~~\n@df", ["@df2"]),
        ("````\n```\n@df\n````\r\n@df2", ["@df2"]),
        ("1. ```\n   @df\n   ```\n```@df``` @df2", ["@df2"]),
        ("why?\n@cache\n@app.route(\n  '/'\n)\ndef f(): ...\n@df", ["@df"]),
        ("@df\nclass balance looks wrong", ["@df"]),
    ],
)
def test_what_counts_as_a_mention(ask, prompt, names):
    attachments, notes = ask(prompt, VARIABLES)
    assert ([attachment.name for attachment in attachments], notes) == (names, [])


@pytest.mark.parametrize(
    "name", ["@nobody", "@df3", "@café", "@df.csv", "@df/x", "@df-2.csv", "@df.broken", '@"df"']
)
def test_a_near_miss_attaches_nothing_and_is_noted(ask, name):
    guess = {"@df3": " Did you mean @df?", "@café": " Did you mean @caf?"}.get(name, "")
    note = f"Nothing to attach, so left as text: {name}.{guess}"
    assert ask(f"see {name}.", VARIABLES) == ((), [note])


def test_a_typing_error_gets_a_suggestion(ask):
    keywords = {"error": lambda: None}
    assert ask("@yealry", {"yearly": 1})[1][0].endswith(" Did you mean @yearly?")
    assert ask("@eror", keywords=keywords)[1][0].endswith(" Did you mean @error?")
    for prompt in ("@error", "@somebody"):
        assert "mean" not in ask(prompt, {"yearly": 1}, keywords=keywords)[1][0]


@pytest.mark.parametrize(
    "prompt", ["@df['a'].sum()", "@df.fit()", "@df.iloc[:5]", "@df and @df[0]"]
)
def test_an_expression_attaches_its_variable_and_says_so(ask, prompt):
    (attachment,), (note,) = ask(prompt, VARIABLES)
    assert attachment.name == "@df" and "what follows @df was not applied" in note


def test_many_misses_make_one_short_note(ask):
    _, (note,) = ask(" ".join(f"@user{n}" for n in range(100)))
    assert note.endswith("@user4 and 95 more.")


def test_a_variable_wins_over_a_keyword_and_a_keyword_over_a_file(ask):
    Path("out").write_text("file")
    keywords = {"out": lambda: Content("keyword")}
    assert ask("@out", {"out": 1}, keywords=keywords)[0][0].text == "int\n1"
    assert [a.text for a in ask('@out @"out"', keywords=keywords)[0]] == ["keyword", "file"]


def test_a_rerun_keeps_only_what_no_longer_resolves(ask):
    earlier = [Attachment(name, "old") for name in ("@gone", "@df2", "@error", "@dropped")]
    attachments, notes = ask(
        "@gone的 @df2 @error", VARIABLES, earlier, keywords={"error": lambda: None}
    )
    assert attachments == (earlier[0], Attachment("@df2", "int\n2"), earlier[2])
    assert notes == ["Not found now, so attached as on the last run: @gone, @error."]


def test_an_attachment_is_masked_before_it_is_clipped(ask, monkeypatch):
    monkeypatch.setattr("notebook_chat.context.mentions.MAX_KEPT_BYTES", 20_000)
    secret = "correct horse battery staple"
    keywords = {"out": lambda: Content(f"{secret} \ud800" * 2500)}
    (attachment,), _ = ask("@out", secrets=Secrets({"S": secret}), keywords=keywords)
    assert attachment.clipped
    assert len(attachment.text.encode()) <= 20_000
    assert "co" not in attachment.text


@pytest.mark.fuzz
def test_random_prompts_attach_only_what_they_mention(ask):
    parts = [*'@@@``"\n .的/\\~(:-\0\ud800é', "df", "数据", "```", "size", "a", "def f(", "://"]
    parts += ["'", "[", "*", ".csv"]
    chance = random.Random(5)
    seen = set()
    for _ in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 5000))):
        # Each path starts inside the test's own folder.
        prompt = "".join(chance.choices(parts, k=chance.randint(1, 14)))
        prompt = prompt.replace("@/", "@a/").replace("@~", "@a~").replace("@..", "@a")
        prompt = prompt.replace('@"/', '@"a/').replace('@"~', '@"a~').replace('@"..', '@"a')
        prompt = prompt.replace("@'/", "@'a/").replace("@'~", "@'a~").replace("@'..", "@'a")
        names = [attachment.name for attachment in ask(prompt, VARIABLES)[0]]
        assert len(set(names)) == len(names)
        assert all(name in prompt for name in names)
        assert ask(f"~~~~~~~~~~~~~~~\n{prompt}", VARIABLES) == ((), [])
        if completion := complete_mention(prompt, VARIABLES):
            assert prompt.endswith(completion[0])
        seen.update(names)
    assert {"@df", "@数据"} <= seen


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("看@d", ("@d", ["@df", "@data/"])),
        ("@e", ("@e", ["@error"])),
        ("@", ("@", ["@df", "@error", "@notebook", "@out", "@outputs", "@plot", "@data/"])),
        ("@df.", ("@df.", ["@df.rows"])),
        ("@data/", ("@data/", ["@data/a.csv", '@"data/my file.csv"'])),
        ('@"data/my ', ('@"data/my ', ['@"data/my file.csv"'])),
        ("@'data/m", ("@'data/m", ["@'data/my file.csv'"])),
        ("@caf\u00e9/", ("@caf\u00e9/", ["@caf\u00e9/\u00e9.csv"])),
        ("@nothing.x", ("@nothing.x", [])),
        ("me@d", None),
        ("@df is", None),
        ("```\n@d", None),
    ],
)
def test_completion(typed, expected):
    Path("data").mkdir()
    for name in ("a.csv", "my file.csv", ".hidden"):
        Path("data", name).touch()
    if "caf" in typed:
        Path("cafe\u0301").mkdir()
        Path("cafe\u0301/e\u0301.csv").touch()
    assert complete_mention(typed, {"df": SimpleNamespace(rows=1), "_": 1, "In": []}) == expected
