package service

import (
	"strings"
	"testing"

	"braid/pkg/problem"
)

func TestBrokersThatKafkasClientWouldPassOverAreRefused(t *testing.T) {
	t.Setenv("BRAID_DATA_DIR", t.TempDir())
	for _, c := range []struct {
		brokers, protocol string
		refused           bool
	}{
		{"a:9092, b", "", false},
		{"PLAINTEXT://a:9092,plaintext://b:9092", "", false},
		{"SASL_SSL://a:9092", "sasl_ssl", false},
		{"http://a:9092", "", true},
		{"a:9092, SSL://b:9093", "", true},
		{"kafka://u:hunter2@a:9092", "SSL", true},
	} {
		t.Setenv("KAFKA_BROKERS", c.brokers)
		t.Setenv(kafkaProtocol, c.protocol)
		_, err := configFromEnv("joiner", "7403")
		if p := problem.As(err); (err != nil) != c.refused || c.refused && (p == nil || p.Code != "config.kafka" || strings.Contains(p.What, "hunter")) {
			t.Errorf("%s over %q: %v", c.brokers, c.protocol, err)
		}
	}
}
