"""Plumbing that every layer may use: files, logs, progress bars, threads and escaping."""
