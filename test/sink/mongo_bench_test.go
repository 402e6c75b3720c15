package sink

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"braid/pkg/row"
	"braid/pkg/sink"
	mongosink "braid/services/mongo-sink/mongo"
	"braid/test/harness"
)

const benchWriters = 4

var orders = row.Schema{Key: people.Key, Columns: []row.Column{
	column("orderid", row.Int64), column("username", row.Text), column("name", row.Text), column("surname", row.Text),
	column("quantity", row.Int32), column("customerid", row.Int32), column("productname", row.Text), column("brand", row.Text),
	{Name: "price", Type: money},
}}

func orderRow(id, version int) row.Row {
	customer, product := id*7919%100_000, id*31%10_000
	return row.Row{
		idKey(id)[0], text(fmt.Sprint("user", customer)), text(fmt.Sprint("Name", customer)), text(fmt.Sprint("Surname", customer)),
		row.NewInt(row.Int32, int64(version)), row.NewInt(row.Int32, int64(customer)), text(fmt.Sprint("Product ", product)),
		text(fmt.Sprint("Brand", product%100)), row.NewDecimal(int64(product), 2),
	}
}

// cpuTime returns the user and system time of a process.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(b, err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.Atoi(field)
		must(b, err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

// measure reports the rate of some work on b.N documents, and a process's CPU time for each.
func measure(b *testing.B, pid int, work func()) {
	before := cpuTime(b, pid)
	b.ResetTimer()
	work()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "docs/s")
	b.ReportMetric(float64(cpuTime(b, pid)-before)/float64(b.N), "cpu-ns/doc")
}

// BenchmarkMongoService loads a topic through the real service. Run it with -benchtime 1000000x.
func BenchmarkMongoService(b *testing.B) {
	c, s := mongoTrial(b, harness.Shared(b), orders, "BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR"))
	c.start().flush(0)
	c.pause()
	for id := range b.N {
		if c.write(c.record(idKey(id), orderRow(id, 0))); id%50_000 == 0 {
			c.commit()
		}
	}
	c.commit()
	measure(b, c.replicas[0].Pid(), func() {
		c.resume()
		c.flush(0)
	})
	b.ReportMetric(float64(c.replicas[0].PeakRSS()>>20), "peak-MB")
	c.replicas[0].Stop() // which finishes any profile
	if n := s.Count(collection); n != b.N {
		b.Fatalf("loaded %d documents of %d", n, b.N)
	}
}

// BenchmarkMongoWrites writes ready-made documents in majority transactions,
// through the sink's writer or the driver's own models. The driver's inserts are what MongoDB does alone.
func BenchmarkMongoWrites(b *testing.B) {
	for _, verb := range []string{"insert", "replace"} {
		for _, size := range []int{250, 1000, 4000, 16_000} {
			for _, by := range []string{"sink", "driver"} {
				b.Run(fmt.Sprint(verb, "/", size, "/", by), func(b *testing.B) { benchmarkWrites(b, verb == "replace", size, by == "driver") })
			}
		}
	}
}

func benchmarkWrites(b *testing.B, replace bool, size int, byDriver bool) {
	s, ctx := mongoStore{harness.Mongo(b), b}, b.Context()
	target, err := mongosink.Driver.Open(s.URL, s.Sink(), sink.Input{})
	must(b, err)
	defer target.Close()
	must(b, target.Prepare(ctx))
	ledger := sink.Ledger{Revision: "a", Basis: sink.Basis{Partitions: benchWriters}}
	must(b, target.Store(ctx, nil, ledger))
	codec := target.NewCodec(orders.Key)
	encode := codec.Compile(orders.Columns)

	// prepare returns the work of writing the ids, dealt out to the writers as a topic's partitions would.
	prepare := func(ids []int, version int) func() {
		var shares [benchWriters][]int
		for _, id := range ids {
			i := rand.IntN(benchWriters)
			shares[i] = append(shares[i], id)
		}
		state, err := target.State(ctx)
		must(b, err)
		var jobs []func() error
		for i, share := range shares {
			var batches [][]*sink.Change
			for ids := range slices.Chunk(share, size) {
				var batch []*sink.Change
				for _, id := range slices.Sorted(slices.Values(ids)) {
					c := &sink.Change{ID: codec.ID(nil, idKey(id))}
					c.Row, _ = encode(nil, c.ID, orderRow(id, version))
					batch = append(batch, c)
				}
				batches = append(batches, batch)
			}
			writer, checkpoint, err := target.Claim(ctx, ledger, state.Checkpoints[i])
			must(b, err)
			b.Cleanup(writer.Close)
			jobs = append(jobs, func() (err error) {
				for i := 0; i < len(batches) && err == nil; i++ {
					if byDriver {
						err = writeByDriver(ctx, s.DB.Collection(collection), batches[i], version > 0)
					} else {
						_, err = writer.Apply(ctx, batches[i], checkpoint)
					}
				}
				return err
			})
		}
		return func() {
			var writing errgroup.Group
			for _, job := range jobs {
				writing.Go(job)
			}
			must(b, writing.Wait())
		}
	}
	ids := rand.Perm(b.N)
	work := prepare(slices.Sorted(slices.Values(ids)), 0)
	if replace {
		work()
		work = prepare(ids, 1)
	}
	measure(b, os.Getpid(), work)
}

func writeByDriver(ctx context.Context, documents *mongo.Collection, batch []*sink.Change, replace bool) error {
	models := make([]mongo.WriteModel, len(batch))
	for i, c := range batch {
		if document := bson.Raw(c.Row); replace {
			models[i] = mongo.NewReplaceOneModel().SetFilter(bson.D{{Key: "_id", Value: document.Lookup("_id")}}).SetReplacement(document).SetUpsert(true)
		} else {
			models[i] = mongo.NewInsertOneModel().SetDocument(document)
		}
	}
	return documents.Database().Client().UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return documents.BulkWrite(ctx, models) })
		return err
	})
}
