"""A child process: llama.cpp's server for one model, until the kernel ends or retires it."""

import json
import os
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import xllamacpp

from notebook_chat.client.embedded.models import profile_of, projector_of
from notebook_chat.client.embedded.protocol import Listening, ServerJob, accept, report

_ERRORS_ONLY = 1
_RETIREMENT_POLL_SECONDS = 1


def main() -> None:
    retired = threading.Event()
    job = accept(ServerJob, on_signal=retired.set)
    server = xllamacpp.Server(_parameters(job))
    address = server.listening_address
    properties = _get(address, "/props", job.key)
    report(
        Listening(
            url=f"{address}/v1",
            context=properties["default_generation_settings"]["n_ctx"],
            tools=properties["chat_template_caps"]["supports_tools"],
        )
    )
    retired.wait()
    while True:
        # Sleeping first lets a request arrive that was already on its way.
        time.sleep(_RETIREMENT_POLL_SECONDS)
        if not any(slot["is_processing"] for slot in _get(address, "/slots", job.key)):
            os._exit(0)


def _parameters(job: ServerJob) -> Any:
    profile = profile_of(job.model)
    parameters = xllamacpp.CommonParams()
    parameters.model.path = job.path
    if profile.facts.vision:
        parameters.mmproj.path = str(projector_of(Path(job.path)))
    parameters.model_alias = {os.path.basename(job.model)}
    parameters.verbosity = _ERRORS_ONLY

    parameters.hostnames, parameters.port = ["127.0.0.1"], 0
    parameters.api_keys = [job.key]
    parameters.cors_origins = ""
    parameters.ui, parameters.offline = False, True

    parameters.n_ctx = profile.facts.context
    parameters.n_predict = profile.facts.max_output or -1
    # By default, earlier prompts may fill 8 GB. One conversation needs only the latest.
    parameters.cache_ram_mib, parameters.n_ctx_checkpoints = 0, 4
    # A stopped request is noticed only between batches, and holds up the next one until then.
    parameters.n_batch = parameters.n_ubatch = 128
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = _thread_count()

    for name, value in profile.sampling.items():
        setattr(parameters.sampling, name, value)
    if profile.template:
        parameters.chat_template = Path(__file__).with_name(profile.template).read_text("utf-8")
    if profile.template_arguments:
        parameters.default_template_kwargs = {
            name: json.dumps(value) for name, value in profile.template_arguments.items()
        }
    return parameters


def _thread_count() -> int:
    # The threads spin while they wait for each other, so one too many costs more than one too few.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(8, (usable or 1) // 2))


def _get(address: str, path: str, key: str) -> Any:
    with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())


if __name__ == "__main__":
    main()
