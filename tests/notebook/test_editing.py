"""History is the cells above, as they read now, whatever was done to them."""

import shutil
import subprocess
import threading

import pytest

from notebook_chat import ChatError, Reject
from notebook_chat.views.chat import chat_html
from tests.support.front_end import MARKDOWN, records_in
from tests.support.notices import notice, notices_in


@pytest.fixture
def aba(notebook):
    """q1, q2 and q3 are answered by a, b and a, and saved."""
    for name, model in (("q1", "lab/a"), ("q2", "lab/b"), ("q3", "lab/a")):
        notebook.chat(name, name.upper(), model=model)
    notebook.save()
    return notebook


def chat_of(notebook):
    session = notebook.session
    return chat_html(
        session._conversation.log, session._conversation.sync_history(), 0, 100, set(), None
    )


def test_a_cell_inserted_above_sees_only_what_is_above_it(aba, server, sent, shown):
    aba.insert(1, "new", "%%chat\nnew")
    shown(aba)
    aba.run("new")
    assert (sent(), notices_in(server.requests[-1])) == (["Q1", "new"], [])


def test_notices_follow_a_move(aba, server, sent, shown):
    aba.move("q2", 2)
    shown(aba)
    aba.chat("new", "new", model="lab/b")
    assert sent() == ["Q1", "Q3", "Q2", "new"]
    assert notices_in(server.requests[-1]) == [notice("lab/a", "lab/b")]


@pytest.mark.parametrize("source", [f"{MARKDOWN}%%chat\nQ2", "x = 1", "%%chat\n"])
def test_a_cell_that_is_no_longer_a_chat_cell_adds_nothing(aba, sent, shown, source):
    aba.cells["q2"] = source
    shown(aba)
    aba.chat("new", "new")
    assert sent() == ["Q1", "Q3", "new"]


def test_a_deletion_that_was_undone_changes_nothing(aba, sent):
    aba.deleted.append("q2")
    aba.save()
    aba.chat("new", "new")
    assert sent() == ["Q1", "Q2", "Q3", "new"]


@pytest.mark.parametrize("original_stays", [True, False])
def test_a_duplicate_is_sent_with_its_attachments(notebook, server, shown, original_stays):
    notebook.run("data", "total = 41")
    notebook.chat("q1", "See @total")
    notebook.insert(2, "twin", notebook.cells["q1"], notebook.outputs["q1"])
    if not original_stays:
        notebook.delete("q1")
    shown(notebook)
    notebook.chat("new", "new")
    first = server.requests[0].turns[0]
    pair = [first, ("assistant", "reply 1 from a")]
    assert server.requests[-1].turns == [*pair * (1 + original_stays), ("user", "new")]
    assert "41" in first[1]


@pytest.mark.parametrize("live", [True])
def test_pasted_cells_are_sent_and_get_numbers_of_their_own(aba, open_notebook, server, sent):
    other = open_notebook("elsewhere/other.ipynb")
    for name in ("p1", "p2"):
        other.chat(name, name.upper(), model="other/c")
        aba.insert(len(aba.cells), name, other.cells[name], other.outputs[name])
    aba.chat("new", "new")
    assert sent() == ["Q1", "Q2", "Q3", "P1", "P2", "new"]
    assert notices_in(server.requests[-1])[-1] == notice("other/c", "lab/a")
    assert [records_in(aba.outputs[name])[0]["turn"] for name in aba.cells] == [1, 2, 3, 4, 5, 6]
    assert "turn 5" in aba.outputs["p2"][0]["data"]["text/html"]


@pytest.mark.parametrize("folder", ["", "elsewhere/"])
def test_a_copy_keeps_its_own_turns(aba, mail, server, folder):
    copy = mail(aba, f"{folder}copy.ipynb")
    aba.chat("q2", "edited in the original")
    aba.run("q1", "%%chat -m lab/a --fresh\nQ1")
    aba.save()
    copy.chat("new", "new")
    assert [text[:14] for _, text in server.requests[-1].turns[1:4:2]] == [
        *("reply 1 from a", "reply 2 from b")
    ]
    assert b"edited" not in server.requests[-1].raw


def test_going_back_to_an_earlier_save_goes_back_to_its_turns(aba, sent, tmp_path):
    shutil.copy(aba.path, tmp_path / "earlier")
    aba.chat("q2", "edited")
    aba.chat("q4", "Q4")
    aba.save()
    shutil.copy(tmp_path / "earlier", aba.path)
    aba.load().chat("new", "new")
    assert sent() == ["Q1", "Q2", "Q3", "new"]


def test_an_edit_that_was_not_run_is_sent_as_it_reads(notebook, server, shown):
    notebook.run("data", "a, b, db_password = 41, 42, 'Zq7vKx92pp'")
    notebook.chat("q1", "Ada Lovelace has @a and @b")
    notebook.cells["q1"] = "%%chat\nShe has @b, @a.imag and Zq7vKx92pp"
    shown(notebook)
    notebook.chat("new", "new")
    prompt, reply, _ = (text for _, text in server.requests[-1].turns)
    assert prompt.startswith("She has @b, @a.imag and [masked: db_password]")
    assert ("42" in prompt, "41" in prompt, reply) == (True, False, "reply 1 from a")
    assert "edited since it was answered" in chat_of(notebook)
    notebook.run("show", "%chat request")
    assert "She has" in notebook.text("show")

    notebook.save()
    assert "Lovelace" not in notebook.path.read_text()
    notebook.cells["q1"] = "%%chat\nAda Lovelace has @a and @b"
    shown(notebook)
    notebook.run("new")
    assert server.requests[-1].turns[0] == server.requests[0].turns[0]


