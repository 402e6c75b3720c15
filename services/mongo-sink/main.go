// Command mongo-sink keeps MongoDB collections equal to topics.
package main

import (
	"braid/pkg/service"
	"braid/pkg/sink"
	"braid/services/mongo-sink/mongo"
)

func main() { service.Main("mongo-sink", "7404", sink.SetUp(mongo.Driver)) }
