# shellcheck shell=bash
# Programs that tests run. They are kept outside the checkout, which the server's user may not be
# able to read.

: "${BPN_TOOLS:=/var/tmp/bpn-tools-$(id -u)}"

open_tools_folder() {
    mkdir -p "$BPN_TOOLS"
    [[ -O $BPN_TOOLS && ! -L $BPN_TOOLS ]] || die "$BPN_TOOLS is someone else's: set BPN_TOOLS"
    chmod 755 "$BPN_TOOLS"
}

# Exports a variable, named first, with a Python that the tests can run and that has these modules,
# each written as module or module:package. It is empty if there can be none.
want_test_python() {
    local variable=$1 venv=$BPN_TOOLS/venv candidate base
    shift

    serves() {
        as_server_user "$1" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
            "${@:2}" 2>/dev/null
    }
    export "$variable="
    open_tools_folder
    for candidate in "$(command -v "$PYTHON")" "$venv/bin/python"; do
        ! serves "$candidate" "${@%%:*}" || { export "$variable=$candidate" && return; }
    done
    if ! [ -x "$venv/bin/pip" ]; then
        base=$(command -v "$PYTHON") && serves "$base" ensurepip || base=/usr/bin/python3
        serves "$base" ensurepip || want_packages python3-venv
        "$base" -m venv "$venv" || true
    fi
    say "Installing ${*##*:} into $venv"
    if "$venv/bin/python" -m pip install -q --retries 1 "${@##*:}" && serves "$venv/bin/python" "${@%%:*}"; then
        export "$variable=$venv/bin/python"
    else
        echo "Could not install ${*##*:}, so what needs it will be skipped."
    fi
}
