"""Adds plotly's basic bundle to the package build. All other configuration is in pyproject.toml."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithPlotlyBundle(build_py):
    def run(self) -> None:
        # For an editable install, scripts/setup fetches the bundle.
        if not self.editable_mode and shutil.which("npm"):
            subprocess.run(["npm", "run", "bundle"], check=False)
        if not self.editable_mode and not Path("dashboard/vendor/plotly-basic.min.js").exists():
            self.warn(
                "npm is missing or failed, so pages will load the larger plotly.js of the plotly package"
            )
        super().run()


setup(cmdclass={"build_py": BuildWithPlotlyBundle})
