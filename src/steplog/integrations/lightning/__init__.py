"""A logger and a progress display for Lightning, under either of its package names."""
