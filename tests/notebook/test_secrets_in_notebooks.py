"""No secret reaches the server, the log or a chat cell's output, whichever way it comes."""

import json
import os
import random

import pandas as pd
import polars as pl
import pytest

from tests.support.server import Script
from tests.text.secret_samples import FILES, parts_in, random_secret

WORD = "Zq7vKx92"
LEAKS = {
    "DB_PASSWORD=Ab(Zq7vKx92": "Ab(Zq7vKx92",
    "DB_PASSWORD=ab'Zq7vKx92": "ab'Zq7vKx92",
    "SMTP_PASSWORD = Plainword": "Plainword",
    "db_password=Plainword": "Plainword",
    "# DB_PASSWORD=Oldword": "Oldword",
    "DB_PW=s3cr3t!Zq7v": "s3cr3t!Zq7v",
    "WALLET_PASSPHRASE=four plain words here": "four plain words here",
    "password: ab&Zq7vKx92": "ab&Zq7vKx92",
    'password = r"Zq7vKx92"': WORD,
    'password <- "Zq7vKx92"': WORD,
    'os.getenv("DB_PASSWORD", "Zq7vKx92")': WORD,
    'auth=("me", "Zq7vKx92")': WORD,
    "Uid=me;Pwd=Zq7vKx92;": WORD,
    "postgres://me:ab/Zq7vKx92@host/db": "ab/Zq7vKx92",
    "<password>Zq7vKx92</password>": WORD,
    "mysql --password Zq7vKx92": WORD,
    "Authorization: Basic bWU6WnE3dkt4OTI=": "bWU6WnE3dkt4OTI=",
    "user,password,2024\nme,Zq7vKx92,1": WORD,
    "user, password\nme, Zq7vKx92": WORD,
    "https://hooks.slack.com/services/T01/B02/Zq7vKx92": "T01/B02/Zq7vKx92",
    "machine db.example.org login me password Zq7vKx92": WORD,
    "db:5432:sales:me:Zq7vKx92": WORD,
}
NO_SECRETS = [
    'dtype={"password": "str"}',
    '{"password": "This field is required."}',
    "password_changed_at: '2024-03-01'",
    "user,forgot_password\nme,yes\nyou,no\nthem,never",
]
WAYS = ["file", "variable", "out", "tool", "prompt"]
EXPRESSIONS = [
    *("users", "users.T", "users.iloc[0]", "users['password']", "users.to_json()"),
    *("users.values", "users.to_html()", "users.to_dict('records')", "users.to_csv()"),
    *("frame", "frame.transpose()", "frame['password']", "frame.row(0)", "frame.write_json()"),
    *("cfg", "cfg['password']", "list(cfg.values())", "rows[0]['login'].popitem()"),
]


@pytest.fixture
def live():
    return True


@pytest.fixture
def notebook(open_notebook):
    return open_notebook(run_code="always")


@pytest.fixture
def last(server):
    """The newest message of the last request."""
    return lambda: server.requests[-1].turns[-1][1]


def send(notebook, server, way, text, file="notes.txt"):
    """Asks about a text in the cell `chat`."""
    if way == "file":
        (notebook.path.parent / file).write_text(text)
        notebook.chat("chat", f"See @./{file}")
    elif way == "prompt":
        notebook.chat("chat", f"What is wrong here?\n{text}")
    else:
        notebook.variables["source"] = lambda: text  # where no search can see it
        show(notebook, server, way, "source()")


def show(notebook, server, way, expression):
    """Asks about the value of an expression in the cell `chat`."""
    if way == "variable":
        notebook.run("code", f"shown = {expression}")
        notebook.chat("chat", "See @shown")
    elif way == "out":
        notebook.run("code", f"print({expression})")
        notebook.chat("chat", "See @out")
    else:
        server.script(Script(calls=[("run_python", {"code": f"print({expression})"})]))
        notebook.run("chat", "%%chat --tools\nLook")


def all_that_left(notebook, server):
    """The strings of the requests, the log and the chat cell's output."""

    def strings(value):
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return [text for item in items for text in strings(item)]
        return [value] if isinstance(value, str) else []

    log = list(map(json.loads, notebook.session.path.read_bytes().splitlines()))
    bodies = [request.body for request in server.requests]
    return "\n".join(strings([bodies, log, notebook.outputs["chat"]]))


