"""Captions as training data: reading them, labelling them by their nouns, encoding them."""
