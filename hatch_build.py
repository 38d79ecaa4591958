"""The step of the wheel's build that compiles the kernels."""

import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = TemporaryDirectory()
        # The build has numba only on the platforms for which pyproject.toml asks for it.
        platform = sysconfig.get_platform()
        if version == "editable" or platform != "linux-x86_64" or not find_spec("numba"):
            return
        command = [sys.executable, "-B", "-m", "gpusel.kernels.build", self.folder.name]
        if subprocess.run(command, cwd=self.root).returncode:
            self.app.display_warning("The kernels were not built, so each compiles at first use.")
            return
        build_data["force_include"][self.folder.name] = "gpusel/kernels/built"
        build_data["tag"] = f"py3-none-{platform.replace('-', '_')}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
