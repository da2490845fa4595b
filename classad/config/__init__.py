"""HTCondor's macro language, which configuration, submit files and job transforms share."""

from classad.config.config import Config, load_config

__all__ = ["Config", "load_config"]
