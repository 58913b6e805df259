"""The known ways for a TFX installation to be wrong, found without importing any of it."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfx_bridge import kernel

Version = tuple[int, ...]

# The release series of each package that goes with each supported release of TFX.
_SERIES: dict[Version, dict[str, Version]] = {
    (1, 21): {
        "tensorflow": (2, 21),
        "tf-keras": (2, 21),
        "tensorflow-transform": (1, 21),
        "tensorflow-model-analysis": (0, 52),
        "tensorflow-data-validation": (1, 21),
        "tfx-bsl": (1, 21),
        "ml-metadata": (1, 21),
        "protobuf": (6,),
    },
    (1, 16): {
        "tensorflow": (2, 16),
        "tf-keras": (2, 16),
        "tensorflow-transform": (1, 16),
        "tensorflow-model-analysis": (0, 47),
        "tensorflow-data-validation": (1, 16),
        "tfx-bsl": (1, 16),
        "ml-metadata": (1, 16),
        "numpy": (1,),
    },
}
_NEWEST_PYTHON: dict[Version, Version] = {(1, 21): (3, 13), (1, 16): (3, 10)}
_PLATFORMS = ("Linux x86_64", "Darwin arm64")
_NEW_GLIBC = (2, 39)
_NEEDED_FOR = {
    "apache-beam": "every component but the Trainer runs on it",
    "dill": "TFX imports it without requiring it",
    "keras-tuner": "the Tuner needs it",
    "tensorboard": "Keras's TensorBoard callback fails without it",
    "pip": "TFX needs it to install a module_file",
    "setuptools": "TFX needs it to package a module_file",
    "wheel": "TFX needs it to package a module_file",
}
_PACKAGES = sorted(
    {"tfx", "keras", "kfp", *_NEEDED_FOR, *(name for series in _SERIES.values() for name in series)}
)


@dataclass(frozen=True)
class Installation:
    python: str
    platform: str
    glibc: str | None
    packages: Mapping[str, str | None]
    keras_backend: str = "tensorflow"
    kernel: str | None = None
    why_no_kernel: str | None = None


class Finding(NamedTuple):
    """A "problem" breaks something that is installed. A "note" does not."""

    severity: str
    message: str
    fix: str


_problem = functools.partial(Finding, "problem")


def this_installation() -> Installation:
    library, version = platform.libc_ver()
    return Installation(
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        glibc=version if library == "glibc" else None,
        packages={name: _installed_version(name) for name in _PACKAGES},
        keras_backend=os.environ.get("KERAS_BACKEND") or "tensorflow",
        kernel=kernel.INSTRUCTIONS,
        why_no_kernel=kernel.WHY_NOT,
    )


def diagnose(installation: Installation) -> Iterator[Finding]:
    tfx = installation.packages.get("tfx")
    if _numbers(installation.packages.get("tensorflow")) < (2, 16):
        yield _problem(
            "TensorFlow 2.16 or later is not installed.", 'pip install "tensorflow>=2.16"'
        )
    if tfx is None:
        yield Finding(
            "note",
            "TFX is not installed. tfx_bridge.data works without it; the components do not.",
            _how_to_get_tfx(installation),
        )
        return
    release = _numbers(tfx)[:2]
    if release > (1, 16) and _glibc_is_old(installation):
        yield _problem(
            f"TFX {tfx} needs glibc 2.39, and this Python runs on {installation.glibc}.",
            _how_to_get_tfx(installation),
        )
    if release in _SERIES:
        yield from _mismatches(installation, release)
    else:
        yield Finding(
            "note" if min(_SERIES) < release < max(_SERIES) else "problem",
            f"tfx-bridge is tested with TFX 1.16 and 1.21, not with {tfx}.",
            _how_to_get_tfx(installation),
        )
    yield from _missing_pieces(installation)
    if installation.why_no_kernel:
        yield Finding(
            "note",
            f"The C kernel is not used, because {installation.why_no_kernel}. NumPy does its work, "
            "with the same results, and takes longer for models with many classes.",
            "On x86-64 with AVX2, install a C compiler and Python's headers, and then install "
            "tfx-bridge again with pip's --no-cache-dir. Other processors have no kernel.",
        )


def _mismatches(installation: Installation, release: Version) -> Iterator[Finding]:
    if _numbers(installation.python)[:2] > _NEWEST_PYTHON[release]:
        yield _problem(
            f"TFX {_text(release)} does not run on Python {installation.python}.",
            f"Make the environment with Python {_text(_NEWEST_PYTHON[release])}.",
        )
    for name, series in _SERIES[release].items():
        version = installation.packages.get(name)
        if _numbers(version)[: len(series)] != series:
            yield _problem(
                f"TFX {_text(release)} needs {name} {_text(series)}.x, "
                f"but {version or 'none'} is installed.",
                f'pip install "{name}=={_text(series)}.*"',
            )


def _missing_pieces(installation: Installation) -> Iterator[Finding]:
    packages = installation.packages
    for name, reason in _NEEDED_FOR.items():
        if packages.get(name) is None:
            requirement = '"setuptools<80"' if name == "setuptools" else name
            yield _problem(f"{name} is missing: {reason}.", f"pip install {requirement}")
    if _numbers(packages.get("setuptools")) >= (80,):
        yield _problem(
            "setuptools 80 and later retire pkg_resources, which the TFX stack imports.",
            'pip install "setuptools<80"',
        )
    if _numbers(packages.get("keras")) < (3,):
        yield _problem("Keras 3 is not installed.", 'pip install "keras>=3"')
    if installation.keras_backend != "tensorflow":
        yield _problem(
            f"KERAS_BACKEND is {installation.keras_backend}, but TFX needs TensorFlow models.",
            "export KERAS_BACKEND=tensorflow",
        )


def _how_to_get_tfx(installation: Installation) -> str:
    install = 'In a checkout: pip install -c constraints/tfx-{}.txt ".[tfx]"'
    python = _numbers(installation.python)[:2]
    if installation.platform not in _PLATFORMS:
        return (
            f"TFX has no wheels for {installation.platform}. "
            "Use Linux on x86-64 (WSL will do) or macOS on Arm."
        )
    if _glibc_is_old(installation):
        if python == _NEWEST_PYTHON[1, 16]:
            return install.format("1.16")
        return (
            "TFX 1.21 needs glibc 2.39. Run scripts/setup in a checkout, which builds a private "
            "runtime with micromamba, mamba or conda; or use Python 3.10 and TFX 1.16."
        )
    if python > _NEWEST_PYTHON[1, 21]:
        return f"Use Python 3.10 to 3.13. {install.format('1.21')}"
    return install.format("1.21")


def _glibc_is_old(installation: Installation) -> bool:
    return installation.glibc is not None and _numbers(installation.glibc) < _NEW_GLIBC


def _installed_version(name: str) -> str | None:
    builds = (name, f"{name}-cpu") if name == "tensorflow" else (name,)
    for build in builds:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(build)
    return None


def _numbers(version: str | None) -> Version:
    return tuple(int(number) for number in re.findall(r"\d+", version or ""))


def _text(version: Version) -> str:
    return ".".join(map(str, version))
