"""A hub on loopback, a model of a few kilobytes for it to serve, and a client."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import psutil

from notebook_chat.client import embedded

WIDTH, WINDOW = 32, 512
TOKENS = ["<s>", "</s>", "Ġ", "Ċ", "ab", *map(chr, range(33, 127))]
TEMPLATE = (
    "{% for message in messages %}[{{ message.role }}]"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content }}[end]{% endfor %}"
    "{% if add_generation_prompt %}[assistant]<think>"
    "{% if enable_thinking is false %}</think>{% endif %}{% endif %}"
)


def tiny_weights():
    layer = "model.layers.0"
    shapes = {
        "model.embed_tokens": (len(TOKENS), WIDTH),
        "model.norm": (WIDTH,),
        f"{layer}.input_layernorm": (WIDTH,),
        f"{layer}.post_attention_layernorm": (WIDTH,),
        **{f"{layer}.self_attn.{part}_proj": (WIDTH, WIDTH) for part in "qkvo"},
        **{f"{layer}.mlp.{part}_proj": (WIDTH, WIDTH) for part in ("gate", "up", "down")},
    }
    random = np.random.default_rng(0)
    return {f"{name}.weight": random.uniform(-1, 1, shape) for name, shape in shapes.items()}


def tiny_checkpoint(more_weights=None, **more_config):
    """The files of a repository laid out like SmolLM2's."""
    header, data = {}, b""
    for name, values in (tiny_weights() | (more_weights or {})).items():
        stored = values.astype("<f4").view("<u2")[..., 1::2].tobytes()
        offsets = [len(data), len(data) + len(stored)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += stored
    index = json.dumps(header).encode()
    documents = {
        "config.json": {
            "num_hidden_layers": 1,
            "max_position_embeddings": WINDOW,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
            **more_config,
        },
        "tokenizer.json": {
            "model": {"vocab": {token: n for n, token in enumerate(TOKENS)}, "merges": ["a b"]},
            "added_tokens": [{"id": n, "content": TOKENS[n], "special": True} for n in (0, 1)],
        },
        "tokenizer_config.json": {
            "chat_template": TEMPLATE,
            "bos_token": "<s>",
            "eos_token": "</s>",
        },
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": len(index).to_bytes(8, "little") + index + data}


def tiny_vision_checkpoint(tensor="model.connector.modality_projection.proj.weight"):
    """With one tensor of an image encoder: enough to convert, but not to run."""
    text = json.loads(tiny_checkpoint()["config.json"])
    vision = text | {"layer_norm_eps": 1e-6, "image_size": 64, "patch_size": 16}
    weights = {tensor: np.ones((WIDTH, WIDTH))}
    return tiny_checkpoint(weights, text_config=text, vision_config=vision, scale_factor=4)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.status = 200
        self.claimed_size = None
        self.downloads = []
        self.flowing = threading.Event()  # while it is clear, a file's last byte is held back
        self.flowing.set()

    def handle_error(self, request, client_address):
        """Cancelled downloads hang up."""


class _HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, name = self.path.split("/")[-2:]
        body = self.server.files.get(name, b"")
        self.send_response(self.server.status if body else 404)
        self.send_header("X-Repo-Commit", revision)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(self.server.claimed_size or len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        if body := self.do_HEAD():
            self.server.downloads.append(self.path)
            self.wfile.write(body[:-1])
            self.server.flowing.wait()
            self.wfile.write(body[-1:])

    def log_message(self, *_):
        pass


def no_tick(label, share):
    pass


def post(model, path, **body):
    url, key = embedded.serve(model, no_tick)
    headers = {"Authorization": f"Bearer {key}"}
    address = url.removesuffix("/v1") + path
    return httpx.post(address, json=body, headers=headers, timeout=120, trust_env=False).json()


def chat(model, messages, **options):
    reply = post(model, "/v1/chat/completions", messages=messages, **options)
    return reply["choices"][0]["message"]


def user(text):
    return {"role": "user", "content": text}


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
