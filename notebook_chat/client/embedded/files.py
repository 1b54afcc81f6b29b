"""Finds a model's GGUF file: the user's own, or one in the cache, fetched on first use."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from notebook_chat.client.embedded.child import TICK_SECONDS, Child, ChildFailed
from notebook_chat.client.embedded.models import MODELS, alternatives, files_of
from notebook_chat.client.embedded.protocol import DownloadJob
from notebook_chat.client.request import Tick
from notebook_chat.errors import ChatError

CACHE_VARIABLE = "NOTEBOOK_CHAT_MODELS"
_HUB_VARIABLES = r"HF_\w+|HUGGING_?FACE_\w+|\w+_PROXY|SSL_CERT_\w+|XDG_CACHE_HOME"


def location(model: str) -> Path:
    """Where the model's file is, or will be."""
    if model not in MODELS:
        return _absolute(model)
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.environ.get(CACHE_VARIABLE) or f"{caches}/notebook_chat/models"
    return _absolute(f"{folder}/{model}-{MODELS[model].revision[:8]}.gguf")


def obtain(model: str, tick: Tick) -> Path:
    path = location(model)
    needed = files_of(model, path)
    if model in MODELS and not all(map(os.path.exists, needed)):
        with _download_lock(model, path, tick):
            if not all(map(os.path.exists, needed)):
                _download(model, path, tick)
    for file in needed:
        _require_gguf(model, file)
    return path


def advice_for_bad_file(model: str) -> str:
    if model in MODELS:
        return "If the file is damaged, delete it and it will be downloaded again."
    return "local/PATH.gguf takes a whole chat model in llama.cpp's GGUF format."


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _require_gguf(model: str, path: Path) -> None:
    # Opening a named pipe would block, so anything but a plain file is turned away first.
    if not os.path.isfile(path):
        raise ChatError(
            f"There is no file {path}.\n"
            "A relative path starts at the working folder; an absolute one is local//PATH.gguf."
        )
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ChatError(f"Cannot read {path}: {error.strerror}.") from None
    if magic != b"GGUF":
        raise ChatError(f"{path} is not a GGUF file.\n{advice_for_bad_file(model)}")


@contextmanager
def _download_lock(model: str, path: Path, tick: Tick) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_suffix(".lock"))
    try:
        while not lock.is_locked:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                lock.acquire(blocking=False)
                continue
            except Timeout:
                pass
            except OSError as error:
                raise ChatError(
                    f"Cannot keep local/{model} in {path.parent}: {error.strerror}.\n"
                    f"Set {CACHE_VARIABLE} to a folder that you can write to."
                ) from None
            tick(f"Waiting for another download of {model}", None)
            time.sleep(TICK_SECONDS)
        yield
    finally:
        lock.release()


def _download(model: str, path: Path, tick: Tick) -> None:
    # Only a power cut or the like leaves one of these behind.
    for abandoned in path.parent.glob(f"{path.stem}.*.partial"):
        shutil.rmtree(abandoned, ignore_errors=True)
    scratch = path.with_suffix(f".{os.urandom(4).hex()}.partial")
    job = DownloadJob(model, str(path), str(scratch))
    try:
        with closing(Child("download", job, _HUB_VARIABLES)) as child:
            child.follow(f"Downloading {model}", tick)
    except ChildFailed as failure:
        raise ChatError(
            f"Could not download local/{model}: {failure}\n{alternatives(model)}"
        ) from None
