"""What `load` and `load_run` return."""
