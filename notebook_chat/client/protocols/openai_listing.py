"""`GET /models`, which each OpenAI-style server extends in its own way."""

import re
from contextlib import suppress
from typing import Any

from notebook_chat.client.budget import WINDOW_ALONE
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import ANY_MODEL, Get
from notebook_chat.client.request import MALFORMED, Json
from notebook_chat.conversation.routes import EFFORTS

NOT_CHAT = (
    r"embed|whisper|\btts\b|dall-e|moderation|transcribe|realtime|rerank|\baudio\b"
    r"|^(sora|babbage|davinci|gpt-image|chatgpt-image)"
)
OLLAMA_WINDOW = 4096  # the least of its defaults
PRICES = {
    "input_price": "prompt",
    "output_price": "completion",
    "cache_read_price": "input_cache_read",
    "cache_write_price": "input_cache_write",
}


async def list_models(get: Get) -> dict[str, Json]:
    listing = await get("/models")
    entries = listing if isinstance(listing, list) else listing["data"] or []
    models = {entry["id"]: _facts(entry) for entry in entries if _is_chat(entry)}
    owners = [entry.get("owned_by") for entry in entries]
    with suppress(ProviderError, *MALFORMED):
        if owners == ["llamacpp"]:
            facts = models[ANY_MODEL] = models[entries[0]["id"]]
            facts["output_cap"] = WINDOW_ALONE
            facts.update(_llamacpp(await get("../props")))
        elif "library" in owners:
            # Ollama cuts history to its window without a word, and here it cannot be told not to.
            loaded = {
                m["name"]: m.get("context_length") for m in (await get("../api/ps"))["models"]
            }
            for name, facts in models.items():
                # A larger one may be another client's, and ours would load the model anew.
                facts["context"] = min(loaded.get(name) or OLLAMA_WINDOW, OLLAMA_WINDOW)
                facts["output_cap"] = WINDOW_ALONE
        elif "organization_owner" in owners:
            for entry in (await get("../api/v1/models"))["models"]:
                models.get(entry["key"], {}).update(_lm_studio(entry))
    return models


def _object(entry: Json, name: str) -> Json:
    found = entry.get(name)
    return found if isinstance(found, dict) else {}


def _is_chat(entry: Json) -> bool:
    outputs = _object(entry, "architecture").get("output_modalities") or ["text"]
    return (
        entry.get("active") is not False
        and _object(entry, "capabilities").get("completion_chat") is not False
        and "text" in outputs
        and not re.search(NOT_CHAT, entry["id"].rpartition("/")[2], re.IGNORECASE)
    )


def _facts(entry: Json) -> Json:
    able, parameters = _object(entry, "capabilities"), entry.get("supported_parameters")
    inputs = entry.get("input_modalities") or _object(entry, "architecture").get("input_modalities")
    efforts = _object(entry, "reasoning").get("supported_efforts") or ()
    windows = ("context_length", "context_window", "max_context_length", "max_model_len")
    return {
        "context": next(filter(None, map(entry.get, windows)), _object(entry, "meta").get("n_ctx")),
        "vocabulary": _object(entry, "meta").get("n_vocab"),
        "max_output": entry.get("max_completion_tokens")
        or _object(entry, "top_provider").get("max_completion_tokens"),
        "vision": "image" in inputs if inputs else able.get("vision"),
        "tools": "tools" in parameters if parameters else able.get("function_calling"),
        "reasoning": "reasoning" in parameters if parameters else able.get("reasoning"),
        "efforts": [level for level in EFFORTS if level in efforts] or None,
        **{name: _price(_object(entry, "pricing").get(key)) for name, key in PRICES.items()},
    }


def _price(per_token: Any) -> float | None:
    # OpenRouter's prices are strings; servers that give numbers do not agree on the unit.
    with suppress(ValueError):
        return round(float(per_token) * 1e6, 6) if isinstance(per_token, str) else None
    return None


def _llamacpp(props: Json) -> Json:
    template = _object(props, "chat_template_caps")
    facts = {
        "context": _object(props, "default_generation_settings").get("n_ctx"),
        "vision": _object(props, "modalities").get("vision"),
        "tools": template.get("supports_tools"),
        "system_role": template.get("supports_system_role"),
    }
    return {name: value for name, value in facts.items() if value is not None}


def _lm_studio(entry: Json) -> Json:
    loaded = entry.get("loaded_instances")
    return {
        # A model that is not loaded yet gets a window far below its maximum.
        "context": loaded[0]["config"]["context_length"] if loaded else None,
        "vision": _object(entry, "capabilities").get("vision"),
    }
