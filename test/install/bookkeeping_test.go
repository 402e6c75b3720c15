package install

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// entry is a sink's ledger or one of its checkpoints, as JSON, and the way to store another in its place.
type entry struct {
	text    string
	replace func(text string)
}

// bookkeeping returns all the sinks' ledgers or, while the pipeline is paused, all their checkpoints.
func (e *estate) bookkeeping(ledgers bool) []entry {
	entries := slices.Concat(e.mongoEntries(), e.sqlEntries(), e.starRocksEntries(), e.fileEntries(ledgers))
	return slices.DeleteFunc(entries, func(x entry) bool { return strings.Contains(x.text, `"owner"`) != ledgers })
}

func (e *estate) mongoEntries() (entries []entry) {
	const name = "_braid_checkpoints"
	for _, doc := range e.Target.Docs(name) {
		text, err := bson.MarshalExtJSON(doc, false, false)
		require.NoError(e.t, err)
		entries = append(entries, entry{string(text), func(text string) {
			var next bson.D
			require.NoError(e.t, bson.UnmarshalExtJSON([]byte(text), false, &next))
			_, err := e.Target.DB.Collection(name).ReplaceOne(e.t.Context(), bson.M{"_id": doc.Lookup("_id")}, next)
			require.NoError(e.t, err)
		}})
	}
	return entries
}

func (e *estate) sqlEntries() (entries []entry) {
	const query = "SELECT state FROM _braid_checkpoints WHERE part >= -1 ORDER BY part"
	for _, was := range e.postgres.Strings(query) {
		entries = append(entries, entry{was, func(text string) {
			e.postgres.Exec("UPDATE _braid_checkpoints SET state = $1 WHERE state = $2", text, was)
		}})
	}
	for _, was := range e.mysql.Strings(query) {
		entries = append(entries, entry{was, func(text string) {
			e.mysql.Exec("UPDATE _braid_checkpoints SET state = ? WHERE state = ?", text, was)
		}})
	}
	return entries
}

// starRocksEntries reads the journal, in which a slot has the value of its highest count.
func (e *estate) starRocksEntries() []entry {
	topic := e.Prefix + ".starrocks"
	const ledgerAndPartitions = 5
	entries, highest := make([]entry, ledgerAndPartitions), make([]int64, ledgerAndPartitions)
	for _, m := range e.Servers.ReadTopic(topic) {
		var key struct {
			Partition int
			Version   int64
		}
		require.NoError(e.t, json.Unmarshal(m.Key, &key))
		if slot := key.Partition + 1; m.Value != nil && key.Version > highest[slot] {
			next := strings.Replace(string(m.Key), `"version":`+strconv.FormatInt(key.Version, 10), fmt.Sprint(`"version":`, key.Version+1), 1)
			highest[slot], entries[slot] = key.Version, entry{string(m.Value), func(text string) { e.Servers.Produce(topic, next, text) }}
		}
	}
	return entries
}

func (e *estate) fileEntries(ledgers bool) (entries []entry) {
	cells := "[0-9]"
	if ledgers {
		cells = "ledger"
	}
	for _, file := range glob(e.t, e.files, ".braid/*/"+cells+"/value-*") {
		entries = append(entries, entry{read(e.t, file), func(text string) { require.NoError(e.t, os.WriteFile(file, []byte(text), 0o600)) }})
	}
	return entries
}
