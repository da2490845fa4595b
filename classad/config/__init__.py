"""HTCondor's macro language, which configuration, submit files and job transforms share."""

from classad.config.config import Config, load_config
from classad.config.layers import Audience

__all__ = ["Audience", "Config", "load_config"]
