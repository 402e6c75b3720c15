#!/bin/sh
# Prints a folder that holds the programs of an older Braid. 'make test-upgrade' runs it.
#
#   older.sh FOLDER                  one that has them already, such as PREFIX/libexec/braid
#   older.sh REVISION go build ...   builds a git revision into bin/, once
set -eu
from=$1
shift
if [ -n "$from" ] && [ -x "$from/control" ]; then
	cd "$from" && pwd
	exit
fi
commit=$(git rev-parse --quiet --verify --end-of-options "$from^{commit}") || {
	echo "FROM='$from' is neither a git revision nor a folder with Braid's programs. Try: make test-upgrade FROM=HEAD~10" >&2
	exit 1
}
out=$PWD/bin/$commit
if [ ! -d "$out" ]; then
	echo "Building $from into bin/$commit" >&2
	work=$(mktemp -d)
	trap 'rm -rf "$work" "$out.part"' EXIT
	git archive "$commit" | tar -xf - -C "$work"
	(cd "$work" && "$@" -o "$out.part/" ./cmd/... ./services/... >&2)
	mv "$out.part" "$out"
fi
echo "$out"
