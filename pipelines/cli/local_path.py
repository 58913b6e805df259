"""The type of an argument that only a file or folder of this machine can fill."""

import argparse
from pathlib import Path

from tfx_bridge import storage


def local_path(text: str) -> Path:
    """`Path` alone would take `s3://bucket` for a folder called `s3:`."""
    if storage.is_remote(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is a URI. Give a path on this machine, and copy the files there or back."
        )
    return Path(text)
