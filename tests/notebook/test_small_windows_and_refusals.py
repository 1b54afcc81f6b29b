"""Where recall, refusals, hooks, consent and long files meet."""

import pytest

from notebook_chat import ChatError
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.prompt.build import rebuild
from notebook_chat.prompt.tokens import estimate
from tests.client import test_recovery
from tests.client.test_recovery import FILLER, lessons, limit_of, talk
from tests.support.server import Script
from tests.support.watching import watch

WINDOWS = {"lab/small": {"context": 4096}}
LONG = "\n".join(f"Paragraph {n} says nothing of note at all." for n in range(7000))
refuse = test_recovery.refuse


@pytest.fixture
def live():
    return True


def whole(request):
    return request.system + "".join(text for _, text in request.turns)


def test_openai_s_own_words_for_a_request_over_the_rate_limit(session, server, refuse):
    talk(session, 40)
    words = (
        "Request too large for gpt-4o in organization org-abc on tokens per min (TPM): Limit 4000, "
        "Requested 9000. The input or output tokens must be reduced in order to run successfully."
    )
    refuse(lambda r: r.model == "a" and r.tokens > 4000, words, 429)
    assert session.ask("next", model="lab/a").route == "lab/a"


def test_a_bare_413_is_not_kept_for_good(open_session, server, refuse):
    session = open_session(model="lab/a", models={"lab/a": {"context": 200_000}})
    talk(session, 40)
    server.script(Script(status=413, error="Request Entity Too Large"), model="a")
    session.ask("next", model="lab/a")
    assert [e.facts for e in session.events if hasattr(e, "guessed") and not e.guessed] == []


@pytest.mark.parametrize(
    "words", ["Error code: 422 - max_tokens is too large", "max_tokens is too large (code 1210)"]
)
def test_a_status_or_code_is_no_output_limit(session, server, refuse, words):
    refuse(lambda r: limit_of(r) > 8192, words, 422)
    session.ask("one", model="anthropic/m")
    assert limit_of(server.requests[-1]) >= 2048, lessons(session)


def test_a_limit_that_only_failed_is_not_kept(session, server, monkeypatch):
    usual = server._next_script

    def answer(r):
        words = f"prompt (30) + max_tokens ({limit_of(r)}) is more than this model holds (8192)"
        return Script(status=400, error=words) if limit_of(r) + 30 > 8192 else usual(r)

    monkeypatch.setattr(server, "_next_script", answer)
    session.ask("one", model="anthropic/m")
    assert limit_of(server.requests[-1]) == 4096
    assert not any("max_output" in each for each in lessons(session)), lessons(session)


def test_an_overflow_that_names_max_tokens_teaches_no_output_limit(session, server, monkeypatch):
    usual = server._next_script

    def answer(r):
        words = f"input of {r.tokens} + max_tokens {limit_of(r)} is more than this model holds"
        return Script(status=400, error=words) if r.tokens + limit_of(r) > 16384 else usual(r)

    monkeypatch.setattr(server, "_next_script", answer)
    session.ask(FILLER * 2, model="anthropic/m")
    assert not any("max_output" in each for each in lessons(session)), lessons(session)


def test_a_plain_route_says_so_on_later_turns(session, server):
    server.script(Script(status=400, error="upstream hiccup"))
    for prompt in ("one", "two", "three"):
        session.ask(prompt, model="anthropic/m")
    last = server.requests[-1]
    assert b"cache_control" not in last.raw and "no optional fields" in session.events[-1].notes[0]


@pytest.mark.parametrize(
    "source", ['%%chat "--aside"\nPRIVATE', "%%time\n%%chat --aside\nPRIVATE",
               "%%capture\n%%chat --aside\nPRIVATE", "%%chat --aside -m lab/a -m lab/b\nPRIVATE",
               "get_ipython().run_cell_magic('chat', '--aside', 'PRIVATE')"]
)  # fmt: skip
def test_other_ways_to_write_an_aside(notebook, server, source):
    notebook.run("a", source)
    notebook.chat("c2", "two")
    assert "PRIVATE" not in whole(server.requests[-1])
    notebook.save()
    notebook.restart()
    notebook.chat("c3", "three")
    assert "PRIVATE" not in whole(server.requests[-1])


def test_recall_stays_through_a_tool_loop(open_session, server, add_tool):
    session = open_session(model="lab/big", models={"anthropic/small": {"context": 8192}})

    @add_tool
    def look() -> str:
        """Looks."""
        return "fine " * 200

    for n in range(60):
        server.script(Script(f"The depot number {n} is in Oslo. {FILLER}", chunk=5000))
        session.ask("Go on.")
    call = Script(reasoning="hm", calls=[("look", {})])
    server.script(call, Script("Done."), model="small")
    session.ask("The depot?", model="anthropic/small", tools=True, effort="low")
    one, two = server.requests[-2:]
    assert (one.turns[-1] == two.turns[-3], b'"signature"' in two.raw) == (True, True)


