package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/samples"
)

// requireThings checks the rows from the snapshot, and then the same from the log.
func requireThings(t *testing.T, docs []bson.Raw, rows [][]samples.Case) {
	require.Len(t, docs, 2*len(rows))
	for n, doc := range docs {
		for r, cases := range rows {
			for i, c := range cases {
				name, want, rest := samples.Column(r, i), c.Want, bson.D(nil)
				if r != n%len(rows) {
					want = nil
				} else if f, is := want.(samples.Fine); is {
					want, rest = f.Date, f.Rest
				}
				encoded, err := bson.Marshal(bson.M{"value": want, "rest": rest})
				require.NoError(t, err)
				wanted := bson.Raw(encoded)
				assert.True(t, doc.Lookup(name).Equal(wanted.Lookup("value")), "document %d, %s: got %v, want %v", n, c.Declared, doc.Lookup(name), wanted)
				beside := doc.Lookup("_braid", name)
				assert.True(t, rest == nil && beside.IsZero() || beside.Equal(wanted.Lookup("rest")), "document %d, %s: got %v beside it, want %v", n, c.Declared, beside, wanted)
			}
		}
	}
}

func TestEveryTypeReachesMongoDB(t *testing.T) {
	t.Parallel()
	pg, ms, target := harness.Postgres(t), harness.MSSQL(t), harness.Mongo(t)
	pg.AdminExec("ALTER DATABASE " + pg.Name + " SET lc_monetary = 'C'")
	pg.Exec(samples.PostgresTypes)
	pg.Exec(samples.Create(samples.Postgres) + ";" + samples.Insert(samples.Postgres, 0))
	ms.Exec(samples.Create(samples.MSSQL, "stamp rowversion"))
	ms.Exec(samples.Insert(samples.MSSQL, 0))
	ms.EnableCDC("dbo", "things")
	d := harness.Deploy(t)
	d.Apply(fmt.Sprintf(`
name: %s
partitions: 1
sources:
  pg: {postgres: {url: %q}}
  ms: {mssql: {url: %q}}
views:
  from_pg: SELECT * FROM pg.public.things
  from_ms: SELECT * FROM ms.dbo.things
sinks:
  pg_copy: {from: from_pg, mongo: {url: %q, database: %s, collection: pg}}
  ms_copy: {from: from_ms, mongo: {url: %[4]q, database: %[5]s, collection: ms}}
`, d.Name, pg.URL, ms.URL, target.URL, target.Name))
	d.Wait(d.Name)
	pg.Exec(samples.Insert(samples.Postgres, 10))
	ms.Exec(samples.Insert(samples.MSSQL, 10))
	d.Wait(d.Name)
	requireThings(t, target.Docs("pg"), samples.Postgres)
	requireThings(t, target.Docs("ms"), samples.MSSQL)
	for _, doc := range target.Docs("ms") {
		var want []byte
		require.NoError(t, ms.DB.QueryRow("SELECT stamp FROM things WHERE id = @p1", doc.Lookup("id").Int32()).Scan(&want))
		_, got := doc.Lookup("stamp").Binary()
		assert.Equal(t, want, got)
	}
}
