"""The templates, and what they may use."""

from datetime import UTC, datetime

import jinja2
import msgspec

from onceward.broker.page import drawing, text


def _moment(at: datetime | float) -> str:
    return f"{at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _json(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("onceward.broker.page"),
    autoescape=True,
    finalize=text.visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"moment": _moment, "json": _json}
_TEMPLATES.tests |= {"web_address": text.is_web_address}
_TEMPLATES.globals.update(drawing=drawing, changed_lines=text.changed_lines)


def render(template: str, **context: object) -> bytes:
    return _TEMPLATES.get_template(template).render(context).encode()
