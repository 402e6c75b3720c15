package starrocks

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

var (
	_ sink.Readable = (*target)(nil)
	_ sink.Former   = (*target)(nil)
)

// catchUp has a frontend that follows the leader see the loads that are visible there.
func (t *target) catchUp(ctx context.Context) error {
	_, err := t.ask(ctx, "SYNC")
	return err
}

func (t *target) askFresh(ctx context.Context, statement string) ([][]string, error) {
	if err := t.catchUp(ctx); err != nil {
		return nil, err
	}
	return t.ask(ctx, statement)
}

func (t *target) Empty(ctx context.Context) (bool, error) {
	if id, _, err := t.identify(ctx); id == "" {
		return true, err
	}
	some, err := t.askFresh(ctx, "SELECT 1 FROM "+mysqldb.Quote(t.name)+" LIMIT 1")
	return len(some) == 0, err
}

// read passes rows to each in the codec's form, by giving the codec the text that StarRocks prints.
func (t *target) read(ctx context.Context, m *mapping, where string, each func(id, row []byte) error) error {
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	values, key := make(row.Row, len(m.fields)), make(row.Row, len(m.key))
	var id, encoded []byte
	return t.query(ctx, func(texts [][]byte) error {
		encoded = append(encoded[:0], '{')
		for i, f := range m.fields {
			if values[i] = f.fromText(texts[i]); i > 0 {
				encoded = append(encoded, ',')
			}
			with, why := f.append(encoded, values[i])
			if why != "" { // such as a NaN that someone else has stored
				with = row.AppendJSONString(append(encoded, f.member...), row.Borrow(texts[i]))
			}
			encoded = with
		}
		for i, at := range m.key {
			key[i] = values[at]
		}
		id, encoded = m.ID(id[:0], key), append(encoded, '}')
		return each(id, encoded)
	}, "SELECT "+mysqldb.QuoteAll(m.names())+" FROM "+mysqldb.Quote(t.name)+where)
}

func (t *target) Scan(ctx context.Context, each func(id, row []byte) error) error {
	m := t.mapping.Load()
	if t.Appends && !m.duplicate && m.defaultedKey != "" {
		return problem.New(sink.CodeUnreadable, "table %s merges rows by column %q, which the sink does not write", t.Name(), m.defaultedKey)
	}
	// With no key to fetch a row by, nothing but its bytes can be compared.
	if i := slices.IndexFunc(m.fields, func(f field) bool { return f.class == nested }); t.Appends && m.duplicate && i >= 0 {
		return problem.New(sink.CodeUnreadable, "table %s respells the values of column %q", t.Name(), m.fields[i].name)
	}
	return t.read(ctx, m, "", each)
}

func (t *target) Form() (types string) {
	for _, f := range t.mapping.Load().fields {
		types += f.declared + ","
	}
	return types
}

// members returns the values of an ID or a row by name, or nothing if it is not the codec's.
func members(object []byte) (values map[string]json.RawMessage) {
	if json.Unmarshal(object, &values) != nil {
		return nil
	}
	return values
}

func (t *target) Fetch(ctx context.Context, ids [][]byte, each func(id, row []byte) error) error {
	m := t.mapping.Load()
	for group := range slices.Chunk(slices.DeleteFunc(slices.Clone(ids), func(id []byte) bool { return !storable(id) }), listLength) {
		lists, asked := make([][]string, len(m.key)), map[string]bool{}
		for _, id := range group {
			values := members(id)
			for i, at := range m.key {
				literal, valid := sqlLiteral(values[m.fields[at].name])
				if !valid {
					return problem.New("api.request", "an id is not a key of table %s", t.Name())
				}
				lists[i] = append(lists[i], literal)
			}
			asked[string(id)] = true
		}
		conditions := make([]string, len(m.key))
		for i, at := range m.key {
			conditions[i] = mysqldb.Quote(m.fields[at].name) + " IN (" + strings.Join(lists[i], ",") + ")"
		}
		if err := t.read(ctx, m, " WHERE "+strings.Join(conditions, " AND "), func(id, row []byte) error {
			if !asked[string(id)] {
				return nil
			}
			return each(id, row)
		}); err != nil {
			return err
		}
	}
	return nil
}

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\0`)

// sqlLiteral writes a JSON string, number or boolean as SQL.
func sqlLiteral(value json.RawMessage) (literal string, valid bool) {
	var text string
	if len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return "'" + escapes.Replace(text) + "'", true
	}
	return string(value), len(value) > 0 && value[0] != '{' && value[0] != '['
}

// Differences compares nested values by meaning, as StarRocks respells them.
func (t *target) Differences(want, have []byte) (names []string) {
	a, b := members(want), members(have)
	for _, f := range t.mapping.Load().fields {
		var x, y any
		if bytes.Equal(a[f.name], b[f.name]) ||
			f.class == nested && json.Unmarshal(a[f.name], &x) == nil && json.Unmarshal(b[f.name], &y) == nil && reflect.DeepEqual(x, y) {
			continue
		}
		names = append(names, f.name)
	}
	return names
}

func (t *target) Describe(id []byte) string {
	m := t.mapping.Load()
	if !storable(id) {
		return strings.ToValidUTF8(strings.TrimPrefix(string(id), unstorable), "\ufffd")
	} else if len(m.key) == 1 {
		return string(members(id)[m.fields[m.key[0]].name])
	}
	return string(id)
}
