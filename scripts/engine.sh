#!/bin/sh
# The `engine` command of an installed package. npm may have run no script, so the first use builds the executable.
# Every path ends in `exec`, since launchers signal the one process that they started.
set -eu
package=$(dirname "$(dirname "$(readlink -f "$0")")")

# Not in the cache, which may be emptied while a server runs and starts its workers from this file.
data=${ENGINE_DATA_DIR:-${XDG_DATA_HOME:-"~"/.local/share}/engine}
case $data in "~" | "~"/*) data=${HOME:-$(node -p 'os.homedir()')}${data#"~"} ;; esac

# Two commits share a version, and npm gives every file one date, so only the content can name a build.
inputs="bunfig.toml config ffi kernels package.json scripts src third_party tsconfig.json"
# shellcheck disable=SC2086
key=$(cd "$package" && find $inputs -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum | cut -c 1-16)
executable=$data/executables/$key/engine
[ -x "$executable" ] && exec "$executable" "$@"

bun=$(cd "$package" && node -p 'require.resolve("@oven/bun-linux-x64/bin/bun")')
# Left to itself, Bun would obey the .env and bunfig.toml of whatever folder the user stands in.
exec "$bun" --no-env-file --config="$package/bunfig.toml" "$package/scripts/first-use.ts" "$inputs" "$executable" "$@"
