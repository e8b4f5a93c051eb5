"""Progress: one model of rate and time left, and the displays that show it."""
