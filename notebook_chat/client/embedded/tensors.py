"""Copies a checkpoint's tensors into a GGUF file, one at a time and without torch."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Storage
from numpy.typing import NDArray


class Tensor(NamedTuple):
    file: Path
    start: int
    end: int
    stored_as: Storage
    shape: list[int]

    def read(self) -> NDArray[Any]:
        stored = np.fromfile(self.file, np.uint8, self.end - self.start, offset=self.start)
        return gguf.dequantize(stored, self.stored_as).reshape(self.shape)


class Copy(NamedTuple):
    """A tensor as the GGUF file will hold it."""

    name: str
    source: Tensor
    storage: Storage
    arrange: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray


def tensors_in(file: Path) -> dict[str, Tensor]:
    with file.open("rb") as opened:
        index = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
        data_start = opened.tell()
    index.pop("__metadata__", None)
    tensors = {}
    for name, entry in index.items():
        start, end = (data_start + offset for offset in entry["data_offsets"])
        tensors[name] = Tensor(file, start, end, Storage[entry["dtype"]], entry["shape"])
    return tensors


def gguf_name(names: gguf.TensorNameMap, name: str) -> str:
    part, _, kind = name.rpartition(".")
    return f"{names[part]}.{kind}"


def write(writer: gguf.GGUFWriter, copies: list[Copy]) -> Iterator[int]:
    """Finish the writer's file, yielding how many bytes of the checkpoint each step took."""
    for name, source, storage, _ in copies:
        size = math.prod(gguf.quant_shape_to_byte_shape(source.shape, storage))
        writer.add_tensor_info(name, source.shape, np.dtype(np.float32), size, storage)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, source, storage, arrange in copies:
        writer.write_tensor_data(gguf.quantize(arrange(source.read()), storage))
        yield source.end - source.start
    writer.close()
