package starrocks

import (
	"bytes"
	"slices"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// unstorable starts the ID of a key that the table cannot hold.
const unstorable = "!"

func storable(id []byte) bool { return bytes.HasPrefix(id, []byte("{")) }

// mapping writes rows for a table as it was found. A row is a JSON object, and so is an ID, of the key's columns.
type mapping struct {
	table                         string
	primary, aggregate, duplicate bool
	// defaultedKey names a column of the table's key that no field fills.
	defaultedKey string
	// fields are in the schema's order, and key has the place of each key column.
	fields []field
	key    []int
}

// field is a table's column, and the type of the values that it is given.
type field struct {
	column
	from *row.Type
	// member is its name in JSON, with the colon.
	member []byte
}

func newMapping(name string, found *table, schema row.Schema) *mapping {
	m := &mapping{table: name, primary: found.primary, aggregate: found.aggregate, duplicate: found.duplicate, key: schema.KeyPlaces()}
	for i, c := range schema.Columns {
		to := found.columns[found.find(c.Name)]
		m.fields = append(m.fields, field{to, &schema.Columns[i].Type, append(row.AppendJSONString(nil, to.name), ':')})
	}
	for _, c := range found.columns {
		if c.key && !slices.Contains(m.names(), c.name) {
			m.defaultedKey = c.name
		}
	}
	return m
}

func (m *mapping) keysOnly() *mapping {
	keys := &mapping{table: m.table}
	for i, at := range m.key {
		keys.fields, keys.key = append(keys.fields, m.fields[at]), append(keys.key, i)
	}
	return keys
}

func (m *mapping) names() (names []string) {
	for _, f := range m.fields {
		names = append(names, f.name)
	}
	return names
}

func (t *target) NewCodec([]row.Column) sink.Codec { return t.mapping.Load() }

func (m *mapping) ID(dst []byte, key row.Row) []byte {
	id := dst
	for i, at := range m.key {
		var why string
		if id, why = m.fields[at].append(append(id, "{,"[min(i, 1)]), key[i]); why != "" {
			return append(append(dst, unstorable...), key.String()...)
		}
	}
	return append(id, '}')
}

func (m *mapping) Compile([]row.Column) sink.Encode {
	return func(dst, _ []byte, r row.Row) ([]byte, *problem.Error) {
		for i := range m.fields {
			f, why := &m.fields[i], ""
			if dst, why = f.append(append(dst, "{,"[min(i, 1)]), r[i]); why != "" {
				return dst, problem.New("starrocks.value", "column %q of table %s is %s, and the value %s", f.name, m.table, f.declared, why).
					WithFix("mend the value in its source or in a view, or alter the column and run `braid deadletters --retry`")
			}
		}
		return append(dst, '}'), nil
	}
}

// load returns the puts and deletes as one load.
func (m *mapping) load(changes []*sink.Change) load {
	l, put, size := load{table: m.table, columns: mysqldb.QuoteAll(m.names())}, "}", 1
	if m.primary {
		// Without __op a delete is taken for an upsert.
		l.columns, put = l.columns+", __op", `,"__op":0}`
	}
	// A delete is checked like any row, so it has all the columns.
	var remove []byte
	for i, f := range m.fields {
		if !slices.Contains(m.key, i) {
			remove = append(append(append(remove, ','), f.member...), f.blank()...)
		}
	}
	remove = append(remove, `,"__op":1}`...)
	for _, c := range changes {
		size += len(c.Row) + len(put)
	}
	l.body = make([]byte, 0, size)
	for i, c := range changes {
		if l.body = append(l.body, "[,"[min(i, 1)]); c.Action == sink.Put {
			l.body = append(append(l.body, c.Row[:len(c.Row)-1]...), put...)
		} else {
			l.body = append(append(l.body, c.ID[:len(c.ID)-1]...), remove...)
		}
	}
	l.body = append(l.body, ']')
	return l
}
