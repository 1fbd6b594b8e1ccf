"""Frozen CLIP: its weights, the packed text tower, and image towers that take prompts."""
