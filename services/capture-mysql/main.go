// Command capture-mysql copies MySQL tables into Kafka topics, and keeps them current from the binary log.
package main

import (
	"braid/pkg/capture"
	"braid/services/capture-mysql/mysql"
)

func main() { capture.Main("capture-mysql", "7406", mysql.Driver) }
