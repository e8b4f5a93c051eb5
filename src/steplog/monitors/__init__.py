"""Measurements of the process, the machine and its GPUs."""
