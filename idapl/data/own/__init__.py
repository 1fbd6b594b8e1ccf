"""A user's own images, labelled by the folders they are in or by a table."""
