"""The magics in a real kernel, against a server on loopback."""

import json
import re
from itertools import count

from tests.support.notices import notice
from tests.support.server import Model, Script

_ids = count()


def run(kernel, code, **options):
    result = kernel.run(code, f"cell-{next(_ids)}", **options)
    assert result.status == "ok", result.error
    return result


def shown(result):
    return result.stream + "".join(result.data("text/plain"))


def test_loading_prints_writes_and_changes_nothing(start_kernel, server, tmp_path):
    kernel = start_kernel(setup=False)
    assert kernel.run("%load_ext notebook_chat", "load").outputs == []
    text = '\ntext = """\n%chat what?\n>>> x\n"""\ntext'
    assert kernel.run(text, "plain").status == "ok"
    assert "%chat what?\n" in kernel.value("text")
    assert kernel.run("\n\nx = 1\nx", "blank").data("text/plain") == ["1"]
    assert (list(tmp_path.iterdir()), server.lookups) == ([], [])
    assert kernel.value("'httpx' in __import__('sys').modules") is False


def test_the_body_reaches_the_model_as_typed(chat, server):
    run(chat, "v = k = d = x = 'from the kernel'")
    bodies = [
        "{v: k for k, v in d.items()} and a lone }",
        "from $5 to $x",
        ">>> 1 + 1\n2\n... and then?",
        "In [1]: what is this?",
        "    indented\nless so\n   \n!ls\n%time x",
        "这是什么?",
        "line\u2028separator \\n \"quotes' \U0001f600",
    ]
    for body in bodies:
        run(chat, f"%%chat\n{body}")
        assert server.requests[-1].turns[-1] == ("user", body)
    run(chat, "\n# a comment\n  %%chat\u3000--temperature 0.5\r\nwindows\r\nlines\r\n")
    assert server.requests[-1].turns[-1] == ("user", "windows\nlines")
    assert [r.body.get("temperature") for r in server.requests[-2:]] == [None, 0.5]
    assert not any(b"from the kernel" in request.raw for request in server.requests)


def test_each_failure_is_a_few_lines_and_the_conversation_goes_on(chat, server, closed_port):
    run(chat, f"%chat connect down http://127.0.0.1:{closed_port}/v1")
    run(chat, "%%chat\none")
    server.script(Script(status=403, error="no good"))
    failures = {
        "%%chat\nhttp error": "no good",
        "%%chat -m openai/gpt-5\nhi": "OPENAI_API_KEY",
        "%%chat -m nowhere/x\nhi": "no provider 'nowhere'",
        "%%chat -m down/x\nhi": f"127.0.0.1:{closed_port}",
        "%%chat --tool\nhi": "Did you mean --tools?",
        "%%chat -m\nhi": "-m needs a value",
        "%%chat --max-output lots\nhi": "whole number",
        "%%chat --to 1x\nhi": "name of a variable",
        "%%chat hello there\nhi": "lines below",
        "%%chat": "prompt is empty",
        "%chat what is this?": "write %%chat",
        "%chat modle lab/b": "Did you mean model?",
        "%chat model nowhere/x": "no provider",
        "%chat model lab/a --effort huge": "not an effort level",
        "%chat connect lab": "%chat connect NAME URL",
        "%chat connect x not-a-url": "http",
        "%chat forget 99": "no turn 99",
        "%chat request x": "its number",
        "%chat request 99": "no request 99",
        "%chat open nothing": "%chat sessions",
        f"%chat open {'x' * 300}.jsonl": "too long",
        "%chat export chat.pdf": ".html",
    }
    for code, advice in failures.items():
        result = chat.run(code, f"cell-{next(_ids)}")
        assert (result.status, advice in result.error) == ("error", True), (code, result.error)
        assert result.error.startswith("ChatError: ")
        assert len(result.error.splitlines()) <= 4
    run(chat, "%%chat\ntwo")
    assert [text for _, text in server.requests[-1].turns] == ["one", "reply 1 from a", "two"]


def test_with_nothing_selected_a_cell_shows_the_dropdown_and_fails(start_kernel, server):
    kernel = start_kernel({"GROQ_API_KEY": "unused"}, setup=False)
    run(kernel, "%load_ext notebook_chat\n%config ChatMagics.offline = True")
    result = kernel.run("%%chat\nhi", "c1")
    assert re.search(r"Providers found: .*groq.*\n.*%chat model", result.error)
    assert (bool(kernel.widgets("DropdownModel")), server.requests) == (True, [])


