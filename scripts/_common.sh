# Sourced by the other scripts: the repository's root, the venv that TFX= selects, and uv.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

case "${TFX:-1.21}" in
  1.21) venv=$root/.venv ;;
  1.16) venv=$root/.venv-1.16 ;;
  *) fail "TFX=$TFX is not supported. Use TFX=1.21 (the default) or TFX=1.16." ;;
esac

# Sets $uv, installing uv under .tools if the machine has none.
find_uv() {
  uv=$(command -v uv || echo "$root/.tools/bin/uv")
  [ -x "$uv" ] && return
  echo "Installing uv into .tools" >&2
  python3 -m pip install --quiet --target "$root/.tools" uv 2>/dev/null && return
  python3 -m venv "$root/.tools" && "$root/.tools/bin/pip" install --quiet uv && return
  fail "Could not install uv. Install it (https://docs.astral.sh/uv/), or Python 3 with pip."
}
