import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python_blocks(page):
    """The fenced Python blocks of a Markdown page, given by its path from the repository's root."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no Python block"
    return blocks
