"""The names of classes from a file, such as a tokenizer's vocabulary."""

import json
import re
from pathlib import Path
from typing import Any

from tfx_bridge.data.text_file import decode
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.arguments import MAX_DEPTH

# SentencePiece writes a score after each token.
_SCORE = re.compile(r"\t-?[\d.]+(e[-+]?\d+)?$")


def read_class_names(path: Path, depth: int | None) -> list[str]:
    """Returns a distinct name for each id, up to `depth` if a model has more ids than names."""
    text, _ = decode(path)
    by_id = _from_json(text, path) if path.suffix.lower() == ".json" else _from_lines(text)
    if not by_id:
        raise BridgeError(f"{path} names no class. Give it one name a line, in the order of ids.")
    if min(by_id) < 0 or max(by_id) >= MAX_DEPTH:
        raise BridgeError(f"{path} must name classes with ids from 0 to under {MAX_DEPTH:,}.")
    names: dict[str, None] = {}
    for index in range(max(max(by_id) + 1, depth or 0)):
        name = by_id.get(index) or f"<unused {index}>"
        names[f"{name} #{index}" if name in names else name] = None
    return list(names)


def _from_lines(text: str) -> dict[int, str]:
    """A blank line takes an id too, as tokenizers read it."""
    lines = text.rstrip().split("\n") if text.strip() else []
    if all(map(_SCORE.search, lines)):
        lines = [_SCORE.sub("", line) for line in lines]
    return {index: line.strip(" \t") or line for index, line in enumerate(lines)}


def _from_json(text: str, path: Path) -> dict[int, str]:
    try:
        content = json.loads(text)
        if isinstance(content, dict) and isinstance(content.get("model"), dict):
            added = {each["id"]: each["content"] for each in content.get("added_tokens", ())}
            return _by_id(content["model"]["vocab"]) | added
        return _by_id(content.get("id2label", content) if isinstance(content, dict) else content)
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise BridgeError(
            f"{path} cannot be read as class names ({error}). Give a JSON list, an object from "
            "names to ids or from ids to names, a tokenizer.json, or text with one name a line."
        ) from None


def _by_id(entries: Any) -> dict[int, str]:
    if isinstance(entries, list):
        return {at: str(e[0] if isinstance(e, list) else e) for at, e in enumerate(entries)}
    pairs = [(v, k) if isinstance(v, int) else (int(k), str(v)) for k, v in entries.items()]
    if len(by_id := dict(pairs)) < len(pairs):
        raise ValueError("two names have one id")
    return by_id
