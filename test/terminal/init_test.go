package terminal

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/api"
	"braid/pkg/rpc"
	"braid/test/harness"
	"braid/test/stack"
)

// shop has two keys to one parent, a composite key in another order than its columns, a self reference,
// a cycle, clashing names, names that need quotes, and a keyless table. Each database takes it with its own quotes.
var shop = []string{
	`CREATE TABLE addresses (id int PRIMARY KEY, street varchar(20))`,
	`CREATE TABLE teams (id int PRIMARY KEY, name varchar(20), lead_id int)`,
	`CREATE TABLE <user> (id int PRIMARY KEY, name varchar(20), manager_id int, team_id int,
		FOREIGN KEY (manager_id) REFERENCES <user> (id), FOREIGN KEY (team_id) REFERENCES teams (id))`,
	`ALTER TABLE teams ADD CONSTRAINT led FOREIGN KEY (lead_id) REFERENCES <user> (id)`,
	`CREATE TABLE products (sku int NOT NULL, maker int NOT NULL, <价格> int, PRIMARY KEY (maker, sku))`,
	`CREATE TABLE <Order Lines> (<ID> int PRIMARY KEY, billing_id int, shipping_id int, billing_street varchar(20), <select> int, sku int, maker int, _id int,
		FOREIGN KEY (billing_id) REFERENCES addresses (id), FOREIGN KEY (shipping_id) REFERENCES addresses (id),
		FOREIGN KEY (<select>) REFERENCES <user> (id), FOREIGN KEY (maker, sku) REFERENCES products (maker, sku))`,
	`CREATE TABLE visits (line_id int, page varchar(20), FOREIGN KEY (line_id) REFERENCES <Order Lines> (<ID>))`,
	`INSERT INTO addresses VALUES (1, 'High St'), (2, 'Low St')`,
	`INSERT INTO teams VALUES (1, 'North', NULL)`,
	`INSERT INTO <user> VALUES (1, 'Ada', NULL, 1)`,
	`INSERT INTO <user> VALUES (2, 'Bo', 1, 1)`,
	`UPDATE teams SET lead_id = 1`,
	`INSERT INTO products VALUES (1, 2, 12), (2, 1, 21)`,
	`INSERT INTO <Order Lines> VALUES (1, 1, 2, 'own', 2, 1, 2, 7), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`,
	`INSERT INTO visits VALUES (1, 'home')`,
}

const firstLine = `{"_id": 1, "ID": 1, "billing_id": 1, "shipping_id": 2, "billing_street": "own", "select": 2, "sku": 1, "maker": 2, "order_lines_id": 7,
	"billing_street_2": "High St", "shipping_street": "Low St", "select_name": "Bo", "select_manager_id": 1, "select_team_id": 1, "products_价格": 12,
	"select_manager_name": "Ada", "select_manager_manager_id": null, "select_manager_team_id": 1, "select_team_name": "North", "select_team_lead_id": 1,
	"select_team_lead_name": "Ada", "select_team_lead_manager_id": null, "select_team_lead_team_id": 1}`

func makeShop(exec func(string, ...any), opening, closing string) {
	for _, statement := range shop {
		exec(strings.NewReplacer("<", opening, ">", closing).Replace(statement))
	}
}

// inDatabase returns a MongoDB URL that names a test's database.
func inDatabase(t *testing.T, db *harness.MongoDB) string {
	t.Helper()
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	address.Path = "/" + db.Name
	return address.String()
}

// start runs a starter as it is written, and returns the pipeline's name.
func start(t *testing.T, d *harness.Deployment, suffix string, flags ...string) string {
	t.Helper()
	name, file := d.Name+suffix, filepath.Join(t.TempDir(), "p.yaml")
	result := d.Braid(append([]string{"init", name, "-o", file}, flags...)...)
	require.Zero(t, result.Code, result.Output())
	require.Contains(t, result.Stdout, "braid apply -f "+file, "%s\n%s", result.Stderr, read(t, file))
	validateAsEditor(t, file)
	d.MustBraid("apply", "-f", file)
	d.Wait(name)
	return name
}

