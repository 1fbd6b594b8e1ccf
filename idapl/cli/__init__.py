"""The command lines: `idapl`, CoOp's `train.py`, and what the shell scripts call."""
