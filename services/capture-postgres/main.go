// Command capture-postgres copies PostgreSQL tables into Kafka topics, and keeps them current by logical replication.
package main

import (
	"braid/pkg/capture"
	"braid/services/capture-postgres/postgres"
)

func main() { capture.Main("capture-postgres", "7401", postgres.Driver) }
