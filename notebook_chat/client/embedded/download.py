"""A child process: downloads one model into a scratch folder, then moves it into the cache."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import tqdm

from notebook_chat.client.embedded import convert
from notebook_chat.client.embedded.files import CACHE_VARIABLE
from notebook_chat.client.embedded.models import MODELS, SAFETENSORS, files_of
from notebook_chat.client.embedded.protocol import DownloadJob, Failed, Progress, accept, report

_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def main() -> None:
    job = accept(DownloadJob)
    # It removes the scratch folder when this process ends, however that comes about.
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-c", _JANITOR, job.scratch], stdin=subprocess.PIPE
    )
    try:
        built = files_of(job.model, _build(job.model, Path(job.scratch)))
        for path in built:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path, target in zip(built, files_of(job.model, Path(job.target)), strict=True):
            path.replace(target)
    except Exception as error:
        report(Failed(_explain(error, Path(job.target).parent)))
    janitor.communicate()


def _build(name: str, scratch: Path) -> Path:
    model = MODELS[name]
    converts = model.weights == SAFETENSORS
    # Asked apart, because a download retries a dead network for half a minute before it says so.
    url = hf_hub_url(model.repository, model.weights, revision=model.revision)
    size = get_hf_file_metadata(url).size or 0
    scratch.mkdir()
    _require_space(scratch, size * (1 + convert.SIZE_RATIO) if converts else size)

    def fetch(filename: str, **options: Any) -> Path:
        hf_hub_download(
            model.repository, filename, revision=model.revision, local_dir=scratch, **options
        )
        return scratch / filename

    weights = fetch(
        model.weights, tqdm_class=_bar(f"Downloading {name} ({_megabytes(size)})", size)
    )
    if not converts:
        return weights
    for filename in convert.COMPANION_FILES:
        fetch(filename)
    converted = scratch / "model.gguf"
    for share in convert.to_gguf(scratch, converted, name):
        report(Progress(f"Converting {name}", share))
    return converted


def _bar(label: str, size: int) -> Any:
    report(Progress(label, 0.0))
    furthest = 0.0  # a transfer may have two bars, for the network and for the disk

    class ProgressBar(tqdm):
        received = 0.0

        def __init__(self, **_: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call]

        def update(self, n: float = 1) -> None:
            nonlocal furthest
            self.received += n
            furthest = max(furthest, self.received)
            report(Progress(label, min(1.0, furthest / size) if size else None))

    return ProgressBar


def _require_space(folder: Path, needed: float) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise OSError(errno.ENOSPC, f"{_megabytes(needed)} needed, {_megabytes(free)} free")


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _explain(error: BaseException, cache: Path) -> str:
    # The hub's client wraps most failures in one that blames the connection.
    while error.__cause__ and not isinstance(error, HfHubHTTPError):
        error = error.__cause__
    hub = constants.ENDPOINT.rpartition("//")[2].rpartition("@")[2]
    if isinstance(error, HfHubHTTPError):
        return f"{hub} answered {error.response.status_code} {error.response.reason_phrase}."
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set. Unset it for the first use."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"the disk is full at {cache} ({error.strerror}).\n"
            f"Make room, or set {CACHE_VARIABLE} to another folder."
        )
    detail = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    if type(error).__module__.startswith(("httpx", "httpcore")):
        return f"the connection to {hub} failed ({detail}).\nThe first use needs the network."
    return f"{detail}."


if __name__ == "__main__":
    main()
