package pipefile

import (
	"slices"

	"braid/pkg/format"
	"braid/pkg/spec"
)

// form is the shape of a setting's value.
type form int

const (
	aText form = iota
	aName
	aPrefix
	aChoice
	aFlag
	aCount
	aSize
	aDuration
	// someNames is a list, or one name without brackets.
	someNames
	someSources
	someViews
	someSinks
	someTables
	someRoutes
	someColumns
	someStages
	aRecordKey
)

// definition is a setting, for both the parser and Schema.
type definition struct {
	key  string
	form form
	// kinds are the kinds of source or sink that have it. None means all.
	kinds    []string
	required bool
	// shared says that a sink takes it only with shared: true.
	shared  bool
	choices []string
	// example is a value as it is written, for the fixes of problems.
	example string
	help    string
}

// definitions are the settings of one sort of mapping, in the order that a fix lists them.
type definitions []definition

// of returns those that a kind has, or all if the kind is not known.
func (all definitions) of(kind string) definitions {
	return slices.DeleteFunc(slices.Clone(all), func(d definition) bool {
		return kind != "" && len(d.kinds) > 0 && !slices.Contains(d.kinds, kind)
	})
}

// find returns zero for an unknown key.
func (all definitions) find(key string) definition {
	if i := slices.IndexFunc(all, func(d definition) bool { return d.key == key }); i >= 0 {
		return all[i]
	}
	return definition{}
}

func (all definitions) keys() []string {
	keys := make([]string, len(all))
	for i, d := range all {
		keys[i] = d.key
	}
	return keys
}

var (
	databases      = []string{spec.Postgres, spec.MSSQL, spec.MySQL, spec.Mongo}
	tableSinks     = []string{spec.Postgres, spec.MySQL, spec.StarRocks}
	databaseSinks  = append([]string{spec.Mongo}, tableSinks...)
	onlyMongo      = []string{spec.Mongo}
	onlyFile       = []string{spec.File}
	onlyPostgres   = []string{spec.Postgres}
	valueEncodings = []string{string(format.Avro), string(format.JSON), string(format.JSONSchema)}
	keyEncodings   = slices.Concat(valueEncodings, []string{string(format.Plain), string(format.Text), string(NoKey)})
	flagChoices    = []string{"true", "false"}
)

const (
	urlExample = `"${BRAID_SECRET_URL}"`
	urlHelp    = "Where to connect. ${BRAID_SECRET_NAME} stands for all or part of it, and is read by the service that connects."
)

var sourceKinds = definitions{
	{key: spec.Postgres, help: "Captures a PostgreSQL database through logical replication."},
	{key: spec.MSSQL, help: "Captures a SQL Server database through its change tables."},
	{key: spec.MySQL, help: "Captures a MySQL server through its binary log."},
	{key: spec.Mongo, help: "Captures a MongoDB replica set through a change stream."},
	{key: spec.Kafka, help: "Reads topics that other programs write in Braid's own cluster."},
}

var sinkKinds = definitions{
	{key: spec.Mongo, help: "Writes a MongoDB collection."},
	{key: spec.Postgres, help: "Writes a PostgreSQL table."},
	{key: spec.MySQL, help: "Writes a MySQL table."},
	{key: spec.StarRocks, help: "Writes a StarRocks table."},
	{key: spec.File, help: "Appends to a folder of JSON Lines or Parquet files."},
}

// SinkKinds lists the kinds of sink.
func SinkKinds() []string { return sinkKinds.keys() }

// DatabaseKinds lists the kinds of source that are captured.
func DatabaseKinds() []string { return slices.Clone(databases) }

