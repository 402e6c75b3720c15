package connect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

const starRocksPort = ":9030"

var (
	zoneRule = rule{names: "db.timezone", values: "UTC Etc/UTC GMT Z"}

	jdbcSourceRules = []rule{
		zoneRule,
		{names: "query query.suffix", fix: "list its tables in table.whitelist, and write the query as a view"},
		{names: "table.include.list table.exclude.list", fix: "name the tables in table.whitelist or table.blacklist"},
		{names: "numeric.mapping", values: "none", fix: castInView},
		{names: "numeric.precision.mapping", values: "false", fix: castInView},
		{names: "timestamp.granularity", values: "connect_logical", fix: castInView},
		{names: "table.types", values: "TABLE", fix: "capture a view's tables, and write it as one of Braid's views"},
		{names: "timestamp.initial timestamp.initial.ms incrementing.initial", values: "0", fix: "leave it out, and filter the rows in a view"},
	}
	jdbcSinkRules = []rule{
		zoneRule,
		{names: "table.name.normalize", values: "false"},
		{names: "topics.to.tables.mapping", fix: "use table.name.format with RegexRouter, or a connector for each table"},
		{names: "quote.sql.identifiers sql.quote.identifiers", values: "always true", fix: "leave it out, and write table.name.format in the table's own letter case"},
		{names: "timestamp.fields.list", fix: castInView},
	}
)

var unquoted = strings.NewReplacer(`"`, "", "`", "", "[", "", "]", "")

func (t *translator) jdbcSource() {
	a := t.jdbcAddress()
	mode := t.choice("mode", "bulk", "incrementing", "timestamp", "timestamp+incrementing")
	prefix := t.get("topic.prefix")
	if len(prefix) > format.MaxTopicName || format.MendTopicName(prefix) != prefix {
		t.report("topic.prefix", "topic.prefix cannot start a topic's name", "use A-Z, a-z, 0-9, dots, _ and -")
	}
	if catalog := t.get("catalog.pattern"); catalog != "" && catalog != cmp.Or(a.options["database"], a.path) {
		t.unsupported("catalog.pattern", "leave it out, and name the database in connection.url")
	}
	schema := ".*"
	if like := t.get("schema.pattern"); a.kind == spec.MySQL {
		schema = regexp.QuoteMeta(a.path)
	} else if like != "" {
		schema = strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(like))
	}
	naming := sourceNaming{Naming: pipefile.Naming{Topic: prefix + "{table}"}}
	names := func(setting string, listed bool) (patterns []string) {
		for _, name := range t.list(setting) {
			parts := append([]string{""}, strings.Split(unquoted.Replace(name), ".")...)
			in, table := parts[len(parts)-2], parts[len(parts)-1]
			patterns = append(patterns, cmp.Or(regexp.QuoteMeta(in), schema)+`\.`+regexp.QuoteMeta(table))
			if in == "" && a.kind == spec.MySQL {
				in = a.path
			}
			if listed {
				naming.literals = append(naming.literals, [2]string{in, table})
			}
		}
		return patterns
	}
	match := anyOf(names("table.whitelist", true), "")
	if len(match) == 0 {
		match = []string{schema + `\..*`}
	}
	settings, key := t.sourceFormats(false, false), t.shape.keyFields
	table := entry("match", match, "except", names("table.blacklist", false), "key", key, "append_only", mode == "incrementing")
	switch column := t.get("incrementing.column.name"); {
	case mode != "incrementing":
		t.note("mode=%s is served from the database's log: a topic has a record for each change, keyed by its row, and a tombstone for each delete", mode)
	case len(key) == 0:
		table = append(table, entry("key_format", string(pipefile.NoKey))...)
	case len(key) > 1 || !strings.EqualFold(key[0], column):
		// Rows that shared a key would be taken for one while the table is copied.
		t.unsupported(t.shape.keyFieldsBy, "name just the column of incrementing.column.name, and give the stream any other key with PARTITION BY")
	}
	t.refuse(jdbcSourceRules)
	t.addSource(t.Name, a.kind, a.String(), naming, settings, table)
}

func (t *translator) jdbcSink() {
	a := t.jdbcAddress()
	switch {
	case a.kind == spec.MSSQL:
		t.unsupported("connection.url", "write to PostgreSQL, MySQL or StarRocks")
	case a.kind == spec.MySQL && strings.HasSuffix(a.host, starRocksPort):
		a.kind = spec.StarRocks
	}
	key, value := t.converter("key"), t.converter("value")
	if value.kind != row.Null || value.format == format.JSON {
		t.report("value.converter", "the values have no schema, so they do not say what a table's columns are",
			"use AvroConverter, or JsonConverter with schemas.enable=true; or declare the topic's columns in a pipeline file")
	}
	settings := entry("value_format", string(value.format), "columns", t.list("fields.whitelist"))
	upserts, deletes := t.choice("insert.mode", "insert", "multi", "upsert") == "upsert", t.flag("delete.enabled")
	mode, fields := t.choice("pk.mode", "none", "record_key", "record_value"), t.list("pk.fields")
	switch {
	case deletes && (mode != "record_key" || len(t.shape.keyFields) > 0):
		t.report("delete.enabled", "delete.enabled=true needs the key that a tombstone has", "use pk.mode=record_key, without ValueToKey")
	case mode == "none" && upserts:
		t.report("pk.mode", "insert.mode=upsert needs a key", "use pk.mode=record_key or record_value")
	case mode == "record_value" && len(fields) == 0:
		t.report("pk.fields", "pk.fields is missing", "name the columns that identify a row")
	case mode == "record_value":
		settings = append(settings, entry("key", fields)...)
	case mode == "record_key":
		settings = slices.Concat(settings, t.recordKey("pk.fields", fields, key), entry("keep_deleted", !deletes))
	}
	if mode != "none" && !upserts {
		t.note("with pk.mode=%s, a record whose key is there already replaces that row, where an insert would fail", mode)
	}
	for _, name := range []string{"auto.create", "auto.evolve"} {
		if t.get(name) != "" && !t.flag(name) {
			t.note("%s=false has no effect: a table or column that is missing is made", name)
		}
	}
	table := cmp.Or(t.get("table.name.format"), anyTopic)
	t.refuse(jdbcSinkRules)
	t.addSinks(a.kind, a.String(), settings, func(_, routed string) yaml.MapSlice {
		return entry("table", strings.ReplaceAll(table, anyTopic, routed))
	})
}
