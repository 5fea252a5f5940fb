#!/bin/sh
# Benchmarks on a host without a network, Bun or Node.
#   run.sh setup                          assembles ./engine, bin/ and patched/, and lists the devices
#   run.sh model SHAPE [FLAGS...]         generates a model unless it is there, and prints its path
#   run.sh bench SHAPE|FILE [ARGUMENTS...]  runs engine bench against llama-server
set -eu
here=$(cd "$(dirname "$0")" && pwd)

assemble() (
  cd "$here"
  for list in */*.pieces engine.pieces; do
    [ -f "$list" ] || continue
    file=${list%.pieces}
    xargs cat <"$list" >"$file.new"
    chmod +x "$file.new"
    mv "$file.new" "$file"
  done

  # patched/ holds engine's own libraries, and gets the rest of bin/. Its tools ask for two of them by longer names.
  for path in bin/*; do
    name=${path#bin/}
    case $name in
    *.pieces | libggml-vulkan.so) ;;
    libggml.* | libllama.*) ln -f "patched/${name%%.*}.so" "patched/$name" ;;
    libggml-*) [ -f "patched/$name" ] || ln "$path" patched ;;
    *) ln -f "$path" patched ;;
    esac
  done
  rm -rf ./*/*.pieces engine.pieces pieces
)
if [ -f "$here/engine.pieces" ]; then assemble; fi

model() {
  shape=$1
  shift
  file="$here/models/$shape$(printf %s "$*" | tr -cs 'A-Za-z0-9_.' -).gguf"
  [ -f "$file" ] || "$here/engine" synth "$shape" "$file" --vocab "$here/vocab.gguf" --template "$here/template.jinja" "$@" >&2 || exit
  echo "$file"
}

case "${1:-}:$#" in
setup:1) exec "$here/bin/llama-server" --list-devices ;;
model:1 | bench:1) ;;
model:*)
  shift
  model "$@"
  exit
  ;;
bench:*)
  if [ -f "$2" ]; then file=$2; else file=$(model "$2"); fi
  shift 2
  exec "$here/engine" bench --model "$file" --llama-server "$here/bin/llama-server" "$@"
  ;;
esac
sed -n 's/^#   /usage: /p' "$0" >&2
exit 2
