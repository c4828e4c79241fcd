"""The self-contained HTML page behind `--report`."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pyverify.core.output import replacing
from pyverify.core.record import Record
from pyverify.core.summary import Summary


def write_page(
    path: Path, summary: Summary, figures: Mapping[str, Figure | bytes], record: Record
) -> None:
    """Write the summary, the figures or PNGs (keyed by caption) and the full record to one file."""
    environment = Environment(
        loader=PackageLoader("pyverify.core", "."), autoescape=True, undefined=StrictUndefined
    )
    html = environment.get_template("page.html").render(
        summary=summary,
        figures={caption: _encoded(figure) for caption, figure in figures.items()},
        record=record.model_dump_json(indent=2),
    )
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def _encoded(figure: Figure | bytes) -> str:
    if isinstance(figure, bytes):
        return base64.b64encode(figure).decode()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return base64.b64encode(buffer.getvalue()).decode()
