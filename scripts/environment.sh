# Sourced by the other scripts. Sets REPO, and PYTHON to an interpreter that has idapl: the active
# one if it does, else that of .venv, which is created and filled when needed.
# EXTRAS (such as "[test]") and NEEDS (modules to look for) ask for more.
set -euo pipefail
REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

is_ready() {
  # -P keeps the current folder off the path, so a mere checkout does not pass for an install.
  "$1" -P -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
    idapl open_clip yacs ${NEEDS:-} 2>/dev/null
}

PYTHON=$(command -v python || command -v python3)
if ! is_ready "$PYTHON"; then
  [ -x "$REPO/.venv/bin/pip" ] || "$PYTHON" -m venv "$REPO/.venv"
  PYTHON=$REPO/.venv/bin/python
  if [ ! -e "$REPO/.venv/installed" ] || [ "$REPO/requirements.txt" -nt "$REPO/.venv/installed" ] ||
    ! is_ready "$PYTHON"; then
    echo "Installing into $REPO/.venv" >&2
    "$PYTHON" -m pip install --quiet --editable "$REPO${EXTRAS:-}" >&2
    touch "$REPO/.venv/installed"
  fi
fi
