"""Models as files. `docs/files.md` specifies the format."""

from jaxbayes.storage.files import load, save

__all__ = ["load", "save"]
