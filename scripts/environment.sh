# Sourced by the other scripts. Sets REPO, and PYTHON to an interpreter that has idapl: the active
# one if it does, else that of .venv, which is created, rebuilt or filled when needed.
# EXTRAS (such as "[test]") and NEEDS (modules to look for) ask for more.
set -euo pipefail
REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$REPO/.venv
OLDEST_PYTHON=3.11.4

fail() {
  echo "error: $*" >&2
  exit 1
}

version_of() {
  "$1" -c 'import sys; print("Python %d.%d.%d" % sys.version_info[:3])' 2>/dev/null ||
    echo "no working Python"
}

# Whether interpreter $1 is new enough and has the modules named after it.
has() {
  # -P keeps the current folder off the path, so a mere checkout does not pass for an install.
  "$1" -P -c "
import importlib.util, sys
new_enough = sys.version_info >= (${OLDEST_PYTHON//./, })
sys.exit(not (new_enough and all(map(importlib.util.find_spec, sys.argv[1:]))))
" "${@:2}" 2>/dev/null
}

is_ready() {
  has "$1" idapl open_clip yacs ${NEEDS:-}
}

# Looks along the whole PATH, since an old environment's python hides the system's.
suitable_python() {
  local candidate
  while read -r candidate; do
    if has "$candidate" venv ensurepip </dev/null; then
      echo "$candidate"
      return
    fi
  done < <(type -ap python python3 python3.{13,12,11,14})
  return 1
}

create_venv() {
  local base found
  base=$(suitable_python) ||
    fail "IDAPL needs Python $OLDEST_PYTHON or later, with its venv module, and PATH has none" \
      "(active: $(version_of "$PYTHON")). Install one, for example with" \
      "'conda create -n idapl python=3.12' or 'apt install python3-venv', and put it on PATH."
  if [ -L "$VENV" ] || [ -n "$(ls -A "$VENV" 2>/dev/null)" ]; then
    found="$VENV has $(version_of "$VENV/bin/python"); IDAPL needs $OLDEST_PYTHON or later, with pip."
    if [ -L "$VENV" ] || [ ! -f "$VENV/pyvenv.cfg" ] || [ ! -d "$VENV/bin" ]; then
      fail "$found It is a link or no virtual environment, so it is left alone. Move it away."
    fi
    echo "$found Rebuilding it." >&2
    rm -rf "$VENV"
  fi
  echo "Creating $VENV with $(version_of "$base") ($base)" >&2
  "$base" -m venv "$VENV" >&2
}

PYTHON=$(command -v python || command -v python3 || true)
if ! is_ready "$PYTHON"; then
  if ! has "$VENV/bin/python" pip && ! has "$VENV/bin/python" ensurepip; then
    create_venv
  fi
  PYTHON=$VENV/bin/python
  if [ ! -e "$VENV/installed" ] || [ "$REPO/requirements.txt" -nt "$VENV/installed" ] ||
    ! is_ready "$PYTHON"; then
    echo "Installing into $VENV" >&2
    has "$PYTHON" pip || "$PYTHON" -m ensurepip >&2
    "$PYTHON" -m pip install --quiet --editable "$REPO${EXTRAS:-}" >&2
    touch "$VENV/installed"
  fi
fi
