"""Packaging. Three folders at the top of the repository are mapped into the one package."""

import re
import zlib
from pathlib import Path

from setuptools import Extension, find_packages, setup

ROOT = Path(__file__).parent
MAPPED_FOLDERS = ("components", "executors", "pipelines")

package_dir = {"tfx_bridge": "src/tfx_bridge"}
packages = find_packages(str(ROOT / "src"), include=["tfx_bridge", "tfx_bridge.*"])
for folder in MAPPED_FOLDERS:
    package = f"tfx_bridge.{folder}"
    package_dir[package] = folder
    packages += [package, *(f"{package}.{name}" for name in find_packages(str(ROOT / folder)))]

version_source = (ROOT / "src/tfx_bridge/compat/version.py").read_text(encoding="utf-8")

# Optional: where it cannot be built, as on Arm or with no compiler, NumPy does its work.
kernel_files = sorted((ROOT / "src/tfx_bridge/kernel").glob("*.[ch]"))
kernel_paths = [path.relative_to(ROOT).as_posix() for path in kernel_files]
checksum = zlib.crc32(b"".join(map(Path.read_bytes, kernel_files)))
kernel = Extension(
    "tfx_bridge.kernel._compiled",
    sources=[path for path in kernel_paths if path.endswith(".c")],
    depends=kernel_paths,
    define_macros=[("SOURCE_CHECKSUM", f"{checksum}L")],
    extra_compile_args=["-O3", "-fno-fast-math", "-ffp-contract=fast", "-g0"],
    libraries=["m"],
    optional=True,
)

setup(
    name="tfx-bridge",
    version=re.findall(r'^__version__ = "(.+)"$', version_source, re.MULTILINE)[0],
    description="TFX components for labels and statistics that exist only after Transform",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    package_dir=package_dir,
    packages=packages,
    package_data={"": ["py.typed", "*.pyi", "*.jinja", "*.css", "*.js", "*.c", "*.h"]},
    ext_modules=[kernel],
    install_requires=[
        "chardet>=7.8,<8",
        "joblib>=1.3",
        "numpy>=1.23",
        "protobuf",
        "rich",
        "tensorflow>=2.16",
    ],
    extras_require={
        "tfx": [
            "tfx>=1.16,<1.22",
            "absl-py",
            "apache-beam",
            "google-crc32c",
            "ipython",
            "isal",
            "ml-metadata",
            "tensorflow-data-validation",
            "tensorflow-metadata",
            "tensorflow-model-analysis",
            "tensorflow-transform",
            "tfx-bsl",
            "jinja2>=3.1",
            "keras>=3",
            "keras-tuner",
            "markupsafe",
            "pandas",
            "pyarrow",
            "rouge-score",
            "sacrebleu",
            "scikit-learn",
            "scipy",
            "threadpoolctl>=3",
            "tqdm",
            # TFX needs these and does not say so. The last three build the wheel of a module file.
            "dill",
            "nbformat",
            "tensorboard",
            "pip",
            "setuptools<80",
            "wheel",
        ],
        "onnx": ["onnxruntime"],
        "kfp": ["kfp>=2.5", "kfp-pipeline-spec"],
        "dev": [
            "import-linter<2.16",
            "mypy",
            "polars",
            "pytest",
            "pytest-xdist>=3.8",
            "ruff",
            "seqeval",
            "skl2onnx",
            "types-protobuf",
            "types-PyYAML",
            "xgboost-cpu; sys_platform == 'linux'",
            "xgboost; sys_platform != 'linux'",
        ],
    },
    entry_points={"console_scripts": ["tfx-bridge = tfx_bridge.pipelines.cli:main"]},
)
