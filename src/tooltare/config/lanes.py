"""Which lane applies, and whether optimisations are on at all."""

import logging
import os

from tooltare.settings import Settings
from tooltare.text import did_you_mean

logger = logging.getLogger(__name__)


def switched_off(settings: Settings) -> bool:
    return not settings.enabled or os.environ.get("TOOLTARE", "").strip().lower() in ("off", "0", "false")


def choose_lane(settings: Settings, requested: str | None) -> str | None:
    """The name of the lane to use. A lane is an optimisation, so an unknown one means none, with a warning."""
    name = requested or os.environ.get("TOOLTARE_LANE")
    if not name or switched_off(settings):
        return None
    if name not in settings.lanes:
        logger.warning("There is no lane %r, so every tool is kept.%s", name, did_you_mean(name, settings.lanes))
        return None
    return name
