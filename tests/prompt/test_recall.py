"""What a small window still gets of a long conversation: recall, pins and long attachments."""

import json
import os
import random
import subprocess
import sys

import pytest

from notebook_chat import ChatError
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.prompt.build import rebuild
from notebook_chat.prompt.ranking import Index, passages_of, terms_in
from notebook_chat.prompt.tokens import estimate
from notebook_chat.views.chat import chat_html
from notebook_chat.views.inspector import inspector_html, preview_bundle
from tests.support.server import Model, Script
from tests.support.watching import watch

FILLER = "words that only take up some room here. " * 25
SMALL = "lab/small"


@pytest.fixture
def session(open_session, server):
    server.models["small"] = Model(context=4096)
    models = {f"{name}/small": {"context": 4096} for name in ("lab", "far", *PROTOCOLS)}
    session = open_session(model="lab/big", models=models)
    settings(session).providers["far"] = {"url": server.url(), "remote": True}
    return session


def settings(session):
    return session._conversation.workspace.settings


@pytest.fixture
def say(session, server):
    def say(prompt, reply="Noted.", **options):
        server.script(Script(reply, chunk=5000))
        session.ask(prompt, **options)

    return say


@pytest.fixture
def fill(say):
    def fill(turns=20):
        for _ in range(turns):
            say("Go on.", FILLER)

    return fill


def recalled(request):
    """The passages in a request, as one text."""
    text = "\n".join(text for _, text in request.turns)
    return text.partition("<recalled>\n")[2].partition("\n</recalled>")[0]


def notes(session):
    return " ".join(session.events[-1].notes)


def test_passages_come_word_for_word_in_order_with_turn_and_route(session, server, say, fill):
    say("The warehouse is in Tromsø.", "Cold for a warehouse.")
    fill(8)
    say("Who runs the warehouse?", "Ingrid runs it.", model="other/second")
    fill()
    session.ask("Tell me about the warehouse.", model=SMALL)
    role, last = server.requests[-1].turns[-1]
    assert (role, last.partition("\n")[0]) == ("user", "Tell me about the warehouse.")
    assert "not new words from the user" in last
    first = "[turn 1, lab/big]\nUser: The warehouse is in Tromsø.\nAssistant: Cold for a warehouse."
    second = "[turn 10, other/second]\nUser: Who runs the warehouse?\nAssistant: Ingrid runs it."
    assert 0 == recalled(server.requests[-1]).index(first) < last.index(second)
    assert "Recalled" in notes(session)
    assert not any("<recalled>" in message.text for message in session.messages)


CODE = [
    ("Write the loader.", "def load_customer_orders(path):\n    return read_csv(path, sep=';')"),
    ("And a client?", "class RetryPolicy:\n    maxBackoffSeconds = 45"),
    ("It fails with KeyError: 'unit_price'", "The column is spelled unitprice in that export."),
    ("Tune the model.", "Best: learning_rate=0.037, n_estimators=640, AUC 0.912."),
    ("Check order 884213.", "It was refunded twice, on 3 and 9 March."),
    ("Plot churn.", "sns.histplot(df.tenure_months, hue=df.churned, bins=36)"),
    ("Quelle école préfères-tu ?", "Celle de Besançon, près des montagnes."),
    ("项目的数据库放在哪里？", "生产数据库部署在杭州机房，每天凌晨三点备份。"),
    ("预算是多少？", "第一季度的市场预算是四十八万元，由王经理审批。"),
    ("模型为什么过拟合？", "因为训练集只有两千条样本，建议加入正则化。"),
    ("会議はいつですか", "定例会議は毎週木曜日の午後です。"),
]


@pytest.mark.parametrize(
    ("question", "turn"),
    [
        ("Which separator does load_customer_orders use?", 0),
        ("How did we load the customers' orders?", 0),
        ("What was the max backoff?", 1),
        ("Show me retry_policy again", 1),
        ("Why did unitPrice raise?", 2),
        ("Which learning rate was best?", 3),
        ("What happened to 884213?", 4),
        ("How many bins did the tenure histogram have?", 5),
        ("Les ecoles de Besancon ?", 6),
        ("数据库几点备份？", 7),
        ("谁审批市场预算？", 8),
        ("训练样本有多少条", 9),
        ("定例会議は何曜日？", 10),
    ],
)
def test_code_data_and_other_scripts_are_found(question, turn):
    others = [f"{FILLER}{n} df.groupby('region').mean() 我们继续讨论下一个问题。" for n in range(9)]
    texts = [text for pair in CODE for text in (*others, "\n".join(pair))]
    assert Index(texts).ranked(terms_in(question))[0] == 10 * turn + 9


