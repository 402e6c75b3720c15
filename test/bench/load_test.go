package bench

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

const million = 1_000_000

var services = []string{stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink}

func newShop(b *testing.B, orders int) *shop.Shop {
	s := shop.New(b, harness.Shared(b), orders, harness.Only(services...), harness.Env("BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR")))
	b.Cleanup(func() {
		for _, name := range services {
			s.Service(name).Stop() // which finishes its profile
		}
	})
	return s
}

// timed returns how long work takes to reach the sinks.
func timed(s *shop.Shop, work func()) time.Duration {
	began := time.Now()
	work()
	s.Settle()
	return time.Since(began)
}

func report(b *testing.B, s *shop.Shop, took time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "s")
	for _, name := range services {
		b.ReportMetric(float64(s.Service(name).PeakRSS())/1e6, name+"-MB")
	}
}

// BenchmarkFirstLoad times `braid apply` and `braid wait` at two sizes ten times apart.
func BenchmarkFirstLoad(b *testing.B) {
	for _, view := range []struct{ name, sql string }{{"joined", shop.Orders}, {"nested", shop.Nested}, {"grouped", shop.Grouped}} {
		for _, orders := range []int{million, million / 10} {
			b.Run(fmt.Sprintf("%s/%d", view.name, orders), func(b *testing.B) {
				s := newShop(b, orders)
				took := timed(s, func() { s.ApplyViews(map[string]string{"v": view.sql}) })
				report(b, s, took)
				b.ReportMetric(float64(orders)/took.Seconds(), "orders/s")
				s.RequireRight()
				if view.name == "joined" {
					alone := insertAlone(b, s)
					b.ReportMetric(float64(orders)/alone.Seconds(), "mongodb-alone/s")
					b.ReportMetric(100*alone.Seconds()/took.Seconds(), "%-of-alone")
				}
			})
		}
	}
}

// insertAlone times MongoDB inserting the same documents: three writers, batches of 1,000, majority, no transactions.
func insertAlone(b *testing.B, s *shop.Shop) time.Duration {
	docs := s.Target.Docs("v")
	target := s.Target.DB.Collection("alone", options.Collection().SetWriteConcern(writeconcern.Majority()))
	var writers errgroup.Group
	writers.SetLimit(3)
	began := time.Now()
	for start := 0; start < len(docs); start += 1000 {
		writers.Go(func() error {
			_, err := target.InsertMany(b.Context(), docs[start:min(start+1000, len(docs))])
			return err
		})
	}
	require.NoError(b, writers.Wait())
	return time.Since(began)
}
