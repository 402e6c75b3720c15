// Command sql-sink keeps SQL tables equal to topics, or appends topics to them.
package main

import (
	"braid/pkg/service"
	"braid/pkg/sink"
	"braid/services/sql-sink/mysql"
	"braid/services/sql-sink/postgres"
	"braid/services/sql-sink/starrocks"
)

func main() {
	service.Main("sql-sink", "7407", sink.SetUp(postgres.Driver, mysql.Driver, starrocks.Driver))
}
