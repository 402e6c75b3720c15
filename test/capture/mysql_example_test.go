package capture_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

func TestMySQLMoviesExample(t *testing.T) {
	t.Parallel()
	db, target := harness.MySQL(t), harness.Mongo(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMySQL, stack.Joiner, stack.MongoSink),
		harness.Env("BRAID_SECRET_MYSQL_URL="+db.ReaderURL, "BRAID_SECRET_MONGO_URL="+target.URL))
	folder := filepath.Join(stack.Root(), "examples", "movies")
	file := func(name string) string {
		text, err := os.ReadFile(filepath.Join(folder, name))
		must(t, err)
		return string(text)
	}
	ratings := d.Name + "_ratings"
	db.Exec(file("movies.sql"))
	d.Servers.MakeTopic(ratings, 1, "delete")
	must(t, exec.Command(harness.Tool(t, "kcat"), "-b", d.Servers.KafkaBrokers, "-P", "-t", ratings, "-l", filepath.Join(folder, "ratings.jsonl")).Run())
	d.Apply(strings.NewReplacer("name: movies", "name: "+d.Name, "name: ratings", "name: "+ratings, "events.ratings", "events."+ratings,
		"cinema.demo", "cinema."+db.Name, "moviesdb", target.Name).Replace(file("pipeline.yaml")))
	d.Wait(d.Name)
	db.Exec("INSERT INTO movies VALUES (6, 'Salt and Static', 2026, 'mystery')")
	d.Wait(d.Name)
	d.Servers.Produce(ratings, "", `{"movie_id": 6, "rating": 10}`)
	d.Wait(d.Name)

	var got []string
	for _, doc := range target.Docs("movie_ratings") {
		got = append(got, fmt.Sprint(doc.Lookup("_id").StringValue(), " ", doc.Lookup("avg_rating").Decimal128(), " ", doc.Lookup("num_ratings").Int64()))
	}
	slices.Sort(got)
	must(t, equal(got, "Café des Étoiles 7.50 2", "Orbit of Paper 5.75 2", "Salt and Static 10.00 1", "The Last Ferry to Nowhere 8.33 3", "雨の灯台 9.25 2"))
}

func TestMySQLVerifyAndTrace(t *testing.T) {
	t.Parallel()
	db, target := harness.MySQL(t), harness.Mongo(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMySQL, stack.MongoSink))
	db.Exec("CREATE TABLE items (id bigint unsigned PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	d.Apply(fmt.Sprintf("name: %s\nsources: {db: {mysql: {url: %q}}}\nsinks: {items: {from: db.%s.items, mongo: {url: %q, database: %s, collection: items}}}",
		d.Name, db.ReaderURL, db.Name, target.URL, target.Name))
	d.Wait(d.Name)
	db.Exec("UPDATE items SET note = 'traced' WHERE id = 1")
	d.MustBraid("verify", d.Name)
	search := url.Values{"service": {stack.CaptureMySQL}, "operation": {"capture " + db.Name + ".items"}}
	harness.Eventually(t, func() error {
		response, err := http.Get(d.Servers.JaegerURL + "/api/traces?" + search.Encode())
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return contains(string(body), d.Name, stack.MongoSink)
	})

	// No reader of the log can see this.
	session(t, db)("SET sql_log_bin = 0; UPDATE items SET note = 'unlogged' WHERE id = 2; DELETE FROM items WHERE id = 3")
	if result := d.Braid("verify", d.Name); result.Code == 0 {
		t.Fatalf("verify found nothing: %s", result.Output())
	}
	d.Braid("verify", d.Name, "--repair")
	d.MustBraid("verify", d.Name)
	must(t, contains(fmt.Sprint(target.Count("items"), target.JSON("items")), "2 [", "unlogged"))
}
