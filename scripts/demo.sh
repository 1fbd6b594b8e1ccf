#!/usr/bin/env bash
# Sets up, draws a synthetic texture data set, and trains CoOpIDAPL on it with real CLIP weights.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$PYTHON" "$REPO/scripts/demo.py" "${OUTPUT:-output}/demo"
