package parity

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// columns returns a table's columns and the types to declare them as, but for those that are left out.
func (w *world) columns(table string, leftOut ...string) (names, types []string) {
	for _, column := range w.db.Strings(`
		SELECT attname || '|' || regexp_replace(replace(format_type(atttypid, atttypmod), 'price', 'numeric(6,2)'),
			'^(character.*|citext|mood|xml|inet|cidr|macaddr|.*range|ltree|hstore)', 'text')
		FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum`, table) {
		if name, typ, _ := strings.Cut(column, "|"); !slices.Contains(leftOut, name) {
			names, types = append(names, name), append(types, strings.Replace(typ, "oid", "bigint", 1))
		}
	}
	return names, types
}

// testJoins gives each view of Debezium's topics a twin over Braid's own.
func (w *world) testJoins(t *testing.T) {
	// Debezium does not carry these as they are.
	leftOut := []string{"money", "numeric", "numeric_array", "timetz", "interval", "bit_1", "bit_10", "varbit", "hstore", "point", "composite"}
	sources, views := "", ""
	for _, theirs := range debeziums {
		if theirs.format == format.JSON { // where a decimal is base64 without its scale
			leftOut = append(leftOut, "numeric_10_2", "numeric_38_0", "domain", "numeric_10_2_array")
		}
		selected := map[string]string{}
		for _, table := range []string{"types", "customers", "unusual"} {
			names, types := w.columns(table, leftOut...)
			if table == "unusual" { // whose last array Debezium empties
				names, types = names[:len(names)-1], types[:len(types)-1]
			}
			for i, name := range names {
				names[i] = `"` + name + `"`
				types[i] = fmt.Sprintf("%s: %q", names[i], types[i])
			}
			selected[table] = "t." + strings.Join(names, ", t.")
			sources += fmt.Sprintf("      - {name: %s, key: [id], envelope: true, key_format: %s, value_format: %[2]s, columns: {%s}}\n",
				w.topic(theirs, table), theirs.format, strings.Join(types, ", "))
		}
		for program, read := range map[string]writer{"debezium": theirs, "braid": {"braid", format.Avro}} {
			name := func(table string) string { return fmt.Sprintf("topics.%q", w.topic(read, table)) }
			view := func(kind, query string) {
				views += fmt.Sprintf("  %s_%s: {key_format: json, value_format: json, sql: %q}\n", kind, writer{program, theirs.format}, query)
			}
			view("joined", fmt.Sprintf(`SELECT %s, c.name, c."Home town" FROM %s t LEFT JOIN %s c ON c.id = t.id`, selected["types"], name("types"), name("customers")))
			view("unusual", fmt.Sprintf("SELECT %s FROM %s t", selected["unusual"], name("unusual")))
		}
	}
	for _, table := range []string{"types", "customers", "unusual"} {
		sources += fmt.Sprintf("      - {name: %s, key: [id]}\n", w.topic(writer{"braid", format.Avro}, table))
	}
	pipeline := w.Name + "-joins"
	w.Apply("name: " + pipeline + "\npartitions: 1\nsources:\n  topics:\n    kafka: {}\n    tables:\n" + sources + "views:\n" + views)
	w.Wait(pipeline)
	rows := func(view string) object {
		latest := object{}
		for _, record := range w.Servers.ReadTopic(pipeline + "." + view) {
			if latest[string(record.Key)] = parse(t, string(record.Value)); record.Value == nil {
				delete(latest, string(record.Key))
			}
		}
		return latest
	}
	for _, theirs := range debeziums {
		ours := writer{"braid", theirs.format}
		assert.Equal(t, rows("unusual_"+ours.String()), rows("unusual_"+theirs.String()), theirs)
		joined := rows("joined_" + theirs.String())
		assert.Equal(t, rows("joined_"+ours.String()), joined, theirs)
		var got []string
		for _, r := range joined {
			got = append(got, fmt.Sprintf("%v %v %v", r.(object)["id"], r.(object)["int8"], r.(object)["name"]))
		}
		assert.ElementsMatch(t, w.db.Strings(`
			SELECT concat_ws(' ', id, coalesce(int8::text, '<nil>'), coalesce(name, '<nil>')) FROM types LEFT JOIN customers USING (id)`), got, theirs)
	}
}

// testStandIns reads the update that left the large values alone, a column at a time.
func (w *world) testStandIns(t *testing.T) {
	for _, theirs := range debeziums {
		topic := format.Topic{Name: w.topic(theirs, "large"), Value: theirs.format, Envelope: true, Foreign: true}
		// Debezium writes null for these arrays, which no reader can tell from the value.
		names, types := w.columns("large", "id", "note", "float8_array", "numeric_10_2_array", "timestamp_array")
		for i, name := range names {
			typ, err := sql.ParseType(types[i])
			require.NoError(t, err)
			topic.Schema.Columns = []row.Column{{Name: name, Type: typ}}
			d := format.NewDecoder(topic, nil)
			d.Only(topic.Schema.Columns)
			_, _, err = d.Value(t.Context(), nil, w.records[topic.Name][1].Value)
			require.Error(t, err, "%s in %s", name, theirs)
			assert.Equal(t, "format.unavailable_value", problem.From(err, "").Code, "%s in %s: %v", name, theirs, err)
		}
	}
}
