package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/sql/ksql"
)

func isNull(text json.RawMessage) bool { return len(text) == 0 || string(text) == "null" }

// asJSON returns the topic with the same records as JSON, which is how a case writes all but DELIMITED ones.
func asJSON(t format.Topic) format.Topic {
	t.Options.BareValue = t.Options.BareValue || t.Value == format.Plain
	t.Key, t.Value = format.JSON, format.JSON
	return t
}

func wrapsKey(t format.Topic) bool { return t.Key == format.Protobuf || t.Key == format.BareProtobuf }

// verbatim returns the bytes of a key or value that a case gives as they are, or reports that they need encoding.
func verbatim(e format.Encoding, text json.RawMessage) ([]byte, bool) {
	var line string
	switch {
	case isNull(text):
		return nil, true
	case e == format.FramedJSON:
		return append([]byte{0, 0, 0, 0, 1}, text...), true
	case e == format.Delimited && json.Unmarshal(text, &line) == nil:
		return []byte(line), true
	}
	return text, e == format.JSON || e == format.Delimited
}

// serialize writes an input record in the formats of the first source that has its topic.
func (s *session) serialize(r record) (m message, err error) {
	i := slices.IndexFunc(s.sources, func(source *ksql.Source) bool { return source.Topic.Name == r.Topic })
	if i < 0 {
		return m, errors.New("no statement names the topic")
	}
	t := s.sources[i].Topic
	readable := asJSON(t)
	if wrapsKey(t) && len(t.Schema.Key) == 1 && !isNull(r.Key) {
		var members map[string]json.RawMessage
		if err := json.Unmarshal(r.Key, &members); err != nil {
			return m, err
		}
		for _, only := range members {
			r.Key = only
		}
	}
	key, keyDone := verbatim(t.Key, r.Key)
	value, valueDone := verbatim(t.Value, r.Value)
	var pending message
	if !keyDone {
		pending.key = key
	}
	if !valueDone {
		pending.value = value
	}
	keyRow, valueRow, err := s.decode(readable, pending)
	if err != nil {
		return m, err
	}
	for _, e := range []*format.Encoding{&t.Key, &t.Value} {
		if *e == format.FramedJSON {
			*e = format.JSON // it has no encoder, and verbatim has done the work
		}
	}
	if m, err = s.encode(t, keyRow, valueRow); keyDone {
		m.key = key
	}
	if valueDone {
		m.value = value
	}
	return m, err
}

// shown returns an output record as a case would write it. JSON and DELIMITED are taken as they were written.
func (s *session) shown(t format.Topic, m message) (r record, err error) {
	key, value, err := s.decode(t, m)
	if err != nil {
		return r, err
	}
	again, err := s.encode(asJSON(t), key, value)
	if wrapsKey(t) && len(key) == 1 && again.key != nil {
		again.key = fmt.Appendf(nil, "{%q:%s}", t.Schema.Key[0].Name, again.key)
	}
	pick := func(e format.Encoding, written, converted []byte) json.RawMessage {
		switch {
		case written == nil || e == format.JSON:
			return written
		case e == format.Delimited:
			return row.AppendJSONString(nil, string(written))
		}
		return converted
	}
	return record{t.Name, pick(t.Key, m.key, again.key), pick(t.Value, m.value, again.value)}, err
}

// compare checks each topic that the case expects records in, or if it expects none that no query wrote any.
func (s *session) compare(outputs []record) error {
	expected := map[string][]record{}
	for _, r := range outputs {
		if !strings.HasPrefix(r.Topic, "_confluent-ksql-") { // ksqlDB's own changelogs and repartitions
			expected[r.Topic] = append(expected[r.Topic], r)
		}
	}
	for _, q := range s.queries {
		if len(outputs) == 0 {
			expected[q.Output.Topic.Name] = nil
		}
	}
	if len(expected) == 0 {
		return errors.New("it has no output to compare")
	}
	for _, topic := range slices.Sorted(maps.Keys(expected)) {
		i := slices.IndexFunc(s.sources, func(source *ksql.Source) bool { return source.Topic.Name == topic })
		if i < 0 {
			return fmt.Errorf("no statement writes topic %s", topic)
		}
		if err := s.compareTopic(s.sources[i], expected[topic]); err != nil {
			return fmt.Errorf("topic %s: %w", topic, err)
		}
	}
	return nil
}

