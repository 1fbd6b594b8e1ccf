"""Methods that change the towers' own weights, by deltas that are theirs alone."""
