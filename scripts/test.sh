#!/usr/bin/env bash
# Sets up and runs the tests. Arguments go to pytest.
EXTRAS="[test]" NEEDS="pytest hypothesis sklearn pandas playwright onnxruntime onnxscript ray ruff mypy"
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
cd "$REPO"
"$PYTHON" -m pytest "$@"
