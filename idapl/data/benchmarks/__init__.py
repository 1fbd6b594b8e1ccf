"""The public benchmarks: their cards, their layouts on disk and their downloads."""
