"""Trained models: scoring with them, saving them and opening them."""
