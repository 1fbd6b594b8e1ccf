"""Scoring a model on labelled images, and the results that come of it."""
