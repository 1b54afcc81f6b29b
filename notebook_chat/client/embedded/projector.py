"""Writes SmolVLM's image encoder as the second GGUF file that llama.cpp calls a projector."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from gguf import GGMLQuantizationType as Storage

from notebook_chat.client.embedded.tensors import Copy, Tensor, gguf_name, write

PREFIXES = ("model.vision_model.", "model.connector.")


def to_gguf(config: dict[str, Any], tensors: dict[str, Tensor], target: Path) -> Iterator[int]:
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
        Copy(gguf_name(names, name), tensor, _storage(name, tensor))
        for name, tensor in tensors.items()
    ]
    return write(writer, copies)


def _storage(name: str, tensor: Tensor) -> Storage:
    # llama.cpp multiplies by 8-bit matrices, but cannot add them or convolve with them.
    return Storage.Q8_0 if len(tensor.shape) > 1 and ".embeddings." not in name else Storage.F32