def hold(notebook, secret):
    columns = {"user": ["me"], "password": [secret]}
    notebook.variables.update(
        users=pd.DataFrame(columns),
        frame=pl.DataFrame(columns),
        cfg={"user": "me", "password": secret},
        rows=[{"login": {"api_key": secret}}],
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", LEAKS)
def test_a_secret_in_a_text_is_masked(notebook, server, last, way, text):
    send(notebook, server, way, text)
    before, _, after = text.partition(LEAKS[text])
    assert f"{before}[masked: " in last() and f"]{after}" in last()
    assert LEAKS[text] not in all_that_left(notebook, server)
    assert "Masked before sending" in notebook.text("chat")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", NO_SECRETS)
def test_a_text_that_only_mentions_a_name_goes_as_typed(notebook, server, last, way, text):
    send(notebook, server, way, text)
    assert text in last()


@pytest.mark.parametrize("way", ["variable", "out", "tool"])
@pytest.mark.parametrize("expression", EXPRESSIONS[1:5] + EXPRESSIONS[15:16])
def test_a_part_of_a_value_that_was_never_mentioned_is_masked(
    notebook, server, last, way, expression
):
    hold(notebook, "Plainword")
    show(notebook, server, way, expression)
    assert "[masked: password]" in last()
    assert "Plainword" not in all_that_left(notebook, server)


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 500)) // 3))
def test_no_part_of_a_random_secret_leaves(seed, notebook, server, last):
    chance, forms = random.Random(seed), [*FILES, *EXPRESSIONS]
    secret, form = random_secret(chance), forms[seed % len(forms)]
    if form in FILES:
        send(notebook, server, chance.choice(WAYS), FILES[form](secret), form)
    else:
        # Only the variable that the expression uses, so that no other gives the secret away.
        hold(notebook, secret)
        for name in ("users", "frame", "cfg", "rows"):
            if not form.removeprefix("list(").startswith(name):
                del notebook.variables[name]
        show(notebook, server, chance.choice(WAYS[1:4]), form.replace(".values()", ".values()"))
    assert "[masked: " in last()
    assert parts_in(all_that_left(notebook, server), secret) == []
    notebook.chat("chat", f"And is {secret} right?")
    assert parts_in(all_that_left(notebook, server), secret) == []


def test_a_value_stays_masked_when_its_variable_and_its_file_are_gone(notebook, server, last):
    notebook.variables["cfg"] = {"password": WORD}
    send(notebook, server, "file", "DB_PASSWORD=Plainword", ".env")
    del notebook.variables["cfg"]
    (notebook.path.parent / ".env").unlink()
    notebook.chat("later", f"Try {WORD} or Plainword")
    assert last() == "Try [masked: password] or [masked: DB_PASSWORD]"


def test_what_an_attachment_shows_is_masked_in_the_prompt_and_the_other_attachments(
    notebook, server
):
    notebook.variables.update({"first": f"I typed {WORD}", "second": f"DB_PASSWORD={WORD}"})
    notebook.chat("chat", f"Is {WORD} in @first and @second?")
    assert WORD not in all_that_left(notebook, server)


def test_an_at_sign_in_a_secret_is_no_mention(notebook, server):
    notebook.chat("chat", f"DB_PASSWORD=a-+@{WORD}")
    assert WORD not in all_that_left(notebook, server)


@pytest.mark.parametrize("name", ["password", "PASSWORD", "conf", "demo"])
def test_unmasked_takes_effect_at_any_time(notebook, last, name):
    notebook.variables.update({"conf": {"demo": {"password": WORD}}, "api_key": "Plainword"})
    for number, (names, count) in enumerate([([], 0), ([name], 2), ([], 0)]):
        notebook.run_aside(f"%config ChatMagics.unmasked = {names}")
        notebook.chat(f"c{number}", f"{WORD} Plainword @conf")
        assert (last().count(WORD), "Plainword" in last()) == (count, False)


def test_unmasked_covers_columns_files_and_a_cell_that_was_asked_before(notebook, last):
    token = "ghp_" + "q7Zp2LmX9vKd4RtY8wNb3HcF6sJg1AeU"
    (notebook.path.parent / ".env").write_text(f"DEMO_TOKEN={token}\nDB_PASSWORD=Plainword")
    notebook.variables["riddles"] = pd.DataFrame({"secret": [WORD]})
    notebook.chat("chat", f"Is {WORD} in @riddles or @./.env ?")
    notebook.magics.unmasked = ["secret", "DEMO_TOKEN"]
    notebook.run("chat")
    assert (last().count(WORD), token in last(), "Plainword" in last()) == (2, True, False)


