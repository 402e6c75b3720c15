// Command capture-mongo copies MongoDB collections into Kafka topics, and keeps them current from a change stream.
package main

import (
	"braid/pkg/capture"
	"braid/services/capture-mongo/mongo"
)

func main() { capture.Main("capture-mongo", "7405", mongo.Driver) }
