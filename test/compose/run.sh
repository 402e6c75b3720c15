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
services=(control capture-mssql capture-postgres joiner mongo-sink capture-mongo capture-mysql sql-sink file-sink)
export COMPOSE_PROFILES=quotes,movies,logs
export DB_PASSWORD=Test-$$-password
unset CONTROL_PORT REGISTRY_PORT PROXY_PORT CONNECT_PORT CONSOLE_PORT KAFKA_PORT MSSQL_PORT POSTGRES_PORT MONGO_PORT MYSQL_PORT JAEGER_PORT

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
	compose() { command docker compose --project-name "$project" "$@"; }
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
psql() { on_host "$tools/bin/psql" "postgres://postgres:$DB_PASSWORD@127.0.0.1:5432/central_store" "$@"; }
store() { quietly psql -c "$1"; }
mongo() { on_host "$tools/bin/$1" --quiet --uri 'mongodb://127.0.0.1:27017/?directConnection=true' "${@:2}"; }
# orders prints the ids of the documents that match a filter.
orders() {
	mongo mongoexport -d ordersdb -c orders --query "$1" --sort '{"_id": 1}' --type csv --fields _id --noHeaderLine | paste -sd' '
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
COMPOSE_PROFILES+=,cli quietly compose build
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

step "Running the manual's grpcurl line on the host"
token=$(token)
(
	docker() { compose "${@:2}"; }
	grpcurl() { on_host "$tools/bin/grpcurl" "$@"; }
	eval "$(grep '^grpcurl .*docker compose' docs/grpc.md)"
) | grep RUNNING >/dev/null || fail "It does not say that the pipeline is RUNNING."
[[ $(grpc -d '{"name": "orders"}' 127.0.0.1:7400 braid.v1.ControlService/GetStatus 2>&1) == *Unauthenticated* ]] ||
	fail "A call without the token was not refused."

step "Opening the console from the host"
console() { on_host curl -sS --noproxy '*' -o /dev/null -w '%{http_code}' "http://127.0.0.1:8084/$1" "${@:2}"; }
expect "the page, its status, and that with the token" "$(console '') $(console api/status) $(console api/status -H "authorization: Bearer $token")" "200 401 200"

step "Running the examples of the profiles"
quietly mongo mongoimport -d quotesdb -c quotes examples/quotes/quotes.json
quietly psql -f examples/logs/logs.sql
mysql() { MYSQL_PWD=$DB_PASSWORD on_host "$tools/bin/mysql" -h 127.0.0.1 -u root --default-character-set=utf8mb4 demo "$@"; }
retry mysql -e 'SELECT 1' || fail "MySQL does not answer."
quietly mysql <examples/movies/movies.sql
quietly compose exec kafka /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --topic ratings
quietly on_host "$tools/bin/kcat" -b 127.0.0.1:9092 -P -t ratings -l examples/movies/ratings.jsonl
for example in quotes logs movies; do
	quietly braid apply -f $example/pipeline.yaml
	quietly braid wait $example --timeout 3m
done
expect "quotes" "$(psql -Atc 'SELECT count(*) FROM from_mongo')" 3
expect "rated movies" "$(mongo mongoexport -d moviesdb -c movie_ratings | wc -l)" 4
quietly compose cp file-sink:/files/logs "$work"
expect "log lines" "$(cat "$work"/logs/lines/*/*.jsonl | wc -l)" 750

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
