"""The tools that are measured: how each is installed, pointed at the server, and asked."""

import subprocess
import venv
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENTS = ROOT / ".tools" / "benchmarks"


@dataclass(frozen=True)
class Contender:
    """`URL` in `setup` and `variables` stands for the server's."""

    name: str
    install: tuple[str, ...]
    setup: str
    cell: Callable[[str], str]
    variables: dict[str, str] = field(default_factory=dict)
    streams: bool = True

    @cached_property
    def python(self) -> Path:
        """Each has an environment of its own, with nothing in it but a kernel and itself."""
        home = ENVIRONMENTS / self.name.replace(" ", "-")
        python, stamp = home / "bin" / "python", home / "installed"
        if self is OURS or not stamp.exists():  # ours is built anew, as the checkout is now
            venv.create(home, with_pip=not python.exists(), symlinks=True)
            pip = [python, "-m", "pip", "install", "--quiet", "ipykernel", *self.install]
            subprocess.run(pip, check=True)
            stamp.touch()
        return python


OURS = Contender(
    "notebook_chat",
    (str(ROOT),),
    "%load_ext notebook_chat\n%chat connect lab URL\n%chat model lab/m",
    lambda prompt: f"%%chat\n{prompt}",
)

BARE = Contender(
    "bare httpx",
    ("httpx",),
    """\
import json, httpx
from IPython.display import Markdown, display
client, history = httpx.Client(timeout=60), []

def ask(prompt):
    history.append({"role": "user", "content": prompt})
    body, pieces = {"model": "m", "messages": history, "stream": True}, []
    with client.stream("POST", "URL/chat/completions", json=body) as response:
        for line in response.iter_lines():
            if line.startswith("data: {"):
                pieces.append(json.loads(line[6:])["choices"][0]["delta"].get("content", ""))
    history.append({"role": "assistant", "content": "".join(pieces)})
    display(Markdown(history[-1]["content"]))
""",
    lambda prompt: f"ask({prompt!r})",
)

_LITELLM_TABLES = (
    "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
)
PEERS = (
    Contender(
        "chatlas",
        ("chatlas",),
        "import chatlas\n"
        'chat = chatlas.ChatOpenAICompletions(base_url="URL", model="m", api_key="x")',
        lambda prompt: f"_ = chat.chat({prompt!r})",
    ),
    Contender(
        "cellmage",
        ("cellmage[langchain]", "langchain-openai"),
        "%load_ext cellmage",
        lambda prompt: f"%%llm -m m\n{prompt}",
        {
            "CELLMAGE_API_KEY": "x",
            "CELLMAGE_API_BASE": "URL",
            "CELLMAGE_DEFAULT_MODEL": "m",
            "CELLMAGE_USE_TIKTOKEN": "false",
        },
    ),
    Contender(
        "jupyterchatbook",
        ("jupyterchatbook",),
        "%load_ext JupyterChatbook",
        lambda prompt: f"%%chat -i c --conf ChatGPT -m m --no_clipboard\n{prompt}",
        {"OPENAI_API_KEY": "x", "OPENAI_BASE_URL": "URL"},
        streams=False,
    ),
    Contender(
        "jupyter-ai-magic-commands",
        ("jupyter-ai-magic-commands",),
        "%load_ext jupyter_ai_magic_commands\n%ai alias m openai/m --api-base URL\n"
        "%config AiMagics.max_history = 100000",
        lambda prompt: f"%%ai m\n{prompt}",
        {"OPENAI_API_KEY": "x", "OPENAI_API_BASE": "URL"}
        | {f"LITELLM_LOCAL_{table}": "True" for table in _LITELLM_TABLES.split()},
        streams=False,
    ),
)
