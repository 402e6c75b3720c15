package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/oracle"
)

const chinookFile = "../../../shared/data/chinook/postgres.sql"

var chinookViews = map[string]string{
	"lines": `
		SELECT l.invoice_line_id, l.unit_price * l.quantity AS amount, i.invoice_date, i.total,
			c.first_name || ' ' || c.last_name AS customer, c.company, t.name AS track, t.composer, al.title AS album, ar.name AS artist
		FROM sales.public.invoice_line l
		JOIN sales.public.invoice i ON i.invoice_id = l.invoice_id
		JOIN sales.public.customer c ON c.customer_id = i.customer_id
		JOIN music.public.track t ON t.track_id = l.track_id
		LEFT JOIN music.public.album al ON al.album_id = t.album_id
		LEFT JOIN music.public.artist ar ON ar.artist_id = al.artist_id
		WHERE c.country <> 'Norway'`,
	"customers": `
		SELECT c.customer_id, c.last_name, rep.last_name AS rep, boss.last_name AS boss,
			(SELECT sum(i.total) FROM sales.public.invoice i WHERE i.customer_id = c.customer_id) AS spent,
			COALESCE((
				SELECT json_agg(json_build_object('id', i.invoice_id, 'date', i.invoice_date, 'total', i.total, 'lines', COALESCE((
					SELECT json_agg(json_build_object('price', l.unit_price, 'quantity', l.quantity, 'track', (
						SELECT json_build_object('name', t.name, 'album', json_build_object('title', al.title, 'artist', ar.name))
						FROM music.public.track t
						LEFT JOIN music.public.album al ON al.album_id = t.album_id
						LEFT JOIN music.public.artist ar ON ar.artist_id = al.artist_id
						WHERE t.track_id = l.track_id)) ORDER BY l.invoice_line_id)
					FROM sales.public.invoice_line l WHERE l.invoice_id = i.invoice_id), '[]')) ORDER BY i.invoice_date DESC, i.invoice_id)
				FROM sales.public.invoice i WHERE i.customer_id = c.customer_id), '[]') AS invoices
		FROM sales.public.customer c
		LEFT JOIN sales.public.employee rep ON rep.employee_id = c.support_rep_id
		LEFT JOIN sales.public.employee boss ON boss.employee_id = rep.reports_to`,
}

// Chinook is Luis Rocha's sample database. Its sales are read from one source and its music from another.
func TestChinookMatchesPostgreSQL(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile(chinookFile)
	if os.IsNotExist(err) {
		t.Skipf("the Chinook database is not at %s", chinookFile)
	}
	require.NoError(t, err)
	_, tables, found := strings.Cut(string(script), `\c chinook;`)
	require.True(t, found)
	sales, music, whole, target := harness.Postgres(t), harness.Postgres(t), harness.Postgres(t), harness.Mongo(t)
	for _, db := range []*harness.PostgresDB{sales, music, whole} {
		db.Exec(tables)
		db.Exec(`DO $$ DECLARE c record; BEGIN FOR c IN SELECT conrelid::regclass AS t, conname FROM pg_constraint WHERE contype = 'f'
			LOOP EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', c.t, c.conname); END LOOP; END $$`)
	}
	sales.Exec("DROP TABLE track, album, artist")
	music.Exec("DROP TABLE customer, employee, invoice, invoice_line")

	d := harness.Deploy(t)
	file := fmt.Sprintf("name: %s\nsources:\n  sales: {postgres: {url: %q}}\n  music: {postgres: {url: %q}}\nviews:\n", d.Name, sales.URL, music.URL)
	sinks := "sinks:\n"
	for name, query := range chinookViews {
		file += fmt.Sprintf("  %s: %q\n", name, query)
		sinks += fmt.Sprintf("  %s: {from: %[1]s, mongo: {url: %q, database: %s, collection: %[1]s}}\n", name, target.URL, target.Name)
	}
	began := time.Now()
	d.Apply(file + sinks)
	requireRight := func(when string) {
		d.Wait(d.Name)
		for name, query := range chinookViews {
			query = strings.NewReplacer("sales.public.", "", "music.public.", "").Replace(query)
			require.NoError(t, oracle.Compare(t.Context(), whole.Pool, query, target.DB.Collection(name)), when)
		}
	}
	requireRight("after the first load")
	require.Equal(t, 59, target.Count("customers"))
	require.Equal(t, 59, writes(t, target, "customers", began), "each document is whole when first written")

	for _, edit := range []struct {
		db  *harness.PostgresDB
		sql string
	}{
		{music, "UPDATE artist SET name = upper(name) || '!' WHERE artist_id % 3 = 0; DELETE FROM artist WHERE artist_id = 90"},
		{music, "UPDATE album SET artist_id = 1, title = 'Moved' WHERE album_id % 7 = 0; DELETE FROM album WHERE album_id = 23"},
		{music, "UPDATE track SET album_id = NULL WHERE track_id % 11 = 0; UPDATE track SET track_id = 9000 WHERE track_id = 2"},
		{sales, `UPDATE invoice_line SET invoice_id = 5, quantity = 3 WHERE invoice_line_id % 97 = 0; DELETE FROM invoice_line WHERE invoice_id = 7;
			INSERT INTO invoice_line VALUES (9001, 9001, 9000, 1.25, 2)`},
		{sales, `INSERT INTO invoice (invoice_id, customer_id, invoice_date, total) VALUES (9001, 900, '2030-01-02 03:04:05', 2.50);
			UPDATE invoice SET customer_id = 3 WHERE customer_id = 2; DELETE FROM invoice WHERE invoice_id = 10`},
		{sales, `UPDATE customer SET customer_id = 900, country = 'Sweden' WHERE customer_id = 4; DELETE FROM customer WHERE customer_id = 5;
			UPDATE customer SET country = 'Norway' WHERE customer_id = 6; UPDATE employee SET last_name = 'Chief' WHERE employee_id = 2`},
	} {
		edit.db.Exec(edit.sql)
		whole.Exec(edit.sql)
		requireRight(edit.sql)
	}
}
