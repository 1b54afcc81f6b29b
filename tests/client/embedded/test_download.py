import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import psutil
import pytest

from notebook_chat.client import embedded
from notebook_chat.client.embedded import files
from notebook_chat.errors import ChatError
from tests.client.embedded.support import (
    no_tick,
    post,
    running,
    tiny_checkpoint,
    tiny_vision_checkpoint,
    tiny_weights,
    user,
    wait_until,
)

QWEN, QWEN_FILE = "qwen3.5-2b", "Qwen3.5-2B-Q4_K_M.gguf"
VISION = "smolvlm-256m"
LARGE = b"GGUF" + bytes(25_000_000)  # the hub's client reports every 10 MB


def kept(cache):
    return sorted(path.name for path in cache.iterdir() if path.suffix != ".lock")


def test_first_use_downloads_the_pinned_revision_and_later_uses_need_no_hub(hub, cache, children):
    hub.files[QWEN_FILE] = LARGE
    ticks = []
    path = embedded.gguf_path(QWEN, lambda *tick: ticks.append((*tick, threading.get_ident())))

    assert path.read_bytes() == LARGE
    assert kept(cache) == [path.name]
    assert hub.downloads == [
        f"/unsloth/Qwen3.5-2B-GGUF/resolve/f6d5376be1edb4d416d56da11e5397a961aca8ae/{QWEN_FILE}"
    ]
    shares = [share for label, share, _ in ticks if label == "Downloading qwen3.5-2b (25 MB)"]
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert len(set(shares)) > 2
    assert {thread for *_, thread in ticks} == {threading.get_ident()}
    assert not children()

    hub.status = 500
    assert embedded.gguf_path(QWEN, pytest.fail) == path


def test_a_checkpoint_is_converted_and_only_the_result_is_kept(hub, cache, tmp_path):
    hub.files = tiny_checkpoint()
    labels = set()
    path = embedded.gguf_path("smollm2-135m", lambda label, _: labels.add(label))

    assert "Converting smollm2-135m" in labels
    assert kept(cache) == [path.name]
    assert not list(tmp_path.rglob("*.safetensors"))
    tensors = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type)
        for tensor in gguf.GGUFReader(path).tensors
    }
    paired_halves = [row for n in range(16) for row in (n, n + 16)]
    for part, rows in {"q": paired_halves, "k": paired_halves, "v": range(32)}.items():
        source = tiny_weights()[f"model.layers.0.self_attn.{part}_proj.weight"]
        np.testing.assert_allclose(tensors[f"blk.0.attn_{part}.weight"], source[rows], atol=0.02)


def test_a_vision_model_has_a_projector_and_gets_a_lost_one_back(hub, cache):
    hub.files = tiny_vision_checkpoint()
    path = embedded.gguf_path(VISION, no_tick)
    projector = path.with_suffix(".mmproj.gguf")
    assert kept(cache) == [path.name, projector.name]
    assert [tensor.name for tensor in gguf.GGUFReader(projector).tensors] == ["mm.model.fc.weight"]
    assert len(gguf.GGUFReader(path).tensors) == len(tiny_weights())

    projector.unlink()
    embedded.gguf_path(VISION, no_tick)
    assert kept(cache) == [path.name, projector.name]


@pytest.mark.parametrize("fault", ["not converted", "not moved"])
def test_a_model_is_not_kept_without_its_projector(hub, cache, fault):
    path = files.location(VISION)
    if fault == "not converted":
        hub.files = tiny_vision_checkpoint("model.connector.unknown.weight")
    else:
        hub.files = tiny_vision_checkpoint()
        path.with_suffix(".mmproj.gguf").mkdir(parents=True)
    with pytest.raises(ChatError, match="Could not download"):
        embedded.gguf_path(VISION, no_tick)
    assert not path.exists()


def test_the_default_model_is_served_with_thinking_off(hub, tiny):
    hub.files[QWEN_FILE] = Path(tiny).read_bytes()
    for model, ending in {embedded.DEFAULT_MODEL: "<think></think>", tiny: "<think>"}.items():
        assert post(model, "/apply-template", messages=[user("hi")])["prompt"].endswith(ending)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refused", "answered 403 Forbidden"),
        ("no network", "The first use needs the network"),
        ("offline", "HF_HUB_OFFLINE is set"),
        ("full disk", "the disk is full.*MB needed.*\n.*NOTEBOOK_CHAT_MODELS"),
    ],
)
def test_a_failure_names_its_cause_and_the_other_models(
    hub, cache, closed_port, monkeypatch, fault, cause
):
    hub.files[QWEN_FILE] = b"GGUF"
    if fault == "refused":
        hub.status = 403
    elif fault == "no network":
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port}")
    elif fault == "offline":
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    else:
        hub.claimed_size = 10**18

    with pytest.raises(ChatError, match=cause) as failure:
        embedded.serve(QWEN, no_tick)

    *_, advice = lines = str(failure.value).splitlines()
    assert len(lines) <= 3
    assert "local/smollm2-360m" in advice
    assert QWEN not in advice
    assert kept(cache) == []


def test_a_cache_that_cannot_be_made_says_how_to_move_it(hub, cache):
    cache.write_text("a file in the way")
    with pytest.raises(ChatError, match="Set NOTEBOOK_CHAT_MODELS"):
        embedded.gguf_path(QWEN, no_tick)


def test_an_interrupt_leaves_nothing_and_the_next_try_works(hub, cache, children):
    hub.files[QWEN_FILE] = LARGE
    hub.flowing.clear()

    def interrupt(label, share):
        if share:
            assert kept(cache)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embedded.gguf_path(QWEN, interrupt)
    assert kept(cache) == []
    assert not children()

    hub.flowing.set()
    assert embedded.gguf_path(QWEN, no_tick).read_bytes() == LARGE


def test_a_killed_kernel_leaves_nothing(hub, cache, kernel):
    hub.files[QWEN_FILE] = LARGE
    hub.flowing.clear()
    code = "embedded.gguf_path(sys.argv[1], lambda _, share: share and input('begun\\n'))"
    with kernel(code, QWEN) as process:
        assert process.stdout.readline() == "begun\n"
        assert kept(cache)
        helpers = psutil.Process(process.pid).children(recursive=True)
        process.kill()

    wait_until(lambda: not any(map(running, helpers)))
    assert kept(cache) == []


def test_what_a_power_cut_left_is_cleared(hub, cache):
    hub.files[QWEN_FILE] = b"GGUF"
    (cache / "qwen3.5-2b-f6d5376b.0123abcd.partial").mkdir(parents=True)
    assert [embedded.gguf_path(QWEN, no_tick).name] == kept(cache)


def test_a_second_kernel_waits_for_the_first_ones_download(hub, cache, kernel):
    hub.files[QWEN_FILE] = LARGE
    hub.flowing.clear()
    with ThreadPoolExecutor() as threads:
        first = threads.submit(embedded.gguf_path, QWEN, no_tick)
        wait_until(lambda: hub.downloads)
        with kernel("print(embedded.gguf_path(sys.argv[1], print))", QWEN) as second:
            waiting = second.stdout.readline()
            hub.flowing.set()
            output = second.communicate()[0]

    assert waiting.startswith("Waiting for another download")
    assert output.splitlines()[-1] == str(first.result())
    assert len(hub.downloads) == 1
    assert kept(cache) == [first.result().name]
