package connect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/format"
	"braid/pkg/javaregex"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// shape is what a connector's transforms and converters make of its records.
type shape struct {
	// unwrapped says that a change event gives way to its row.
	unwrapped bool
	// keyFields are the fields of the value that become the key, and keyField the one that is then taken out of it.
	keyFields []string
	keyField  string
	routes    []pipefile.Route
	key       converter
	// The settings that gave keyFields and keyField, and that took after out of a value.
	keyFieldsBy, keyFieldBy, afterBy string
}

// converter is a format. kind is that of the one value which it holds, or Null if it holds records.
type converter struct {
	format format.Encoding
	kind   row.Kind
}

var converters = map[string]converter{
	"AvroConverter":    {format: format.Avro},
	"JsonConverter":    {format: format.JSONSchema},
	"StringConverter":  {format.Text, row.Text},
	"IntegerConverter": {format.Plain, row.Int32},
	"LongConverter":    {format.Plain, row.Int64},
}

// converter reads that of "key" or "value". As in Connect, its options come from where its class does.
func (t *translator) converter(part string) converter {
	setting := part + ".converter"
	from := t
	if t.get(setting) == "" {
		from = &translator{Translation: t.Translation, config: t.worker, read: map[string]bool{}}
		defer func() { t.problems = append(t.problems, from.problems...) }()
	}
	class := cmp.Or(from.get(setting), "JsonConverter")
	c, known := converters[simpleName(class)]
	if !known || strings.HasPrefix(class, "io.apicurio.") {
		from.unsupported(setting, "use Confluent's AvroConverter, or Kafka's JsonConverter, StringConverter, IntegerConverter or LongConverter")
		return converters["AvroConverter"]
	}
	decimals := "base64"
	if c.format == format.JSONSchema && from.choice(setting+".schemas.enable", "true", "false") == "false" {
		c.format, decimals = format.JSON, "numeric"
	}
	rules := []rule{
		{names: setting + ".*subject.name.strategy", values: "TopicNameStrategy"},
		{names: setting + ".*encoding", values: "UTF-8 UTF8"},
	}
	if t.Type == Source {
		rules = append(rules,
			rule{names: setting + ".decimal.format", values: decimals},
			rule{names: setting + ".use.latest.version " + setting + ".use.schema.id", values: "false -1"},
			rule{names: setting + ".auto.register.schemas " + setting + ".connect.meta.data", values: "true"})
	}
	from.refuse(rules)
	return c
}

var unwrapRules = []rule{
	{names: "add.fields add.source.fields add.headers route.by.field drop.fields.*", values: "false", fix: "leave it out, or keep the whole change event"},
	{names: "drop.tombstones", values: "false", fix: "leave it out: a delete is then one tombstone"},
	{names: "delete.handling.mode", values: "none", fix: "leave it out: a delete is then one tombstone"},
	{names: "delete.tombstone.handling.mode", values: "tombstone delete-to-tombstone"},
}

func (t *translator) readTransforms() {
	for _, alias := range t.list("transforms") {
		prefix := "transforms." + alias + "."
		if t.get(prefix+"predicate") != "" {
			t.unsupported(prefix+"predicate", "make a connector for each set of topics")
		}
		switch class := t.required(prefix + "type"); simpleName(class) {
		case "":
		case "ExtractNewRecordState", "UnwrapFromEnvelope":
			t.unwrap(prefix)
		case "ExtractField$Value":
			t.shape.unwrapped, t.shape.afterBy = true, prefix+"field"
			if t.required(prefix+"field") != "after" || t.Type == Source && !strings.HasPrefix(t.Class, "io.debezium.") {
				t.unsupported(prefix+"field", "take only after out of one of Debezium's events; select other fields in a view")
			}
		case "ExtractField$Key":
			if t.shape.keyField != "" {
				t.unsupported(prefix+"field", "take a field out of the key only once")
			}
			t.shape.keyField, t.shape.keyFieldBy = t.required(prefix+"field"), prefix+"field"
		case "ValueToKey":
			if t.required(prefix + "fields"); strings.HasPrefix(t.Class, "io.debezium.") && !t.shape.unwrapped {
				t.unsupported(prefix+"fields", "put ExtractNewRecordState before it, or use message.key.columns")
			}
			t.shape.keyFields, t.shape.keyField, t.shape.keyFieldsBy = t.list(prefix+"fields"), "", prefix+"fields"
		case "RegexRouter":
			t.shape.routes = append(t.shape.routes, t.route(prefix))
		default:
			t.unsupported(prefix+"type", "use ExtractNewRecordState, ExtractField, ValueToKey or RegexRouter, and reshape the rows in a view")
		}
	}
	if s := &t.shape; s.keyField != "" && len(s.keyFields) > 0 {
		if !slices.Contains(s.keyFields, s.keyField) {
			t.report(s.keyFieldBy, t.shown(s.keyFieldBy)+" is not among "+s.keyFieldsBy, "name one of those")
		}
		s.keyFields = []string{s.keyField}
	}
}

