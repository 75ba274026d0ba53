#!/usr/bin/env bash
# Replaces the console's libraries with the versions named here, so that building needs no Node.js.
set -euo pipefail
packages=(preact@11.3.0 htm@3.1.1)
target=$(cd "$(dirname "$0")" && pwd)/console/libraries
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
npm install --silent --ignore-scripts --prefix "$work" "${packages[@]}"
cd "$work/node_modules"
mkdir -p "$target"

# A browser needs a path in an import, and has no source maps to load.
copy() { sed -e 's|from"preact"|from"./preact.js"|' -e '/^\/\/# sourceMappingURL/d' "$1" >"$target/$2"; }
copy preact/dist/preact.mjs preact.js
copy preact/hooks/dist/hooks.mjs hooks.js
copy htm/dist/htm.mjs htm.js
for package in "${packages[@]}"; do
  printf '%s\n\n%s\n\n' "$package" "$(cat "${package%@*}/LICENSE")"
done >"$target/LICENSES.txt"
