"""A folium map that saves as one file and needs no network."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from os import PathLike, fsdecode
from pathlib import Path
from typing import Any

import folium
import numpy as np
from branca.element import Element, Figure
from folium.map import Layer
from xstatic.pkg import jquery, leaflet

from geoknn.files.atomic import replacing
from geoknn.maps import safe
from geoknn.maps.mercator import Box, to_degrees
from geoknn.maps.style import Style, is_picture

_SHARED_SCRIPTS = ("unpack.js", "page.js", "painting.js")


class Page(folium.Map):
    """A `folium.Map` set in a page with a title and a legend, or in a report.

    Add folium layers to it as usual. `save` writes HTML or, for a map, a PNG.
    """

    default_js: list[tuple[str, str]] = []  # noqa: RUF012
    default_css: list[tuple[str, str]] = []  # noqa: RUF012

    def __init__(
        self,
        kind: str,
        *,
        view: Box,
        style: Style,
        text: dict[str, Any],
        data: dict[str, Any],
        scripts: Sequence[str],
        draw_picture: Callable[[Path], None] | None = None,
        **leaflet_options: Any,
    ) -> None:
        """`kind` names the template that takes `text` and the script function that takes `data`.

        A page without `draw_picture` is a report.
        """
        super().__init__(
            location=[float(degrees) for degrees in to_degrees(*view.centre)],
            tiles=None,
            zoom_control=False,
            zoom_snap=0.05,
            **leaflet_options,
        )
        corners = to_degrees([view.west, view.east], [view.south, view.north])
        self._bounds = np.transpose(corners).tolist()
        self._title = text["title"]
        self._body = safe.markup(
            f"{kind}.html", map_id=self.get_name(), source=style.source, **text
        )
        self._scripts = [*_SHARED_SCRIPTS, *scripts]
        self._draw_picture = draw_picture
        setup = {"kind": kind, "bounds": self._bounds, "basemap": style.basemap()}
        self.add_child(_Start(safe.literal(setup), safe.literal(data)))

    def save(self, outfile: Any, close_file: bool = True, **kwargs: Any) -> None:
        """Write a page (.html) or a picture (.png), whole or not at all.

        An open binary file gets the page. A picture leaves out layers that were added by hand.
        """
        if not isinstance(outfile, str | bytes | PathLike):
            super().save(outfile, close_file, **kwargs)
            return
        path = fsdecode(outfile)
        as_picture = is_picture(path, report=self._draw_picture is None)
        with replacing(path) as draft:
            if as_picture and self._draw_picture:
                self._draw_picture(draft)
            else:
                super().save(draft, **kwargs)

    def render(self, **kwargs: Any) -> None:  # type: ignore[override]
        figure = self.get_root()
        assert isinstance(figure, Figure)
        name = self.get_name()

        def put(section: Element, key: str, text: str, index: int | None = None) -> None:
            section.add_child(safe.Verbatim(text), name=key, index=index)

        put(figure.header, "leaflet_inline", _leaflet())
        for script in self._scripts:
            put(figure.header, script, f"<script>\n{_asset(script)}</script>")
        super().render(**kwargs)
        put(figure.header, name, safe.markup("head.html", title=self._title))
        put(figure.header, "geoknn_css", f"<style>\n{_asset('page.css')}</style>")
        if self._draw_picture is None:
            put(figure.header, "report_css", f"<style>\n{_asset('report.css')}</style>")
        put(figure.html, name, self._body)
        if _uses_jquery(figure):
            put(figure.header, "jquery", _jquery(), index=1)

    def _get_self_bounds(self) -> list[list[float | None]]:
        return self._bounds


class _Start(Element):
    """The call that draws the map. As the first child, it runs before the user's layers."""

    def __init__(self, setup: str, data: str) -> None:
        super().__init__()
        self.setup, self.data = setup, data

    def render(self, **_kwargs: Any) -> str:
        page, figure = self._parent, self.get_root()
        assert page is not None and isinstance(figure, Figure)
        children = page._children.values()
        has_own_control = any(isinstance(child, folium.LayerControl) for child in children)
        added = [
            {"name": str(child.layer_name), "variable": child.get_name()}
            for child in children
            if isinstance(child, Layer) and child.control and not has_own_control
        ]
        call = f"geoknn.start({page.get_name()}, {self.setup}, {safe.literal(added)}, {self.data});"
        figure.script.add_child(safe.Verbatim(call), name=self.get_name())
        return ""


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _uses_jquery(figure: Figure) -> bool:
    """folium's popups and many of its plugins do; geoknn's own scripts do not."""
    theirs = (part for part in figure.script._children.values() if type(part) is Element)
    plugins = (part for part in figure.header._children.values() if hasattr(part, "url"))
    return any(plugins) or any("$(" in part.render() for part in theirs)


@cache
def _asset(name: str) -> str:
    return (files("geoknn.maps") / "assets" / name).read_text(encoding="utf-8")


@cache
def _jquery() -> str:
    script = Path(jquery.BASE_DIR, "jquery.min.js").read_text(encoding="utf-8")
    return f"<script>{script}</script>"


@cache
def _leaflet() -> str:
    """Leaflet's style and script, with its images inside."""
    folder = Path(leaflet.BASE_DIR)
    images = {
        path.stem: data_url(path.read_bytes(), "image/png") for path in folder.glob("images/*.png")
    }
    style = (folder / "leaflet.css").read_text(encoding="utf-8")
    for stem, url in images.items():
        style = style.replace(f"images/{stem}.png", url)
    script = (folder / "leaflet.js").read_text(encoding="utf-8").split("//# sourceMappingURL")[0]
    marker = {
        "imagePath": "",
        "iconUrl": images["marker-icon-2x"],
        "iconRetinaUrl": "",
        "shadowUrl": images["marker-shadow"],
    }
    icons = f'L.Icon.Default.imagePath = ""; L.Icon.Default.mergeOptions({safe.literal(marker)});'
    return f"<style>{style}</style>\n<script>{script}\n{icons}</script>"
