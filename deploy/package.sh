#!/bin/sh
# Installs, removes or archives the programs that are built in $BIN. The Makefile runs it from the top of the checkout.
#
#   package.sh install | uninstall   under $DESTDIR$PREFIX
#   package.sh dist                  into $DIST, through $COMPRESS
set -eu
umask 022

# Only braid goes on the PATH. 'braid serve' finds the services in libexec/braid.
lay_out() {
	remove "$1"
	mkdir -p "$1/bin" "$1/libexec/braid" "$1/share/doc/braid"
	install -m 755 "$BIN/braid" "$1/bin"
	for service in services/*/main.go; do
		install -m 755 "$BIN/$(basename "$(dirname "$service")")" "$1/libexec/braid"
	done
	# The examples name the schema by this path, for editors.
	own_files README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples deploy proto cmd/braid/pipeline.schema.json |
		xargs -0 tar -cf - | tar -xof - -C "$1/share/doc/braid"
	chmod -R a+rX "$1/share/doc/braid"
}

# A user may keep overlays and pipeline files in a clone, with passwords, and those are no part of Braid.
own_files() {
	if git ls-files --error-unmatch LICENSE >/dev/null 2>&1; then
		git ls-files -z -- "$@"
	else
		find "$@" -type f -print0
	fi
}

remove() { rm -rf "$1/bin/braid" "$1/libexec/braid" "$1/share/doc/braid"; }

# Some shells leave the tilde of PREFIX=~/.local as it is.
case $PREFIX in
"~" | "~/"*) PREFIX=$HOME${PREFIX#"~"} ;;
"" | /*) ;;
*) PREFIX=$PWD/$PREFIX ;;
esac
root=$DESTDIR$PREFIX
if [ "$1" != dist ] && [ "$root/bin" -ef "$BIN" ]; then
	echo "PREFIX is the checkout itself, where bin/braid runs as it is. Choose another, as in: make $1 PREFIX=~/.local" >&2
	exit 1
fi

case $1 in
install)
	if ! mkdir -p "$root/bin" || [ ! -w "$root/bin" ]; then
		echo "Cannot write $root/bin. Choose a folder of your own, as in: make install PREFIX=~/.local" >&2
		exit 1
	fi
	lay_out "$root"
	echo "Installed $root/bin/braid. Start the services with: braid serve --kafka HOST:PORT"
	case :$PATH: in
	*":$PREFIX/bin:"*) ;;
	*) [ -n "$DESTDIR" ] || echo "First add $PREFIX/bin to your PATH." ;;
	esac
	;;
uninstall)
	remove "$root"
	;;
dist)
	# As in braid-0.1.0-linux-amd64, from what the program says of itself.
	name=$("$BIN/braid" --version | sed 's|^braid \([^ ]*\) .* \([^ ]*\)/\([^ ]*\))$|braid-\1-\2-\3|')
	mkdir -p "$DIST"
	work=$(mktemp -d "$DIST/.work.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	lay_out "$work/$name"
	tar -C "$work" --owner=0 --group=0 --numeric-owner --use-compress-program "$COMPRESS" -cf - "$name" >"$work/archive"
	mv "$work/archive" "$DIST/$name.tar.gz"
	(cd "$DIST" && sha256sum "$name.tar.gz" >SHA256SUMS)
	echo "Wrote $DIST/$name.tar.gz and $DIST/SHA256SUMS"
	;;
esac
