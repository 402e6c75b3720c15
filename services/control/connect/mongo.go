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
	idField       = "_id"
	documentsOnly = "publish.full.document.only"
	keyOutput     = "output.format.key"
	valueOutput   = "output.format.value"
)

var (
	mongoSourceRules = []rule{
		{names: "collation copy.existing.pipeline startup.mode.copy.existing.pipeline", values: "[] {}", fix: "leave it out, and filter the documents in pipeline"},
		{names: "copy.existing.namespace.regex startup.mode.copy.existing.namespace.regex", fix: "leave it out: every collection that is watched is copied"},
		{names: "topic.mapper", values: "DefaultTopicMapper"},
		mongoTLSRule,
	}
	mongoSinkRules = []rule{
		{names: "writemodel.strategy", values: "DefaultWriteModelStrategy ReplaceOneDefaultStrategy InsertOneDefaultStrategy",
			fix: "leave it out; to replace documents by some of their fields, use PartialValueStrategy"},
		{names: "delete.writemodel.strategy", values: "DeleteOneDefaultStrategy"},
		{names: "post.processor.chain", values: "DocumentIdAdder"},
		{names: "namespace.mapper", values: "DefaultNamespaceMapper"},
		{names: "key.projection.type value.projection.type", values: "none"},
		{names: "field.renamer.mapping field.renamer.regexp", values: "[]", fix: "leave it out, and rename the fields in a view"},
		{names: "timeseries.timefield", fix: "write to an ordinary collection"},
		{names: "topic.override.*", fix: "override only database and collection, and make a connector for each topic that differs in more"},
		mongoTLSRule,
	}
	mongoTLSRule = rule{names: "connection.ssl.truststore connection.ssl.keystore", fix: "give PEM files in connection.uri, as tlsCAFile and tlsCertificateKeyFile"}

	spaceInOptions = regexp.MustCompile(`\s*&\s*`)
)

func (t *translator) mongoURL() string {
	url := t.required("connection.uri")
	if url != "" && !strings.HasPrefix(url, "mongodb://") && !strings.HasPrefix(url, "mongodb+srv://") && !reference.MatchString(url) {
		t.report("connection.uri", "connection.uri is not a MongoDB URL", "write it as mongodb://USER:PASSWORD@HOST:27017/?replicaSet=NAME")
	}
	return spaceInOptions.ReplaceAllString(url, "&")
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

func (t *translator) mongoSink() {
	url, database, collection := t.mongoURL(), t.required("database"), t.get("collection")
	// The connector parses a string as a JSON document.
	document := func(c converter) converter {
		if c.kind == row.Text {
			return converter{format: format.JSON}
		}
		return c
	}
	key, value := document(t.converter("key")), t.converter("value")
	if value.kind == row.Text && t.served {
		t.finish = append(t.finish, func(f *pipefile.File) {
			for i := range f.Sinks {
				f.Sinks[i].Extended = true
			}
		})
	} else if value.kind == row.Text {
		t.note(`a pipeline file reads the values as plain JSON, in which {"$oid": ...} is no ObjectId; a connector reads Extended JSON`)
	}
	if value = document(value); value.format == format.JSON && t.shape.afterBy != "" {
		t.unsupported(t.shape.afterBy, "use AvroConverter, or JsonConverter and its schemas, or take the row out in the source")
	}
	if value.kind != row.Null {
		t.unsupported("value.converter", "a value is a document: use AvroConverter, JsonConverter or StringConverter")
	}
	const handler = "change.data.capture.handler"
	events := t.get(handler) != ""
	if events && (!strings.Contains(t.get(handler), ".debezium.rdbms.") || value.format == format.JSON) {
		t.unsupported(handler, "use one of the handlers for Debezium's relational connectors, with AvroConverter or JsonConverter and its schemas")
	}
	deletes := t.flag("delete.on.null.values") || events
	settings := entry("value_format", string(value.format))
	if !events && !t.shape.unwrapped {
		settings = append(settings, entry("envelope", new(false))...)
	}
	settings = append(settings, t.documentID(key, events, deletes)...)
	t.addSinks(spec.Mongo, url, settings, func(topic, routed string) yaml.MapSlice {
		override := "topic.override." + topic + "."
		return entry("database", cmp.Or(t.get(override+"database"), database), "collection", cmp.Or(t.get(override+"collection"), collection, routed))
	})
	t.refuse(mongoSinkRules)
}

// documentID returns the settings that give documents the _id of the connector's strategy.
func (t *translator) documentID(key converter, events, deletes bool) yaml.MapSlice {
	const setting = "document.id.strategy"
	strategy := cmp.Or(simpleName(t.get(setting)), "BsonOidStrategy")
	if events {
		strategy = "FullKeyStrategy"
	}
	projected := func(part string) []string {
		prefix := setting + ".partial." + part + ".projection."
		t.required(prefix + "type")
		t.choice(prefix+"type", "allowlist", "whitelist")
		t.required(prefix + "list")
		return t.list(prefix + "list")
	}
	byKey := func(names []string, nested bool) yaml.MapSlice {
		if key.kind != row.Null && len(t.shape.keyFields) == 0 {
			t.report("key.converter", t.shown(setting)+" needs a key that is a document", "use AvroConverter, JsonConverter or StringConverter")
			return nil
		}
		return append(t.recordKey(setting, names, key), entry("nested_id", nested, "keep_deleted", !deletes)...)
	}
	switch byValue := len(t.shape.keyFields) > 0; {
	case strategy == "FullKeyStrategy" && (!byValue || !deletes):
		return byKey(nil, true)
	case strategy == "PartialKeyStrategy" && (!byValue || !deletes):
		return byKey(projected("key"), true)
	case strategy == "ProvidedInKeyStrategy" && (!byValue || !deletes):
		return byKey([]string{idField}, false)
	case deletes:
		t.report("delete.on.null.values", "deleting needs the key that a tombstone has", "use FullKeyStrategy, PartialKeyStrategy or ProvidedInKeyStrategy, without ValueToKey")
	case strategy == "ProvidedInValueStrategy":
		return entry("key", []string{idField})
	case strategy == "PartialValueStrategy":
		return entry("key", projected("value"), "nested_id", true)
	case strategy == "BsonOidStrategy":
		t.refuse([]rule{{names: setting + ".overwrite.existing", values: "false", fix: "leave it out, and drop any _id in a view"}})
		t.note("a document with no _id of its own has its record's place for one, and not an ObjectId, so that no record is written twice")
	default:
		t.unsupported(setting, "use BsonOidStrategy, or one that takes the _id from the key or the value")
	}
	return nil
}
