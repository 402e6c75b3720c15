package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"braid/test/harness"
	"braid/test/stack"
)

// patience bounds any one recovery.
const patience = 3 * time.Minute

// sink is a collection, and the view of its name that fills it.
type sink struct {
	name, query string
	// from is the table that the sink reads, if it reads no view.
	from string
	// pulse is the path of the version that a pulse gives its documents.
	pulse string
	// root is the table that has a row for each document, if there is one.
	root rowID
}

var sinks = []sink{
	{name: "flat", pulse: "v", root: rowID{source: store, table: children}, query: `
		SELECT c.id, c.v, c.parent, c.amount, p.v AS store_v, q.v AS crm_v FROM {store}.children c
		LEFT JOIN {store}.parents p ON p.id = c.parent LEFT JOIN {crm}.parents q ON q.id = c.parent`},
	{name: "nested", pulse: "children.v", root: rowID{source: crm, table: parents}, query: `
		SELECT p.id, p.v, p.note, COALESCE((SELECT json_agg(json_build_object('id', c.id, 'v', c.v, 'amount', c.amount) ORDER BY c.id)
			FROM {crm}.children c WHERE c.parent = p.id), '[]') AS children
		FROM {crm}.parents p`},
	{name: "grouped", pulse: "latest", query: `
		SELECT c.parent, count(*) AS n, sum(c.amount) AS amount, min(c.v) AS oldest, max(c.v) AS latest, max(q.v) AS crm_v
		FROM {store}.children c JOIN {crm}.parents q ON q.id = c.parent GROUP BY c.parent`},
	{name: "copied", pulse: "v", root: rowID{source: store, table: parents}, from: "{store}.parents",
		query: "SELECT * FROM {store}.parents"},
}

// mixed is the further view of a world that has every kind of source.
var mixed = sink{name: "mixed", pulse: "docs_v", root: rowID{source: till, table: children}, query: `
	SELECT c.id, c.v, c.parent, c.amount, q.v AS docs_v FROM {till}.children c LEFT JOIN {docs}.parents q ON q._id = c.parent`}

// world is sources with their writers, targets, and a deployment between them.
type world struct {
	*harness.Deployment
	t        *testing.T
	services []string
	store    *harness.PostgresDB
	crm      *harness.MSSQLDB
	target   *harness.MongoDB
	writers  []*writer
	sinks    []sink
	// others is nil unless the world is wide.
	others *otherSinks
	// names and localNames spell out each {source} of a query, for Braid and for the oracle.
	names, localNames *strings.Replacer
	// clock is the last version given out, in any source.
	clock atomic.Int64
}

// newWorld seeds the sources and starts one replica of each service, with no
// pipeline yet. A wide one has every kind of source and sink.
func newWorld(t *testing.T, servers *harness.Servers, wide bool, options ...harness.Option) *world {
	w := &world{t: t, services: stack.Basic, store: servers.Postgres(), crm: servers.MSSQL(), target: servers.Mongo(), sinks: sinks}
	w.writers = []*writer{{source: store, database: postgresSource(w.store)}, {source: crm, database: mssqlSource(w.crm)}}
	if wide {
		documents, err := mongoSource(t.Context(), servers.Mongo())
		require.NoError(t, err)
		w.writers = append(w.writers, &writer{source: till, database: mysqlSource(servers.MySQL())}, &writer{source: docs, database: documents})
		w.services, w.sinks, w.others = stack.Services, append(slices.Clip(sinks), mixed), w.newOtherSinks(servers)
		options = append(options, harness.Env("BRAID_FILE_ROOT="+w.others.files.root))
	}
	var names, localNames []string
	for i, writer := range w.writers {
		writer.clock, writer.random, writer.journal = &w.clock, rand.New(rand.NewPCG(*seed, uint64(i))), map[rowID][]change{}
		require.NoError(t, writer.seed(t.Context()))
		names = append(names, "{"+writer.source+"}", writer.source+"."+writer.schema)
		localNames = append(localNames, "{"+writer.source+"}", writer.source)
	}
	w.names, w.localNames = strings.NewReplacer(names...), strings.NewReplacer(localNames...)
	w.crm.EnableCDC("dbo", parents)
	w.crm.EnableCDC("dbo", children)
	w.Deployment = servers.Deploy(append(options, harness.Only(w.services...))...)
	return w
}

// route gives the URL by which Braid reaches a database of a server.
type route func(server, url string) string

// start applies the pipeline and waits for its first load. The change topics are JSON, which the oracle reads by itself.
func (w *world) start(via route) {
	var sources, views, targets string
	for _, s := range w.writers {
		sources += fmt.Sprintf("  %s: {%s: {url: %q}, tables: %s, key_format: json, value_format: json}\n", s.source, s.kind, via(s.server, s.url), s.tables)
	}
	for _, s := range w.sinks {
		if s.from == "" {
			s.from = s.name
			views += fmt.Sprintf("  %s: %s\n", s.name, strconv.Quote(strings.TrimSpace(s.query)))
		}
		targets += fmt.Sprintf("  %s: {from: %s, mongo: {url: %q, database: %s, collection: %[1]s}}\n", s.name, s.from, via(stack.Mongo, direct(w.target)), w.target.Name)
	}
	if w.others != nil {
		targets += w.others.settings(w, via)
	}
	w.Apply(w.names.Replace(fmt.Sprintf("name: %s\nsources:\n%sviews:\n%ssinks:\n%s", w.Name, sources, views, targets)))
	w.Wait(w.Name)
}

// write commits twenty transactions a second over all sources, of about size statements each, until stop is called.
func (w *world) write(size int) (stop func()) {
	stopped, cancel := context.WithCancel(w.t.Context())
	var writing errgroup.Group
	for _, writer := range w.writers {
		writing.Go(func() error {
			return writer.run(w.t.Context(), stopped, time.Duration(len(w.writers))*time.Second/20, size)
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(w.t, writing.Wait())
	})
	w.t.Cleanup(stop)
	return stop
}

// awaitFresh returns how long it takes until a change made after the call is in every pulse document of every sink.
func (w *world) awaitFresh() time.Duration {
	began, version := time.Now(), w.clock.Load()
	harness.Within(w.t, patience, func() error {
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		for _, s := range w.sinks {
			fresh, err := w.target.DB.Collection(s.name).CountDocuments(ctx,
				bson.M{"_id": bson.M{"$lte": pulses}, s.pulse: bson.M{"$gt": version}})
			if err != nil {
				return err
			}
			if fresh < pulses {
				return fmt.Errorf("only %d of the %d pulse documents in %s are fresh", fresh, pulses, s.name)
			}
		}
		if w.others != nil {
			return w.others.fresh(ctx, version)
		}
		return nil
	})
	return time.Since(began)
}
