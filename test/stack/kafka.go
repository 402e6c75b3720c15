package stack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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

// KafkaBehind returns the stack's broker, set to send its clients to a proxy's address.
func (s *Stack) KafkaBehind(proxy string) *Process {
	p := s.Process(Kafka)
	p.argv = append(p.argv, "--override", "advertised.listeners=PLAINTEXT://"+proxy)
	return p
}

// propertyValue escapes text for a Java properties file, which is read as Latin-1.
func propertyValue(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return quoted[1 : len(quoted)-1]
}
