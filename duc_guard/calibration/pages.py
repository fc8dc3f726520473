"""Self-contained HTML pages, in which users' and models' text stays text."""

import base64
import io
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from duc_guard.text.loops import find_loops


class Segment(NamedTuple):
    text: str
    looped: bool


def segments(text: str) -> list[Segment]:
    """`text`, cut at the edges of its loops."""
    parts, done = [], 0
    for loop in find_loops(text):
        parts += [Segment(text[done : loop.start], False), Segment(text[loop.start : loop.end], True)]
        done = loop.end
    return [part for part in (*parts, Segment(text[done:], False)) if part.text]


def inline_image(figure: Figure) -> str:
    """The figure as the `src` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, bbox_inches="tight")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def render(template: str, **context: Any) -> str:
    """Fill a template of duc_guard/templates, which extends base.html and may import parts.html."""
    environment = Environment(
        loader=PackageLoader("duc_guard"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(segments=segments, inline_image=inline_image)
    return environment.get_template(template).render(context)
