"""What another package needs to add a format, through the entry-point group `steplog.formats`."""

from steplog.read.log import Log, Metadata, Place, StartOverError

__all__ = ["Log", "Metadata", "Place", "StartOverError"]
