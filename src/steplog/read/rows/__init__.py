"""What tables and JSON share: from rows of named cells to points, worked out on frames."""
