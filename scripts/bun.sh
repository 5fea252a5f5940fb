#!/bin/sh
# Runs the pinned Bun with the given arguments, installing the packages first when the lock file has changed.
set -eu
cd "$(dirname "$0")/.."

if ! cmp -s package-lock.json node_modules/.installed-lock; then
  npm ci --include=dev --ignore-scripts --no-audit --no-fund --prefer-offline >&2
  cp package-lock.json node_modules/.installed-lock
fi

PATH="$PWD/node_modules/@oven/bun-linux-x64/bin:$PATH"
exec bun "$@"
