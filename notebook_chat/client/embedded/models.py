"""The models known by name: where each comes from, and how it is run."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.client.budget import WINDOW_ALONE
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError

SAFETENSORS = "model.safetensors"


class Profile(Struct, frozen=True):
    """How a server is started. The settings are defaults, which a request can override."""

    facts: ModelFacts
    sampling: dict[str, float] = {}  # by llama.cpp's names
    template: str | None = None  # a file in this folder, used in place of the model's own
    template_arguments: dict[str, bool] = {}


class Model(Struct, frozen=True):
    """A model that is known by name."""

    repository: str
    revision: str
    weights: str  # a GGUF file, or SAFETENSORS to be converted
    profile: Profile


def _facts(context: int, max_output: int | None, tools: bool | None) -> ModelFacts:
    return ModelFacts(
        context=context,
        max_output=max_output,
        output_cap=WINDOW_ALONE,
        vision=False,
        tools=tools,
        input_price=0.0,
        output_price=0.0,
    )


def _smollm2(size: str, revision: str, *, max_output: int, tools: bool) -> Model:
    profile = Profile(
        replace(_facts(8192, max_output, tools), vocabulary=49_152),
        # Models this small lose the thread when they sample.
        sampling={"temp": 0.0},
        # Their own template drops tools without a word.
        template="smollm2.jinja" if tools else None,
    )
    return Model(f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision, SAFETENSORS, profile)


DEFAULT_MODEL = "qwen3.5-2b"

MODELS = {
    DEFAULT_MODEL: Model(
        "unsloth/Qwen3.5-2B-GGUF",
        "f6d5376be1edb4d416d56da11e5397a961aca8ae",
        "Qwen3.5-2B-Q4_K_M.gguf",
        Profile(
            _facts(32768, 4096, tools=True),
            sampling={"temp": 0.7, "top_p": 0.8, "top_k": 20},
            template_arguments={"enable_thinking": False},
        ),
    ),
    "smollm2-1.7b": _smollm2(
        "1.7B", "31b70e2e869a7173562077fd711b654946d38674", max_output=1024, tools=True
    ),
    "smollm2-360m": _smollm2(
        "360M", "a10cc1512eabd3dde888204e902eca88bddb4951", max_output=512, tools=True
    ),
    "smollm2-135m": _smollm2(
        "135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac", max_output=512, tools=False
    ),
    "smolvlm-256m": Model(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
        SAFETENSORS,
        Profile(
            replace(
                _facts(8192, 512, tools=False), vision=True, image_tokens=145, vocabulary=49_280
            ),
            sampling={"temp": 0.0},
            template="smolvlm.jinja",
        ),
    ),
}

_ANY_FILE = Profile(_facts(8192, None, tools=None))


def profile_of(model: str) -> Profile:
    if model in MODELS:
        return MODELS[model].profile
    if model.lower().endswith(".gguf"):
        return _ANY_FILE
    raise ChatError(f"There is no embedded model {model!r}.\n{alternatives(model)}")


def projector_of(path: Path) -> Path:
    """The second file of a model that reads images, which holds its image encoder."""
    return path.with_suffix(".mmproj.gguf")


def files_of(model: str, path: Path) -> list[Path]:
    """All that the model at `path` needs. Its own file comes last, so it is never there alone."""
    return [projector_of(path), path] if profile_of(model).facts.vision else [path]


def alternatives(model: str) -> str:
    others = ", ".join(f"local/{name}" for name in MODELS if name != model)
    return f"Other embedded models: {others}, or local/PATH.gguf for a file of your own."
