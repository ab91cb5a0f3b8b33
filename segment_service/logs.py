"""Where the commands' log lines go, and in what form."""

import logging

from segment_service.settings import Settings


def configure_logging(settings: Settings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("segment_service").setLevel(settings.log_level.upper())