def test_a_chinese_conversation_through_a_request(session, server, say):
    for prompt, reply in CODE[7:10]:
        say(prompt, reply)
    for number in range(20):
        say(f"请继续第{number}部分", "这一段只是用来占位置的内容，没有别的意思。" * 12)
    session.ask("数据库几点备份？", model=SMALL)
    assert CODE[7][1] in recalled(server.requests[-1])


def test_calls_and_results_are_recalled(session, server, add_tool, say, fill):
    @add_tool
    def stock(article: str) -> str:
        """Looks it up."""
        return "1,204 lanterns in Leeds"

    server.script(Script(calls=[("stock", {"article": "lantern"})]))
    say("Check it.", tools=True)
    fill()
    session.ask("How many lanterns?", model=SMALL)
    assert '{"article": "lantern"}]\nResult of stock: 1,204' in recalled(server.requests[-1])


def test_a_prompt_that_matches_nothing_goes_on_from_the_one_before(session, server, say, fill):
    say("The warehouse is in Tromsø.")
    fill()
    session.ask("And the warehouse?", model=SMALL)
    session.ask("Why?", model=SMALL)
    assert "Tromsø" in recalled(server.requests[-1])


@pytest.mark.parametrize("how", ["forget", "purge", "aside", "secret"])
def test_what_is_out_of_the_conversation_is_never_recalled(
    session, server, say, fill, monkeypatch, how
):
    say("The warehouse is open.")
    say("The warehouse door takes Zq7vKx92Lm4p.", aside=how == "aside")
    fill()
    session.ask("The warehouse?", model=SMALL, aside=True)
    assert ("Zq7v" in recalled(server.requests[-1])) == (how != "aside")
    if how == "secret":
        monkeypatch.setenv("DOOR_PASSWORD", "Zq7vKx92Lm4p")
    elif how != "aside":
        session.forget(2, purge=how == "purge")
    server.requests.clear()
    session.ask("The warehouse door?", model=SMALL)
    assert "is open" in recalled(server.requests[-1])
    assert not any(b"Zq7v" in request.raw for request in server.requests)
    assert (b"Zq7v" in session.path.read_bytes()) == (how != "purge")


def test_consent_covers_what_could_be_recalled(session, server, say, fill):
    say("The patient is Mr Okoro.")
    fill()
    session.ask("Go on.", model=SMALL)  # from here on, that turn is only in the summary
    watcher = watch(session, answers=[False])
    before = len(server.requests)
    with pytest.raises(ChatError, match="only local models have seen turn 1,"):
        session.ask("Who is the patient?", model="far/small")
    assert (len(watcher.questions), len(server.requests)) == (1, before)


@pytest.mark.parametrize(
    "changed", [{"recall": 0}, {"history": "truncate"}, {"model": "lab/big"}], ids=str
)
def test_where_nothing_is_recalled(session, server, say, fill, changed):
    say("The warehouse is in Tromsø.")
    fill()
    if "model" in changed:
        session.compact()
    for name, value in changed.items():
        setattr(settings(session), name, value)
    session.ask("The warehouse?", model=changed.get("model", SMALL))
    assert b"<recalled>" not in server.requests[-1].raw


