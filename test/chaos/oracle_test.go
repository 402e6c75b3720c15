package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/test/oracle"
)

// judgeSinks has PostgreSQL run each query over a copy of every source's tables.
func (w *world) judgeSinks() {
	ctx := w.t.Context()
	for _, s := range w.writers {
		w.store.Exec("CREATE SCHEMA " + s.source)
		for table, columns := range columnsOf {
			rows, err := s.rows(ctx, table)
			require.NoError(w.t, err)
			w.store.Exec(fmt.Sprintf("CREATE TABLE %s.%s (LIKE %[2]s)", s.source, table))
			_, err = w.store.Pool.CopyFrom(ctx, pgx.Identifier{s.source, table}, columns, pgx.CopyFromRows(rows))
			require.NoError(w.t, err)
		}
		w.store.Exec(fmt.Sprintf("CREATE INDEX ON %s.children (parent); ANALYZE %[1]s.parents, %[1]s.children", s.source))
		if s.source == docs {
			w.store.Exec("ALTER TABLE docs.parents RENAME id TO _id")
		}
	}
	for _, s := range w.sinks {
		assert.NoError(w.t, oracle.Compare(ctx, w.store.Pool, w.localNames.Replace(s.query), w.target.DB.Collection(s.name)))
	}
}

// histories has the records of each row, in the order of its topic.
type histories map[rowID][]change

// findings keeps a broken run from printing every row.
type findings struct {
	t *testing.T
	n int
}

func (f *findings) add(what any, err error) {
	if err == nil {
		return
	}
	if f.n++; f.n <= 10 {
		f.t.Errorf("%v: %v", what, err)
	}
}

// judgeTopics compares the change topics with what the writers did.
func (w *world) judgeTopics() histories {
	found, changes, topics := findings{t: w.t}, 0, histories{}
	for _, writer := range w.writers {
		for _, table := range []string{parents, children} {
			for _, record := range w.Servers.ReadTopic(strings.Join([]string{w.Name, writer.source, writer.schema, table}, ".")) {
				var key map[string]int
				require.NoError(w.t, json.Unmarshal(record.Key, &key))
				row := rowID{writer.source, table, key["id"] + key["_id"]}
				c, err := decodeEvent(row, record.Value)
				found.add(row, err)
				if topics[row] = append(topics[row], c); writer.journal[row] == nil {
					found.add(row, fmt.Errorf("%v is of a row that never was", c))
				}
			}
		}
		for row, made := range writer.journal {
			changes += len(made)
			found.add(row, judgeHistory(made, topics[row]))
		}
	}
	w.t.Logf("change topics: %d changes to %d rows, %d findings", changes, len(topics), found.n)
	return topics
}

// decodeEvent gives a tombstone no op.
func decodeEvent(row rowID, value []byte) (c change, err error) {
	if value == nil {
		return c, nil
	}
	var event struct {
		Op    string
		After struct {
			V    int64
			Note string
		}
	}
	err = json.Unmarshal(value, &event)
	c = change{op: event.Op, version: event.After.V}
	if err != nil || row.table != parents || c.op == "d" {
		return c, err
	}
	stamp, _, _ := strings.Cut(event.After.Note, ":")
	if c.noted, _ = strconv.ParseInt(stamp, 10, 64); event.After.Note != note(row.id, c.noted) {
		return c, fmt.Errorf("version %d has the damaged note %.30q", c.version, event.After.Note)
	}
	return c, nil
}

// judgeHistory requires each change once and in order. A snapshot may repeat any true version, but not have an outdated last word.
func judgeHistory(made, got []change) error {
	var want []change
	for _, c := range made {
		if c.op != "r" {
			want = append(want, c)
		}
		if c.op == "d" {
			want = append(want, change{})
		}
	}
	for i, c := range got {
		switch {
		case c.op == "r":
			if !slices.ContainsFunc(made, func(m change) bool { return m.version == c.version }) {
				return fmt.Errorf("a snapshot has version %d, which the row never had", c.version)
			}
		// An unchanged large value that was read from the table may be a later one.
		case len(want) == 0 || c.op != want[0].op || c.version != want[0].version || c.noted != 0 && c.noted < want[0].noted:
			return fmt.Errorf("after %v comes %v in place of %v", got[max(0, i-3):i], got[i:min(len(got), i+3)], want[:min(len(want), 3)])
		default:
			want = want[1:]
		}
	}
	if len(want) > 0 {
		return fmt.Errorf("%d changes are lost, from %v", len(want), want[0])
	}
	if last := made[len(made)-1]; len(got) == 0 || got[len(got)-1].version != last.version {
		return fmt.Errorf("the topic ends with %v, and the row with %v", got[max(0, len(got)-3):], last)
	}
	return nil
}

