#!/bin/sh
# Says which of the programs that the Makefile needs are missing, and how to get each.
# With --build, it looks only for those that compile Braid.
set -u
here=$(cd "$(dirname "$0")" && pwd)
status=0
missing() {
	echo "$1" >&2
	status=1
}

if [ "${1:-}" != --build ] && [ "$(uname -s)" != Linux ]; then
	missing "The local stack runs on Linux only. Here, use 'docker compose up' instead."
	exit $status
fi

wanted=$(sed -n 's/^go //p' "$here/../../../go.work")
if ! command -v go >/dev/null; then
	missing "Go is not on your PATH. Install Go $wanted or later: https://go.dev/doc/install"
elif ! go list -m >/dev/null; then
	missing "Go cannot load this checkout, for the reason above. Braid needs Go $wanted or later: https://go.dev/doc/install"
elif ! command -v "$(go env CC | cut -d' ' -f1)" >/dev/null; then
	missing "There is no C compiler, which Braid's Kafka client and SQL parser need. Install gcc (Debian and Ubuntu: apt install build-essential)."
elif [ "$(go env CGO_ENABLED)" != 1 ]; then
	missing "cgo is off, and Braid's Kafka client and SQL parser need it. Set CGO_ENABLED=1."
fi

[ "${1:-}" = --build ] || "$here/install.sh" --check >/dev/null || status=1
exit $status
