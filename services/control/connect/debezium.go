package connect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

const castInView = "leave it out, and cast the column in a view"

var debeziumRules = []rule{
	{names: "decimal.handling.mode", values: "precise", fix: castInView},
	{names: "time.precision.mode", values: "adaptive adaptive_time_microseconds", fix: castInView},
	{names: "binary.handling.mode", values: "bytes", fix: castInView},
	{names: "interval.handling.mode", values: "numeric", fix: castInView},
	{names: "hstore.handling.mode", values: "json", fix: castInView},
	{names: "bigint.unsigned.handling.mode", values: "precise", fix: castInView},
	{names: "converters post.processors column.mask.* column.truncate.*"},
	{names: "column.propagate.source.type datatype.propagate.source.type sourceinfo.struct.maker", fix: "leave it out"},
	{names: "snapshot.select.statement.overrides snapshot.include.collection.list", fix: "leave it out, and filter the rows in a view"},
	{names: "gtid.source.includes gtid.source.excludes database.initial.statements", fix: "leave it out"},
	{names: "tombstones.on.delete", values: "true"},
	{names: "provide.transaction.metadata include.query skip.messages.without.change database.integratedSecurity", values: "false"},
	{names: "skipped.operations", values: "t none"},
	{names: "topic.delimiter", values: ".", fix: "leave it out, and rename the topics with RegexRouter"},
	{names: "topic.naming.strategy", values: "SchemaTopicNamingStrategy DefaultTopicNamingStrategy", fix: "leave it out, and rename the topics with RegexRouter"},
	{names: "schema.name.adjustment.mode field.name.adjustment.mode", values: "none avro"},
	{names: "replica.identity.autoset.values", fix: "leave it out, and set the tables' REPLICA IDENTITY yourself"},
	{names: "*.truststore *.keystore *.trustStore", fix: "give the certificates as PEM files: database.ssl-ca for MySQL, database.serverCertificate for SQL Server"},
}

// debezium reads what the three connectors share. outer is their word for what holds tables.
func (t *translator) debezium(outer string) (naming sourceNaming, formats yaml.MapSlice, tables []yaml.MapSlice) {
	if naming.prefix = t.required("topic.prefix", "database.server.name"); naming.prefix != "" && !pipefile.IsPrefix(naming.prefix) {
		t.report("topic.prefix", "topic.prefix cannot start a topic's name", "start with a letter or digit, and use up to 129 of A-Z, a-z, 0-9, dots, _ and -")
	}
	if t.choice("snapshot.mode", "initial", "when_needed", "always") == "always" {
		t.note("snapshot.mode=always has no effect: a table is copied again whenever its topic could be out of date")
	}
	if t.flag("include.schema.changes") {
		t.note("include.schema.changes=true has no effect: there is no topic of schema changes")
	}
	included := t.patterns("table.include.list", "table.whitelist")
	naming.literals = literals(included)
	match := slices.Concat(anyOf(included, ""), anyOf(t.patterns(outer+".include.list", outer+".whitelist"), `\..*`))
	if len(match) == 0 {
		match = []string{".*"}
	}
	rest := entry(
		"except", slices.Concat(t.patterns("table.exclude.list", "table.blacklist"), anyOf(t.patterns(outer+".exclude.list", outer+".blacklist"), `\..*`)),
		"match_columns", anyOf(t.patterns("column.include.list", "column.whitelist"), ""),
		"except_columns", t.patterns("column.exclude.list", "column.blacklist"))
	const keys = "message.key.columns"
	for _, written := range split(t.get(keys), ";") {
		table, columns, _ := strings.Cut(written, ":")
		key := split(columns, ",")
		if len(key) == 0 {
			t.report(keys, keys+" has an entry with no columns", "write it as public.orders:id,region;public.items:sku")
		}
		if len(t.shape.keyFields) == 0 {
			tables = append(tables, append(entry("match", append([]string{t.pattern(keys, table)}, match...), "key", key), rest...))
		}
	}
	tables = append(tables, append(entry("match", match, "key", t.shape.keyFields), rest...))
	formats = t.sourceFormats(true, true)
	t.refuse(debeziumRules)
	return naming, formats, tables
}

var literal = regexp.MustCompile(`^([\w-]+)\\?\.([\w-]+)$`)

// literals returns the tables that patterns name outright.
func literals(patterns []string) (tables [][2]string) {
	for _, p := range patterns {
		if m := literal.FindStringSubmatch(p); m != nil {
			tables = append(tables, [2]string{m[1], m[2]})
		}
	}
	return tables
}

func (t *translator) debeziumPostgres() {
	a := t.debeziumAddress(spec.Postgres)
	a.path = t.required("database.dbname")
	naming, settings, tables := t.debezium("schema")
	if t.choice("publication.autocreate.mode", "all_tables", "filtered", "no_tables", "disabled") == "disabled" {
		settings = append(settings, entry("publication", cmp.Or(t.get("publication.name"), "dbz_publication"))...)
	}
	t.addSource(t.Name, spec.Postgres, a.String(), naming, settings, tables...)
}

func (t *translator) debeziumMySQL() {
	a := t.debeziumAddress(spec.MySQL)
	a.path = "information_schema" // a URL needs a database, and every user may open this one
	naming, settings, tables := t.debezium("database")
	t.addSource(t.Name, spec.MySQL, a.String(), naming, settings, tables...)
}

func (t *translator) debeziumSQLServer() {
	a := t.debeziumAddress(spec.MSSQL)
	naming, settings, tables := t.debezium("schema")
	t.required("database.names", "database.dbname")
	databases := t.list("database.names", "database.dbname")
	for _, database := range databases {
		name := t.Name
		if len(databases) > 1 {
			name = PipelineName(t.Name + "_" + database)
		}
		// Before it took several databases, the connector left the name out.
		if t.get("database.names") != "" {
			naming.Naming = pipefile.Naming{Topic: naming.prefix + "." + database + ".{schema}.{table}"}
		}
		a.options["database"] = database
		t.addSource(name, spec.MSSQL, a.String(), naming, settings, tables...)
	}
}
