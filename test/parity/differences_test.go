package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/format"
)

// listed returns the headings of testdata/differences, and the lines under them.
func listed(t *testing.T) (headings, lines []string) {
	under := 1
	for line := range strings.Lines(readFile(t, "testdata/differences")) {
		line = strings.TrimSpace(line)
		if heading, is := strings.CutPrefix(line, "## "); is {
			require.NotZero(t, under, "the heading before %q has no lines", heading)
			headings, under = append(headings, heading), 0
		} else if line != "" && len(headings) > 0 {
			lines, under = append(lines, line), under+1
		}
	}
	require.NotZero(t, under, "the last heading has no lines")
	return headings, lines
}

func TestTheManualHasTheList(t *testing.T) {
	_, table, _ := strings.Cut(readFile(t, "../../docs/debezium.md"), "| Difference | Debezium | Braid |")
	table, _, _ = strings.Cut(table, "\n\n")
	var rows []string
	for _, m := range regexp.MustCompile(`(?m)^\| (.+?) \|`).FindAllStringSubmatch(table, -1) {
		rows = append(rows, m[1])
	}
	headings, _ := listed(t)
	assert.Equal(t, headings, rows)
}

func (w *world) testDifferences(t *testing.T) {
	found := findings{}
	for _, theirs := range debeziums {
		ours := writer{"braid", theirs.format}
		for _, table := range slices.Sorted(maps.Keys(tables)) {
			c := comparison{t, found, theirs.format, table, strings.NewReplacer(w.prefix(theirs), "PREFIX", w.prefix(ours), "PREFIX")}
			for i, record := range w.records[w.topic(theirs, table)] {
				c.records(record, w.records[w.topic(ours, table)][i])
			}
		}
	}
	_, lines := listed(t)
	var faults []string
	for _, line := range lines {
		if !found[line] {
			faults = append(faults, "listed, but not seen: "+line)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(found)) {
		if !slices.Contains(lines, line) {
			faults = append(faults, "seen, but not listed: "+line)
		}
	}
	if len(faults) > 0 {
		t.Errorf("testdata/differences is wrong, or Braid is:\n%s", strings.Join(faults, "\n"))
	}
}

// findings are lines of the form "WHERE: DEBEZIUM'S | BRAID'S".
type findings map[string]bool

type (
	object = map[string]any
	// absent stands for a member that an object does not have.
	absent struct{}
)

// comparison is of one table's two topics in one format.
type comparison struct {
	t        *testing.T
	found    findings
	format   format.Encoding
	table    string
	prefixes *strings.Replacer
}

func parse(t *testing.T, text string) (v any) {
	if text != "" {
		d := json.NewDecoder(strings.NewReader(text))
		d.UseNumber()
		require.NoError(t, d.Decode(&v), text)
	}
	return v
}

// canonical spells a value so that two are equal if their numbers are, and their members in any order.
func canonical(v any) string {
	var items []string
	switch v := v.(type) {
	case absent:
		return "absent"
	case json.Number:
		n, _ := new(big.Rat).SetString(string(v))
		digits, _ := n.FloatPrec()
		return n.FloatString(digits)
	case []any:
		for _, item := range v {
			items = append(items, canonical(item))
		}
		return "[" + strings.Join(items, ",") + "]"
	case object:
		if n, is := v["float"].(json.Number); is { // a branch in Avro's JSON, which Java widens to a double
			f, _ := n.Float64()
			return fmt.Sprintf("{float:%v}", float32(f))
		}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			items = append(items, name+":"+canonical(v[name]))
		}
		return "{" + strings.Join(items, ",") + "}"
	case string:
		return fmt.Sprintf("%q", v)
	case nil:
		return "null"
	}
	return fmt.Sprint(v)
}

func member(o object, name string) any {
	if v, has := o[name]; has {
		return v
	}
	return absent{}
}

func namesOf(a, b object) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// values notes a difference, unless the format with schemas has shown the same one.
func (c comparison) values(where string, theirs, ours any) {
	a, b := canonical(theirs), canonical(ours)
	line := fmt.Sprintf("%s: %s | %s", where, a, b)
	if strings.HasPrefix(where, "large.after") {
		line = fmt.Sprintf("%s: %.40s | %.40s", where, a, b)
	}
	if a != b && !c.found[line] {
		if c.format == format.JSON {
			line = "json " + line
		}
		c.found[line] = true
	}
}

// members compares two objects member by member, and anything else whole.
func (c comparison) members(where string, theirs, ours any) {
	a, _ := theirs.(object)
	b, _ := ours.(object)
	if a == nil || b == nil {
		c.values(where, theirs, ours)
		return
	}
	for _, name := range namesOf(a, b) {
		c.values(where+"."+name, member(a, name), member(b, name))
	}
}

func (c comparison) open(data []byte) (schema, payload object) {
	payload, _ = parse(c.t, c.prefixes.Replace(string(data))).(object)
	if payload != nil && c.format == format.JSONSchema {
		require.Len(c.t, payload, 2)
		return payload["schema"].(object), payload["payload"].(object)
	}
	return nil, payload
}

