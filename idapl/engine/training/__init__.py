"""The training loop, its batches and its schedules, and what a run records of them."""
