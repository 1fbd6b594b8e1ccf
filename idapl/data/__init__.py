"""Benchmarks, users' own images, captions, descriptions, downloads and stored features."""
