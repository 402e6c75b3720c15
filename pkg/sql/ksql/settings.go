package ksql

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// noKey is the encoding of keys that are not read or written.
const noKey format.Encoding = ""

var encodings = map[string]format.Encoding{
	"AVRO": format.Avro, "JSON": format.JSON, "KAFKA": format.Plain, "DELIMITED": format.Delimited,
	"JSON_SR": format.FramedJSON, "PROTOBUF": format.Protobuf, "PROTOBUF_NOSR": format.BareProtobuf, "NONE": noKey,
}

func formatName(e format.Encoding) string {
	for name, known := range encodings {
		if known == e {
			return name
		}
	}
	return string(e)
}

var knownSettings = strings.Fields(`KAFKA_TOPIC FORMAT KEY_FORMAT VALUE_FORMAT PARTITIONS REPLICAS KEY TIMESTAMP TIMESTAMP_FORMAT
	WRAP_SINGLE_VALUE KEY_DELIMITER VALUE_DELIMITER`)

var unsupportedSettings = strings.Fields(`RETENTION_MS KEY_SCHEMA_ID VALUE_SCHEMA_ID KEY_SCHEMA_FULL_NAME VALUE_SCHEMA_FULL_NAME
	VALUE_AVRO_SCHEMA_FULL_NAME KEY_PROTOBUF_NULLABLE_REPRESENTATION VALUE_PROTOBUF_NULLABLE_REPRESENTATION`)

// mostPartitions is far above what a topic needs, and keeps a slip of the finger from the brokers.
const mostPartitions = 10_000

// settings is a WITH clause.
type settings struct {
	given map[string]Property
	// name is where problems go that have no setting of their own.
	name Name
}

func settingsOf(c *Create) settings {
	s := settings{map[string]Property{}, c.Name}
	for _, p := range c.With {
		switch _, repeated := s.given[p.Name]; {
		case repeated:
			p.refuse("remove one", "%s is given twice", p.Name)
		case p.Name == "WINDOW_TYPE" || p.Name == "WINDOW_SIZE":
			refuseWindow(p.Place, p.Name)
		case slices.Contains(unsupportedSettings, p.Name):
			refuse(p.Place, "sql.unsupported", "remove it", "the setting %s is not supported", p.Name)
		case !slices.Contains(knownSettings, p.Name):
			p.refuse(problem.Suggest(p.Name, knownSettings), "there is no setting %s", p.Name)
		}
		s.given[p.Name] = p
	}
	if both, ok := s.given["FORMAT"]; ok {
		if s.has("KEY_FORMAT") || s.has("VALUE_FORMAT") {
			both.refuse("give either FORMAT, or KEY_FORMAT and VALUE_FORMAT", "FORMAT sets both formats, and one of them is set again")
		}
		s.given["KEY_FORMAT"], s.given["VALUE_FORMAT"] = both, both
	}
	return s
}

func (p Property) refuse(fix, format string, args ...any) {
	refuse(p.Place, "sql.bad_setting", fix, format, args...)
}

func (s settings) has(name string) bool {
	_, ok := s.given[name]
	return ok
}

// at returns a setting, or if it is not given one that has only a place.
func (s settings) at(name string) Property {
	if p, ok := s.given[name]; ok {
		return p
	}
	return Property{Place: s.name.Place}
}

// apply changes what the settings name, and leaves the rest of a source as it is.
func (s settings) apply(to *Source) {
	t := &to.Topic
	for _, name := range knownSettings {
		p, ok := s.given[name]
		if !ok {
			continue
		}
		switch name {
		case "KAFKA_TOPIC":
			t.Name = p.Value
		case "KEY_FORMAT":
			t.Key, t.Options.KeyDelimiter = p.encoding(), ""
		case "VALUE_FORMAT":
			if t.Value, t.Options.ValueDelimiter = p.encoding(), ""; t.Value == noKey {
				p.refuse("use JSON or AVRO", "only keys can have the format NONE")
			}
		case "PARTITIONS":
			to.Partitions = p.count()
		case "TIMESTAMP_FORMAT":
			to.TimestampFormat = p.Value
		case "REPLICAS":
			p.count()
		case "WRAP_SINGLE_VALUE":
			wrap, err := strconv.ParseBool(p.Value)
			if t.Options.BareValue = !wrap; err != nil {
				p.refuse("write TRUE or FALSE", "%s cannot be %q", p.Name, p.Value)
			}
		case "KEY_DELIMITER":
			t.Options.KeyDelimiter = p.delimiter(t.Key)
		case "VALUE_DELIMITER":
			t.Options.ValueDelimiter = p.delimiter(t.Value)
		}
	}
	checkTopic(s.at("KAFKA_TOPIC").Place, t.Name)
}

