"""Time zones by name."""

from functools import cache, lru_cache
from importlib import resources
from zoneinfo import ZoneInfo

from tockd.wire.errors import did_you_mean


@lru_cache(maxsize=1024)
def find_zone(name: str) -> ZoneInfo:
    """The IANA zone of that name, in any letter case."""
    spelling = name.strip().lower().replace(" ", "_")
    if spelling not in _names():
        advice = _nearest(spelling) or '; use a name such as "Europe/Stockholm" or "UTC"'
        raise ValueError(f'unknown time zone "{name[:100]}"{advice}')
    return ZoneInfo(_names()[spelling])


@cache
def _names() -> dict[str, str]:
    # tzdata's own list is the same on every machine, and spares a walk over the system's zone files.
    listing = resources.files("tzdata").joinpath("zones").read_text(encoding="utf-8")
    return {name.lower(): name for name in listing.split()}


def _nearest(spelling: str) -> str:
    if any(sign in spelling for sign in "+-") and spelling[-1].isdigit():
        return ""  # the nearest spelling of UTC+2 is Etc/GMT+2, which lies two hours *west*
    city = "/" + spelling.rpartition("/")[2]
    same_city = [name for lowered, name in _names().items() if lowered.endswith(city)]
    return f'; did you mean "{same_city[0]}"?' if same_city else did_you_mean(spelling, _names().values())
