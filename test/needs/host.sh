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

! wanted test/t/051_money.pl || want_locales ar_KW en_US ja_JP
