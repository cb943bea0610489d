# shellcheck shell=bash
# The programs that the tests of the report, ONNX and real clients use.

# Debian's node-pg depends on Debian's own Node.js. Unpacked, it works with any.
want_node_pg() {
    local folder=$BPN_TOOLS/node

    export NODE_PATH=${NODE_PATH:+$NODE_PATH:}/usr/share/nodejs:$folder/usr/share/nodejs
    command -v node >/dev/null || want_packages nodejs node-pg
    if ! command -v node >/dev/null || node -e 'require("pg")' 2>/dev/null; then
        return
    fi
    open_tools_folder
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq node-pg node-split2 node-xtend 2>/dev/null &&
        for package in ./*.deb; do dpkg-deb -x "$package" .; done) ||
        echo "Could not fetch node-pg, so what needs it will be skipped."
}

want_pgvector() {
    local package

    package=postgresql-$("$PG_CONFIG" --version | sed 's/[^0-9]*\([0-9]*\).*/\1/')-pgvector
    if ! [ -f "$("$PG_CONFIG" --sharedir)/extension/vector.control" ] && apt-cache show "$package" &>/dev/null; then
        want_packages "$package"
    fi
}

if wanted test/t/091_onnx.pl || wanted test/t/096_manual.pl || wanted test/t/100_thresholds.pl; then
    want_test_python BPN_PYTHON_ONNX onnx onnxruntime sklearn:scikit-learn
fi
! wanted test/t/092_report.pl || command -v chromium >/dev/null || want_packages chromium fonts-dejavu-core
! wanted test/t/093_psycopg.pl || want_test_python BPN_PYTHON_PSYCOPG 'psycopg:psycopg[binary]'
! wanted test/t/094_node_pg.pl || want_node_pg
! wanted test/t/095_pgvector.pl || want_pgvector