func (s *session) compareTopic(source *ksql.Source, want []record) error {
	t := source.Topic
	var got []record
	for _, m := range s.written[t.Name] {
		r, err := s.shown(t, m)
		if err != nil {
			return err
		}
		got = append(got, r)
	}
	keyType, valueType := typeOf(t.Schema.Key, !wrapsKey(t)), typeOf(t.Schema.Columns, asJSON(t).Options.BareValue)
	sameKey := func(a, b record) bool { return sameJSON(keyType, a.Key, b.Key) }
	same := func(a, b record) bool { return sameKey(a, b) && sameJSON(valueType, a.Value, b.Value) }
	if source.Table {
		want, got = finalState(want, sameKey), finalState(got, sameKey)
		for i := range min(len(want), len(got)) { // a table's rows have no order
			if j := slices.IndexFunc(got[i:], func(r record) bool { return sameKey(want[i], r) }); j >= 0 {
				got[i], got[i+j] = got[i+j], got[i]
			}
		}
	}
	for i := range max(len(want), len(got)) {
		if i >= len(want) || i >= len(got) || !same(want[i], got[i]) {
			return fmt.Errorf("record %d should be %s, and is %s", i+1, describe(want, i), describe(got, i))
		}
	}
	return nil
}

func describe(records []record, i int) string {
	if i >= len(records) {
		return "absent"
	}
	text, _ := json.Marshal([]json.RawMessage{records[i].Key, records[i].Value}) // empty if it is no JSON
	return string(text)
}

func finalState(records []record, sameKey func(a, b record) bool) (state []record) {
	for _, r := range records {
		if state = slices.DeleteFunc(state, func(old record) bool { return sameKey(old, r) }); !isNull(r.Value) {
			state = append(state, r)
		}
	}
	return state
}

func typeOf(columns []row.Column, bare bool) row.Type {
	if bare && len(columns) == 1 {
		return columns[0].Type
	}
	return row.Type{Kind: row.Object, Fields: columns}
}

func sameJSON(t row.Type, want, got json.RawMessage) bool {
	if isNull(want) || isNull(got) {
		return isNull(want) == isNull(got)
	}
	var values [2]any
	for i, text := range [][]byte{want, got} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		if decoder.UseNumber(); decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return sameValue(t, values[0], values[1])
}

// sameValue compares as ksqlDB's own runner does: a case may write a name in
// lower case, and a number in quotes. Numbers must be equal, with no tolerance.
func sameValue(t row.Type, want, got any) bool {
	switch got := got.(type) {
	case map[string]any:
		members, ok := want.(map[string]any)
		seen := map[string]bool{}
		for name, member := range members {
			if _, exact := got[name]; !exact {
				name = strings.ToUpper(name)
			}
			i := row.Index(t.Fields, name)
			value, found := got[name]
			if seen[name] = true; i < 0 || !found || !sameValue(t.Fields[i].Type, member, value) {
				return false
			}
		}
		return ok && len(seen) == len(got)
	case []any:
		items, ok := want.([]any)
		return ok && t.Elem != nil && slices.EqualFunc(items, got, func(a, b any) bool { return sameValue(*t.Elem, a, b) })
	case json.Number:
		if t.Kind == row.Float64 {
			a, errA := strconv.ParseFloat(fmt.Sprint(want), 64)
			b, errB := got.Float64()
			return errA == nil && errB == nil && a == b
		}
		a, okA := new(big.Rat).SetString(fmt.Sprint(want))
		b, okB := new(big.Rat).SetString(got.String())
		return okA && okB && a.Cmp(b) == 0
	}
	return want == got
}
