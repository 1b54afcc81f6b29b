"""Puts the JupyterLab plugin in the wheel, as shared data. Hatchling runs this."""

import re
import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PluginHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        plugin = runpy.run_path(str(Path(self.root, "scripts", "_plugin.py")))
        self._scratch = tempfile.TemporaryDirectory()
        # JupyterLab reads npm's kind of version: 1.2.0-dev0, not 1.2.0.dev0.
        release = re.sub(r"^(\d+\.\d+\.\d+)\.?(?=[a-z])", r"\1-", self.metadata.version)
        plugin["copy"](Path(self._scratch.name), release)
        build_data["shared_data"][self._scratch.name] = plugin["PLACE"]

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self._scratch.cleanup()
