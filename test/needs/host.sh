# shellcheck shell=bash
# What the tests of other hosts use. It is kept in the tools folder, so the machine stays as it is.

want_locales() {
    local locale

    export BPN_LOCALES=$BPN_TOOLS/locales
    [ -d /usr/share/i18n/locales ] || want_packages locales
    open_tools_folder
    mkdir -p "$BPN_LOCALES"
    for locale; do
        [ -f "$BPN_LOCALES/$locale.UTF-8/LC_MONETARY" ] ||
            localedef -f UTF-8 -i "$locale" "$BPN_LOCALES/$locale.UTF-8" ||
            echo "Could not make the locale $locale, so what needs it will be skipped."
    done
}

# Arguments: the package, and the folder for its files.
unpack_package() {
    command -v apt-get >/dev/null &&
        { apt-get download -qq "$1" || { apt_get update && apt-get download -qq "$1"; }; } 2>/dev/null &&
        dpkg-deb -x "$1"_*.deb "$2" && rm "$1"_*.deb
}

# Debian's builds of OpenBLAS. Installing them would change which one the machine uses.
want_openblas_builds() {
    local build

    export BPN_OPENBLAS_BUILDS=$BPN_TOOLS/openblas
    open_tools_folder
    mkdir -p "$BPN_OPENBLAS_BUILDS"
    for build; do
        [ -d "$BPN_OPENBLAS_BUILDS/$build" ] ||
            (cd "$BPN_OPENBLAS_BUILDS" && unpack_package "libopenblas0-$build" "$build") ||
            echo "Could not fetch libopenblas0-$build, so what needs it will be skipped."
    done
}

# As the supervisor does for the worker, for the tests that call the engine themselves.
export OMP_NUM_THREADS=1

! wanted test/t/054_openblas.pl || want_openblas_builds pthread openmp serial
! wanted test/t/051_money.pl || want_locales ar_KW en_US ja_JP
