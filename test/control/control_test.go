// Package control_test runs the braid command against real services.
package control_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"braid/pkg/api"
	"braid/test/harness"
	"braid/test/stack"
)

// shop is a deployment with a small PostgreSQL database and a MongoDB one.
type shop struct {
	*harness.Deployment
	t     *testing.T
	pg    *harness.PostgresDB
	mongo *harness.MongoDB
}

func newShop(t *testing.T, services ...string) *shop {
	t.Parallel()
	s := &shop{t: t, pg: harness.Postgres(t), mongo: harness.Mongo(t)}
	s.pg.Exec(`CREATE TABLE people (id int PRIMARY KEY, name text, age smallint);
		INSERT INTO people VALUES (1, 'Ada', 36), (2, 'Bo', 4)`)
	s.Deployment = harness.Deploy(t, harness.Only(append(services, stack.Control, stack.MongoSink)...))
	return s
}

// The files' texts have NAME, PG and TARGET filled in by shop.file.
const (
	source = "name: NAME\npartitions: 2\nsources:\n  db:\n    postgres: {url: PG}\n"
	copied = source + "sinks:\n  out:\n    from: db.public.people\n    mongo: {TARGET, collection: out}\n"
)

func viewed(query string) string {
	return source + "views:\n  v: " + query + "\nsinks:\n  out:\n    from: v\n    mongo: {TARGET, collection: out}\n"
}

func (s *shop) file(text string) string {
	return strings.NewReplacer(
		"NAME", s.Name, "PG", fmt.Sprintf("%q", s.pg.URL), "TARGET", fmt.Sprintf("url: %q, database: %s", s.mongo.URL, s.mongo.Name),
	).Replace(text)
}

// start applies a file and waits for its first load.
func (s *shop) start(text string, flags ...string) {
	s.t.Helper()
	s.Apply(s.file(text), flags...)
	s.Wait(s.Name)
}

// expect runs the command, which must exit with code and print each of the texts.
func (s *shop) expect(code int, args []string, texts ...string) string {
	s.t.Helper()
	result := s.Braid(args...)
	if result.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Output(), text) }) {
		s.t.Fatalf("braid %v exited with %d, want %d and %q:\n%s", args, result.Code, code, texts, result.Output())
	}
	return result.Output()
}

func (s *shop) with(command, text string) []string {
	return []string{command, "-f", s.File(s.file(text))}
}

func (s *shop) on(command string, more ...string) []string {
	return append([]string{command, s.Name}, more...)
}

func (s *shop) decode(into proto.Message, args ...string) {
	s.t.Helper()
	if err := protojson.Unmarshal([]byte(s.MustBraid(append(args, "--json")...)), into); err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) reaches(state string, texts ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		out := s.Braid("status", s.Name).Output()
		if slices.ContainsFunc(append(texts, s.Name+": "+state), func(text string) bool { return !strings.Contains(out, text) }) {
			return fmt.Errorf("want %s and %q, got %s", state, texts, out)
		}
		return nil
	})
}

func (s *shop) differs(collection string, want ...string) error {
	if got := s.mongo.JSON(collection); !slices.Equal(got, want) {
		return fmt.Errorf("%s holds %v, want %v", collection, got, want)
	}
	return nil
}

func (s *shop) holds(collection string, want ...string) {
	s.t.Helper()
	if err := s.differs(collection, want...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) comesToHold(collection string, want ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error { return s.differs(collection, want...) })
}

// traces returns all that pipelines have made in Kafka and the databases, sinks' data aside.
func (s *shop) traces() []string {
	traces := slices.DeleteFunc(s.Servers.Topics(s.Name), func(topic string) bool {
		return topic == s.Prefix+".catalog" || topic == s.Prefix+".schemas"
	})
	traces = append(traces, s.pg.Strings(`SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database()
		UNION ALL SELECT 'publication ' || pubname FROM pg_publication`)...)
	names, err := s.mongo.DB.ListCollectionNames(s.t.Context(), struct{}{})
	if err != nil {
		s.t.Fatal(err)
	}
	for _, name := range names {
		if strings.HasPrefix(name, "_braid") {
			traces = append(traces, s.mongo.JSON(name)...)
		}
	}
	return traces
}

func (s *shop) leftNoTrace() {
	s.t.Helper()
	var status api.GetStatusResponse
	if s.decode(&status, "status"); len(status.Pipelines)+len(s.traces()) > 0 {
		s.t.Fatalf("there are still %v and %v", status.Pipelines, s.traces())
	}
}

const (
	ada = `{"_id":1,"id":1,"name":"Ada","age":36}`
	bo  = `{"_id":2,"id":2,"name":"Bo","age":4}`
)
