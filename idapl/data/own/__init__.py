"""A user's own images, as a folder per class or as a CSV file."""
