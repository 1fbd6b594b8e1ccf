#!/usr/bin/env bash
# Tests that model on the novel classes, then prints base, novel and H.
# Usage: bash scripts/base2new_test.sh DATASET SEED [KEY VALUE ...]
# Reads DATA, OUTPUT, TRAINER, CFG, SHOTS, COOP_DIR and DASSL_DIR; see docs/benchmarks.md.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$PYTHON" -m idapl.cli.scripts base2new_test "$@"
