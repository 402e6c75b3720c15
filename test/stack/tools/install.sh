#!/bin/sh
# Installs the programs pinned in environment.yml and pom.xml, once per version of
# those files, and prints the folder that holds them: programs in bin/, Kafka in kafka/.
# With --check, it only says whether it could. With --operations, it installs operations.yml instead.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

if [ -n "${BRAID_CACHE:-}" ]; then
	cache=$BRAID_CACHE
elif [ "$(id -u)" = 0 ]; then
	# Root runs PostgreSQL as "nobody", who cannot enter root's home.
	cache=/var/cache/braid
else
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/braid
fi
tools=$cache/tools-$(cat "$here/environment.yml" "$here/pom.xml" | cksum | cut -d' ' -f1)
[ "${1:-}" != --operations ] || tools=$cache/operations-$(cksum <"$here/operations.yml" | cut -d' ' -f1)

finish_if_installed() {
	if [ -e "$tools/.installed" ]; then
		echo "$tools"
		exit 0
	fi
}
finish_if_installed

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
	echo "The local stack installs Kafka, PostgreSQL, MongoDB and Jaeger with micromamba, mamba or conda, and none is on your PATH." >&2
	echo "Install one (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html), or use 'docker compose up' instead." >&2
	exit 1
}
[ "${1:-}" != --check ] || exit 0

umask 022
mkdir -p "$cache"
if command -v flock >/dev/null; then
	exec 9>"$cache/lock"
	flock 9
	finish_if_installed
fi

log=$cache/install.log
quietly() {
	"$@" >"$log" 2>&1 || {
		tail -n 20 "$log" >&2
		echo "Installing the local stack's programs failed. The whole log is $log." >&2
		exit 1
	}
}

# The installers write beside their files, so give them copies.
create() {
	rm -rf "$tools"
	cp "$here/$1" "$cache"
	quietly "$conda" env create --yes --prefix "$tools" --file "$cache/$1"
}

if [ "${1:-}" = --operations ]; then
	echo "Installing Prometheus, kustomize and Kubernetes's schemas into $tools (once)" >&2
	create operations.yml
else
	echo "Installing Kafka, PostgreSQL, MongoDB, Jaeger and their clients into $tools (once, about 600 MB to download)" >&2
	create environment.yml
	# A Maven that is already there comes first: it knows the user's mirrors and certificates.
	PATH=$PATH:$tools/bin
	cp "$here/pom.xml" "$cache"
	quietly mvn --batch-mode --file "$cache/pom.xml" dependency:copy-dependencies -DoutputDirectory="$tools/kafka"
fi

touch "$tools/.installed"
echo "$tools"
