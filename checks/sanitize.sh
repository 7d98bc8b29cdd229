#!/usr/bin/env bash
# Build a copy of the source with AddressSanitizer and UBSan, and run the tests on it. Needs GCC.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
(cd "$checkout" && git ls-files -z | xargs -0 cp --parents -t "$work")
CFLAGS="$flags" LDFLAGS="$flags" "$checkout/.venv/bin/pip" install --quiet --no-deps --target "$work/built" "$work"
cp "$work"/built/linfast/_kernels/*.so "$work/linfast/_kernels/"
cd "$work"
# CPython keeps memory until it exits, so leaks cannot be told from its own.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
  "$checkout/.venv/bin/python" -m pytest -q --capture=sys "$@"
