"""The cache of what is slow to compute: features, and the fingerprints of images and weights."""
