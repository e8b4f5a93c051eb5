"""Other tools' logs, recognised by their content."""

from steplog.read.formats.detect import discover, recognise

__all__ = ["discover", "recognise"]
