package connect

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

const (
	documentsOnly = "publish.full.document.only"
	keyOutput     = "output.format.key"
	valueOutput   = "output.format.value"
)

var mongoSourceRules = []rule{
	{names: "collation copy.existing.pipeline startup.mode.copy.existing.pipeline", values: "[] {}", fix: "leave it out, and filter the documents in pipeline"},
	{names: "copy.existing.namespace.regex startup.mode.copy.existing.namespace.regex", fix: "leave it out: every collection that is watched is copied"},
	{names: "topic.mapper", values: "DefaultTopicMapper"},
	mongoTLSRule,
}

func (t *translator) mongoSource() {
	url, database, collection := t.mongoURL(), t.get("database"), t.get("collection")
	t.get("publish.full.document.only.tombstone.on.delete")
	if copies := t.flag("copy.existing"); t.choice("startup.mode", "latest", "copy_existing") == "latest" && !copies {
		t.note("the documents that exist are copied first, as with startup.mode=copy_existing")
	}
	stages, insertsOnly := t.mongoPipeline()
	table := entry("match", []string{cmp.Or(regexp.QuoteMeta(database), `[^.]*`) + `\.` + cmp.Or(regexp.QuoteMeta(collection), ".*")},
		"append_only", insertsOnly, "pipeline", stages)
	var settings yaml.MapSlice
	if events := !t.flag(documentsOnly); t.choice(valueOutput, "json", "schema") == "json" {
		settings = t.mongoText(events, stages != "")
	} else {
		settings, table = t.mongoRecords(events), append(table, entry("columns", t.mongoColumns())...)
	}
	naming := sourceNaming{Naming: t.mongoNaming(database, collection)}
	if database != "" && collection != "" {
		naming.literals = [][2]string{{database, collection}}
	}
	t.refuse(mongoSourceRules)
	t.addSource(t.Name, spec.Mongo, url, naming, settings, table)
}

// mongoRecords returns the settings of topics whose values have a schema.
func (t *translator) mongoRecords(events bool) yaml.MapSlice {
	if events {
		t.report(documentsOnly, "change events with a schema are not supported", "set "+documentsOnly+"=true, or "+valueOutput+"=json")
	}
	if s := &t.shape; len(s.keyFields) > 0 && !slices.Equal(s.keyFields, []string{idField}) {
		t.unsupported(s.keyFieldsBy, "leave it out: the key is a document's _id, which is all that a delete tells of it")
	} else if t.choice(keyOutput, "json", "schema") == "json" && simpleName(cmp.Or(t.get("key.converter"), t.worker["key.converter"])) == "StringConverter" {
		s.keyField, s.keyFieldBy = idField, "key.converter"
	}
	t.note("a record's key is its document's _id as text, which its value has too; a deleted document leaves a tombstone")
	t.refuse([]rule{{names: "output.schema.infer.value", values: "false", fix: "give the fields in output.schema.value"}})
	return t.sourceFormats(true, false)
}

var jsonFormatters = map[string]format.JSONStyle{"DefaultJson": format.LegacyJSON, "ExtendedJson": format.CanonicalJSON, "SimplifiedJson": format.SimpleJSON}

// mongoText returns the settings of topics whose keys and values are strings of JSON.
func (t *translator) mongoText(events, reshapes bool) yaml.MapSlice {
	const formatter = "output.json.formatter"
	style := jsonFormatters[cmp.Or(simpleName(t.get(formatter)), "DefaultJson")]
	if style == "" {
		t.unsupported(formatter, "use the connector's DefaultJson, ExtendedJson or SimplifiedJson")
	}
	t.choice(keyOutput, "json")
	if by := cmp.Or(t.shape.keyFieldsBy, t.shape.keyFieldBy); by != "" {
		t.unsupported(by, "leave it out: a string has no fields")
	}
	used := map[string]converter{}
	for _, part := range []string{"key", "value"} {
		if used[part] = t.converter(part); used[part].format == format.Plain {
			t.unsupported(part+".converter", "it is a string: use StringConverter, JsonConverter or AvroConverter")
		}
	}
	if events {
		if reshapes {
			t.report("pipeline", "a pipeline over change events may only test operationType", "set "+documentsOnly+"=true")
		}
		t.refuse([]rule{{names: "change.stream.full.document.before.change", values: "off"}, {names: "change.stream.show.expanded.events", values: "false"}})
		t.note("an event has operationType, ns, documentKey and fullDocument; an update is told as a replace, and a tombstone follows a delete")
	} else {
		t.note("a deleted document leaves a tombstone")
	}
	t.beyondFile(valueOutput, "set it to schema, with "+documentsOnly+"=true and the fields in output.schema.value", func(f *pipefile.File) {
		f.Sources[0].Formats.Value, f.Sources[0].Tables[0].Document = used["value"].format, format.Document{Style: style, Events: events}
	})
	return entry("key_format", string(used["key"].format), "bare_key", used["key"].kind == row.Null, "envelope", new(false))
}

