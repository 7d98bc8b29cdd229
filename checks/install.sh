#!/usr/bin/env bash
# Install the committed source in each supported way, each in a new environment outside the checkout, and run the
# main job there. PYTHONS names the interpreters to try, the oldest first.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
read -ra pythons <<<"${PYTHONS:-python3.14 python3.15}"

try() { # name, interpreter, then pip's arguments
  echo "== $1"
  "$2" -m venv --clear env
  env/bin/pip install --quiet --no-cache-dir "${@:3}"
  cp "$checkout/checks/main_job.py" .
  env/bin/python -W error main_job.py
}

git clone --quiet "$checkout" source
"${pythons[0]}" -m venv tools
tools/bin/pip install --quiet build auditwheel patchelf
tools/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; } # the wheel comes from the sdist
PATH="$work/tools/bin:$PATH" auditwheel repair --wheel-dir repaired dist/*.whl 2>&1 | tail -n 1

try "the wheel" "${pythons[0]}" repaired/*.whl
try "the wheel, on the oldest dependencies" "${pythons[0]}" dist/*.whl \
  $(tools/bin/python -c "import tomllib; print(*tomllib.load(open('source/pyproject.toml', 'rb'))['project']['dependencies'])" | sed 's/>=/==/g')
for python in "${pythons[@]:1}"; do try "the sdist, on $python" "$python" dist/*.tar.gz; done
LINFAST_OPENMP=0 try "git, without OpenMP" "${pythons[0]}" "git+file://$checkout"
