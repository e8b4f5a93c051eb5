"""Feeding sinks from a journal, live and in `sync`."""
