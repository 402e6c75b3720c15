package matrix

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/stack"
	"braid/test/starrockssim"
)

// sink is a kind of target, with a table, collection or folder for each source.
type sink struct {
	name string
	// settings are those of the target with a name. They end inside their braces.
	settings func(target string) string
	// lacks matches the values that the column which Braid makes cannot hold.
	lacks func(value) bool
	// read returns a target's rows, each with its id and those of the values that are not NULL.
	read func(target string, values []value) []record
}

// record is a row's text by column, with bytes in hex.
type record map[string]string

func fromBase64(t *testing.T, text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	require.NoError(t, err)
	return hex.EncodeToString(data)
}

func mongoSink(t *testing.T) sink {
	db := harness.Mongo(t)
	return sink{
		name: "mongo",
		settings: func(target string) string {
			return fmt.Sprintf("mongo: {url: %q, database: %s, collection: %s", db.URL, db.Name, target)
		},
		read: func(target string, values []value) (records []record) {
			for _, doc := range db.Docs(target) {
				r := record{"id": bsonAsJSON(doc.Lookup("id"))}
				for _, v := range values {
					if field := doc.Lookup(v.column); field.Type != bson.TypeNull {
						beside, _ := doc.Lookup("_braid", v.column).DocumentOK()
						r[v.column] = fromBSON(v.kind, field, beside)
					}
				}
				records = append(records, r)
			}
			return records
		},
	}
}

func tableSettings(kind, address string) func(string) string {
	return func(target string) string { return fmt.Sprintf("%s: {url: %q, table: %s", kind, address, target) }
}

func postgresSink(t *testing.T, db *harness.PostgresDB) sink {
	return sink{name: "postgres", settings: tableSettings("postgres", db.URL), read: func(target string, values []value) (records []record) {
		columns := []string{"id::text"}
		for _, v := range values {
			text := v.column + "::text"
			if v.kind == array || v.kind == vector {
				text = fmt.Sprintf("CASE WHEN %s LIKE '[%%' THEN %[1]s ELSE to_json(%s)::text END", text, v.column)
			}
			columns = append(columns, text+" AS "+v.column)
		}
		for _, line := range db.Strings("SELECT json_strip_nulls(to_json(r))::text FROM (SELECT " + strings.Join(columns, ", ") + " FROM " + target + ") r") {
			records = append(records, nil)
			require.NoError(t, json.Unmarshal([]byte(line), &records[len(records)-1]))
		}
		return records
	}}
}

// selectRecords reads over MySQL's protocol. expression selects a value's column.
func selectRecords(t *testing.T, db *sql.DB, target string, values []value, expression func(value) string) (records []record) {
	columns := []string{"id"}
	for _, v := range values {
		columns = append(columns, expression(v))
	}
	rows, err := db.QueryContext(t.Context(), "SELECT "+strings.Join(columns, ", ")+" FROM "+target)
	require.NoError(t, err)
	defer rows.Close()
	texts, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range texts {
		into[i] = &texts[i]
	}
	for rows.Next() {
		require.NoError(t, rows.Scan(into...))
		r := record{"id": texts[0].String}
		for i, v := range values {
			if texts[1+i].Valid {
				r[v.column] = texts[1+i].String
			}
		}
		records = append(records, r)
	}
	require.NoError(t, rows.Err())
	return records
}

var (
	notFinite   = regexp.MustCompile(`^(NaN|[+-]Inf)$`)
	outsideDate = regexp.MustCompile(`^infinity$|^\d{5}| BC$`)
)

// beyondMySQL matches numbers that are not finite, unless their type is one that becomes text, and dates outside the years 1 to 9999.
func beyondMySQL(v value) bool {
	return v.declared != "numeric" && notFinite.MatchString(v.want) || (v.kind == date || v.kind == instant) && outsideDate.MatchString(v.want)
}

func mysqlSink(t *testing.T, db *harness.MySQLDB) sink {
	return sink{name: "mysql", settings: tableSettings("mysql", db.URL), lacks: beyondMySQL, read: func(target string, values []value) []record {
		return selectRecords(t, db.Pool, target, values, func(v value) string {
			switch v.kind {
			case binary:
				return "lower(hex(" + v.column + "))"
			case single:
				return "CAST(" + v.column + " AS DOUBLE)"
			}
			return v.column
		})
	}}
}

func starRocksSink(t *testing.T) sink {
	server, err := starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", "sesame-4-braid")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL())
	require.NoError(t, err)
	db, err := stack.OpenMySQL(address.String())
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	return sink{
		name: "starrocks", settings: tableSettings("starrocks", server.URL()),
		lacks: func(v value) bool { return beyondMySQL(v) || v.want == "-infinity" },
		read: func(target string, values []value) []record {
			records := selectRecords(t, db, target, values, func(v value) string { return v.column })
			for _, r := range records {
				for _, v := range values {
					if text, has := r[v.column]; has && v.kind == binary {
						r[v.column] = fromBase64(t, text)
					}
				}
			}
			return records
		},
	}
}

func fileSink(t *testing.T, root, format string, read func(t *testing.T, paths []string, values []value) []record) sink {
	return sink{
		name: format,
		settings: func(target string) string {
			return fmt.Sprintf("file: {path: %s/%s, format: %[1]s, folders: none", format, target)
		},
		read: func(target string, values []value) []record {
			paths, err := filepath.Glob(filepath.Join(root, format, target, "*."+format))
			require.NoError(t, err)
			return read(t, paths, values)
		},
	}
}

func readJSONLines(t *testing.T, paths []string, values []value) (records []record) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range bytes.Lines(text) {
			var members map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(line, &members))
			r := record{"id": string(members["id"])}
			for _, v := range values {
				if member := string(members[v.column]); member != "null" && v.kind == binary {
					r[v.column] = fromBase64(t, fromJSON(v.kind, member))
				} else if member != "null" {
					r[v.column] = fromJSON(v.kind, member)
				}
			}
			records = append(records, r)
		}
	}
	return records
}

// parquetAsText has DuckDB read files. What a column's type cannot hold is in _braid_exact.
const parquetAsText = `import decimal
def text(v, inside=False):
    if isinstance(v, list): return "[" + ",".join(text(item, True) for item in v) + "]"
    if isinstance(v, bytes): return v.hex()
    if isinstance(v, decimal.Decimal): return format(v, "f")
    return json.dumps(v, ensure_ascii=False) if inside else v
files = db.read_parquet(sys.argv[1:], union_by_name=True)
own = lambda t: str(t).startswith(("BLOB", "DECIMAL")) or str(t).endswith("[]")
rows = files.select(", ".join(c if own(t) else f"{c}::VARCHAR" for c, t in zip(files.columns, files.types))).fetchall()
records = [{c: text(v) for c, v in zip(files.columns, r) if v is not None} for r in rows]
json.dump([r | json.loads(r.pop("_braid_exact", "{}")) for r in records], sys.stdout)`

func readParquet(t *testing.T, paths []string, _ []value) (records []record) {
	require.NoError(t, json.Unmarshal(harness.DuckDB(t.Context(), t, parquetAsText, paths...), &records))
	return records
}
