"""The templates, and the one style sheet and one script that the files of `static/` make up."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tockd.web.wording import FILTERS

_HERE = Path(__file__).parent
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Asset(NamedTuple):
    body: bytes
    media_type: str
    version: str


@functools.cache
def assets() -> dict[str, Asset]:
    found = {}
    for name, media_type in _ASSETS.items():
        body = b"\n".join(path.read_bytes() for path in sorted(_HERE.glob(f"static/*{Path(name).suffix}")))
        found[name] = Asset(body, media_type, hashlib.sha256(body).hexdigest()[:12])
    return found


@functools.cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= FILTERS
    environment.globals["assets"] = assets()
    return environment


@functools.cache
def compile_templates() -> None:
    """Otherwise each is compiled by the first request that needs it, which then takes several times as long."""
    for name in templates().list_templates():
        templates().get_template(name)