var pipelineSettings = definitions{
	{key: "name", form: aName, required: true, example: "orders", help: "The pipeline's name, which starts those of its topics."},
	{key: "partitions", form: aCount, example: "4", help: "Of every table and view topic; 4 by default. It bounds how many replicas share a view or sink, and cannot change once applied."},
	{key: "on_error", form: aChoice, choices: []string{"park", "stop"}, help: "park, the default, puts a record that cannot be carried in the dead-letter topic and goes on. stop stops its stage."},
	{key: "sources", form: someSources, help: "The databases and topics to read, by the names that views call them."},
	{key: "views", form: someViews, help: "The queries to keep current, by name."},
	{key: "sinks", form: someSinks, help: "The targets to write, by name."},
}

var formatSettings = definitions{
	{key: "key_format", form: aChoice, choices: keyEncodings, help: "How a record's key is written; avro by default. plain and text hold one column, and none is for an append_only table."},
	{key: "value_format", form: aChoice, choices: valueEncodings, help: "How a record's value is written; avro by default."},
	{key: "envelope", form: aFlag, help: "true for Debezium's change events, as a table has by default; false for bare rows, as a view has."},
	{key: "bare_key", form: aFlag, help: "Writes an Avro or JSON key of one column as its value alone."},
}

var sourceSettings = slices.Concat(definitions{
	{key: "tables", form: someTables, help: "Tables to publish whole, and settings for single tables. One that only views read needs no listing."},
}, formatSettings, definitions{
	{key: "url", kinds: databases, required: true, example: urlExample, help: urlHelp},
	{key: "topic_prefix", form: aPrefix, kinds: databases, example: "shop", help: "A table's topic is PREFIX.schema.table. The default is PIPELINE.SOURCE."},
	{key: "topic", kinds: databases, example: `"shop-{table}"`, help: "Another name for a table's topic, with {schema} and {table} in it."},
	{key: "routes", form: someRoutes, kinds: databases, help: "Renames topics, each rule in turn."},
	{key: "publication", kinds: onlyPostgres, example: "NAME", help: "A publication that a DBA made, which Braid never alters or drops. By default it makes its own."},
	{key: "slot", kinds: onlyPostgres, example: "NAME", help: "A replication slot that a DBA made, which Braid never drops. By default it makes its own."},
})

var routeSettings = definitions{
	{key: "match", required: true, example: "'(.*)'", help: "A regular expression for a topic's whole name."},
	{key: "to", required: true, example: "'${1}'", help: "The new name, which may refer to groups as ${1}."},
}

var tableSettings = slices.Concat(definitions{
	{key: "name", example: "public.orders", help: "schema.table, or table if only one schema has it, or a topic. A part with a dot goes in double quotes."},
	{key: "key", form: someNames, help: "Columns that identify a row, in place of the primary key."},
	{key: "append_only", form: aFlag, help: "Makes the table a stream of its inserts. A table with no primary key needs this or key."},
	{key: "exclude_columns", form: someNames, help: "Columns that are not captured."},
	{key: "columns", form: someColumns, kinds: []string{spec.Mongo, spec.Kafka}, help: "The columns of a collection or topic, in PostgreSQL's type names."},
}, formatSettings, definitions{
	{key: "pipeline", form: someStages, kinds: onlyMongo, help: "Aggregation stages that filter and reshape each document, as a list or as JSON text."},
	{key: "match", form: someNames, kinds: databases, help: "In place of name: regular expressions that all of schema.table must match, in any letter case."},
	{key: "except", form: someNames, kinds: databases, help: "With match: regular expressions for the tables to leave out."},
	{key: "match_columns", form: someNames, kinds: databases, help: "Regular expressions that all of schema.table.column must match."},
	{key: "except_columns", form: someNames, kinds: databases, help: "Regular expressions for the columns to leave out, as schema.table.column."},
})

var columnSettings = definitions{
	{key: "type", required: true, example: "text", help: "The column's type, by PostgreSQL's name for it."},
	{key: "path", example: "address.city", help: "Where a document has the value, as address.city or items.0.price; $$ROOT for all of it."},
}

