"""MCP servers for tests. Run as a program, this is one over stdio that misbehaves on request."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
NAMES = "count echo environment pids picture refuse die hang flood"
FLOODS = {
    "line": "x" * 100_000,
    "junk": "{junk\n" * 100,
    "notices": '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n' * 100,
}


def stdio_entry(**more):
    return {"command": sys.executable, "args": ["-I", "-S", __file__], **more}


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def answer(method, params, state):
    """Speaks the protocol of 2025, as most servers do."""
    if method == "initialize":
        about = {"name": "test", "version": "1"}
        info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        return {"result": info}
    if method == "tools/list":
        plain = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES.split()]
        if params.get("cursor"):
            return {"result": {"tools": json.loads(os.environ.get("MORE_TOOLS", "[]"))}}
        return {"result": {"tools": plain, "nextCursor": "more"}}
    if method != "tools/call" or params["name"] == "refuse":
        return {"error": {"code": -32601, "message": "not today"}}
    given = params.get("arguments", {})
    match params["name"]:
        case "count":
            state["count"] = state.get("count", 0) + 1
            return {"result": text(state["count"])}
        case "environment":
            return {"result": text(json.dumps(dict(os.environ)))}
        case "pids":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            return {"result": text([os.getppid(), os.getpid(), child.pid])}
        case "picture":
            image = {"type": "image", "mimeType": "image/png", "data": PNG}
            link = {"type": "resource_link", "name": "r", "uri": "file:///report.pdf"}
            return {"result": {"content": [image, link, image | {"data": "AAAA"}]}}
        case "die":
            sys.exit(f"{'noise ' * 9000}\x1b[2J broken, with {os.environ.get('API_TOKEN')}")
        case "hang":
            time.sleep(60)
        case "flood":
            while True:
                getattr(sys, given["to"]).write(FLOODS[given["with"]])
    return {"result": text(json.dumps([params["name"], given]) * given.get("times", 1))}


@contextmanager
def http_server():
    """The SDK's own server on loopback. Gives its URL, and the headers of each request."""
    import anyio
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server, items, seen = MCPServer("cart", log_level="CRITICAL"), [], []

    @server.tool()
    def put(item: str) -> str:
        """Puts an item in the cart."""
        items.append(item)
        return " ".join(items)

    @server.tool()
    async def hang() -> str:
        await anyio.sleep(60)

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        seen.append(headers)
        if scope.get("path") == "/locked":
            await send({"type": "http.response.start", "status": 401})
            return await send({"type": "http.response.body"})
        if scope.get("path") == "/flood":
            kind = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 200, "headers": kind})
            for _ in range(40):
                await send({"type": "http.response.body", "body": b" " * 10**6, "more_body": True})
            return await send({"type": "http.response.body"})
        if scope.get("path") == "/sessions":  # without the probe, the client must keep a session
            if headers.get("mcp-method") == "server/discover":
                await send({"type": "http.response.start", "status": 400})
                return await send({"type": "http.response.body"})
            scope = scope | {"path": "/mcp", "raw_path": b"/mcp"}
        return await inner(scope, receive, send)

    config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1)
    running = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", seen
        finally:
            running.should_exit = True
            thread.join(10)


if __name__ == "__main__":
    if starts := os.environ.get("STARTS"):
        with open(starts, "a") as file:
            file.write("started\n")
    print("A banner, which is no message", flush=True)
    held = {}
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {}, held)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
