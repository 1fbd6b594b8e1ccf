"""The cache of what is slow to compute: features, tokens, and the fingerprints of files."""
