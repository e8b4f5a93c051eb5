"""The Run: its lifecycle, its ranks, and delivery to its sinks."""
