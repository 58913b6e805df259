"""The file that a command's `--output` names for a page."""

from pathlib import Path

from tfx_bridge.errors import BridgeError


def check_page_path(path: Path | None, example: str) -> None:
    if path and path.is_dir():
        raise BridgeError(f"--output names a file, such as {example}. {path} is a folder.")


def write_page(path: Path, page: str) -> str:
    """Returns the absolute path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return str(path.resolve())
