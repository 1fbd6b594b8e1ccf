"""CoOp's yacs settings: their defaults, their limits, and how files and overrides merge."""
