#!/usr/bin/env bash
# Trains on all classes of a source data set, usually imagenet.
# Usage: bash scripts/xd_train.sh DATASET SEED [KEY VALUE ...]
# Reads DATA, OUTPUT, TRAINER, CFG, SHOTS, COOP_DIR and DASSL_DIR; see docs/benchmarks.md.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$PYTHON" -m idapl.cli.scripts xd_train "$@"