def test_a_remote_summary_writer_gets_text_as_hooks_leave_it_for_that_route(open_session, server):
    session = open_session(model="lab/small", models=WINDOWS, summary_model="far/w")
    session._conversation.workspace.settings.providers["far"] = {
        "url": server.url(),
        "remote": True,
    }

    def hide(step):
        if step.route.startswith("far/"):
            return [m.with_text(m.text.replace("Okoro", "X")) for m in step.messages]
        return None

    session.hooks.append(hide)
    session.ask("The patient is Mr Okoro.")
    for n in range(14):
        session.ask(f"{n} {FILLER}")
    far = [r for r in server.requests if r.model == "w"]
    assert far and not any(b"Okoro" in r.raw for r in far)


def test_a_hook_that_drops_attachments_drops_those_of_the_system_prompt(notebook, server, tmp_path):
    (tmp_path / "staff.csv").write_text("Okoro,91000")
    notebook.session.hooks.append(lambda s: [m for m in s.messages if m.source != "attachment"])
    notebook.chat("c0", "See @staff.csv")
    assert b"Okoro" not in server.requests[-1].raw
    notebook.run("s", "%%chat --system\nUse @staff.csv")
    notebook.chat("c1", "one")
    assert b"Okoro" not in server.requests[-1].raw


def test_consent_names_a_file_in_the_system_prompt(open_notebook, server, tmp_path):
    providers = {"lab": {"url": server.url()}, "far": {"url": server.url(), "remote": True}}
    notebook = open_notebook(providers=providers)
    (tmp_path / "staff.csv").write_text("Okoro,91000")
    notebook.run("s", "%%chat --system\nUse @staff.csv")
    notebook.run("c1", "%%chat --aside\nwho earns most?")
    watcher = watch(notebook.session, answers=[False])
    with pytest.raises(ChatError):
        notebook.session.ask("hello there", model="far/x")
    assert "staff.csv" in str(watcher.questions)


def test_a_chinese_file_over_100_kb_takes_at_most_32000_tokens(notebook, server, tmp_path):
    (tmp_path / "f.txt").write_text("这一段只是用来占位置的内容，没有别的意思。\n" * 4400)
    notebook.chat("c1", "总结 @f.txt")
    assert estimate(whole(server.requests[-1]), ModelFacts()) < 33_000


def test_chinese_after_an_english_opening_is_ranked(open_notebook, server, tmp_path):
    body = ["这一段只是用来占位置的内容，没有别的意思。\n"] * 2000
    body[1500] = "生产数据库部署在杭州机房，每天凌晨三点备份。\n"
    (tmp_path / "f.txt").write_text("Abstract. " + FILLER * 2 + "\n" + "".join(body))
    open_notebook(models=WINDOWS, model="lab/small").chat("c1", "数据库几点备份？ @f.txt")
    assert "凌晨三点" in whole(server.requests[-1])


def test_a_match_goes_on_a_2k_window(open_notebook, server, tmp_path):
    lines = LONG.splitlines()[:2000]
    lines[1500] = "The boiler was last serviced by Hanna Quist."
    (tmp_path / "f.txt").write_text("\n".join(lines))
    front = open_notebook(models={"lab/small": {"context": 2048}}, model="lab/small")
    front.chat("c1", "Who serviced the boiler? @f.txt")
    assert "Hanna" in whole(server.requests[-1])


def test_a_recalled_interrupted_reply_is_marked(open_session, server):
    session = open_session(model="lab/big", models=WINDOWS)
    server.script(Script("The safe dose of zorbital is 5", ending="length"))
    with pytest.warns(UserWarning):
        session.ask("Dose of zorbital?")
    for n in range(20):
        session.ask(f"{n} {FILLER}")
    session.ask("zorbital again?", model="lab/small")
    text = server.requests[-1].turns[-1][1]
    assert "zorbital is 5" in text and "cut off" in text


def test_a_log_with_nul_bytes_late_in_it_is_attached(notebook, tmp_path):
    (tmp_path / "f.txt").write_bytes(LONG.encode() + b"\0" * 600 + b"restarted\n")
    assert notebook.chat("c1", "Read @f.txt").text == "reply 1 from a"


def test_a_summary_request_of_a_purged_turn_is_rebuilt_or_says_purged(open_session):
    models = {"lab/small": {"context": 2048}}
    session = open_session(model="lab/big", models=models, summary_model="lab/small")
    for n in range(12):
        session.ask(f"{n} {FILLER}")
    session.ask("private", model="lab/small")
    session.forget(13, purge=True)
    log = session._conversation.log
    for header in log.contents.headers:
        assert not header.hash or rebuild(log, header.request)