var viewSettings = slices.Concat(definitions{
	{key: "sql", required: true, example: "SELECT ...", help: "One SELECT. It names tables as source.schema.table, topics as source.topic, and other views by their names."},
	{key: "dialect", form: aChoice, choices: []string{spec.Postgres, spec.KSQL}, help: "postgres by default. With ksql, sql holds ksqlDB's statements, which give the topic's formats."},
	{key: "topic", example: "NAME", help: "The name of the view's topic; PIPELINE.VIEW by default."},
}, formatSettings)

var sinkSettings = definitions{
	{key: "from", required: true, example: "VIEW", help: "What to write: a view, a table as source.schema.table, or a topic."},
	{key: "url", kinds: databaseSinks, required: true, example: urlExample, help: urlHelp},
	{key: "database", kinds: onlyMongo, required: true, example: "NAME", help: "The target's database."},
	{key: "collection", kinds: onlyMongo, required: true, example: "NAME", help: "The target, which is made if it is missing."},
	{key: "table", kinds: tableSinks, required: true, example: "NAME", help: "The target, as TABLE or SCHEMA.TABLE. It is made if it is missing."},
	{key: "path", kinds: onlyFile, required: true, example: "logs/app", help: "The target folder, inside the file sink's BRAID_FILE_ROOT."},
	{key: "format", form: aChoice, kinds: onlyFile, choices: []string{spec.JSONLines, spec.Parquet}, help: "That of the files; jsonl by default."},
	{key: "folders", form: aChoice, kinds: onlyFile, choices: []string{spec.Daily, spec.Hourly, spec.Monthly, spec.NoFolders}, help: "Sorts files into folders by the time of writing, in UTC; day by default."},
	{key: "roll_size", form: aSize, kinds: onlyFile, example: "128MB", help: "A file is finished before it passes this size, from 1KB to 64GB; 128MB by default."},
	{key: "roll_age", form: aDuration, kinds: onlyFile, example: "5m", help: "A file is finished this long after its first record, from 1s to 168h; 15m by default."},
	{key: "roll_idle", form: aDuration, kinds: onlyFile, example: "5m", help: "A file is finished this long after its last record, from 1s to 168h; 1m by default."},
	{key: "columns", form: someNames, kinds: slices.Concat(tableSinks, onlyFile), help: "The columns to write; all by default. A sink that upserts also writes the key."},
	{key: "mode", form: aChoice, kinds: databaseSinks, choices: []string{Upsert, Append}, help: "upsert keeps one row for each key. append, which a collection does not take, adds a row for each record, and is a stream's default."},
	{key: "adopt", form: aFlag, help: "Allows a target that holds data which this pipeline did not write."},
	{key: "drop_sub_milliseconds", form: aFlag, kinds: onlyMongo, help: "Leaves out the _braid field that holds a timestamp's digits below the millisecond."},
	{key: "shared", form: aFlag, kinds: databaseSinks, help: "Writes beside whatever the target holds, and never sweeps it, as Kafka Connect's sinks do."},
	{key: "key", form: someNames, kinds: databaseSinks, shared: true, help: "For a shared sink: upserts by these columns of each record's value, and passes over deletes."},
	{key: "record_key", form: aRecordKey, kinds: databaseSinks, shared: true, help: "For a shared sink: the topic's key, as {id: integer} for plain or text, or as [id] to name one bare value."},
	{key: "keep_deleted", form: aFlag, kinds: databaseSinks, shared: true, help: "For a shared sink: passes over deletes."},
	{key: "key_format", form: aChoice, kinds: databaseSinks, shared: true, choices: keyEncodings, help: "For a shared sink: that of a topic which no source lists; avro by default."},
	{key: "value_format", form: aChoice, kinds: databaseSinks, shared: true, choices: valueEncodings, help: "For a shared sink: that of a topic which no source lists; avro by default."},
	{key: "envelope", form: aFlag, kinds: onlyMongo, shared: true, help: "For a shared sink: false stores the topic's change events whole."},
	{key: "nested_id", form: aFlag, kinds: onlyMongo, shared: true, help: "For a shared sink: _id is a subdocument, even for a key of one column."},
}
