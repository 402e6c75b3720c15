package safety

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
)

type letter struct {
	ID, Key string
	Size    int `json:",string"`
	Problem struct{ Code, Fix string }
}

func letters(t *testing.T, d *harness.Deployment) []letter {
	var listed struct{ Letters []letter }
	require.NoError(t, json.Unmarshal([]byte(d.MustBraid("deadletters", d.Name, "--json")), &listed))
	return listed.Letters
}

// lengths returns the length of each document's note, by its id.
func lengths(target *harness.MongoDB) map[int32]int {
	found := map[int32]int{}
	for _, doc := range target.Docs("copy") {
		found[doc.Lookup("id").Int32()] = len(doc.Lookup("note").StringValue())
	}
	return found
}

func TestLargeAndRejectedRows(t *testing.T) {
	s := servers(t)
	pg, target := s.Postgres(), s.Mongo()
	// The first row does not compress, so it is as large on the wire.
	pg.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int, note text, tail text DEFAULT ''); ALTER TABLE items ALTER note SET STORAGE EXTERNAL;
		INSERT INTO items SELECT 1, 0, string_agg(md5(i::text), '') FROM generate_series(1, 5 << 15) i;
		INSERT INTO items SELECT i, 0, 'small' FROM generate_series(2, 6) i`)
	require.NoError(t, target.DB.RunCommand(t.Context(), bson.D{{Key: "create", Value: "copy"}, {Key: "validator", Value: bson.M{"n": bson.M{"$gte": 0}}}}).Err())
	d := s.Deploy(harness.Only(withoutMSSQL...))
	d.Apply(copyOf(d, pg, target, "SELECT id, n, note, tail, tail AS again FROM store.public.items"))
	d.Wait(d.Name)

	// Too large for MongoDB, for the table's topic, and for the view's alone; then one for the validator, and two that flow.
	pg.Exec(`UPDATE items SET note = repeat('a', 17 << 20) WHERE id = 2; UPDATE items SET note = repeat('b', 33 << 20) WHERE id = 3;
		UPDATE items SET tail = repeat('c', 17 << 20) WHERE id = 4; UPDATE items SET n = -1, note = 'rejected' WHERE id = 5;
		UPDATE items SET n = 1 WHERE id = 1; UPDATE items SET note = 'flows on' WHERE id = 6`)
	expect(t, d.Braid("wait", d.Name), 1, "dead letters")
	assert.Equal(t, map[int32]int{1: 5 << 20, 2: 5, 3: 5, 4: 5, 5: 5, 6: 8}, lengths(target))
	first := target.Docs("copy")[0]
	assert.EqualValues(t, 1, first.Lookup("n").Int32())
	assert.True(t, pg.Strings("SELECT note FROM items WHERE id = 1")[0] == first.Lookup("note").StringValue())

	status, codes := d.Braid("status", d.Name), map[string]string{}
	for _, l := range letters(t, d) {
		codes[l.Key] = l.Problem.Code
		expect(t, status, 0, "DEGRADED", "key "+l.Key, l.Problem.Code, l.Problem.Fix)
		if value := map[string]string{"2": strings.Repeat("a", 17<<20), "3": strings.Repeat("b", 33<<20), "4": strings.Repeat("c", 17<<20)}[l.Key]; value != "" {
			assert.True(t, strings.Contains(d.MustBraid("deadletters", d.Name, l.ID), value), "the letter of key %s is not whole", l.Key)
		}
	}
	assert.Equal(t, map[string]string{"2": "mongo.too_large", "3": "kafka.too_large", "4": "kafka.too_large", "5": "mongo.validator"}, codes)

	pg.Exec("UPDATE items SET note = 'mended', tail = '' WHERE id IN (2, 3, 4)")
	expect(t, d.Braid("wait", d.Name), 1, "mongo.validator", "dead letters in pipeline "+d.Name+": 1")
	expect(t, d.Braid("deadletters", d.Name, "--retry"), 1, "mongo.validator")
	require.NoError(t, target.DB.RunCommand(t.Context(), bson.D{{Key: "collMod", Value: "copy"}, {Key: "validator", Value: bson.M{}}}).Err())
	d.MustBraid("deadletters", d.Name, "--retry")
	assert.Equal(t, map[int32]int{1: 5 << 20, 2: 6, 3: 6, 4: 6, 5: 8, 6: 8}, lengths(target))
	expect(t, d.Braid("status", d.Name), 0, "RUNNING")
	d.MustBraid("verify", d.Name)
}

// The two tables of the source crm, and the columns of each table, differ only where Kafka and Avro cannot follow.
const oddNames = `name: %s
sources:
  store:
    postgres: {url: %q}
    tables: ['"my ""shop""; --"."Order.Lines [$1] ''x''"']
  crm:
    mssql: {url: %q}
    tables: ['[销售 部].[客户]]; ''a.b'' "$"]', '[销售 部].[顾客]]; ''a.b'' "$"]']
