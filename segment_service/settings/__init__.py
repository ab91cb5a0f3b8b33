"""Settings: flags beat the environment, which beats the TOML file."""

from segment_service.settings.loading import load_settings
from segment_service.settings.model import Settings

__all__ = ["Settings", "load_settings"]