def test_recall_is_bounded_on_a_large_window(session, server, say):
    settings(session).models["lab/wide"] = {"context": 40_000}
    for number in range(40):
        say(f"Part {number}", FILLER * 4)
    session.ask("Which words take up room?", model="lab/wide")
    assert 7000 < estimate(recalled(server.requests[-1]), ModelFacts()) <= 8000


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_start_of_the_request_stays_and_each_is_rebuilt(session, server, say, fill, protocol):
    say("The warehouse is in Tromsø, and the shop is in Bergen.", pin=True)
    say("The depot is in Oslo, and the office is in Bodø.")
    fill()
    for prompt in ("The depot?", "The office?", "And which words take up room?"):
        say(prompt, model=f"{protocol}/small")
    *_, one, two, three = server.requests
    for earlier, later in ((one, two), (two, three)):
        prompt = earlier.turns[-1][1].partition("\n")[0].encode()
        start = earlier.raw[: earlier.raw.index(prompt) + len(prompt)]
        assert later.raw.startswith(start)
        assert later.raw.count(b"<recalled>") == 1
    log = session._conversation.log
    numbers = range(1, len(server.requests) + 1)
    assert [rebuild(log, number) for number in numbers] == [r.raw for r in server.requests]
    assert server.rejections == []


def test_claude_s_cache_ends_before_the_passages(session, server, say, fill):
    say("The depot is in Oslo.")
    fill()
    session.ask("The depot?", model="anthropic/small")
    own, passages = server.requests[-1].body["messages"][-1]["content"]
    assert (own["cache_control"], "recalled" in own["text"]) == ({"type": "ephemeral"}, False)
    assert "Oslo" in passages["text"]


def test_signed_thinking_holds_through_a_tool_loop_and_not_after(
    session, server, add_tool, say, fill
):
    @add_tool
    def look() -> str:
        """Looks."""
        return "fine"

    say("The depot is in Oslo.")
    fill()
    server.script(Script(reasoning="hm", calls=[("look", {})]), Script("Done."), model="small")
    session.ask("The depot?", model="anthropic/small", tools=True, effort="low")
    assert b'"signature"' in server.requests[-1].raw and "Oslo" in recalled(server.requests[-1])
    session.ask("Thanks", model="anthropic/small", tools=True, effort="low")
    assert (b'"signature"' in server.requests[-1].raw, server.rejections) == (False, [])


def test_the_views_show_what_was_recalled(session, say, fill):
    say("The warehouse is in Tromsø.")
    fill()
    session.ask("The warehouse?", model=SMALL)
    conversation = session._conversation
    log, history = conversation.log, conversation.sync_history()
    said = next(note for note in session.events[-1].notes if note.startswith("Recalled"))
    assert "from turns 1, 2" in said
    inspector = inspector_html(log, len(log.contents.headers))
    assert said in inspector and "Tromsø" in inspector
    chat = chat_html(log, history, 0, 99, set(), conversation.preview(SMALL).fit)
    assert said in chat and chat.index("Tromsø") < chat.index("recalled for the last reply")
    for prompt in ("Is the warehouse cold?", ""):
        text = preview_bundle(conversation.preview(SMALL, prompt))["text/plain"]
        assert "Recalled" in text and "User: The warehouse is in Tromsø." in text


@pytest.mark.parametrize("history", ["summary", "truncate"])
def test_a_pinned_turn_goes_whole_before_the_recent_ones(session, server, say, fill, history):
    settings(session).history = history
    fill(2)
    say("Always answer in French.", "Bien sûr.", pin=True)
    fill()
    session.ask("French, always?", model=SMALL)
    request = server.requests[-1]
    assert request.turns[:2] == [("user", "Always answer in French."), ("assistant", "Bien sûr.")]
    assert request.system.endswith("pinned: turn 3 by lab/big.]")
    assert "Bien sûr" not in recalled(request)
    assert "Pinned, and sent word for word: turn 3." in notes(session)


def test_a_pin_holds_after_compact_and_ends_with_forget(session, server, say, fill):
    say("Always answer in French.", pin=True)
    fill(5)
    session.compact()
    session.ask("one")
    assert server.requests[-1].turns[0][1] == "Always answer in French."
    session.forget(1)
    session.ask("two")
    assert b"French" not in server.requests[-1].raw


def test_pins_that_cannot_fit_are_named(session, server, say, fill):
    say("Rule one.", pin=True)
    say("Rule two.", FILLER * 15, pin=True)
    fill(4)
    session.ask("next", model=SMALL)
    assert "lab/small has no room to send pinned turn 2 word for word." in notes(session)
    assert (server.requests[-1].turns[0][1], server.requests[-1].status) == ("Rule one.", 200)


