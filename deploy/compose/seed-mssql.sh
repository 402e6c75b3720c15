#!/bin/sh
# Creates the crm database with CDC on, and seeds it. Safe to run again.
set -eu
sql() { /opt/mssql-tools18/bin/sqlcmd -C -b -S mssql -U sa "$@"; }
seed() {
	sql -d master -Q "IF DB_ID('crm') IS NULL CREATE DATABASE crm" &&
		sql -d crm -Q "IF NOT EXISTS (SELECT 1 FROM sys.databases WHERE name = 'crm' AND is_cdc_enabled = 1) EXEC sys.sp_cdc_enable_db" &&
		sql -d crm -i /example/crm.sql
}

# SQL Server takes logins before its databases have recovered and before its Agent, which CDC needs, has started.
for attempt in $(seq 30); do
	seed && exit 0
	echo "Attempt $attempt of 30 failed." >&2
	sleep 2
done
exit 1
