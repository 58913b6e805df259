"""The Jinja2 environment. Everything is escaped unless a template includes it as a file."""

import functools
from typing import Any

import jinja2
from markupsafe import Markup

from tfx_bridge.report import text
from tfx_bridge.report.page import canvas


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html.jinja").render(values)


def _breakable(name: str) -> Markup:
    """Lets a long metric name wrap after its underscores."""
    return Markup("_<wbr>").join(name.split("_"))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        name=text.name,
        breakable=_breakable,
        number=text.number,
        measure=text.measure,
        percent=text.percent,
        plural=text.plural,
        value=text.value,
        about_run=text.about_run,
    )
    environment.globals.update(x=canvas.x, y=canvas.y, unit_ticks=canvas.UNIT_TICKS)
    return environment
