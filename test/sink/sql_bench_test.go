package sink

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/test/harness"
)

// BenchmarkSQL loads a topic through the real service, updates every row, and
// then has the database's own loader fill the same table. Run it with -benchtime 1000000x.
func BenchmarkSQL(b *testing.B) {
	for _, kind := range []string{spec.Postgres, spec.MySQL} {
		b.Run(kind, func(b *testing.B) {
			if b.N > 1 {
				benchmarkSQL(b, newDatabase(b, kind))
			}
		})
	}
}

func benchmarkSQL(b *testing.B, d *database) {
	schema := keyed(1, append([]row.Column{}, orders.Columns...)...)
	r := newRig(b, harness.Shared(b), d.sinkOf("orders"), schema, "BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR"))
	r.start().flush(0)
	timed := func(name string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), name+"-rows/s")
	}
	shuffled := rand.Perm(b.N)
	for version, name := range []string{"load", "update"} {
		r.pause()
		for i := range b.N {
			id := []int{i, shuffled[i]}[version]
			if r.write(r.record(idKey(id), orderRow(id, version))); i%50_000 == 0 {
				r.commit()
			}
		}
		r.commit()
		before := cpuTime(b, r.replicas[0].Pid())
		timed(name, func() {
			r.resume()
			r.flush(0)
		})
		b.ReportMetric(float64(cpuTime(b, r.replicas[0].Pid())-before)/float64(b.N), name+"-cpu-ns/row")
		d.expect(fmt.Sprint("SELECT concat(count(*)) FROM orders WHERE quantity = ", version), fmt.Sprint(b.N))
	}
	b.ReportMetric(float64(r.replicas[0].PeakRSS()>>20), "peak-MB")
	r.replicas[0].Stop() // which finishes any profile

	var lines []byte
	for id := range b.N {
		for _, v := range orderRow(id, 0) {
			lines = append(row.AppendText(lines, v), '\t')
		}
		lines[len(lines)-1] = '\n'
	}
	d.exec("TRUNCATE orders")
	timed("loader", func() { d.load("orders", bytes.NewReader(lines)) })
}

func (d *database) load(table string, lines io.Reader) {
	if d.kind == spec.MySQL {
		mysql.RegisterReaderHandler(d.name, func() io.Reader { return lines })
		defer mysql.DeregisterReaderHandler(d.name)
		d.exec("LOAD DATA LOCAL INFILE 'Reader::" + d.name + "' INTO TABLE " + table)
		return
	}
	conn, err := pgconn.Connect(d.t.Context(), d.url)
	must(d.t, err)
	defer conn.Close(d.t.Context())
	_, err = conn.CopyFrom(d.t.Context(), lines, "COPY "+table+" FROM STDIN")
	must(d.t, err)
}
