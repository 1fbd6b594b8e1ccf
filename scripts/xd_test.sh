#!/usr/bin/env bash
# Tests the model trained on SOURCE (default imagenet) on another data set.
# Usage: bash scripts/xd_test.sh DATASET SEED [KEY VALUE ...]
# Reads DATA, OUTPUT, TRAINER, CFG, SHOTS, COOP_DIR and DASSL_DIR; see docs/benchmarks.md.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$PYTHON" -m idapl.cli.scripts xd_test "$@"
