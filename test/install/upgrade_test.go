package install

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

var from = flag.String("from", "", "a folder with the programs to upgrade from, in place of this build's")

func TestUpgradeOneServiceAtATime(t *testing.T) {
	t.Parallel()
	programs := t.TempDir()
	put := func(name, program string) {
		require.NoError(t, os.RemoveAll(filepath.Join(programs, name)))
		require.NoError(t, os.Symlink(program, filepath.Join(programs, name)))
	}
	put("braid", harness.Binary(t, "braid"))
	for _, service := range stack.Services {
		if *from == "" {
			put(service, harness.Binary(t, service))
		} else {
			put(service, filepath.Join(*from, service))
		}
	}
	e := newEstate(t, harness.Programs(programs))
	copied, rounds := e.copiedRecords(), e.rounds()
	require.GreaterOrEqual(t, len(copied), e.Orders+e.Customers()+e.Products()+3)
	require.Len(t, rounds, 7)

	// In the manual's order, which has control last.
	stopWriting := e.Write(1)
	for _, service := range slices.Backward(stack.Services) {
		e.addNote()
		e.Service(service).Stop()
		e.addNote()
		put(service, harness.Binary(t, service))
		e.Service(service).Start()
		e.Settle()
		e.requireNotes(e.notes)
	}
	require.Positive(t, stopWriting())
	e.requireAllRight()

	assert.Subset(t, copied, e.copiedRecords(), "a table was copied again")
	assert.Equal(t, rounds, e.rounds(), "a sink was loaded again")
}

// record is a line of `braid tail`.
type record struct {
	Table, Op         string
	Partition, Offset int64
}

// copiedRecords returns those that snapshots have put in the sources' topics.
func (e *estate) copiedRecords() (copied []record) {
	for _, table := range []string{
		"db.public.orders", "db.public.customers", "db.public.products",
		"crm.dbo.notes", "cinema." + e.mysql.Name + ".notes", "docs." + e.Target.Name + ".notes",
	} {
		for _, r := range jsonLines[record](e.t, e.MustBraid("tail", e.Name, table, "--no-follow")) {
			if r.Table = table; r.Op == "read" {
				copied = append(copied, r)
			}
		}
	}
	return copied
}

// rounds returns, by sink, the name that changes whenever it reads its topic from the start.
func (e *estate) rounds() map[string]string {
	type ledger struct {
		Round string
		Owner struct{ Sink string }
	}
	rounds := map[string]string{}
	for _, entry := range e.bookkeeping(true) {
		l := jsonLines[ledger](e.t, entry.text)[0]
		rounds[l.Owner.Sink] = l.Round
	}
	return rounds
}
