"""The site's settings, from `config.yaml` in the home."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field

from tockd.model.fields import Name, QueueLimit, Shape, ZoneName
from tockd.model.policies import Keep
from tockd.model.problems import validate
from tockd.timing.zones import find_zone
from tockd.wire.errors import Invalid
from tockd.wire.home import Home

_SIZE = re.compile(r"\s*(\d+)\s*([kmg]?)i?b?\s*", re.IGNORECASE)


def _bytes(value: Any) -> int:
    if not (found := _SIZE.fullmatch(str(value))):
        raise ValueError(f'wants a size such as "500MB"; got "{value}"')
    return int(found[1]) << 10 * " kmg".index(found[2].lower() or " ")


class QueueSettings(Shape):
    limit: QueueLimit | None = None


class Settings(Shape):
    timezone: ZoneName | None = None
    queues: dict[Name, QueueSettings] = Field(default_factory=dict)
    keep: Keep | None = None
    log_limit: Annotated[int, BeforeValidator(_bytes)] = 1 << 30

    @cached_property
    def zone(self) -> ZoneInfo:
        import tzlocal

        return find_zone(self.timezone) if self.timezone else tzlocal.get_localzone()

    def queue_limit(self, name: str) -> int | None:
        return self.queues[name].limit if name in self.queues else None


def load_settings(home: Home) -> Settings:
    path = Path(home.config)
    if not path.exists():
        return Settings()
    from tockd.config.yamltext import read_documents

    documents = [document for document in read_documents(path) if document.data is not None]
    if len(documents) > 1:
        raise Invalid(f'{path}: holds several documents; remove the "---" lines between them')
    try:
        return validate(Settings, documents[0].data if documents else {})
    except Invalid as error:
        raise documents[0].locate(error) from None