// sightings follows how far each document has got in the history of each row that it shows.
type sightings struct {
	topics  histories
	reached map[sighting]int
}

type sighting struct {
	collection string
	document   int
	row        rowID
}

// see fails if a document shows a version, or with 0 a deletion, that does not come at or after what it last showed.
func (s sightings) see(at sighting, version int64) error {
	history := s.topics[at.row]
	from := s.reached[at]
	ahead := slices.IndexFunc(history[from:], func(c change) bool { return c.version == version })
	if ahead < 0 {
		return fmt.Errorf("it shows version %d after %v", version, history[from:min(from+1, len(history))])
	}
	s.reached[at] += ahead
	return nil
}

// judgeWrites replays every write to the collections since a time, from MongoDB's
// change stream, so that a stale or resurrected document shows even if it was mended.
func (w *world) judgeWrites(since bson.Timestamp, topics histories) {
	const end = "end"
	ctx, roots := w.t.Context(), map[string]rowID{}
	names := bson.A{end}
	for _, s := range w.sinks {
		if s.root.table != "" {
			roots[s.name], names = s.root, append(names, s.name)
		}
	}
	_, err := w.target.DB.Collection(end).InsertOne(ctx, bson.M{"_id": 0})
	require.NoError(w.t, err)
	stream, err := w.target.DB.Watch(ctx, []bson.M{{"$match": bson.M{"ns.coll": bson.M{"$in": names}}}, {"$unset": "fullDocument.note"}},
		options.ChangeStream().SetStartAtOperationTime(&since))
	require.NoError(w.t, err)
	defer stream.Close(ctx)
	found, writes, seen := findings{t: w.t}, 0, sightings{topics, map[sighting]int{}}
	for ; stream.Next(ctx); writes++ {
		var event struct {
			NS  struct{ Coll string }
			Key struct {
				ID int `bson:"_id"`
			} `bson:"documentKey"`
			Document struct {
				V        int64
				Parent   int
				StoreV   int64 `bson:"store_v"`
				CRMV     int64 `bson:"crm_v"`
				DocsV    int64 `bson:"docs_v"`
				Children []struct {
					ID int
					V  int64
				}
			} `bson:"fullDocument"`
		}
		require.NoError(w.t, stream.Decode(&event))
		if event.NS.Coll == end {
			break
		}
		see := func(row rowID, version int64) {
			at := sighting{event.NS.Coll, event.Key.ID, row}
			found.add(at, seen.see(at, version))
		}
		root, doc := roots[event.NS.Coll], event.Document
		root.id = event.Key.ID
		see(root, doc.V)
		for source, version := range map[string]int64{store: doc.StoreV, crm: doc.CRMV, docs: doc.DocsV} {
			if version != 0 {
				see(rowID{source, parents, doc.Parent}, version)
			}
		}
		for _, child := range doc.Children {
			see(rowID{crm, children, child.ID}, child.V)
		}
	}
	require.NoError(w.t, stream.Err())
	assert.Positive(w.t, writes)
	w.t.Logf("collections: %d writes, %d findings", writes, found.n)
}

func TestOracleNoticesPlantedFaults(t *testing.T) {
	c, u, d, tombstone, again := change{"c", 1, 1}, change{"u", 2, 2}, change{op: "d"}, change{}, change{"c", 3, 3}
	made, right := []change{c, u, d, again}, []change{c, u, d, tombstone, again}
	require.NoError(t, judgeHistory(made, right))
	require.NoError(t, judgeHistory(made, []change{c, {"r", 3, 3}, u, d, tombstone, again}))
	for name, got := range map[string][]change{
		"lost":           {c, d, tombstone, again},
		"lost last":      {c, u, d, tombstone},
		"repeated":       {c, u, u, d, tombstone, again},
		"reordered":      {u, c, d, tombstone, again},
		"no tombstone":   {c, u, d, again},
		"old note":       {c, {"u", 2, 1}, d, tombstone, again},
		"stale snapshot": {c, u, d, tombstone, again, {"r", 2, 2}},
	} {
		assert.Error(t, judgeHistory(made, got), name)
	}
	for name, shown := range map[string][]int64{"stale": {2, 1}, "resurrected": {2, 0, 2}, "deleted late": {3, 0}} {
		seen := sightings{histories{{}: right}, map[sighting]int{}}
		for i, version := range shown {
			assert.Equal(t, i == len(shown)-1, seen.see(sighting{}, version) != nil, name)
		}
	}
}
