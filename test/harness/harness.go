// Package harness gives end-to-end tests fresh databases and a Braid deployment of their own.
//
// Invariant: everything a test gets has a unique name and is removed when the
// test ends, so any number of tests share one set of servers at the same time.
//
//	db, target := harness.Postgres(t), harness.Mongo(t)
//	db.Exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
//	d := harness.Deploy(t)
//	d.Apply(fmt.Sprintf(pipeline, d.Name, db.URL, target.URL, target.Name))
//	d.Wait(d.Name)
//	got := target.JSON("t")
package harness

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"braid/test/stack"
)

// Patience is how long a test waits for something that should happen. It is
// long because it only matters on a failure or a very busy machine.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil, and fails the test with its last error after Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually with a chosen deadline.
func Within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still failing after %s: %v", limit, err)
		}
		time.Sleep(pause)
	}
}

// UniqueName returns a new name of lower-case letters and digits that starts with a letter.
func UniqueName() string { return "t" + strings.ToLower(rand.Text()[:9]) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// background is the context of every call. The test's own is cancelled before its clean-up runs.
var background = context.Background()

// Servers is a set of servers that a test works on.
type Servers struct {
	stack.Addresses
	t       testing.TB
	private *stack.Stack
}

// Shared returns the servers that the environment names. Tests never stop these.
func Shared(t testing.TB) *Servers {
	t.Helper()
	a := stack.AddressesFromEnv()
	if a.KafkaBrokers == "" || a.PostgresURL == "" || a.MongoURL == "" || a.MSSQLURL == "" {
		t.Fatalf("this test needs servers, and KAFKA_BROKERS, POSTGRES_URL, MONGO_URL or MSSQL_URL is not set: run 'make test', or 'make up && source .stack/env' first")
	}
	return &Servers{Addresses: a, t: t}
}

// On returns servers that the test's package has started for itself.
func On(t testing.TB, addresses stack.Addresses) *Servers {
	return &Servers{Addresses: addresses, t: t}
}

// Private starts the named servers (stack.Kafka, stack.Postgres, stack.Mongo, stack.MySQL,
// stack.MSSQL) for this test alone, which may restart them. The others stay the shared ones.
func Private(t testing.TB, names ...string) *Servers {
	t.Helper()
	s := Shared(t)
	s.private = newStack(t)
	own := s.private.Addresses()
	for _, name := range names {
		switch name {
		case stack.Kafka:
			s.KafkaBrokers = own.KafkaBrokers
		case stack.Postgres:
			s.PostgresURL = own.PostgresURL
		case stack.Mongo:
			s.MongoURL = own.MongoURL
		case stack.MySQL:
			s.MySQLURL = own.MySQLURL
		case stack.MSSQL:
			s.private.Bin = filepath.Dir(Binary(t, stack.MSSQL))
			s.MSSQLURL, s.SimulatorURL = own.MSSQLURL, own.SimulatorURL
		default:
			t.Fatalf("%q cannot be private", name)
		}
	}
	must(t, s.private.Start(background, names...))
	return s
}

// newStack returns a stack with a folder and ports of its own, which goes when the test ends.
func newStack(t testing.TB) *stack.Stack {
	t.Helper()
	own, err := stack.Open(t.TempDir())
	must(t, err)
	own.Ports, err = stack.FreePorts()
	must(t, err)
	t.Cleanup(func() { must(t, own.Destroy()) })
	return own
}

// Server returns one of the servers that Private started.
func (s *Servers) Server(name string) *Process {
	s.t.Helper()
	if s.private == nil {
		s.t.Fatalf("only the servers of harness.Private may be controlled")
	}
	return &Process{t: s.t, process: s.private.Process(name)}
}

// removeLater runs remove when the test ends, unless the server is private and so goes as a whole.
func (s *Servers) removeLater(address func(stack.Addresses) string, remove func() error) {
	if s.private == nil || address(s.private.Addresses()) != address(s.Addresses) {
		s.t.Cleanup(func() { Within(s.t, 30*time.Second, remove) })
	}
}
