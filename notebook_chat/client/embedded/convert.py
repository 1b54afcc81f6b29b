"""Turns a SmolLM2 or SmolVLM checkpoint into 8-bit GGUF, a tensor at a time and without torch."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Storage
from numpy.typing import NDArray

from notebook_chat.client.embedded.models import SAFETENSORS, projector_of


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


COMPANION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
SIZE_RATIO = 0.55  # of the result to the 16-bit weights


def to_gguf(folder: Path, target: Path, name: str) -> Iterator[float]:
    """Write `target`, and the projector of a model that reads images, yielding the share done."""
    config, tokenizer, chat = (json.loads((folder / file).read_bytes()) for file in COMPANION_FILES)
    text = tensors_in(folder / SAFETENSORS)
    total = sum(tensor.end - tensor.start for tensor in text.values())
    vision = {key: text.pop(key) for key in list(text) if key.startswith(_VISION_PREFIXES)}
    network = config.get("text_config", config)

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    _describe_network(writer, network)
    _describe_tokenizer(writer, tokenizer, chat)
    steps = write(writer, _copies(text, network))
    if vision:
        steps = chain(steps, _write_projector(config, vision, projector_of(target)))
    return (done / total for done in accumulate(steps, initial=0))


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
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], chat: dict[str, Any]
) -> None:
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_vocab_size(len(tokens))
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    # SmolVLM's config.json names an end token that its replies do not end with.
    writer.add_bos_token_id(ids[chat["bos_token"]])
    writer.add_eos_token_id(ids[chat["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])


def _copies(tensors: dict[str, Tensor], config: dict[str, Any]) -> list[Copy]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    return [
        Copy(
            gguf_name(names, name.replace(".text_model.", ".")),
            tensor,
            Storage.Q8_0 if len(tensor.shape) > 1 else Storage.F32,
            partial(_in_rotary_order, name, config),
        )
        for name, tensor in tensors.items()
    ]


def _in_rotary_order(name: str, config: dict[str, Any], values: NDArray[Any]) -> NDArray[Any]:
    """Reorders rows: llama.cpp rotates neighbours, where the checkpoint pairs two halves."""
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    halves = values.reshape(-1, 2, half_head, values.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(values.shape)


_VISION_PREFIXES = ("model.vision_model.", "model.connector.")


def _write_projector(
    config: dict[str, Any], tensors: dict[str, Tensor], target: Path
) -> Iterator[int]:
    """Writes SmolVLM's image encoder as the second file, which llama.cpp calls a projector."""

    vision = config["vision_config"]
    writer = gguf.GGUFWriter(target, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    # The encoder takes each colour from -1 to 1.
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    # One tile and the overview. The checkpoint's 16 tiles would take eight times as long.
    writer.add_vision_preproc_image_size(vision["image_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    copies = [
        Copy(gguf_name(names, name), tensor, _projector_storage(name, tensor))
        for name, tensor in tensors.items()
    ]
    return write(writer, copies)


def _projector_storage(name: str, tensor: Tensor) -> Storage:
    # llama.cpp multiplies by 8-bit matrices, but cannot add them or convolve with them.
    return Storage.Q8_0 if len(tensor.shape) > 1 and ".embeddings." not in name else Storage.F32
