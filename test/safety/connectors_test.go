package safety

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/rpc"
	"braid/test/harness"
	"braid/test/stack"
	"braid/test/starrockssim"
)

const otherConnectors = `name: %s
partitions: 1
sources:
  shop: {mysql: {url: %q}}
  crm: {mongo: {url: %q}, tables: [{name: %s.people, columns: {_id: integer, name: text}}]}
views:
  shown: SELECT o.id, p.name, o.note, o.parts FROM shop.%s.orders o JOIN crm.%[4]s.people p ON p._id = o.customer
sinks:
  pg: {from: shown, postgres: {url: %[6]q, table: shown}}
  my: {from: shown, mysql: {url: %[7]q, table: shown}}
  rocks: {from: shown, starrocks: {url: %[8]q, table: shown}}
  files: {from: shown, file: {path: shown}}
`

func TestPlantedSecretsShowNowhereInTheOtherConnectors(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	seen, endpoint := collectEvidence(t)
	s.OTLPEndpoint = endpoint
	source, people, pg, my := s.MySQL(), s.Mongo(), s.Postgres(), s.MySQL()
	used, unused, wrong := rand.Text(), rand.Text(), rand.Text()
	rocks, err := starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", rand.Text())
	require.NoError(t, err)
	t.Cleanup(rocks.Close)
	source.Exec(fmt.Sprintf(`CREATE TABLE orders (id int PRIMARY KEY, customer int, parts int, note text, card text);
		INSERT INTO orders VALUES (1, 1, 1, '%s', '%s'), (2, 1, 1, '%[1]s', '%[2]s'), (3, 1, 1, '%[1]s', '%[2]s')`, used, unused))
	addPerson := func(id int32, name any) {
		_, err := people.DB.Collection("people").InsertOne(t.Context(), bson.M{"_id": id, "name": name, "card": unused})
		require.NoError(t, err)
	}
	addPerson(1, "Ada")
	pg.Exec("CREATE TABLE shown (id int PRIMARY KEY, parts int CHECK (parts > 0))")
	my.Exec("CREATE TABLE shown (id int PRIMARY KEY, parts int CHECK (parts > 0))")

	services := []string{stack.Control, stack.CaptureMySQL, stack.CaptureMongo, stack.Joiner, stack.SQLSink, stack.FileSink}
	d := s.Deploy(harness.Only(services...), harness.Env("BRAID_FILE_ROOT="+t.TempDir()))
	run := func(code int, args ...string) harness.Result {
		t.Helper()
		result := d.Braid(args...)
		seen.add("output of "+args[0], result.Output())
		require.Equal(t, code, result.Code, "braid %s: %s", args, result.Output())
		return result
	}
	file := fmt.Sprintf(otherConnectors, d.Name, source.ReaderURL, people.URL, people.Name, source.Name, pg.URL, my.URL, rocks.URL())
	planted := map[string]string{"the unused column": unused, "the wrong password": wrong, "the key": d.Key}
	for what, address := range map[string]string{"the source": source.ReaderURL, "PostgreSQL": pg.URL, "MySQL": my.URL, "StarRocks": rocks.URL()} {
		password := passwordOf(t, address)
		planted["the password of "+what] = password
		for _, mistaken := range []string{wrong, "%zz" + wrong} {
			run(1, "check", "-f", d.File(strings.Replace(file, password, mistaken, 1)))
		}
	}
	run(0, "apply", "-f", d.File(file))
	run(0, "wait", d.Name)
	source.Exec("UPDATE orders SET parts = 0 WHERE id = 2; DELETE FROM orders WHERE id = 3")
	addPerson(2, bson.Binary{Data: []byte{0xff}})
	expect(t, run(1, "wait", d.Name), 1, "sql.rejected")
	for _, letter := range letters(t, d) {
		run(0, "deadletters", d.Name, letter.ID, "--json")
	}
	run(1, "verify", d.Name, "--json")
	run(0, "status", d.Name, "--json")
	run(0, "explain", d.Name, "--json")

	seen.addServices(t, d, rpc.Security{}, services)
	seen.addTopics(d)
	assert.Contains(t, seen.places(used), "topic "+d.Name+".shown", "the search must find what is there")
	assert.NotContains(t, seen.places(used), "log of "+stack.SQLSink, "a server's refusal quotes the row")
	assert.Contains(t, seen.places(stack.SQLSink), "traces")
	for what, text := range planted {
		assert.Empty(t, seen.places(text), what)
	}
}
