"""Turns a SmolLM2 or SmolVLM checkpoint into 8-bit GGUF."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import gguf
from gguf import GGMLQuantizationType as Storage
from numpy.typing import NDArray

from notebook_chat.client.embedded import projector
from notebook_chat.client.embedded.models import SAFETENSORS, projector_of
from notebook_chat.client.embedded.tensors import (
    Copy,
    Tensor,
    gguf_name,
    tensors_in,
    write,
)

COMPANION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
SIZE_RATIO = 0.55  # of the result to the 16-bit weights


def to_gguf(folder: Path, target: Path, name: str) -> Iterator[float]:
    """Write `target`, and the projector of a model that reads images, yielding the share done."""
    config, tokenizer, chat = (json.loads((folder / file).read_bytes()) for file in COMPANION_FILES)
    text = tensors_in(folder / SAFETENSORS)
    total = sum(tensor.end - tensor.start for tensor in text.values())
    vision = {key: text.pop(key) for key in list(text) if key.startswith(projector.PREFIXES)}
    network = config.get("text_config", config)

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    _describe_network(writer, network)
    _describe_tokenizer(writer, tokenizer, chat)
    steps = write(writer, _copies(text, network))
    if vision:
        steps = chain(steps, projector.to_gguf(config, vision, projector_of(target)))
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
    """llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its two halves."""
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    halves = values.reshape(-1, 2, half_head, values.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(values.shape)
