#!/usr/bin/env bash
# Trains on the base classes of a data set and tests on them.
# Usage: bash scripts/base2new_train.sh DATASET SEED [KEY VALUE ...]
# Reads DATA, OUTPUT, TRAINER, CFG, SHOTS, COOP_DIR and DASSL_DIR; see docs/benchmarks.md.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$PYTHON" -m idapl.cli.scripts base2new_train "$@"