func TestInit(t *testing.T) {
	t.Parallel()
	pg, my, ms, documents := harness.Postgres(t), harness.MySQL(t), harness.MSSQL(t), harness.Mongo(t)
	address, err := url.Parse(pg.URL)
	require.NoError(t, err)
	password, _ := address.User.Password()
	d := harness.Deploy(t,
		harness.Only(stack.Control, stack.CapturePostgres, stack.CaptureMySQL, stack.CaptureMSSQL, stack.CaptureMongo, stack.Joiner, stack.MongoSink, stack.SQLSink),
		harness.Env("BRAID_SECRET_MY="+my.ReaderURL, "BRAID_SECRET_MS="+ms.URL, "BRAID_SECRET_PG="+pg.URL, "BRAID_SECRET_PASSWORD="+password))
	pgURL := strings.Replace(pg.URL, password, "${BRAID_SECRET_PASSWORD}", 1)
	makeShop(pg.Exec, `"`, `"`)
	makeShop(my.Exec, "`", "`")
	makeShop(ms.Exec, "[", "]")
	for _, table := range []string{"addresses", "teams", "user", "products", "Order Lines"} {
		ms.EnableCDC("dbo", table)
	}
	pg.Exec("ANALYZE")

	for kind, source := range map[string][]string{
		"postgres": {"--source", pgURL},
		"mysql":    {"--source", "${BRAID_SECRET_MY}", "--source-kind", "mysql"},
		"mssql":    {"--source", "${BRAID_SECRET_MS}", "--source-kind", "mssql"},
	} {
		target := harness.Mongo(t)
		name := start(t, d, kind, append(source, "--sink", inDatabase(t, target))...)
		assert.Contains(t, d.MustBraid("verify", name), "2 rows, all equal", kind)
		first, err := bson.MarshalExtJSON(target.Docs("order_lines_view")[0], false, false)
		require.NoError(t, err)
		assert.JSONEq(t, firstLine, string(first), kind)
	}

	t.Run("verify has estimates", func(t *testing.T) {
		conn, err := rpc.Security{}.Dial(d.Addr)
		require.NoError(t, err)
		defer conn.Close()
		stream, err := api.NewControlServiceClient(conn).Verify(t.Context(), &api.VerifyRequest{Name: d.Name + "postgres"})
		require.NoError(t, err)
		estimates := map[string]int64{}
		for response := (*api.VerifyResponse)(nil); response.GetReport() == nil; {
			response, err = stream.Recv()
			require.NoError(t, err)
			verb, _, _ := strings.Cut(response.GetProgress().GetDoing(), " ")
			estimates[verb] = max(estimates[verb], response.GetProgress().GetRowsEstimated())
		}
		assert.EqualValues(t, 2, estimates["reading"])
		assert.EqualValues(t, 2, estimates["comparing"])
		assert.Positive(t, estimates["evaluating"])
	})

	t.Run("completion", func(t *testing.T) {
		name := d.Name + "postgres"
		d.MustBraid("pause", name)
		completes(t, d, d.Name+"mssql\n"+d.Name+"mysql\n", "wait", d.Name+"m")
		completes(t, d, "db.public.Order Lines\ndb.public.addresses\ndb.public.products\ndb.public.teams\ndb.public.user\n", "snapshot", name, "")
		completes(t, d, "order_lines_view\n", "explain", name, "")
		completes(t, d, "", "wait", name, "")
		completes(t, d, "", "tail", "unknown", "")
	})

	t.Run("a keyless table to a SQL table", func(t *testing.T) {
		start(t, d, "visits", "--source", pgURL, "--table", "visits", "--sink", "${BRAID_SECRET_PG}", "--sink-kind", "postgres")
		assert.Equal(t, []string{"home Low St"}, pg.Strings(`SELECT page || ' ' || line_shipping_street FROM visits_view`))
	})

	t.Run("partitions, and keys that lead to no primary key", func(t *testing.T) {
		pg.Exec(`CREATE TABLE people (id int PRIMARY KEY, email text UNIQUE, name text); CREATE TABLE tags (tag text UNIQUE, label text);
			CREATE TABLE days (day int PRIMARY KEY, name text) PARTITION BY RANGE (day); CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (9);
			CREATE TABLE posts (id int PRIMARY KEY, author text REFERENCES people (email), tag text REFERENCES tags (tag), day int REFERENCES days);
			INSERT INTO people VALUES (1, 'a@example.com', 'Ada'); INSERT INTO days VALUES (1, 'Monday');
			INSERT INTO posts VALUES (1, 'a@example.com', NULL, 1), (2, NULL, NULL, NULL)`)
		d.MustBraid("verify", start(t, d, "posts", "--source", pgURL, "--table", "posts", "--sink", pgURL))
		assert.Equal(t, []string{"(1,a@example.com,,1,1,Ada,Monday)", "(2,,,,,,)"}, pg.Strings(`SELECT p::text FROM posts_view p ORDER BY id`))
	})

	t.Run("MongoDB", func(t *testing.T) {
		_, err := documents.DB.Collection("price quotes").InsertOne(t.Context(), bson.D{{Key: "_id", Value: 1}, {Key: "price", Value: 2.5}})
		require.NoError(t, err)
		name := start(t, d, "mongo", "--source", inDatabase(t, documents), "--sink", inDatabase(t, documents))
		d.MustBraid("verify", name)
		assert.Equal(t, documents.Docs("price quotes"), documents.Docs("price_quotes_copy"))
		completes(t, d, "price_quotes_copy\n", "tail", name, "p")
		assert.Contains(t, d.MustBraid("tail", name, "price_quotes_copy", "--no-follow"), "2.5")
	})

	t.Run("no password is written, and no file replaced", func(t *testing.T) {
		dir := t.TempDir()
		file, schema := filepath.Join(dir, "p.yaml"), filepath.Join(dir, "pipeline.schema.json")
		require.NoError(t, os.WriteFile(schema, []byte("mine"), 0o600))
		result := d.Braid("init", d.Name, "--source", pg.URL, "-o", file)
		require.Zero(t, result.Code, result.Output())
		written := read(t, file)
		assert.NotContains(t, written+result.Output(), password)
		assert.Contains(t, result.Stderr, "BRAID_SECRET_"+strings.ToUpper(d.Name)+"_SOURCE_PASSWORD is not set")

		again := d.Braid("init", d.Name, "--source", pgURL, "-o", file)
		assert.Equal(t, 1, again.Code)
		assert.Contains(t, again.Stderr, "file.exists")
		assert.Equal(t, written+"mine", read(t, file)+read(t, schema))

		piped := d.MustBraid("init", d.Name, "--source", pgURL, "-o", "-")
		assert.Contains(t, d.MustBraid("check", "-f", d.File(piped)), "no problems")
		var printed struct{ File struct{ Text string } }
		require.NoError(t, json.Unmarshal([]byte(d.MustBraid("init", d.Name, "--source", pgURL, "-o", "-", "--json")), &printed))
		assert.Equal(t, piped, printed.File.Text)
	})
}
