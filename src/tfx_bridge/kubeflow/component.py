"""Makes the KFP component for one TFX node."""

import keyword
import linecache
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kfp import dsl

SPEC_ARGUMENT = "task_spec"

_SOURCE = """\
def {name}({signature}):
    arguments = dict({arguments})

    from tfx_bridge.kubeflow.task import run_task

    run_task({spec}, arguments)
"""


class Names:
    """Hands out distinct identifiers that Python and KFP both take as they are."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {SPEC_ARGUMENT, "arguments", "dict", "run_task", *reserved}

    def add(self, wanted: str) -> str:
        base = re.sub(r"[^a-z0-9]+", "_", wanted.lower()).strip("_")
        if not base[:1].isalpha() or keyword.iskeyword(base):
            base = f"tfx_{base}".rstrip("_")
        name, count = base, 1
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        return name


def make_component(name: str, annotations: Mapping[str, str], image: str) -> Any:
    """Returns a Python component that passes its arguments to `run_task`.

    Only Python components run under kfp.local without Docker, and KFP makes those from source
    text. The text holds nothing of the user's but identifiers from `Names`.
    """
    source = _SOURCE.format(
        name=name,
        spec=SPEC_ARGUMENT,
        signature=", ".join(f"{k}: {v}" for k, v in {SPEC_ARGUMENT: "str", **annotations}.items()),
        arguments=", ".join(f"{argument}={argument}" for argument in annotations),
    )
    filename = f"<tfx-bridge component {hash(source)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = {**{name: getattr(dsl, name) for name in dsl.__all__}, "__name__": __name__}
    exec(compile(source, filename, "exec"), scope)
    return dsl.component(scope[name], base_image=image, install_kfp_package=False)
