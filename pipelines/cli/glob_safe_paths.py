"""TFX and TensorFlow take `run[1]` for a pattern, and find nothing in it. A link gets there."""

import contextlib
import os
import re
from pathlib import Path

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.shared.splits import short_digest

_GLOB_CHARACTERS = re.compile(r"[*?\[\]\\]")


def without_glob_characters(path: Path) -> Path:
    """Returns an absolute path to the same place. It is the same on every run, and it lasts."""
    path = Path(os.path.abspath(path))
    awkward = next((p for p in (path, *path.parents) if _GLOB_CHARACTERS.search(p.name)), None)
    if awkward is None:
        return path
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    link = cache / "tfx-bridge" / short_digest(str(awkward))
    with contextlib.suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(awkward)
    if _GLOB_CHARACTERS.search(str(link)) or link.resolve() != awkward.resolve():
        raise BridgeError(
            f"TensorFlow cannot read from {awkward}, whose name has one of * ? [ ] \\, and the "
            f"link {link} cannot stand in for it. Use a folder with a plainer path."
        )
    return link / path.relative_to(awkward)
