"""The blocks of a report, which are paragraphs, tables and figures, and their HTML."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted text. `str` lays it out for a terminal."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: Sequence[int] = (0,)
    """The columns that hold words. The others hold numbers, and are aligned to the right."""

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = ["<" if column in self.text_columns else ">" for column in range(len(widths))]
        body = ("  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *body, self.note]).rstrip()


@dataclass(frozen=True)
class ReportFigure:
    """A rendered figure with its title and caption."""

    title: str
    png: bytes
    width: int
    """How wide to show it, in screen pixels."""
    note: str = ""

    @property
    def data_uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    def resized(self, pixel_ratio: float) -> "ReportFigure":
        """With exactly the pixels that a screen will show, since Qt scales pictures crudely."""
        from PIL import Image

        image, stream = Image.open(io.BytesIO(self.png)), io.BytesIO()
        image.thumbnail((self.width * pixel_ratio, image.height), Image.Resampling.LANCZOS)
        image.save(stream, "PNG", compress_level=1)
        return replace(self, png=stream.getvalue())


Block = str | ReportTable | ReportFigure


def html_page(title: str, sections: dict[str, list[Block]]) -> str:
    """One HTML file that needs no other, and runs no script."""
    return _template("report.html").render(title=title, sections=sections)


def html_fragment(blocks: Iterable[Block], pixel_ratio: float) -> str:
    """HTML that is plain enough for a Qt text browser."""
    sharp = [
        block.resized(pixel_ratio) if isinstance(block, ReportFigure) else block for block in blocks
    ]
    return _template("blocks.html").render(blocks=sharp)


@cache
def _template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader

    return Environment(loader=PackageLoader(__package__), autoescape=True).get_template(name)