def test_a_summary_from_before_an_edit_is_not_sent(aba, server, shown):
    aba.run("k", "%chat compact")
    aba.cells["q1"] = "%%chat\nedited"
    shown(aba)
    aba.chat("new", "new")
    assert (server.requests[-1].system, server.requests[-1].turns[0][1]) == ("", "edited")


def test_hooks_see_edited_and_pasted_prompts_before_they_are_sent(aba, mail, server, sent, shown):
    def review(step):
        if any("patient" in message.text for message in step.messages):
            raise Reject("no patients")
        return [
            message.with_text(message.text.replace("Q2", "the client")) for message in step.messages
        ]

    copy = mail(aba)
    copy.run("hook", "pass")
    copy.session.before_step(review)
    copy.cells["q3"] = "%%chat\nthe patient"
    shown(copy)
    with pytest.raises(ChatError, match="no patients\nThat is in turn 3"):
        copy.chat("new", "new")
    copy.cells["q3"] = "%%chat\nabout Q2"
    shown(copy)
    copy.run("new")
    assert (sent(), len(server.requests)) == (["Q1", "the client", "about the client", "new"], 4)


def test_a_cell_with_its_output_cleared_keeps_the_answer_to_its_text(aba, sent, shown):
    aba.outputs.clear()
    aba.cells["q3"] = "%%chat\nnever asked"
    shown(aba)
    aba.chat("new", "new")
    assert sent() == ["Q1", "Q2", "new"]
    assert chat_of(aba).count("its cell shows no reply") == 2


def test_lines_hold_as_they_read(aba, server, sent, shown):
    aba.insert(0, "s", "%chat system Be brief.")
    aba.insert(3, "f", "%chat forget")
    aba.insert(0, "text", 'notes = """\n%chat system Not this.\n%chat new\n"""')
    shown(aba)
    aba.chat("new", "new")
    assert (sent(), server.requests[-1].system) == (["Q1", "Q3", "new"], "Be brief.")
    aba.cells |= {"s": '%chat system "Be terse."', "f": "%chat forget 1  # not this one"}
    shown(aba)
    aba.run("new")
    assert (sent(), server.requests[-1].system) == (["Q2", "Q3", "new"], "Be terse.")


def test_a_notebook_moved_while_open_goes_on(aba, tmp_path, sent):
    aba.chat("q4", "Q4")
    (tmp_path / "sub").mkdir()
    aba.path = aba.path.rename(tmp_path / "sub" / aba.path.name)
    aba.chat("new", "new")
    assert sent() == ["Q1", "Q2", "Q3", "Q4", "new"]


def test_a_wiped_log_folder_costs_nothing(aba, server, tmp_path):
    aba.close()
    shutil.rmtree(tmp_path / ".notebook_chat")
    aba.restart()
    assert (len(aba.run_all()), len(server.requests), aba.told) == (3, 3, [])


def test_what_another_thread_asks_stays_where_it_was_asked(aba, sent, shown):
    thread = threading.Thread(target=aba.session.ask, args=["from a thread"])
    thread.start()
    thread.join()
    aba.move("q1", 2)
    aba.cells["new"] = "%%chat\nnew"
    shown(aba)
    aba.run("new")
    assert sent() == ["Q2", "Q3", "from a thread", "Q1", "new"]


def test_a_script_that_opens_the_log_gets_the_order_of_the_page(aba, open_session, shown):
    aba.move("q3", 0)
    aba.delete("q2")
    shown(aba)
    aba.chat("new", "new")
    prompts = [m.text for m in open_session(aba.session.path).messages if m.source == "prompt"]
    assert prompts == ["Q3", "Q1", "new"]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")
def test_a_committed_log_goes_on_after_git_has_rewritten_it(notebook, tmp_path, sent):
    def git(*arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", *who, *arguments], cwd=tmp_path, check=True, capture_output=True)

    notebook.run("o", "%chat open chat.jsonl")
    notebook.chat("q1", "Q1")
    for command in (["init"], ["add", "chat.jsonl"], ["commit", "-m", "first"]):
        git(*command)
    notebook.chat("q2", "Q2")
    git("stash")
    git("stash", "pop")
    notebook.chat("q3", "Q3")
    notebook.chat("q4", "Q4")
    assert (sent(), notebook.told) == (["Q1", "Q2", "Q3", "Q4"], [])
    assert [path.name for path in tmp_path.glob("*.jsonl")] == ["chat.jsonl"]
    notebook.outputs.clear()
    notebook.save()
    notebook.restart()
    assert len(notebook.run_all()) == 4 and sent() == ["Q1", "Q2", "Q3", "Q4"]


@pytest.mark.parametrize(
    ("asked", "edited"),
    [
        ("Why does Zq7vKx92pp fial?", "Why does Zq7vKx92pp fail?"),
        ("Wy does Zq7vKx92pp fail?", "Why does Zq7vKx92pp fail?"),
        ("Zq7vKx92pp", "Zq7vKx92pp is refused"),
        ("Zq7vKx92pp", "Explain, please, something else."),
        ("I log in with (Zq7vKx92pp).", "Tell me why.\nI log in with (Zq7vKx92pp), and it fails."),
    ],
)
def test_a_secret_stays_masked_in_a_kernel_that_does_not_know_it(
    notebook, mail, server, shown, asked, edited
):
    notebook.variables["db_password"] = "Zq7vKx92pp"
    notebook.chat("c1", asked)
    copy = mail(notebook)
    assert copy.run_all() == ["reply 1 from a"]
    copy.cells["c1"] = f"%%chat\n{edited}"
    shown(copy)
    copy.chat("c2", "two")
    copy.run("c1")
    masked = edited.replace("Zq7vKx92pp", "[masked: db_password]")
    assert [request.turns[0][1] for request in server.requests[1:]] == [masked] * 2
