"""Training, evaluation and saved models, the same for every method and under both hosts."""
