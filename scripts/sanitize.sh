#!/bin/sh
# Runs tests against a bridge built with AddressSanitizer: sh scripts/sanitize.sh tests/e2e
# It covers what the tests run in the executable, and not what they load into their own process.
set -eu
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

ENGINE_SANITIZE=1 sh scripts/bun.sh scripts/build.ts --outfile "$folder/engine"
# Stages the ordinary runtime again for whatever runs the source.
sh scripts/bun.sh scripts/build.ts

# At each throw the sanitizer looks up the signal stack, and aborts because Bun's is not aligned. This aligns the answer.
c++ -shared -fPIC -x c++ -o "$folder/align.so" - <<END
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
extern "C" int sigaltstack(const stack_t* next, stack_t* old) noexcept {
    const int result = syscall(SYS_sigaltstack, next, old);
    if (result == 0 && old) *old = {(void*)((long)old->ss_sp & ~7L), old->ss_flags, old->ss_size & ~7UL};
    return result;
}
END

# The sanitizer must be the first library, and needs C++'s at hand to follow exceptions. Bun frees little at exit.
cat > "$folder/sanitized" <<END
#!/bin/sh
export LD_PRELOAD="$(c++ -print-file-name=libasan.so) $folder/align.so $(c++ -print-file-name=libstdc++.so)"
export ASAN_OPTIONS="detect_leaks=0:log_path=$folder/report"
exec "$folder/engine" "\$@"
END
chmod +x "$folder/sanitized"

status=0
ENGINE_UNDER_TEST="$folder/sanitized" sh scripts/bun.sh test --timeout 300000 "$@" || status=$?
# A worker that the sanitizer ends is replaced, so a test may pass all the same.
if cat "$folder"/report.* 2>/dev/null; then exit 1; fi
echo "AddressSanitizer reported nothing"
exit $status
