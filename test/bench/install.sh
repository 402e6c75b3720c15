#!/bin/sh
# Installs the programs that the benchmarks measure, and prints their folder.
set -eu
prefix=$PWD/bin/installed
make -s install PREFIX="$prefix" >/dev/null
cp "$prefix/bin/braid" "$prefix/libexec/braid"
# They are to be read from the disk, as after a restart. Linux may map a file
# that has just been written in pieces of 2 MB, which all count as resident.
for program in "$prefix"/libexec/braid/*; do
	sync "$program" # only clean pages can be dropped
	dd of="$program" oflag=nocache conv=notrunc count=0 status=none
done
echo "$prefix/libexec/braid"
