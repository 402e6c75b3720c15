package bench

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// arrival returns how long a statement takes to give the collection a matching document.
func arrival(b *testing.B, s *shop.Shop, statement string, filter bson.M) time.Duration {
	s.DB.Exec(statement)
	began := time.Now()
	for tick := time.Tick(2 * time.Millisecond); s.Target.DB.Collection("v").FindOne(b.Context(), filter).Err() != nil; <-tick {
		require.Less(b, time.Since(began), harness.Patience, statement)
	}
	return time.Since(began)
}

func reportLatency(b *testing.B, samples []time.Duration) {
	slices.Sort(samples)
	b.ReportMetric(samples[len(samples)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(samples[len(samples)-1].Seconds()*1000, "max-ms")
}

// BenchmarkHotParent renames the customer of a million orders, and meanwhile times changes to another's order.
func BenchmarkHotParent(b *testing.B) {
	s := newShop(b, million+1)
	s.DB.Exec("UPDATE orders SET customerid = CASE WHEN id = 1 THEN 2 ELSE 1 END")
	s.DB.Exec("VACUUM orders")
	timed(s, func() { s.ApplyViews(map[string]string{"v": shop.Orders}) })
	done := make(chan time.Duration)
	go func() { done <- timed(s, func() { s.DB.Exec("UPDATE customers SET name = 'renamed' WHERE id = 1") }) }()
	var samples []time.Duration
	for n := 100; ; n++ {
		select {
		case took := <-done:
			report(b, s, took)
			reportLatency(b, samples)
			s.Settle()
			s.RequireRight()
			return
		case <-time.After(100 * time.Millisecond):
			samples = append(samples, arrival(b, s, fmt.Sprintf("UPDATE orders SET quantity = %d WHERE id = 1", n), bson.M{"_id": 1, "quantity": n}))
		}
	}
}

// BenchmarkUnusedColumn changes a column that the view does not use, in every customer.
func BenchmarkUnusedColumn(b *testing.B) {
	s := newShop(b, million/10)
	timed(s, func() { s.ApplyViews(map[string]string{"v": shop.Orders}) })
	report(b, s, timed(s, func() { s.DB.Exec("UPDATE customers SET note = 'called'") }))
	b.ReportMetric(float64(len(s.Servers.ReadTopic(s.Name+".v"))-s.Orders), "records-written")
	s.RequireRight()
}

// BenchmarkOneRowOfAGroup raises and lowers a group's maximum. The latency must not grow with the group.
func BenchmarkOneRowOfAGroup(b *testing.B) {
	for _, rows := range []int{million, 1000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			s := newShop(b, rows)
			const view = `SELECT quantity > 0 AS positive, count(*) AS n, sum(quantity) AS total, min(quantity) AS least,
				max(quantity) AS most, count(DISTINCT customerid) AS customers FROM db.public.orders GROUP BY quantity > 0`
			report(b, s, timed(s, func() { s.ApplyViews(map[string]string{"v": view}) }))
			var samples []time.Duration
			for n := 100; n > 50; n-- {
				samples = append(samples, arrival(b, s, fmt.Sprintf("UPDATE orders SET quantity = %d WHERE id = 1", n), bson.M{"most": n}))
			}
			reportLatency(b, samples)
			s.RequireRight()
		})
	}
}

// BenchmarkLargeState joins to a gigabyte of text, several times what the joiner holds in memory, and then changes some of it.
func BenchmarkLargeState(b *testing.B) {
	s := newShop(b, million/10)
	s.DB.Exec("UPDATE customers SET note = repeat(md5(id::text), 3200)")
	const view = `SELECT o.id, substr(c.note, o.quantity, 8) AS excerpt
		FROM db.public.orders o JOIN db.public.customers c ON c.id = o.customerid`
	took := timed(s, func() { s.ApplyViews(map[string]string{"v": view}) })
	timed(s, func() { s.DB.Exec("UPDATE orders SET customerid = 1 + customerid % 5000 WHERE id % 50 = 0") })
	report(b, s, took)
	var state int64
	require.NoError(b, filepath.Walk(s.Service(stack.Joiner).DataDir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil { // a compaction may remove a file meanwhile
			state += file.Size()
		}
		return nil
	}))
	b.ReportMetric(float64(state)/1e6, "state-MB")
	s.RequireRight()
}
