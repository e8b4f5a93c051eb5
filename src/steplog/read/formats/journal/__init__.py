"""steplog's own journal."""
