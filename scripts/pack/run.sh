#!/bin/sh
# Benchmarks on a host without a network, Bun or Node.
#   run.sh setup                          assembles ./engine, bin/ and patched/, and lists the devices
#   run.sh model SHAPE [FLAGS...]         generates a model unless it is there, and prints its path
#   run.sh bench SHAPE|FILE [ARGUMENTS...]  runs engine bench against llama-server
#   run.sh quantize FILE TYPE             times engine quantize and llama-quantize, twice each
#   run.sh cuda [CMAKE FLAGS...]          makes cuda/, which is bin/ on CUDA, and adds it as a runtime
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

quantize() {
  out="$here/quantized.gguf"
  for tool in engine llama-quantize llama-quantize engine; do
    rm -f "$out"
    start=$(date +%s%N)
    case $tool in
    engine) "$here/engine" quantize "$1" "$out" --type "$2" ;;
    *) "$here/bin/llama-quantize" "$1" "$out" "$2" ;;
    esac >"$here/quantize.log" 2>&1 || { tail -3 "$here/quantize.log" >&2 && exit 1; }
    echo "$tool $(basename "$1") $2: $((($(date +%s%N) - start) / 1000000)) ms"
  done
  rm "$out"
}

cuda() {
  cd "$here"
  cmake -S source -B source/build -G Ninja -DCMAKE_BUILD_TYPE=Release "$@"
  cmake --build source/build --target ggml-cuda
  mkdir -p cuda
  ln -f bin/* source/build/bin/libggml-cuda.so cuda
  rm cuda/libggml-vulkan.so
  # A runtime needs these two by their usual names.
  for name in libggml libllama; do (cd cuda && ln -sf "$name".*.so "$name.so"); done
  ./engine runtime add cuda cuda
}

case "${1:-}:$#" in
setup:1) exec "$here/bin/llama-server" --list-devices ;;
cuda:*)
  shift
  cuda "$@"
  exit
  ;;
quantize:3)
  quantize "$2" "$3"
  exit
  ;;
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