def test_an_aside_sees_the_conversation_and_leaves_no_trace(session, server):
    session.ask("one")
    session.ask("by the way", model="lab/b", aside=True)
    assert server.requests[-1].turns[0] == ("user", "one")
    session.ask("two")
    assert [text for _, text in server.requests[-1].turns] == ["one", "reply 1 from big", "two"]
    with pytest.raises(ChatError, match="Give one"):
        session.ask("both", aside=True, pin=True)


def test_a_purge_with_no_number_means_the_aside_just_asked(session):
    session.ask("keep this")
    session.ask("erase this", aside=True)
    assert session.forget(purge=True) == 2
    assert b"erase this" not in session.path.read_bytes()
    assert session.messages[0].text == "keep this"


def test_a_digest_is_replaced_when_its_writer_is_back(session, server, fill):
    fill()
    server.script(Script(status=401), Script(status=401), Script("THE SUMMARY"), model="big")
    systems = []
    for prompt in ("one", "two", "three", "four"):
        session.ask(prompt, model=SMALL)
        systems.append(server.requests[-1].system)
    assert systems[0] == systems[1] and "User: Go on." in systems[0]
    assert systems[2] == systems[3] and systems[2].endswith("THE SUMMARY")
    assert [request.model for request in server.requests[20:]].count("big") == 3


@pytest.mark.parametrize("script", [Script(status=401), Script(" "), Script(ending="refusal")])
def test_compact_fails_when_its_writer_does(session, server, fill, script):
    fill(5)
    server.script(script)
    with pytest.raises(ChatError, match="Nothing was summarised"):
        session.compact()
    assert session._conversation.log.contents.summaries == []


def test_history_that_fits_loads_no_ranking(server, tmp_path):
    code = (
        "import sys, notebook_chat\n"
        f"providers = {{'lab': {{'url': {server.url()!r}}}}}\n"
        f"session = notebook_chat.Session({str(tmp_path / 'a.jsonl')!r}, providers=providers)\n"
        "session.ask('one', model='lab/a'); session.ask('two', model='lab/b')\n"
        "assert 'notebook_chat.prompt.fit' in sys.modules\n"
        "assert 'notebook_chat.prompt.ranking' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


PIECES = [
    "alpha beta ",
    "数据库备份。",
    "\n",
    "\n\n",
    "1,2.5,3\n",
    "load_orders ",
    "x" * 90,
    "é😀",
    ". ",
]


def random_text(chance, most):
    return "".join(chance.choices(PIECES, k=chance.randint(1, most))) + "end"


@pytest.mark.fuzz
def test_passages_cover_any_text_and_an_index_can_go_back():
    for seed in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 100))):
        chance = random.Random(seed)
        text = random_text(chance, 400)
        passages = [text[start:end] for start, end in passages_of(text)]
        assert "".join(passages) == text and max(map(len, passages)) <= 602, seed
        grown = Index([*passages, "other beta words", "备份 load"])
        grown.keep_first(len(passages))
        terms = terms_in("beta 备份 load 2 other")
        assert grown.ranked(terms) == Index(passages).ranked(terms), seed


@pytest.mark.fuzz
def test_no_request_is_over_its_budget(session, server):
    chance = random.Random(0)
    for window in (2048, 3000, 6000):
        settings(session).models[f"lab/{window}"] = {"context": window}
    for number in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 60))):
        route = f"lab/{chance.choice((2048, 3000, 6000))}"
        server._next_script = lambda request: Script(random_text(chance, 50), chunk=5000)
        role = chance.choice([{}, {}, {}, {}, {"pin": True}, {"aside": True}])
        session.ask(random_text(chance, 20), model=route, **role)
        if number % 17 == 16:
            session.forget(chance.randint(1, number))
    log = session._conversation.log
    for header, request in zip(log.contents.headers, server.requests, strict=True):
        texts = [each["content"] for each in json.loads(request.raw)["messages"]]
        assert sum(estimate(text, header.facts) for text in texts) <= header.budget
        assert rebuild(log, header.request) == request.raw
    assert sum(bool(header.recalled) for header in log.contents.headers) > 10