func (p Property) encoding() format.Encoding {
	e, ok := encodings[strings.ToUpper(p.Value)]
	if !ok {
		p.refuse(problem.Suggest(p.Value, slices.Sorted(maps.Keys(encodings))), "there is no format %q", p.Value)
	}
	return e
}

func (p Property) count() int {
	n, err := strconv.Atoi(p.Value)
	if err != nil || n < 1 || n > mostPartitions {
		p.refuse("write a whole number from 1 to "+strconv.Itoa(mostPartitions), "%s cannot be %q", p.Name, p.Value)
	}
	return n
}

func (p Property) delimiter(of format.Encoding) string {
	if of != format.Delimited {
		p.refuse("remove it, or use the format DELIMITED", "the format %s has no delimiter", formatName(of))
	}
	if named := map[string]string{"TAB": "\t", "SPACE": " "}[p.Value]; named != "" {
		return named
	}
	if utf8.RuneCountInString(p.Value) != 1 || strings.ContainsAny(p.Value, "\"\r\n") {
		p.refuse("write one character that is no quote or line break, or 'TAB' or 'SPACE'", "%s cannot be %q", p.Name, p.Value)
	}
	return p.Value
}

func checkTopic(at problem.Place, name string) {
	if !format.IsTopicName(name) {
		refuse(at, "sql.bad_setting", "name a topic with up to 249 ASCII letters, digits, dots, dashes and underscores, as in KAFKA_TOPIC='orders'",
			"%.60q cannot be a topic's name", name)
	}
}

// column returns the place among columns of the one that a setting names, or -1 if the setting is not given.
func (s settings) column(name string, columns []row.Column) int {
	p, ok := s.given[name]
	if !ok {
		return -1
	}
	wanted := strings.ToUpper(p.Value)
	if len(p.Value) > 2 && p.Value[0] == '`' && strings.HasSuffix(p.Value, "`") {
		wanted = unquote(p.Value)
	}
	i := row.Index(columns, wanted)
	if i < 0 {
		refuse(p.Place, "sql.unknown_column", SuggestName(wanted, row.Names(columns)), "%s names %s, which is no column", name, wanted)
	}
	return i
}

// check finds the column that TIMESTAMP names, and refuses a source whose formats cannot hold its columns.
func (s settings) check(source *Source) {
	t := &source.Topic
	if i := s.column("TIMESTAMP", source.columns()); i >= 0 {
		source.Timestamp = source.columns()[i].Name
	}
	for _, c := range source.columns() {
		checkDepth(s.name.Place, c.Type, 0)
	}
	if p, ok := s.given["WRAP_SINGLE_VALUE"]; ok && len(t.Schema.Columns) != 1 {
		p.refuse("remove it", "WRAP_SINGLE_VALUE is only for values of one column")
	} else if t.Options.BareValue && (t.Value == format.Protobuf || t.Value == format.BareProtobuf) {
		p.refuse("remove it", "a Protobuf value is always wrapped in a message")
	}
	if t.Key == noKey && len(t.Schema.Key) > 0 {
		s.at("KEY_FORMAT").refuse("use KEY_FORMAT='KAFKA' or 'JSON'", "the key format NONE holds no key columns")
	}
	if err := t.Key.Holds(t.Schema.Key); err != nil {
		s.at("KEY_FORMAT").refuse("use KEY_FORMAT='JSON' or 'AVRO'", "the key cannot have the format %s: %v", formatName(t.Key), err)
	}
	if err := t.Value.Holds(t.Schema.Columns); err != nil {
		s.at("VALUE_FORMAT").refuse("use VALUE_FORMAT='JSON' or 'AVRO'", "the value cannot have the format %s: %v", formatName(t.Value), err)
	}
}

// checkWritable refuses a topic in a format that Braid only reads. place gives that of the setting.
func checkWritable(t format.Topic, place func(setting string) problem.Place) {
	for _, side := range []struct {
		setting string
		framed  bool
	}{{"VALUE_FORMAT", t.Value == format.FramedJSON}, {"KEY_FORMAT", t.Key == format.FramedJSON && len(t.Schema.Key) > 0}} {
		if side.framed {
			refuse(place(side.setting), "sql.unsupported", "write to a stream or table WITH ("+side.setting+"='JSON'), or 'AVRO'", "the format JSON_SR can be read, but not written")
		}
	}
}

// SuggestName is problem.Suggest, but tells of backticks where only the letter case differs.
func SuggestName(name string, known []string) string {
	for _, k := range known {
		if !strings.EqualFold(k, name) {
			continue
		}
		if k == strings.ToUpper(k) {
			return "write " + Quote(k) + ": a name in quotes keeps its letter case"
		}
		return "write " + Quote(k) + ": a name without backticks is read in upper case"
	}
	return problem.Suggest(name, known)
}
