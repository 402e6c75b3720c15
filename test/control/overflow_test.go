package control_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/deadletter"
	"braid/test/stack"
)

func TestUnitsWithTooManyFaultsGoOnOnceTheRowsAreMended(t *testing.T) {
	const rows = deadletter.MaxLetters + 200
	s := newShop(t, stack.CapturePostgres, stack.Joiner)
	// The view fails for an age of 0, and the sink for a name that is null.
	s.start(viewed("SELECT id, 100 / age AS share FROM db.public.people") + "  copy: {from: db.public.people, mongo: {TARGET, collection: copy}}\n")
	validator := bson.D{{Key: "collMod", Value: "copy"}, {Key: "validator", Value: bson.M{"name": bson.M{"$type": "string"}}}}
	require.NoError(t, s.mongo.DB.RunCommand(t.Context(), validator).Err())
	s.pg.Exec(fmt.Sprintf("INSERT INTO people SELECT i, NULL, 0 FROM generate_series(3, %d) i", rows))
	s.reaches("FAILED", "view.v: 10000 records have failed", "sink.copy: 10000 records have failed")

	s.pg.Exec("UPDATE people SET name = 'mended', age = 50 WHERE id > 3; INSERT INTO people VALUES (0, 'later', 1)")
	s.reaches("DEGRADED", "dead letters in pipeline "+s.Name+": 2\n")
	s.expect(1, s.on("wait"), "view.v parked key 3 of", "sink.copy parked key 3 of")
	s.pg.Exec("DELETE FROM people WHERE id = 3")
	s.expect(0, s.on("verify"), fmt.Sprintf("sink out: %d rows, all equal", rows), fmt.Sprintf("sink copy: %d rows, all equal", rows))
}
