package parity

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/require"

	"braid/pkg/format"
	"braid/test/harness"
	"braid/test/peers"
	"braid/test/stack"
)

var withJava = flag.Bool("java", false, "run the tests that need the Java peers")

func needJava(t *testing.T) {
	if !*withJava {
		t.Skip("run 'make test-parity'")
	}
}

const keyless = "click-log"

// tables has how many records each table's snapshot gives, and how many there are after the changes.
var tables = map[string]struct{ snapshot, all int }{
	"types": {3, 10}, "required": {1, 5}, "keys": {1, 5}, "decimal_keys": {1, 1}, "zoned_keys": {1, 1},
	"customers": {3, 11}, "defaults": {1, 5}, keyless: {1, 2}, "large": {1, 2}, "unusual": {2, 5},
}

// writer is one program's topics in one format.
type writer struct {
	program string
	format  format.Encoding
}

var (
	debeziums = []writer{{"debezium", format.JSONSchema}, {"debezium", format.JSON}}
	braids    = []writer{{"braid", format.JSONSchema}, {"braid", format.JSON}, {"braid", format.Avro}}
)

func (w writer) String() string { return w.program + "_" + string(w.format) }

// world is the tables, once every writer has taken their snapshot and their changes.
type world struct {
	*harness.Deployment
	db      *harness.PostgresDB
	records map[string][]*kafka.Message
}

func (w *world) prefix(of writer) string              { return w.Name + "." + of.String() }
func (w *world) topic(of writer, table string) string { return w.prefix(of) + ".public." + table }

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

func newWorld(t *testing.T) *world {
	servers := harness.Shared(t)
	w := &world{db: servers.Postgres(), records: map[string][]*kafka.Message{}}
	w.db.AdminExec("ALTER DATABASE " + w.db.Name + " SET lc_monetary = 'C'")
	w.db.Exec(readFile(t, "testdata/tables.sql"))
	w.Deployment = servers.Deploy(harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner))
	worker := peers.New(t, servers.KafkaBrokers, true).Connect()
	w.startBraid()
	for _, of := range debeziums {
		w.startDebezium(t, worker, of)
	}
	for _, of := range debeziums {
		for table, count := range tables {
			w.await(t, w.topic(of, table), count.snapshot)
		}
	}
	w.Wait(w.Name) // Debezium's slots are there by now, so it always has this fence to pass over
	for statement := range strings.Lines(readFile(t, "testdata/changes.sql")) {
		w.db.Exec(statement)
	}
	w.Wait(w.Name)
	for _, of := range append(debeziums, braids...) {
		for table, count := range tables {
			w.await(t, w.topic(of, table), count.all)
		}
	}
	return w
}

func (w *world) startBraid() {
	var listed []string
	for table := range tables {
		listed = append(listed, fmt.Sprintf("{name: public.%s, append_only: %t}", table, table == keyless))
	}
	file := "name: " + w.Name + "\npartitions: 1\nsources:\n"
	for _, of := range braids {
		file += fmt.Sprintf("  %s: {postgres: {url: %q}, key_format: %s, value_format: %[3]s, tables: [%s]}\n", of, w.db.URL, of.format, strings.Join(listed, ", "))
	}
	w.Apply(file)
}

func (w *world) startDebezium(t *testing.T, worker *peers.Connect, of writer) {
	for table := range tables {
		policy := "compact"
		if table == keyless {
			policy = "delete"
		}
		w.Servers.MakeTopic(w.topic(of, table), 1, policy)
	}
	address, err := url.Parse(w.db.AdminURL)
	require.NoError(t, err)
	password, _ := address.User.Password()
	worker.Add(of.String(), peers.Values{
		"prefix": w.prefix(of), "host": address.Hostname(), "port": address.Port(), "user": address.User.Username(), "password": password,
		"database": w.db.Name, "slot": w.db.Name + "_" + of.String(), "schemas": fmt.Sprint(of.format == format.JSONSchema),
	}, "debezium-defaults")
}

func (w *world) await(t *testing.T, topic string, count int) {
	harness.Eventually(t, func() error {
		if w.records[topic] = w.Servers.ReadTopic(topic); len(w.records[topic]) < count {
			return fmt.Errorf("%s has only %d of %d records", topic, len(w.records[topic]), count)
		}
		return nil
	})
	require.Len(t, w.records[topic], count, topic)
}

func TestBesideDebezium(t *testing.T) {
	needJava(t)
	w := newWorld(t)
	t.Run("they differ just as listed", w.testDifferences)
	t.Run("Java reads Braid's topics", w.testJavaReads)
	t.Run("Braid takes no stand-in for a value", w.testStandIns)
	w.testJoins(t) // which is no subtest, since the deployment reports to t
}
