"""Turns a SmolLM2 checkpoint into an 8-bit GGUF file, a tensor at a time and without torch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from notebook_chat.providers.embedded.models import SAFETENSORS

COMPANION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
SIZE_RATIO = 0.55  # of the result to the 16-bit weights

_Q8 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32


def to_gguf(folder: Path, target: Path, name: str) -> Iterator[float]:
    """Write `target`, yielding the share done."""
    config, tokenizer, chat = (json.loads((folder / file).read_bytes()) for file in COMPANION_FILES)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    _describe_network(writer, config)
    _describe_tokenizer(writer, tokenizer, config)
    writer.add_chat_template(chat["chat_template"])

    with (folder / SAFETENSORS).open("rb") as weights:
        tensors = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
        tensors.pop("__metadata__", None)
        data_start = weights.tell()
        _list_tensors(writer, tensors, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done, total = 0, sum(math.prod(tensor["shape"]) for tensor in tensors.values())
        for tensor_name, tensor in tensors.items():
            yield done / total
            start, end = tensor["data_offsets"]
            weights.seek(data_start + start)
            stored = np.frombuffer(weights.read(end - start), np.uint8)
            values = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor["dtype"]])
            values = _in_rotary_order(tensor_name, values.reshape(tensor["shape"]), config)
            writer.write_tensor_data(gguf.quantize(values, _storage(tensor["shape"])))
            done += values.size
    writer.close()
    yield 1.0


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_vocab_size(len(tokens))
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _list_tensors(writer: gguf.GGUFWriter, tensors: dict[str, Any], config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        shape = tensor["shape"]
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, _storage(shape)))
        gguf_name = f"{names[name.removesuffix('.weight')]}.weight"
        writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, _storage(shape))


def _storage(shape: list[int]) -> gguf.GGMLQuantizationType:
    return _Q8 if len(shape) > 1 else _F32


def _in_rotary_order(name: str, values: NDArray[Any], config: dict[str, Any]) -> NDArray[Any]:
    """llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its two halves."""
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    halves = values.reshape(-1, 2, half_head, values.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(values.shape)
