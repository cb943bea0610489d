# shellcheck shell=bash
# Builds under AddressSanitizer and UndefinedBehaviorSanitizer. It needs sandbox.sh.

# Arguments: more compiler flags, then the goals.
build_sanitized() {
    local flags="-O1 -DBPN_PORTABLE -fsanitize=address,undefined -fno-sanitize-recover=all $1"
    shift

    need_build_tools
    command -v clang >/dev/null || install_packages clang
    compgen -G "$(clang --print-runtime-dir)/libclang_rt.asan*" >/dev/null || install_packages libclang-rt-dev
    say Building
    # PostgreSQL's own CFLAGS were chosen for another compiler.
    build CC=clang CFLAGS='-g -fno-omit-frame-pointer' SANITIZE="$flags" NVCC= "$@"
    export UBSAN_OPTIONS=print_stacktrace=1 OPENBLAS_NUM_THREADS=1
}
