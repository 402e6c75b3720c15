package connect

import (
	"cmp"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

var mongoSinkRules = []rule{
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
