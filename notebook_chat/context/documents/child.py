"""What the reader's process runs."""

from importlib import import_module

from notebook_chat.errors import ChatError


def read(source: tuple[str, bytes]) -> object:
    kind, data = source
    reader = import_module(f"{__package__}.{kind}")
    try:
        return reader.read(data)
    except (ChatError, MemoryError):
        raise
    except Exception:  # the readers raise many kinds on a damaged file
        raise ChatError(
            f"is damaged, or is not a .{kind} file.\nSave or download it again."
        ) from None
