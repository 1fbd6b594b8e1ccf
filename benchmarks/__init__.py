"""Speed and memory, side by side with the reference programs: python -m benchmarks --help"""
