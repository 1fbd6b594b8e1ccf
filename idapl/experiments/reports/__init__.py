"""Tables and plots, made from `results.json` files alone. Nothing here imports torch."""
