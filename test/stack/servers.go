package stack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// kafkaProperties takes the broker's address, the controller's address and the log folder.
const kafkaProperties = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=4
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
share.coordinator.state.topic.num.partitions=4
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.backoff.ms=1000
log.segment.delete.delay.ms=1000
`

func (s *Stack) kafka() *Process {
	data := s.dataDir(Kafka)
	logs, config := filepath.Join(data, "log"), filepath.Join(data, "server.properties")
	java := []string{s.tool("java"), "-Xmx1g", "-XX:+UseParallelGC", "-cp", filepath.Join(s.tools, "kafka", "*")}
	return &Process{
		argv:  slices.Concat(java, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true", "kafka.Kafka", config}),
		ports: []int{s.Ports[Kafka], s.Ports[portKafkaController]},
		ready: accepts(s.Ports[Kafka]),
		prepare: func(ctx context.Context) error {
			if err := os.MkdirAll(data, 0o755); err != nil {
				return err
			}
			text := fmt.Appendf(nil, kafkaProperties, s.addr(Kafka), s.addr(portKafkaController), propertyValue(logs))
			if err := os.WriteFile(config, text, 0o644); err != nil {
				return err
			}
			if exists(filepath.Join(logs, "meta.properties")) {
				return nil
			}
			return runOnce(ctx, nil, slices.Concat(java, []string{"kafka.tools.StorageTool", "format", "-t", randomText(22), "-c", config})...)
		},
		Env: []string{"LC_ALL=C.UTF-8"},
	}
}

// propertyValue escapes text for a Java properties file, which is read as Latin-1.
func propertyValue(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return quoted[1 : len(quoted)-1]
}

func (s *Stack) mongo() *Process {
	data := s.dataDir(Mongo)
	return &Process{
		argv: []string{
			s.tool("mongod"), "--dbpath", data, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(s.Ports[Mongo]),
			"--replSet", "rs0", "--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "2", "--oplogSize", "2048",
			"--setParameter", "enableTestCommands=1", "--setParameter", "diagnosticDataCollectionEnabled=false",
		},
		ports:   []int{s.Ports[Mongo]},
		prepare: func(context.Context) error { return os.MkdirAll(data, 0o755) },
		ready:   s.mongoIsPrimary,
	}
}

// mongoIsPrimary also makes the server a one-node replica set at its present address.
func (s *Stack) mongoIsPrimary(ctx context.Context) error {
	if err := accepts(s.Ports[Mongo])(ctx); err != nil {
		return err
	}
	client, err := mongo.Connect(options.Client().SetHosts([]string{s.addr(Mongo)}).SetDirect(true))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	admin := client.Database("admin")
	var hello struct {
		Primary bool   `bson:"isWritablePrimary"`
		SetName string `bson:"setName"`
	}
	if err := admin.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil || hello.Primary {
		return err
	}
	if hello.SetName == "" {
		config := bson.M{"_id": "rs0", "version": 1, "members": bson.A{bson.M{"_id": 0, "host": s.addr(Mongo)}}}
		if err = admin.RunCommand(ctx, bson.M{"replSetInitiate": config}).Err(); err != nil {
			// The set exists, from a time when the stack had other ports.
			err = admin.RunCommand(ctx, bson.D{{Key: "replSetReconfig", Value: config}, {Key: "force", Value: true}}).Err()
		}
	}
	return errors.Join(errors.New("it is not yet the primary"), err)
}

func (s *Stack) jaeger() *Process {
	argv := []string{
		s.tool("jaeger-all-in-one"), "--memory.max-traces=20000", "--log-level=warn",
		"--query.http-server.host-port=" + s.addr(Jaeger),
		"--collector.grpc-server.host-port=" + s.addr(portJaegerCollector),
	}
	// These cannot be turned off, and would otherwise listen on every interface.
	for _, unused := range []string{
		"admin.http.host-port", "collector.http-server.host-port", "http-server.host-port", "query.grpc-server.host-port",
		"processor.jaeger-binary.server-host-port", "processor.jaeger-compact.server-host-port", "processor.zipkin-compact.server-host-port",
	} {
		argv = append(argv, "--"+unused+"="+Loopback(0))
	}
	return &Process{
		argv:  argv,
		ports: []int{s.Ports[Jaeger], s.Ports[portJaegerCollector]},
		ready: func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Addresses().JaegerURL+"/api/services", nil)
			if err != nil {
				return err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	}
}

func (s *Stack) traceRelay() *Process {
	return &Process{
		argv:  []string{filepath.Join(s.Bin, TraceRelay), "-listen", s.addr(TraceRelay), "-jaeger", s.addr(portJaegerCollector)},
		ports: []int{s.Ports[TraceRelay]},
		ready: accepts(s.Ports[TraceRelay]),
	}
}
