package mssql

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// A replica converges whatever mix of writes, cleanup and restarts it meets, if it copies again when told to.
func TestRandomHistory(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, v varchar(max)); CREATE TABLE other (id int IDENTITY PRIMARY KEY)", "t", "other")
			written := make(chan error, 1)
			go func() { written <- writeAtRandom(f, rand.New(rand.NewPCG(seed, 1))) }()

			random, r := rand.New(rand.NewPCG(seed, 2)), replica{}
			follow := func(changes []capture.Change) {
				for _, c := range changes {
					if c.Table == 0 && c.Kind == capture.Lost {
						r = replica{}.load(f.snapshot(0, 7))
					} else if c.Table == 0 {
						r.apply(c)
					}
				}
			}
			for done := false; !done; {
				done = len(written) > 0
				changes := f.drain()
				if len(changes) > 0 && !done {
					changes = changes[:1+random.IntN(len(changes))]
					f.resume(changes[len(changes)-1].Position)
				}
				if follow(changes); !done && random.IntN(4) == 0 {
					f.cleanUp("dbo_t")
				}
			}
			f.check(<-written)
			f.converged(r)
		})
	}
}

func writeAtRandom(f *fixture, random *rand.Rand) error {
	statements := []string{
		"INSERT t SELECT @p1, ISNULL(MAX(u), 0) + 1, 'new' FROM t HAVING COUNT(CASE WHEN id = @p1 THEN 1 END) = 0",
		"UPDATE t SET v = CONCAT('v', @p1) WHERE id % 5 = @p1 % 5",
		"UPDATE t SET u = u + 1 WHERE u > @p1",
		"UPDATE t SET id = id + 1 WHERE id > @p1",
		"DELETE t WHERE id = @p1",
		"INSERT other DEFAULT VALUES",
	}
	for range 200 {
		batch := "SET DEADLOCK_PRIORITY HIGH; BEGIN TRAN; " + statements[0]
		for range random.IntN(4) {
			batch += "; " + statements[random.IntN(len(statements))]
		}
		batch += []string{"; COMMIT", "; COMMIT", "; ROLLBACK"}[random.IntN(3)]
		if _, err := f.ExecContext(f.ctx, batch+"; WAITFOR DELAY '00:00:00.01'", random.IntN(60)); err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkRead measures the copy and the log. Set MSSQL_URL to keep the server's work out of this process.
func BenchmarkRead(b *testing.B) {
	const rows = 100_000
	f := newFixture(b)
	f.capture("CREATE TABLE t (id int PRIMARY KEY, name nvarchar(40), price decimal(9,2), at datetime2)", "t")
	start := f.at
	f.Run("INSERT t SELECT value, CONCAT('customer ', value), value / 100.0, SYSDATETIME() FROM GENERATE_SERIES(1, @p1)", int32(rows))
	fence := f.fence()
	measure := func(name string, read func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
	measure("copy", func() { f.read(0, 20_000, func(row.Row, *problem.Error) bool { return true }) })
	measure("log", func() {
		for f.resume(start); !f.stream.Reached(f.at, fence); {
			f.next()
		}
	})
}
