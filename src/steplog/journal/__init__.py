"""The run folder: appending to it, following it, and what a rewind hides."""