views:
  shown: |
    SELECT l."li.ne ""id""" AS "id's", l."价格", l."数量" AS "a.b", l."$1 \ %%s" AS "x $1 \ %%s", c."Имя ] ""@p1"" '" AS "اسم [0]",
           (SELECT json_agg(json_build_object('$k.é', v."é") ORDER BY v."k") FROM crm."销售 部"."顾客]; 'a.b' ""$""" v WHERE v."è" = l."li.ne ""id""") AS "all of ""them"""
    FROM store."my ""shop""; --"."Order.Lines [$1] 'x'" l
    JOIN crm."销售 部"."客户]; 'a.b' ""$""" c ON c."[id].x" = l."who?" AND c."2 nd" = 0
sinks:
  view: {from: shown, mongo: {url: %q, database: %s, collection: "视图 'a.b'"}}
  table: {from: 'crm."销售 部"."客户]; ''a.b'' ""$"""', mongo: {url: %[4]q, database: %[5]s, collection: table}}
`

func TestOddNames(t *testing.T) {
	const (
		lines     = `"my ""shop""; --"."Order.Lines [$1] 'x'"`
		customers = `[销售 部].[客户]]; 'a.b' "$"]`
		visitors  = `[销售 部].[顾客]]; 'a.b' "$"]`
		name      = `[Имя ]] "@p1" ']`
	)
	s := servers(t)
	pg, ms, target := s.Postgres(), s.MSSQL(), s.Mongo()
	pg.Exec(`CREATE SCHEMA "my ""shop""; --";
		CREATE TABLE ` + lines + ` ("li.ne ""id""" int PRIMARY KEY, "who?" int, "价格" int, "数量" int, "$1 \ %s" text);
		INSERT INTO ` + lines + ` VALUES (1, 7, 10, 20, 'one'), (2, 7, 11, 21, 'two')`)
	ms.Exec("CREATE SCHEMA [销售 部]")
	ms.Exec("CREATE TABLE " + customers + " ([[id]].x] int, [2 nd] int, " + name + " nvarchar(20), PRIMARY KEY ([[id]].x], [2 nd]))")
	ms.Exec("CREATE TABLE " + visitors + " (k int PRIMARY KEY, [é] int, [è] int)")
	ms.Exec("INSERT INTO " + customers + " VALUES (7, 0, N'Ада'); INSERT INTO " + visitors + " VALUES (1, 5, 1)")
	ms.EnableCDC("销售 部", `客户]; 'a.b' "$"`)
	ms.EnableCDC("销售 部", `顾客]; 'a.b' "$"`)
	d := s.Deploy()
	d.Apply(fmt.Sprintf(oddNames, d.Name, pg.URL, ms.URL, target.URL, target.Name))
	d.Wait(d.Name)
	assert.Equal(t, 2, target.Count("视图 'a.b'"))

	pg.Exec("UPDATE " + lines + ` SET "数量" = 30; DELETE FROM ` + lines + ` WHERE "价格" = 11`)
	ms.Exec("UPDATE " + customers + " SET " + name + " = N'Бо'; INSERT INTO " + visitors + " VALUES (2, 6, 1)")
	d.MustBraid("snapshot", d.Name, lines)
	d.MustBraid("snapshot", d.Name, "crm."+customers)
	d.Wait(d.Name)
	const fields = `"id's":1,"价格":10,"a.b":30,"x $1 \\ %s":"one","اسم [0]":"Бо","all of \"them\"":[{"$k.é":5},{"$k.é":6}]}`
	expectDocuments := func() {
		t.Helper()
		assert.Equal(t, []string{`{"_id":1,` + fields}, target.JSON("视图 'a.b'"))
		assert.Equal(t, []string{`{"_id":{"[id].x":7,"2 nd":0},"[id].x":7,"2 nd":0,"Имя ] \"@p1\" '":"Бо"}`}, target.JSON("table"))
	}
	expectDocuments()
	expect(t, d.Braid("tail", d.Name, "shown", "--no-follow"), 0, fields)
	expect(t, d.Braid("tail", d.Name, lines, "--no-follow"), 0, `"key":{"li.ne \"id\"":1}`, `"数量":30`)
	expect(t, d.Braid("tail", d.Name, visitors, "--no-follow"), 0, `"é":6,"è":1`)
	d.MustBraid("verify", d.Name)

	for _, collection := range []string{"视图 'a.b'", "table"} {
		_, err := target.DB.Collection(collection).UpdateMany(t.Context(), bson.M{}, bson.M{"$set": bson.M{"价格": 0}})
		require.NoError(t, err)
	}
	expect(t, d.Braid("verify", d.Name), 1, "价格")
	d.MustBraid("verify", d.Name, "--repair")
	expectDocuments()
}