def test_the_line_magics(chat, server, tmp_path):
    server.models |= {"a": Model(context=9000), "b": Model(context=5000)}
    assert "lab/b" in shown(run(chat, "%chat models lab"))
    run(chat, "%chat system Answer {briefly}, for $5. OK?")
    assert shown(run(chat, "%chat system")) == "Answer {briefly}, for $5. OK?\n"
    assert "reply 1 from a" in shown(run(chat, "%%chat\none"))

    switched = shown(run(chat, "%chat model lab/b --effort low  # cheaper"))
    assert switched.startswith("Model: lab/b, effort low\nHistory is kept: 1 turn")
    assert "It fits" in switched
    assert shown(run(chat, "%chat model")).startswith("Model: lab/b, effort low")
    assert notice("lab/a", "lab/b") in shown(run(chat, "%chat preview"))
    assert len(server.requests) == 1

    assert notice("lab/a", "lab/b") in shown(run(chat, "%%chat\ntwo"))
    assert server.requests[1].body["reasoning_effort"] == "low"
    assert json.loads(run(chat, "%chat request 2").data("text/plain")[0]) == server.requests[1].body
    assert "lab/b" in shown(run(chat, "%chat usage"))
    assert "model changed" in shown(run(chat, "%chat trajectory", stdin=False))
    run(chat, '%chat export "my chat.json"')
    assert "reply 2 from b" in (tmp_path / "my chat.json").read_text()

    assert shown(run(chat, "%chat compact")) == "2 turns summarised by lab/b.\n"
    purged = shown(run(chat, "%chat forget 1 --purge"))
    assert "Turn 1 is out" in purged and "my chat.json still has turn 1" in purged
    first = chat.value("notebook_chat.session().path.stem")
    run(chat, '%chat system ""\n%chat new')
    run(chat, "%%chat\nalone")
    assert (server.requests[-1].system, server.requests[-1].turns) == ("", [("user", "alone")])
    assert first in shown(run(chat, "%chat sessions"))
    run(chat, f"%chat open {first}")
    run(chat, "%%chat\nthree")
    assert [text for _, text in server.requests[-1].turns] == ["two", "reply 2 from b", "three"]
    deleted = shown(run(chat, f"%chat delete {first}"))
    assert f"Deleted {first}.\n" in deleted and "my chat.json has some of that" in deleted
    assert "--max-output N" in shown(run(chat, "%chat help"))


def test_settings_work_from_the_profile_and_at_any_time(start_kernel, server, tmp_path):
    profile = tmp_path / "ipython" / "profile_default"
    profile.mkdir(parents=True)
    (profile / "ipython_config.py").write_text(
        'c.InteractiveShellApp.extensions = ["notebook_chat"]\n'
        f'c.ChatMagics.providers = {{"lab": {{"url": "{server.url()}"}}}}\n'
        'c.ChatMagics.model = "lab/a"\n'
    )
    kernel = start_kernel({"IPYTHONDIR": tmp_path / "ipython"}, setup=False)
    run(kernel, "%chat model")
    run(kernel, '%config ChatMagics.model = "lab/b"')
    run(kernel, f"%chat connect second {server.url()}")
    run(kernel, "%%chat\none")
    run(kernel, '%config ChatMagics.models = {"second/c": {"max_output": 1000}}')
    run(kernel, "%%chat -m second/c\ntwo")
    limits = [(request.model, request.body.get("max_tokens")) for request in server.requests]
    assert limits == [("b", None), ("c", 1000)]
    assert "ChatMagics.keep_recent" in run(kernel, "%config ChatMagics").stream


def test_python_and_the_magics_share_one_conversation(chat, server):
    run(chat, "s = notebook_chat.session()\ns.before_step(lambda step: [*step.messages, 'hooked'])")
    run(chat, "%%chat\none")
    run(chat, "s.select('lab/b')\nreply = s.ask('two @s')")
    assert chat.value("[reply.text, len(s.messages)]") == ["reply 2 from b", 7]
    assert server.requests[1].turns[-1][1] == f"two @s\n\nhooked\n\n{notice('lab/a', 'lab/b')}"


def test_reloading_keeps_the_conversation_and_unloading_removes_the_magics(chat, server):
    run(chat, "%%chat\none")
    assert run(chat, "%reload_ext notebook_chat").outputs == []
    run(chat, "%%chat\ntwo")
    assert len(server.requests[1].turns) == 3
    run(chat, "%unload_ext notebook_chat")
    assert chat.run("%%chat\nthree").status == "error"
    assert len(server.requests) == 2


def test_another_extension_with_the_same_magic_is_pointed_out(chat):
    theirs = "get_ipython().register_magic_function(lambda line, cell: None, 'cell', 'chat')"
    assert "has taken over %%chat" in run(chat, theirs).stream
    assert "Another extension had registered" in run(chat, "%reload_ext notebook_chat").stream
    assert "reply 1" in shown(run(chat, "%%chat\none"))


def test_tab_completion(chat, server):
    cases = {
        "%%chat -m lab/q": ["lab/qwen3:8b"],
        "%%chat -m lab/t": [],
        "%%chat --model local,lab/q": ["lab/qwen3:8b"],
        "%%chat what is @sal": ["@salaries"],
        "%chat mo": ["model", "models"],
        "%chat model lab/": ["lab/", "lab/qwen3:8b"],
        "%chat model lab/qwen3:": ["lab/qwen3:8b"],
        "%chat model lab/a --effort m": ["max", "medium", "minimal"],
        "%chat connect x http://h --protocol open": ["openai-chat", "openai-responses"],
        "%chat forget --": ["--purge"],
        "%%chat --t": ["--temperature", "--to", "--tools"],
        "%%chat -m local/smollm2-3": ["local/smollm2-360m"],
        "%%chat\n看看@sal": ["@salaries"],
    }
    server.models["qwen3:8b"] = Model()
    run(chat, "salaries = 1")
    for typed, offered in cases.items():
        reply = chat.complete(typed)
        fragment = typed[reply["cursor_start"] :]
        assert sorted(reply["matches"]) == offered
        assert all(match.startswith(fragment) for match in offered)
    assert "salaries" in chat.complete("sala")["matches"]
