"""The build step that compiles the kernels. The rest of the configuration is in pyproject.toml.

It compiles for the host's CPU level. With FASTNB_RELEASE=1 it compiles for every x86-64 level.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
IS_RELEASE = os.environ.get("FASTNB_RELEASE") == "1"


class BuildKernels(build_py):
    """Compiles in the checkout, where an editable install and the next build find the code."""

    def run(self) -> None:
        super().run()
        sys.path.insert(0, str(ROOT))
        from fastnb.runtime import cpu

        targets = cpu.SUPPORTED_TARGETS[:1]
        if IS_RELEASE and targets[0] in cpu.X86_LEVELS:
            targets = list(cpu.X86_LEVELS)
        output_directory = Path(self.build_lib, "fastnb", "kernels", "objects")
        shutil.rmtree(output_directory, ignore_errors=True)
        for target in targets:
            options = "-X", f"fastnb_target={target}", "-m", "fastnb.kernels.build"
            subprocess.run([sys.executable, *options], cwd=ROOT, check=True)
            if not self.editable_mode:
                shutil.copytree(cpu.OBJECT_DIRECTORY / target, output_directory / target)


class PlatformDistribution(Distribution):
    """A distribution that holds machine code."""

    def has_ext_modules(self) -> bool:
        return True


class PlatformWheel(bdist_wheel):
    """A wheel for one platform and any Python version."""

    def get_tag(self) -> tuple[str, str, str]:
        platform = super().get_tag()[2]
        # The object files link to no shared library, so they meet any manylinux policy.
        return (
            "py3",
            "none",
            platform.replace("linux", "manylinux_2_28") if IS_RELEASE else platform,
        )


setup(
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildKernels, "bdist_wheel": PlatformWheel},
)
