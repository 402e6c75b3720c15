#!/bin/bash
# Does for each server what its maker's image is documented to do with the same command and variables.
set -eu

case $1 in
kafka)
	env | sed -n 's/^KAFKA_//p' | while IFS== read -r name value; do
		name=${name,,}
		echo "${name//_/.}=$value"
	done >/tmp/server.properties
	kafka-java kafka.tools.StorageTool format --ignore-formatted -t "$CLUSTER_ID" -c /tmp/server.properties
	exec kafka-java -Xmx1g kafka.Kafka /tmp/server.properties
	;;
postgres)
	as_nobody=(setpriv --reuid nobody --regid nogroup --clear-groups)
	export PGDATA=/var/lib/postgresql/18/docker
	if [ ! -d "$PGDATA" ]; then
		install -d -o nobody "$PGDATA"
		echo "$POSTGRES_PASSWORD" >/tmp/password
		"${as_nobody[@]}" initdb --username postgres --pwfile /tmp/password --auth scram-sha-256 --encoding UTF8
		echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
		echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
		echo "CREATE DATABASE $POSTGRES_DB" | "${as_nobody[@]}" postgres --single postgres
	fi
	exec "${as_nobody[@]}" "$@"
	;;
mysqld)
	options=(--user=root --datadir=/var/lib/mysql --socket=/tmp/mysql.sock)
	if [ ! -e /var/lib/mysql/mysql.ibd ]; then
		printf '%s;\n' "CREATE USER root IDENTIFIED BY '$MYSQL_ROOT_PASSWORD'" "GRANT ALL ON *.* TO root" "CREATE DATABASE $MYSQL_DATABASE" >/tmp/init.sql
		mysqld "${options[@]}" --initialize --init-file=/tmp/init.sql
	fi
	exec "$@" "${options[@]}"
	;;
mssql)
	exec mssql-sim -listen 0.0.0.0:1433 -password "$MSSQL_SA_PASSWORD" -scan-interval 1s
	;;
jaeger)
	trace-relay -listen 0.0.0.0:4317 &
	exec jaeger-all-in-one --log-level=warn --admin.http.host-port=:13133
	;;
*)
	exec "$@"
	;;
esac
