# shellcheck shell=bash
# Fashion-MNIST (Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research; MIT licence).

: "${FASHION_MNIST:=/usr/share/datasets/fashion-mnist}"

need_fashion_mnist() {
    [ -f "$FASHION_MNIST/train-images-idx3-ubyte.gz" ] || need_packages dataset-fashion-mnist
}

# Creates the tables fashion_train and fashion_test (pixels real[], label int).
load_fashion_mnist() {
    local table part

    for table in train test; do
        part=$FASHION_MNIST/${table/test/t10k}
        psql -Xq -c "CREATE UNLOGGED TABLE fashion_$table (pixels real[], label int)" \
            -c "ALTER TABLE fashion_$table ALTER pixels SET STORAGE PLAIN"
        # The files have a header, then a byte for each pixel or label. This prints binary COPY.
        perl -e '
            open my $images, "-|", "gzip", "-dc", $ARGV[0] or die $!;
            open my $labels, "-|", "gzip", "-dc", $ARGV[1] or die $!;
            read $images, my $pixels, 16;
            read $labels, my $label, 8;
            my @cells = map { pack "N f>", 4, $_ } 0 .. 255;
            print "PGCOPY\n\377\r\n\0", pack "N2", 0, 0;
            while (read($images, $pixels, 784) && read($labels, $label, 1)) {
                print pack("n N6", 2, 20 + 784 * 8, 1, 0, 700, 784, 1), @cells[unpack "C*", $pixels], pack "N2", 4, ord $label;
            }
            print pack "n", 65535' "$part-images-idx3-ubyte.gz" "$part-labels-idx1-ubyte.gz" |
            psql -Xq -c "COPY fashion_$table FROM STDIN (FORMAT binary)"
    done
}
