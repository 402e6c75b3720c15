package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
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
)

// patience bounds any one recovery.
const patience = 3 * time.Minute

// The sources, which have the same tables and different rows.
const store, crm = "store", "crm"

var schemas = map[string]string{store: "public", crm: "dbo"}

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
		SELECT c.id, c.v, c.parent, c.amount, p.v AS store_v, q.v AS crm_v FROM store.public.children c
		LEFT JOIN store.public.parents p ON p.id = c.parent LEFT JOIN crm.dbo.parents q ON q.id = c.parent`},
	{name: "nested", pulse: "children.v", root: rowID{source: crm, table: parents}, query: `
		SELECT p.id, p.v, p.note, COALESCE((SELECT json_agg(json_build_object('id', c.id, 'v', c.v, 'amount', c.amount) ORDER BY c.id)
			FROM crm.dbo.children c WHERE c.parent = p.id), '[]') AS children
		FROM crm.dbo.parents p`},
	{name: "grouped", pulse: "latest", query: `
		SELECT c.parent, count(*) AS n, sum(c.amount) AS amount, min(c.v) AS oldest, max(c.v) AS latest, max(q.v) AS crm_v
		FROM store.public.children c JOIN crm.dbo.parents q ON q.id = c.parent GROUP BY c.parent`},
	{name: "copied", pulse: "v", root: rowID{source: store, table: parents}, from: "store.public.parents",
		query: "SELECT * FROM store.public.parents"},
}

// world is two sources with their writers, a target, and a deployment between them.
type world struct {
	*harness.Deployment
	t       *testing.T
	store   *harness.PostgresDB
	crm     *harness.MSSQLDB
	target  *harness.MongoDB
	writers []*writer
	// clock is the last version given out, in either source.
	clock atomic.Int64
}

// newWorld seeds the sources and starts one replica of each service, with no pipeline yet.
func newWorld(t *testing.T, servers *harness.Servers, seed uint64, options ...harness.Option) *world {
	w := &world{t: t, store: servers.Postgres(), crm: servers.MSSQL(), target: servers.Mongo()}
	w.store.Exec(tables("text"))
	w.crm.Exec(tables("varchar(max)"))
	w.writers = []*writer{{
		source: store,
		transact: func(ctx context.Context, statements string) error {
			_, err := w.store.Pool.Exec(ctx, statements)
			return err
		},
		committed: func(ctx context.Context) (n int64, err error) {
			err = w.store.Pool.QueryRow(ctx, "SELECT n FROM progress FOR UPDATE").Scan(&n)
			return n, err
		},
	}, {
		source: crm,
		transact: func(ctx context.Context, statements string) error {
			_, err := w.crm.DB.ExecContext(ctx, "SET XACT_ABORT ON; BEGIN TRANSACTION; "+statements+"; COMMIT")
			return err
		},
		committed: func(ctx context.Context) (n int64, err error) {
			err = w.crm.DB.QueryRowContext(ctx, "SELECT n FROM progress").Scan(&n)
			return n, err
		},
	}}
	for i, writer := range w.writers {
		writer.clock, writer.random, writer.journal = &w.clock, rand.New(rand.NewPCG(seed, uint64(i))), map[rowID][]change{}
		require.NoError(t, writer.seed(t.Context()))
	}
	w.crm.EnableCDC("dbo", parents)
	w.crm.EnableCDC("dbo", children)
	w.Deployment = servers.Deploy(options...)
	return w
}

func tables(textType string) string {
	return `CREATE TABLE parents (id int PRIMARY KEY, v bigint NOT NULL, note ` + textType + `);
		CREATE TABLE children (id int PRIMARY KEY, v bigint NOT NULL, parent int, amount int);
		CREATE TABLE progress (n bigint); INSERT INTO progress VALUES (0)`
}

// start applies the pipeline and waits for its first load. The change topics are JSON, which the oracle reads by itself.
func (w *world) start(storeURL, crmURL, mongoURL string) {
	var views, targets string
	for _, s := range sinks {
		if s.from == "" {
			s.from = s.name
			views += fmt.Sprintf("  %s: %s\n", s.name, strconv.Quote(strings.TrimSpace(s.query)))
		}
		targets += fmt.Sprintf("  %s: {from: %s, mongo: {url: %q, database: %s, collection: %[1]s}}\n", s.name, s.from, mongoURL, w.target.Name)
	}
	const settings = "tables: [parents, children], key_format: json, value_format: json"
	w.Apply(fmt.Sprintf("name: %s\nsources:\n  store: {postgres: {url: %q}, %s}\n  crm: {mssql: {url: %q}, %[3]s}\nviews:\n%[5]ssinks:\n%[6]s",
		w.Name, storeURL, settings, crmURL, views, targets))
	w.Wait(w.Name)
}

// write keeps both sources changing, in transactions of about size statements, until stop is called.
func (w *world) write(size int) (stop func()) {
	stopped, cancel := context.WithCancel(w.t.Context())
	var writing errgroup.Group
	for _, writer := range w.writers {
		writing.Go(func() error { return writer.run(w.t.Context(), stopped, size) })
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
		for _, s := range sinks {
			fresh, err := w.target.DB.Collection(s.name).CountDocuments(ctx,
				bson.M{"_id": bson.M{"$lte": pulses}, s.pulse: bson.M{"$gt": version}})
			if err != nil {
				return err
			}
			if fresh < pulses {
				return fmt.Errorf("only %d of the %d pulse documents in %s are fresh", fresh, pulses, s.name)
			}
		}
		return nil
	})
	return time.Since(began)
}
