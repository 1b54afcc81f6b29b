"""The reader's process: a document's bytes in, and its content or a refusal out."""

import sys
from contextlib import suppress
from importlib import import_module

from msgspec import msgpack

from notebook_chat.errors import ChatError


def main(kind: str, memory: str, seconds: str) -> None:
    read = import_module(f"{__package__}.{kind}").read
    if sys.platform != "win32":
        import resource

        # The limit on time also ends a reader whose kernel was killed.
        limits = {
            resource.RLIMIT_CORE: "0",
            resource.RLIMIT_CPU: seconds,
            resource.RLIMIT_AS: memory,
        }
        for limit, most in limits.items():
            with suppress(ValueError):  # a lower limit holds already, or macOS has none
                resource.setrlimit(limit, (int(most), int(most)))
    try:
        result = read(sys.stdin.buffer.read())
    except ChatError as error:
        result = str(error)
    except MemoryError:
        raise
    except Exception:  # the readers raise many kinds on a damaged file
        result = f"is damaged, or is not a .{kind} file.\nSave or download it again."
    sys.stdout.buffer.write(msgpack.encode(result))
