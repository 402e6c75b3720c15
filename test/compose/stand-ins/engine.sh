# shellcheck shell=bash
# Sourced by run.sh. Starts a Docker engine in a network namespace of its own, which
# reaches no network, and gives it stand-ins for every image that would be pulled.

stand_ins=$root/test/compose/stand-ins
export STAND_IN_CACHE=${tools%/*}
compose_tools=$STAND_IN_CACHE/compose-1
namespace=braid-compose-$$

# on_host runs a command where the engine publishes its ports.
on_host() { nsenter --net="/run/netns/$namespace" "$@"; }

compose() {
	"$compose_tools/bin/docker-compose" --project-name "$project" --file docker-compose.yml --file "$stand_ins/compose.yml" "$@"
}

check_engine_prerequisites() {
	[ "$(id -u)" = 0 ] || fail "The stand-ins need root. With a Docker engine that can pull images, run 'make test-compose IMAGES=real'."
	for program in dockerd docker iptables ip nsenter debootstrap; do
		command -v $program >/dev/null || fail "$program is missing. On Debian: apt install docker.io iptables iproute2 debootstrap"
	done
}

# install_stand_in_parts fetches Compose, mongosh and a Debian with a C compiler, once.
install_stand_in_parts() {
	[ ! -e "$compose_tools/.installed" ] || return 0
	step "Installing Compose, mongosh and a small Debian into $compose_tools (once)"
	rm -rf "$compose_tools"
	quietly "$(command -v micromamba || command -v mamba || command -v conda)" create --yes --prefix "$compose_tools" \
		--override-channels --channel conda-forge docker-compose=5.5.1 nodejs=22
	PATH=$compose_tools/bin:$PATH quietly npm install --global --prefix "$compose_tools" --ignore-scripts mongosh@2.12.0
	quietly debootstrap --variant=minbase --include=gcc,libc6-dev,wget bookworm "$compose_tools/debian"
	rm -f "$compose_tools"/debian/var/cache/apt/archives/*.deb
	touch "$compose_tools/.installed"
}

start_engine() {
	check_engine_prerequisites
	install_stand_in_parts
	step "Starting a private Docker engine"
	unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
	export DOCKER_HOST=unix://$work/sock DOCKER_CONFIG=$work/client DOCKER_BUILDKIT=0
	ip netns add "$namespace"
	ip -n "$namespace" link set lo up
	echo '{}' >"$work/daemon.json"
	nsenter --net="/run/netns/$namespace" dockerd --config-file "$work/daemon.json" --data-root "$work/data" \
		--exec-root "$work/exec" --pidfile "$work/pid" --host "$DOCKER_HOST" >"$work/dockerd.log" 2>&1 &
	engine=$!
	retry docker info || fail "The engine did not start: $(tail "$work/dockerd.log")"
	make_stand_ins
}

stop_engine() {
	[ -n "${engine:-}" ] || return 0
	kill "$engine" && wait "$engine"
	umount "$work/exec/netns/default" 2>/dev/null
	ip netns delete "$namespace"
}

make_stand_ins() {
	step "Making the stand-in images"
	tar -C "$compose_tools/debian" -c . | quietly docker import - braid-stand-in/debian

	# Like distroless, this has the C library and no shell.
	(cd "$compose_tools/debian" && sed -n 's|^/\(.*\.so[.0-9]*\)$|\1|p' var/lib/dpkg/info/libc6:*.list | grep -v gconv |
		tar -c --dereference --files-from -) | quietly docker import - braid-stand-in/distroless

	# Builds reach no network, so Go comes with the modules already downloaded.
	mkdir -p "$work/golang" "$work/module"
	cp -rL "$(go env GOROOT)" "$work/golang/go"
	cp go.mod go.sum "$work/module"
	GOWORK=off GOFLAGS=-modcacherw GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY) GOMODCACHE=$work/modules \
		quietly go -C "$work/module" mod download
	mv "$work/modules/cache/download" "$work/golang/modules"
	quietly docker build --tag braid-stand-in/golang --file - "$work/golang" <<-'DOCKERFILE'
		FROM braid-stand-in/debian
		COPY go /usr/local/go
		COPY modules /modules
		ENV PATH=/usr/local/go/bin:/usr/bin GOPROXY=file:///modules GOSUMDB=off GOTOOLCHAIN=local
	DOCKERFILE

	mkdir "$work/servers"
	cp "$stand_ins/Dockerfile" "$stand_ins/entrypoint.sh" bin/mssql-sim bin/trace-relay "$work/servers"
	quietly docker build --tag braid-stand-in/servers --build-arg "TOOLS=$tools" --build-arg "COMPOSE_TOOLS=$compose_tools" "$work/servers"
}
