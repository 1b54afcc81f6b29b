"""A real JupyterLab on loopback, and a notebook in it, driven through a real browser."""

import json
import secrets
import socket
import subprocess
import sys
import time

import httpx
import nbformat

TIMEOUT = 60

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Cells out of view would otherwise be missing from the page.
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False, "renameUntitledFileOnSave": False},
}


class Lab:
    """With `app` "notebook" it is Notebook 7."""

    def __init__(self, folder, environment, app="jupyterlab"):
        self.root, self._folder, self.app = folder / "root", folder, app
        self._environment = environment
        self.token = secrets.token_hex(16)

    def __enter__(self):
        self.root.mkdir()
        for name, values in _SETTINGS.items():
            path = self._folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": port,
            "ServerApp.port_retries": 0,
            "ServerApp.allow_root": True,
            "ServerApp.root_dir": self.root,
            "IdentityProvider.token": self.token,
            "LabApp.expose_app_in_browser": True,
            "LabApp.extension_manager": "readonly",
            "LabApp.news_url": "None",
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
            "LabApp.user_settings_dir": self._folder / "settings",
            "LabApp.workspaces_dir": self._folder / "workspaces",
            "LanguageServerManager.autodetect": False,
        }
        if self.app == "notebook":
            shared = ("expose_app_in_browser", "user_settings_dir", "workspaces_dir")
            options |= {f"JupyterNotebookApp.{name}": options[f"LabApp.{name}"] for name in shared}
        command = [sys.executable, "-m", self.app, "--no-browser"]
        command += [f"--{name}={value}" for name, value in options.items()]
        log = self._folder / "lab.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, env=self._environment, stdout=output, stderr=output
            )
        deadline = time.monotonic() + TIMEOUT
        while "is running at" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait(TIMEOUT)

    def end_kernels(self):
        token = {"Authorization": f"token {self.token}"}
        with httpx.Client(
            base_url=self.url, headers=token, trust_env=False, timeout=TIMEOUT
        ) as api:
            for session in api.get("/api/sessions").json():
                api.delete(f"/api/sessions/{session['id']}")


class Window:
    """A browser tab with JupyterLab in it. Its methods act on the notebook in front."""

    def __init__(self, lab, page):
        self.lab, self.page = lab, page
        page.on("dialog", lambda dialog: dialog.accept())  # leaving with unsaved changes
        page.set_default_timeout(TIMEOUT * 1000)
        self.reload()

    def reload(self):
        if self.lab.app == "notebook":  # it has a page for each notebook, which `open` goes to
            self.page.goto("about:blank")
            return
        self.page.goto(f"{self.lab.url}/lab?reset&token={self.lab.token}")
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def command(self, name, **arguments):
        run = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(run, [name, arguments])

    def _on_panel(self, body, argument=None):
        code = f"async arg => {{ const panel = jupyterapp.shell.currentWidget; {body} }}"
        return self.page.evaluate(code, argument)

    def create(self, name, *sources):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        (self.lab.root / name).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, self.lab.root / name)
        self.open(name)

    def open(self, name, *, idle=True):
        if self.lab.app == "notebook":
            self.page.goto(f"{self.lab.url}/notebooks/{name}?token={self.lab.token}")
        else:
            self.command("docmanager:open", path=name)
        self.page.wait_for_function(
            "name => window.jupyterapp?.shell.currentWidget?.context?.path === name", arg=name
        )
        self._on_panel("await panel.context.ready")
        if idle:
            self._on_panel("await panel.sessionContext.ready")
            self.wait_until_idle()

    def wait_until_idle(self):
        kernel = "jupyterapp.shell.currentWidget.sessionContext.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.page.wait_for_function(f"{kernel}.status === 'idle'")

    def close_all(self):
        if self.lab.app == "notebook":
            self.reload()
            return
        self.page.evaluate(
            """() => [...jupyterapp.shell.widgets('main')].forEach(
                widget => { widget.context?.dispose(); widget.dispose() })"""
        )

    def cell(self, index):
        panel = self._on_panel("return panel.id")
        return self.page.locator(f"[id='{panel}'] .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def start(self, index):
        self._on_panel(
            """panel.content.activeCellIndex = arg; panel.content.deselectAll();
            window.running = jupyterapp.commands.execute('notebook:run-cell')""",
            index,
        )

    def start_all(self):
        self._on_panel("window.running = jupyterapp.commands.execute('notebook:run-all-cells')")

    def wait(self):
        self.page.evaluate(
            """seconds => Promise.race([running, new Promise((_, fail) =>
                setTimeout(() => fail(new Error('the cell did not end')), seconds * 1000))])""",
            TIMEOUT,
        )

    def run(self, *indices):
        for index in indices:
            self.start(index)
            self.wait()

    def run_all(self):
        self.start_all()
        self.wait()

    def append(self, source):
        """Adds a cell at the end, and returns its index."""
        return self._on_panel(
            """panel.model.sharedModel.addCell({cell_type: 'code', source: arg});
            return panel.model.cells.length - 1""",
            source,
        )

    def select(self, index):
        self._on_panel("panel.content.activeCellIndex = arg; panel.content.deselectAll()", index)

    def act(self, index, command):
        """Runs a notebook command on that cell."""
        self.select(index)
        # A script is quicker than a user, and undo would take many of its steps for one.
        self._on_panel("panel.model.sharedModel.undoManager.stopCapturing()")
        self.command(f"notebook:{command}")

    def insert(self, index, source):
        self._on_panel(
            "panel.model.sharedModel.insertCell(arg[0], {cell_type: 'code', source: arg[1]})",
            [index, source],
        )

    def edit(self, index, source):
        self._on_panel(
            "panel.model.cells.get(arg[0]).sharedModel.setSource(arg[1])", [index, source]
        )

    def split(self, index, offset):
        self.select(index)
        self._on_panel(
            """await panel.content.activeCell.ready; const editor = panel.content.activeCell.editor;
            editor.setCursorPosition(editor.getPositionAt(arg))""",
            offset,
        )
        self.command("notebook:split-cell-at-cursor")

    def cells(self):
        """Each cell's type and text, and the text of its outputs as it stands on the screen."""
        return self._on_panel(
            """return panel.content.widgets.map(cell => [cell.model.type,
                cell.model.sharedModel.getSource(), cell.outputArea?.node.textContent ?? ''])"""
        )

    def save(self):
        self._on_panel("await panel.context.save()")

    def rename(self, name):
        self._on_panel("await panel.context.rename(arg)", name)

    def duplicate(self):
        """Returns the path of the copy."""
        return self._on_panel(
            """const path = panel.context.path, folder = path.slice(0, path.lastIndexOf('/'));
            return (await jupyterapp.serviceManager.contents.copy(path, folder)).path"""
        )

    def restart(self):
        self._on_panel("await panel.sessionContext.restartKernel()")
        self.wait_until_idle()