func (c comparison) records(theirs, ours *kafka.Message) {
	headers := func(m *kafka.Message) object {
		names := object{}
		for _, h := range m.Headers {
			names[h.Key] = "present"
		}
		delete(names, "traceparent") // which only some records have
		return names
	}
	c.members("header", headers(theirs), headers(ours))

	theirSchema, theirKey := c.open(theirs.Key)
	ourSchema, ourKey := c.open(ours.Key)
	c.schemas(c.table+".key", theirSchema, ourSchema)
	c.members(c.table+".key", theirKey, ourKey)
	if c.prefixes.Replace(string(theirs.Key)) != c.prefixes.Replace(string(ours.Key)) {
		c.values(c.table+".key", "some bytes", "other bytes")
	}

	require.Equal(c.t, theirs.Value == nil, ours.Value == nil, "whether a record of %s is a tombstone", c.table)
	if theirs.Value != nil {
		theirSchema, theirEvent := c.open(theirs.Value)
		ourSchema, ourEvent := c.open(ours.Value)
		c.schemas(c.table, theirSchema, ourSchema)
		c.events(theirEvent, ourEvent)
		c.order(c.table+" members", envelopeOrder(theirs.Value), envelopeOrder(ours.Value))
	}
}

// envelopeOrder lists the members that every event has, as they come.
func envelopeOrder(value []byte) []string {
	names := []string{"op", "transaction", "source", "after", "before"}
	at := func(name string) int { return bytes.LastIndex(value, []byte(`"`+name+`":`)) }
	slices.SortFunc(names, func(a, b string) int { return at(a) - at(b) })
	return names
}

// order compares the order of the names that both have.
func (c comparison) order(where string, theirs, ours []string) {
	shared := func(names, others []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(others, name) }), " ")
	}
	c.values("order of "+where, shared(theirs, ours), shared(ours, theirs))
}

var digits = regexp.MustCompile(`\d+`)

// blur replaces some numbers by their lengths, which still tell a time's unit.
func blur(o object, names ...string) {
	for _, name := range names {
		if n, is := o[name].(json.Number); is {
			o[name] = fmt.Sprintf("%d digits", len(n))
		}
	}
}

func (c comparison) events(theirs, ours object) {
	place := "log"
	for _, event := range []object{theirs, ours} {
		source := event["source"].(object)
		lsn := fmt.Sprint(source["lsn"])
		blur(event, "ts_ms", "ts_us", "ts_ns")
		if event["op"] == "r" { // each took a snapshot of its own
			place = "snapshot"
			blur(source, "ts_ms", "ts_us", "ts_ns")
			for _, name := range []string{"txId", "lsn"} {
				if source[name] != nil {
					source[name] = "a number"
				}
			}
		}
		source["sequence"] = strings.ReplaceAll(digits.ReplaceAllStringFunc(fmt.Sprint(source["sequence"]), func(n string) string {
			if len(n) == len(lsn) && n > lsn || len(n) > len(lsn) {
				return "later"
			}
			return "lsn or earlier"
		}), `"`, "")
	}
	for _, name := range namesOf(theirs, ours) {
		where := c.table + "." + name
		if name == "source" {
			where = place + " source"
		}
		c.members(where, member(theirs, name), member(ours, name))
	}
}

// schemas compares two structs: their own attributes, and each field.
func (c comparison) schemas(where string, theirs, ours object) {
	split := func(schema object) (own, fields object, order []string) {
		own, fields = maps.Clone(schema), object{}
		list, _ := own["fields"].([]any)
		delete(own, "fields")
		for _, f := range list {
			name := f.(object)["field"].(string)
			delete(f.(object), "field")
			fields[name], order = f, append(order, name)
		}
		return own, fields, order
	}
	theirOwn, theirFields, theirOrder := split(theirs)
	ourOwn, ourFields, ourOrder := split(ours)
	c.members("schema of "+where, theirOwn, ourOwn)
	c.order(where, theirOrder, ourOrder)
	for _, name := range namesOf(theirFields, ourFields) {
		a, _ := theirFields[name].(object)
		b, _ := ourFields[name].(object)
		switch inEnvelope := where == c.table; {
		case inEnvelope && name == "source":
			c.schemas(name, a, b)
		case inEnvelope && (name == "before" || name == "after"):
			c.schemas(where+".row", a, b)
		default:
			c.values("schema of "+where+"."+name, c.summary(a), c.summary(b))
		}
	}
}

// summary shortens a field's schema, and notes Braid's annotation once for all fields.
func (c comparison) summary(schema object) any {
	if schema == nil {
		return absent{}
	}
	var words []string
	if parameters, _ := schema["parameters"].(object); parameters["braid.type"] != nil {
		c.values("schema of some fields, parameter braid.type", absent{}, "present")
		if delete(parameters, "braid.type"); len(parameters) == 0 {
			delete(schema, "parameters")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(schema)) {
		switch v := schema[name]; name {
		case "items":
			words = append(words, fmt.Sprintf("of (%s)", c.summary(v.(object))))
		case "fields":
			for _, f := range v.([]any) {
				words = append(words, fmt.Sprintf("%s/%s/%t", f.(object)["field"], f.(object)["type"], f.(object)["optional"]))
			}
		default:
			words = append(words, name+"="+strings.ReplaceAll(canonical(v), `"`, ""))
		}
	}
	return strings.NewReplacer("io.debezium", "", "org.apache.kafka.connect.data.", "").Replace(strings.Join(words, " "))
}
