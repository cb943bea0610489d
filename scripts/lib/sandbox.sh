# shellcheck shell=bash
# A private copy of the PostgreSQL installation, with bpn in it, and a server that listens only on
# a socket there. The machine's own installation and clusters are never written to.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
: "${PG_CONFIG:=pg_config}" "${BUILD:=build}" "${PYTHON:=python3}" "${MAKE:=make}"
# Counted now, because nproc obeys the OMP_NUM_THREADS that the tests set.
CORES=$(nproc)

# shellcheck source=scripts/lib/packages.sh
. scripts/lib/packages.sh
# shellcheck source=scripts/lib/tools.sh
. scripts/lib/tools.sh

build() {
    "$MAKE" -s --no-print-directory -j"$CORES" PG_CONFIG="$PG_CONFIG" BUILD="$BUILD" "$@" | sed '/^\(CC\|LD\) /d'
}

# PostgreSQL refuses to run as root.
as_server_user() {
    local home=${SANDBOX:-/}

    if [ "$(id -u)" = 0 ]; then
        (cd "$home" && setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups \
            env HOME="$home" USER=nobody LOGNAME=nobody "$@")
    else
        (cd "$home" && "$@")
    fi
}

give_to_server_user() {
    [ "$(id -u)" != 0 ] || chown -Rh nobody "$@"
}

remove_sandbox() {
    [ ! -f "$SANDBOX/data/postmaster.pid" ] || as_server_user pg_ctl -s -D data -m immediate stop || true
    rm -rf "$SANDBOX"
}

# The server finds its folders relative to its own program, so that is copied and the rest linked.
create_empty_sandbox() {
    local folder bindir

    SANDBOX=$(mktemp -d "${TMPDIR:-/tmp}/bpn.XXXXXX")
    trap remove_sandbox EXIT
    bindir=$("$PG_CONFIG" --bindir)
    for folder in "$bindir" "$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)"; do
        mkdir -p "$SANDBOX/root$folder"
        cp -rs --remove-destination "$folder/." "$SANDBOX/root$folder/"
    done
    find "$SANDBOX/root" -type l -name '*bpn*' -delete
    for folder in postgres initdb pg_ctl; do
        cp --remove-destination "$bindir/$folder" "$SANDBOX/root$bindir/"
    done
    give_to_server_user "$SANDBOX"
    unset "${!PG@}" 2>/dev/null || true
    PG_CONFIG=$bindir/pg_config
    export SANDBOX PATH=$SANDBOX/root$bindir:$PATH
}

create_sandbox() {
    create_empty_sandbox
    build install DESTDIR="$SANDBOX/root"
    give_to_server_user "$SANDBOX"
}

# Arguments are lines for postgresql.conf. Afterwards psql connects to it.
# shellcheck disable=SC2120
start_server() {
    as_server_user initdb -D data -U bpn -A trust -E UTF8 --no-locale --no-sync >/dev/null
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$SANDBOX'" "fsync = off" "$@" \
        >>"$SANDBOX/data/postgresql.conf"
    as_server_user pg_ctl -s -D data -l server.log -w start || die "$(cat "$SANDBOX/server.log")"
    export PGHOST=$SANDBOX PGUSER=bpn PGDATABASE=postgres
    psql -Xq -c 'CREATE EXTENSION bpn'
}

has_gpu() {
    [ "$(psql -XAt -c "SELECT bool_or(usable) FROM bpn_devices() WHERE device = 'cuda'")" = t ]
}
