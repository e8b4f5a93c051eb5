"""The formats that the reader knows."""
