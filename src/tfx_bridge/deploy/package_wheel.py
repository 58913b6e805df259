"""Packs this package for remote workers."""

import atexit
import functools
import hashlib
import importlib.machinery
import importlib.util
import shutil
import tempfile
from pathlib import Path

from tfx_bridge.compat.version import __version__

# An editable install keeps these outside the package's own folder.
_MAPPED_PACKAGES = ("components", "executors", "pipelines")
_OWN_SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]


@functools.cache
def package_wheel() -> Path:
    """Packs the running copy of this package, however it was installed, into a wheel.

    The wheel requires nothing, so that installing it never changes a worker's TFX or TensorFlow.
    It installs anywhere: a worker that cannot use the compiled kernel leaves it alone.
    """
    from wheel.wheelfile import WheelFile

    files = _package_files()
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    # A version of its own makes pip prefer it to a copy that the worker's image already has.
    version = f"{__version__}+g{digest[:12]}"
    folder = tempfile.mkdtemp(prefix="tfx-bridge-wheel-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, f"tfx_bridge-{version}-py3-none-any.whl")
    with WheelFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
        wheel.writestr(
            f"{wheel.dist_info_path}/METADATA",
            f"Metadata-Version: 2.1\nName: tfx-bridge\nVersion: {version}\n",
        )
        wheel.writestr(
            f"{wheel.dist_info_path}/WHEEL",
            "Wheel-Version: 1.0\nGenerator: tfx-bridge\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
    return path


def _package_files() -> dict[str, bytes]:
    files = {}
    for package in ("tfx_bridge", *(f"tfx_bridge.{name}" for name in _MAPPED_PACKAGES)):
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        folder = Path(spec.origin).parent
        for path in folder.rglob("*"):
            # A checkout may hold kernels that were built for other Pythons.
            is_foreign = path.suffix == ".so" and not path.name.endswith(_OWN_SUFFIX)
            if path.is_file() and "__pycache__" not in path.parts and not is_foreign:
                name = Path(*package.split("."), path.relative_to(folder))
                files[name.as_posix()] = path.read_bytes()
    return files