def test_a_value_is_masked_while_another_of_its_names_is_not_listed(notebook, last):
    notebook.variables.update({"a_password": WORD, "b_password": WORD})
    notebook.magics.unmasked = ["a_password"]
    notebook.chat("chat", WORD)
    assert last() == "[masked: b_password]"


def test_a_provider_key_cannot_be_unmasked(open_notebook, server, last, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", WORD)
    providers = {"lab": {"url": server.url(), "key_env": "LAB_API_KEY"}}
    notebook = open_notebook(providers=providers, unmasked=["LAB_API_KEY", "provider key"])
    notebook.chat("chat", f"{WORD}\nLAB_API_KEY={WORD}")
    assert last() == "[masked: LAB_API_KEY]\nLAB_API_KEY=[masked: LAB_API_KEY]"


def test_ask_tells_of_masking_in_a_notebook(notebook):
    notebook.run("plain", "ask('hello');")
    assert notebook.told == []
    notebook.run("loop", f"for n in range(3): ask(f'{{n}} password={WORD}')")
    assert notebook.told == ["Masked before sending: password."]


def test_ask_tells_of_masking_in_a_script(open_session, last):
    session = open_session(model="lab/a", unmasked=["demo_password"])
    with pytest.warns(UserWarning, match=r"^Masked before sending: DB_PASSWORD\.$"):
        session.ask(f"DB_PASSWORD={WORD}\ndemo_password=Plainword")
    assert last() == "DB_PASSWORD=[masked: DB_PASSWORD]\ndemo_password=Plainword"


def test_run_all_replays_though_more_secrets_are_known_by_then(notebook, server):
    (notebook.path.parent / ".env").write_text(f"DB_PASSWORD={WORD}\nSMTP_PASSWORD=analytics\n")
    notebook.cells = {
        "data": f"tables = ['analytics']; cfg = {{'password': '{WORD}'}}; print(*cfg.values())",
        "c1": "%%chat\nIs analytics among @tables? See @out",
        "c2": "%%chat\nRead @./.env",
        "more": f"api_key = '{WORD}'; del cfg",
        "c3": f"%%chat\nIs {WORD} right for analytics?",
    }
    replies = notebook.run_all()
    assert notebook.run_all() == replies
    notebook.restart()
    assert notebook.run_all() == notebook.run_all() == replies
    assert len(server.requests) == 3


def test_a_cell_replays_when_its_secret_is_found_under_another_name(notebook, server):
    notebook.run_aside(f"scratch_password = '{WORD}'")
    notebook.cells = {
        "data": f"db_password = '{WORD}'; words = [db_password]",
        "chat": f"%%chat\nIs {WORD} in @words?",
    }
    replies = notebook.run_all()
    notebook.restart()
    assert (notebook.run_all(), len(server.requests)) == (replies, 1)


def test_a_cell_that_sent_a_secret_before_it_was_known_is_asked_again_once(notebook, server, last):
    notebook.cells = {"chat": f"%%chat\nIs {WORD} good?", "data": f"db_password = '{WORD}'"}
    for _ in range(3):
        notebook.run_all()
    notebook.restart()
    notebook.run_all()
    assert (len(server.requests), last()) == (2, "Is [masked: db_password] good?")


@pytest.mark.parametrize("value", ["Zq7vKx92!", "swordfish"])
@pytest.mark.parametrize("then", ["%%chat\ntwo", "%chat compact", "fresh", "summary"])
def test_a_secret_that_is_found_late_is_in_no_later_request(notebook, server, value, then):
    notebook.run("system", f"%chat system Use {value}.")
    call = ("inspect_variable", {"name": value})
    server.script(Script(f"Trying {value}.", calls=[call]), Script(f"So it is {value}."))
    notebook.run("c1", f"%%chat --tools\nlog in with {value}")
    if then == "summary":
        server.script(Script(f"They use {value}."))
        notebook.run("compact", "%chat compact")
    notebook.run("code", f"db_password = {value!r}")
    before = len(server.requests)
    if then == "fresh":
        notebook.run("c1", notebook.cells["c1"].replace("--tools", "--fresh"))
    else:
        notebook.run("c2", "%%chat\ntwo" if then == "summary" else then)
    notebook.chat("c3", "three")
    assert [value.encode() in request.raw for request in server.requests[before:]] == [False] * 2
    notebook.run("request", "%chat request")
    assert server.rejections == [] and "masked" in notebook.text("request")
