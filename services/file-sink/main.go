// Command file-sink appends topics to rolling JSON Lines and Parquet files.
package main

import (
	"os"

	"braid/pkg/service"
	"braid/pkg/sink"
	"braid/services/file-sink/files"
)

func main() {
	service.Main("file-sink", "7408", sink.SetUp(files.Driver(os.Getenv(files.RootVariable))))
}
