// Command capture-mssql copies SQL Server tables into Kafka, and follows them by change data capture.
package main

import (
	"braid/pkg/capture"
	"braid/services/capture-mssql/mssql"
)

func main() { capture.Main("capture-mssql", "7402", mssql.Driver) }
