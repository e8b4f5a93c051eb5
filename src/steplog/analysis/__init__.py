"""What the reader's numbers mean: findings, comparisons and sweeps."""
