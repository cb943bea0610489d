# shellcheck shell=bash
# Installs what is missing, on Debian or Ubuntu.

say() { printf '\n== %s\n' "$*"; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

apt_get() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)

    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get -qq "$@"
}

install_packages() {
    (($#)) || return 0
    command -v apt-get >/dev/null || die "install these first, or their like: $*"
    say "Installing $*"
    apt_get update
    apt_get install -y --no-install-recommends "$@" >/dev/null
}

# Installs those of the packages that dpkg does not list.
need_packages() {
    local package missing=()

    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    install_packages "${missing[@]}"
}

# The same for what the product can do without: where it cannot be had, what uses it is skipped.
want_packages() {
    (need_packages "$@") || echo "Could not install $*, so what needs it will be skipped."
}

# Looks for the things themselves, which may come from somewhere other than a package.
need_build_tools() {
    local missing=() major

    command -v cc >/dev/null && command -v make >/dev/null || missing+=(build-essential)
    command -v pkg-config >/dev/null || missing+=(pkg-config)
    pkg-config --exists openblas 2>/dev/null || missing+=(libopenblas-dev)
    pkg-config --exists libutf8proc 2>/dev/null || missing+=(libutf8proc-dev)
    perl -MIPC::Run -MTest::More -MJSON::PP -e 1 2>/dev/null || missing+=(perl libipc-run-perl)
    install_packages "${missing[@]}"

    if ! [ -x "$("$PG_CONFIG" --bindir 2>/dev/null)/postgres" ]; then
        install_packages postgresql
    fi
    if ! [ -f "$("$PG_CONFIG" --includedir-server 2>/dev/null)/postgres.h" ]; then
        major=$(find /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1 | cut -d/ -f5)
        install_packages "postgresql-server-dev-$major"
        PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
    fi
}

# Sets TAP_MODULES to the folder of PostgreSQL::Test::Cluster. Those of one release drive the
# others' servers too, which serves builds that lack their own, as conda's do.
need_tap_modules() {
    local own

    own=$(dirname "$("$PG_CONFIG" --pgxs)")/../test/perl
    find_tap_modules() {
        for TAP_MODULES in "$own" /usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
            [ ! -f "$TAP_MODULES/PostgreSQL/Test/Cluster.pm" ] || return 0
        done
        return 1
    }
    find_tap_modules || { install_packages postgresql-server-dev-all && find_tap_modules; } ||
        die "PostgreSQL's Perl test modules were not found: build it with --enable-tap-tests"
}

# Sets PYTHON to an interpreter that has these modules, each written as module or module:package.
# If the present one lacks any, they go into a virtual environment under the build folder.
need_python() {
    local spec modules=() packages=()

    for spec; do
        modules+=("${spec%%:*}")
        packages+=("${spec##*:}")
    done
    has_modules() {
        "$1" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
            "${modules[@]}" 2>/dev/null
    }
    has_modules "$PYTHON" && return
    if ! [ -x "$BUILD/venv/bin/pip" ]; then
        "$PYTHON" -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        "$PYTHON" -m venv "$BUILD/venv"
    fi
    PYTHON=$(cd "$BUILD/venv/bin" && pwd)/python
    has_modules "$PYTHON" || {
        say "Installing ${packages[*]} into $BUILD/venv"
        "$PYTHON" -m pip install -q "${packages[@]}"
    }
}
