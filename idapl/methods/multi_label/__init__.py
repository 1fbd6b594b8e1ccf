"""Methods that tag an image with any number of classes."""