// mongoNaming follows the connector's DefaultTopicMapper.
func (t *translator) mongoNaming(database, collection string) pipefile.Naming {
	const setting = "topic.namespace.map"
	separator := cmp.Or(t.get("topic.separator"), ".")
	prefix, suffix := t.get("topic.prefix"), t.get("topic.suffix")
	whole := func(middle string) string {
		return strings.Join(slices.DeleteFunc([]string{prefix, middle, suffix}, func(s string) bool { return s == "" }), separator)
	}
	var mapped map[string]string
	if written := t.get(setting); written != "" && json.Unmarshal([]byte(written), &mapped) != nil {
		t.report(setting, setting+" is not a JSON object of strings", `write it as {"database.collection": "topic"}`)
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(mapped)), func(from string) bool { return strings.HasPrefix(from, "/") }) {
		t.unsupported(setting, "map names without patterns, and use RegexRouter for the rest")
	}
	topicOf := func(database, collection string) string {
		if topic := mapped[database+"."+collection]; topic != "" {
			return whole(topic)
		} else if topic = mapped[database]; topic != "" {
			return whole(topic + separator + collection)
		}
		return whole(cmp.Or(mapped["*"], database+separator+collection))
	}
	if database != "" && collection != "" {
		return pipefile.Naming{Topic: topicOf(database, collection)}
	} else if len(mapped) == 0 {
		return pipefile.Naming{Topic: topicOf("{schema}", "{table}")}
	}
	// No database or topic has a slash in its name, so the first route that matches is the only one.
	naming := pipefile.Naming{Topic: "{schema}/{table}"}
	for _, from := range slices.Backward(slices.Sorted(maps.Keys(mapped))) { // a collection before its database
		if database, collection, named := strings.Cut(from, "."); named {
			naming.Routes = append(naming.Routes, pipefile.Route{Match: regexp.QuoteMeta(database + "/" + collection), To: topicOf(database, collection)})
		} else if from != "*" {
			naming.Routes = append(naming.Routes, pipefile.Route{Match: regexp.QuoteMeta(from) + "/(.*)", To: topicOf(from, "${1}")})
		}
	}
	naming.Routes = append(naming.Routes, pipefile.Route{Match: "([^/]*)/(.*)", To: topicOf("${1}", "${2}")})
	return naming
}

var avroTypes = map[string]string{
	"boolean": "boolean", "int": "integer", "long": "bigint", "float": "real", "double": "double precision", "string": "text", "bytes": "bytea",
}

// mongoColumns declares the fields of output.schema.value.
func (t *translator) mongoColumns() (columns yaml.MapSlice) {
	const setting = "output.schema.value"
	var schema struct {
		Fields []struct {
			Name          string
			Type, Default any
		}
	}
	if written := t.required(setting); written != "" && (json.Unmarshal([]byte(written), &schema) != nil || len(schema.Fields) == 0) {
		t.report(setting, setting+" is not the Avro schema of a record", `write it as {"type": "record", "name": "NAME", "fields": [...]}`)
	}
	for _, f := range schema.Fields {
		typ := columnType(f.Type)
		if typ == "" || f.Default != nil || f.Name == "" {
			t.report(setting, setting+": field "+pipefile.Text{Value: f.Name}.Quoted()+" is not a simple type or an array of one, or has a default other than null",
				"bring nested fields to the top, and fill in defaults, with $project in pipeline")
		}
		columns = append(columns, yaml.MapItem{Key: f.Name, Value: typ})
	}
	return columns
}

// columnType returns the name of an Avro type's column type, or nothing.
func columnType(avro any) string {
	switch typ := avro.(type) {
	case string:
		return avroTypes[typ]
	case []any:
		if typ = slices.DeleteFunc(typ, func(branch any) bool { return branch == "null" }); len(typ) == 1 {
			return columnType(typ[0])
		}
	case map[string]any:
		if items := columnType(typ["items"]); typ["type"] == "array" && items != "" && !strings.HasSuffix(items, "[]") {
			return items + "[]"
		}
		return columnType(typ["type"]) // the connector takes no notice of logical types
	}
	return ""
}
