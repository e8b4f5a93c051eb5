"""Reading runs back. Nothing here writes into a run."""
