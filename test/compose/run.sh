#!/usr/bin/env bash
# Tries docker-compose.yml as a user would: builds the images, brings it up, and
# changes the databases from the host. 'make test-compose' runs it.
#
#   run.sh stand-ins   in a private engine, with local stand-ins for the images that would be pulled
#   run.sh real        in the user's engine, with the makers' images
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
cd "$root"
tools=$(test/stack/tools/install.sh)
project=braid-test
services=(control capture-mssql capture-postgres joiner mongo-sink)
export DB_PASSWORD=Test-$$-password
unset CONTROL_PORT REGISTRY_PORT KAFKA_PORT MSSQL_PORT POSTGRES_PORT MONGO_PORT JAEGER_PORT

step() { echo "== $*"; }
fail() {
	echo "$*" >&2
	exit 1
}
quietly() { "$@" >"$work/last.log" 2>&1 || fail "$(tail -n 30 "$work/last.log")"$'\n'"Failed: $*"; }
retry() {
	for _ in $(seq 60); do
		"$@" >/dev/null 2>&1 && return
		sleep 1
	done
	return 1
}
expect() { [ "$2" = "$3" ] || fail "$1: got '$2', want '$3'"; }

case ${1:-} in
stand-ins)
	# shellcheck source=test/compose/stand-ins/engine.sh
	source test/compose/stand-ins/engine.sh
	;;
real)
	on_host() { "$@"; }
	compose() { docker compose --project-name "$project" "$@"; }
	start_engine() { quietly docker info; }
	stop_engine() { :; }
	;;
*) fail "IMAGES must be stand-ins or real." ;;
esac

work=$(mktemp -d /var/tmp/braid-compose.XXXXXX)
finish() {
	local status=$?
	set +e
	if [ -n "${started:-}" ]; then
		[ $status = 0 ] || { compose ps --all && compose logs --no-color --tail 15; } >&2
		compose down --volumes --timeout 1 >/dev/null 2>&1
	fi
	stop_engine
	rm -rf "$work"
	exit $status
}
trap finish EXIT

braid() { compose --progress quiet run --rm --no-TTY braid "$@"; }
token() { compose --progress quiet run --rm --no-TTY secrets cat /secrets/token; }
grpc() { on_host "$tools/bin/grpcurl" -plaintext -max-time 30 "$@"; }
crm() { quietly on_host "$tools/bin/sqlcmd" -C -b -S 127.0.0.1,1433 -U sa -P "$DB_PASSWORD" -d crm -Q "$1"; }
store() { quietly on_host "$tools/bin/psql" "postgres://postgres:$DB_PASSWORD@127.0.0.1:5432/central_store" -c "$1"; }
# orders prints the ids of the documents that match a filter.
orders() {
	on_host "$tools/bin/mongoexport" --quiet --uri 'mongodb://127.0.0.1:27017/?directConnection=true' -d ordersdb -c orders \
		--query "$1" --sort '{"_id": 1}' --type csv --fields _id --noHeaderLine | paste -sd' '
}
traced() { on_host curl -fsS --noproxy '*' http://127.0.0.1:16686/api/v3/services; }
all_traced() { for service in capture-mssql joiner mongo-sink; do traced | grep "\"$service\"" || return; done; }
up() {
	started=yes
	quietly compose up --detach "$@"
	expect "exit code of apply" "$(docker wait "$(compose ps --all --quiet apply)")" 0
	quietly braid wait orders --timeout 3m
}

start_engine

step "Building the images"
quietly compose build control # alone first, so that the others find its compile step cached
quietly compose --profile cli build
for service in "${services[@]}" braid; do
	read -r user size < <(docker image inspect --format '{{.Config.User}} {{.Size}}' "$project-$service")
	expect "user of $service" "$user" 65532:65532
	echo "$service: $((size / 1000000)) MB"
done

step "Starting: it seeds the databases and applies the example by itself"
up
expect "joined orders" "$(orders '{"surname": {"$ne": null}, "price": {"$ne": null}}')" "$(seq -s' ' 12)"
expect "addresses of published ports" "$(compose ps --format '{{range .Publishers}}{{if .PublishedPort}}{{println .URL}}{{end}}{{end}}' | grep . | sort -u)" 127.0.0.1

step "Changing both databases from the host"
crm "UPDATE dbo.Customers SET surname = 'Lovelace' WHERE id = 1; DELETE FROM dbo.Orders WHERE id = 2"
store "UPDATE products SET price = 52.25 WHERE id = 3"
quietly braid wait orders --timeout 3m
expect "renamed orders" "$(orders '{"surname": "Lovelace"}')" "1 4 10"
expect "repriced orders" "$(orders '{"price": {"$numberDecimal": "52.25"}}')" "1 5 12"
expect "deleted order" "$(orders '{"_id": 2}')" ""
retry all_traced || fail "Jaeger lacks a service's traces. It has: $(traced)"
on_host "$tools/bin/kcat" -b 127.0.0.1:9092 -L | grep orders.store.public.products >/dev/null || fail "Kafka does not list the products topic to the host."

step "Calling control with grpcurl from the host"
token=$(token)
status_call=(-d '{"name": "orders"}' 127.0.0.1:7400 braid.v1.ControlService/GetStatus)
grpc -H "authorization: Bearer $token" "${status_call[@]}" | grep RUNNING >/dev/null || fail "The pipeline is not RUNNING."
[[ $(grpc "${status_call[@]}" 2>&1) == *Unauthenticated* ]] || fail "A call without the token was not refused."

# SQL Server is left running, because its stand-in keeps nothing on disk.
step "Replacing the containers: the volumes keep the key, the token and the data"
quietly compose rm --stop --force "${services[@]}"
quietly compose rm --stop --force kafka postgres mongo
up
expect "token" "$(token)" "$token"
store "UPDATE products SET price = price + 1 WHERE id = 3"
quietly braid wait orders --timeout 3m
expect "orders after the restart" "$(orders '{"surname": "Lovelace", "price": {"$numberDecimal": "53.25"}}')" 1

echo "docker-compose.yml works, with IMAGES=$1."
