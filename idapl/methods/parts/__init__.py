"""Scorers, heads and gates that any method may use."""