func (t *translator) route(prefix string) pipefile.Route {
	match, groups := t.pattern(prefix+"regex", t.required(prefix+"regex")), 0
	if re, err := regexp.Compile(match); err == nil {
		groups = re.NumSubexp()
	}
	return pipefile.Route{Match: match, To: javaregex.Template(t.required(prefix+"replacement"), groups)}
}

func (t *translator) unwrap(prefix string) {
	t.shape.unwrapped = true
	rules := slices.Clone(unwrapRules)
	for i := range rules {
		rules[i].names = prefix + strings.ReplaceAll(rules[i].names, " ", " "+prefix)
	}
	t.refuse(rules)
}

// sourceFormats returns the settings of a source's topics. keyed says that the original's records have a key of their own.
func (t *translator) sourceFormats(keyed, envelope bool) yaml.MapSlice {
	s, value := &t.shape, t.converter("value")
	if value.kind != row.Null {
		t.unsupported("value.converter", "a value is a record: use AvroConverter or JsonConverter")
	}
	switch s.key = t.converter("key"); {
	case !keyed && len(s.keyFields) == 0:
		s.keyField = "" // a null key stays null
		if s.key.kind != row.Null {
			s.key = converter{format: format.JSON}
		}
	case s.key.kind != row.Null && s.keyField == "":
		t.report("key.converter", t.shown("key.converter")+" holds one value, and a key is a record",
			"add the transform ExtractField$Key, or use AvroConverter or JsonConverter")
	}
	return entry("key_format", string(s.key.format), "bare_key", s.keyField != "" && s.key.kind == row.Null,
		"value_format", string(value.format), "envelope", new(envelope && !s.unwrapped))
}

// recordKey returns the settings of a sink that upserts by its records' keys. names, if any, are the key's columns.
func (t *translator) recordKey(setting string, names []string, key converter) yaml.MapSlice {
	s := &t.shape
	if len(s.keyFields) > 0 {
		if len(names) > 0 && !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(s.keyFields))) {
			t.unsupported(setting, "name the same fields as "+s.keyFieldsBy)
		}
		return entry("key", s.keyFields)
	}
	if s.keyField != "" && len(names) > 0 && !slices.Equal(names, []string{s.keyField}) {
		t.unsupported(setting, "name the same field as "+s.keyFieldBy)
	} else if s.keyField != "" {
		names = []string{s.keyField}
	}
	settings := entry("mode", pipefile.Upsert, "key_format", string(key.format))
	if key.kind == row.Null {
		return append(settings, entry("record_key", names)...)
	}
	if len(names) != 1 {
		t.report(setting, "the key is one bare value, so "+setting+" must name one column for it", "name one")
		return nil
	}
	return append(settings, entry("record_key", entry(names[0], key.kind.String()))...)
}

// Vet returns a problem for each captured table whose key is not the one that the transforms and the converter take.
func (t *Translation) Vet(p *spec.Pipeline) (problems problem.List) {
	s := &t.shape
	for _, source := range p.Sources {
		for _, table := range source.Tables {
			key := table.Topic.Schema.Key
			if source.Kind == spec.Kafka || s.keyField == "" || len(key) != 1 {
				continue
			}
			has, wanted := key[0].Type.Kind, s.key.kind
			refusal := problem.New("connect.setting", "the key of table %s is %s %s", table, key[0].Name, key[0].Type)
			switch {
			case key[0].Name != s.keyField:
				refusal.What += fmt.Sprintf(", and %s names %q", s.keyFieldBy, s.keyField)
				problems = append(problems, refusal.WithFix("name that column, or capture the table with another connector").At(problem.Place{File: s.keyFieldBy}))
			case wanted != row.Null && has != wanted && (wanted != row.Text || !has.IsInt() && has != row.UUID):
				refusal.What += ", which key.converter cannot write"
				problems = append(problems, refusal.WithFix("use the converter of that type, AvroConverter or JsonConverter").At(problem.Place{File: "key.converter"}))
			}
		}
	}
	return problems
}
