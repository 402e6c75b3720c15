// Package connect translates the configuration of a Kafka Connect connector
// into a pipeline file. It reaches no server.
//
// Invariant: every setting is translated, refused by name, or named in a note
// as ignored. No problem or note quotes a value that could hold a password.
package connect

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/services/control/pipefile"
)

// The types of connector.
const (
	Source = "source"
	Sink   = "sink"
)

// Plugin is a connector class that can be translated.
type Plugin struct {
	Class, Type string
	// Address is the setting that says where its database is.
	Address string

	translate func(*translator)
}

// Plugins are all of them.
var Plugins = []Plugin{
	{"com.mongodb.kafka.connect.MongoSinkConnector", Sink, "connection.uri", (*translator).mongoSink},
	{"io.confluent.connect.jdbc.JdbcSinkConnector", Sink, "connection.url", (*translator).jdbcSink},
	{"io.aiven.connect.jdbc.JdbcSinkConnector", Sink, "connection.url", (*translator).jdbcSink},
	{"com.mongodb.kafka.connect.MongoSourceConnector", Source, "connection.uri", (*translator).mongoSource},
	{"io.confluent.connect.jdbc.JdbcSourceConnector", Source, "connection.url", (*translator).jdbcSource},
	{"io.aiven.connect.jdbc.JdbcSourceConnector", Source, "connection.url", (*translator).jdbcSource},
	{"io.debezium.connector.mysql.MySqlConnector", Source, "database.hostname", (*translator).debeziumMySQL},
	{"io.debezium.connector.postgresql.PostgresConnector", Source, "database.hostname", (*translator).debeziumPostgres},
	{"io.debezium.connector.sqlserver.SqlServerConnector", Source, "database.hostname", (*translator).debeziumSQLServer},
}

// FindPlugin returns the plugin with a class's full name, or with its last part, which need not end in Connector.
func FindPlugin(class string) (Plugin, bool) {
	i := slices.IndexFunc(Plugins, func(p Plugin) bool {
		return p.Class == class || simpleName(p.Class) == class || simpleName(p.Class) == class+"Connector"
	})
	if i < 0 {
		return Plugin{}, false
	}
	return Plugins[i], true
}

func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

// Translation is a connector in a pipeline file's terms.
type Translation struct {
	// Name suits a pipeline, a source or a sink.
	Name string
	Plugin
	Partitions  int
	StopOnError bool
	// Sources and Sinks are entries of the file's sections. Their URLs have any password in clear.
	Sources, Sinks yaml.MapSlice
	// Notes name the settings that are ignored, and say where the result differs from the original's.
	Notes []string

	shape shape
	// namings has how each of Sources names its topics, and the tables that it is known to have.
	namings []sourceNaming
	// finish adds to the parsed file what its text cannot say.
	finish []func(*pipefile.File)
}

type sourceNaming struct {
	pipefile.Naming
	prefix string
	// literals are tables as {schema, table}. The schema is empty if it is unknown.
	literals [][2]string
}

// translator is the work on one connector.
type translator struct {
	*Translation
	config, worker Config
	read           map[string]bool
	problems       problem.List
	// served says that the result is run as a connector, and never written as a pipeline file.
	served bool
}

// Translate makes a pipeline of a connector. worker, which may be nil, has the converters for one that names none.
// A problem's Place.File is the name of the setting at fault.
func Translate(config, worker Config) (*Translation, problem.List) {
	return translate(config, worker, false)
}

// TranslateServed is Translate for a connector that control runs, which can do more than a file can say. Only Parse has all of it.
func TranslateServed(config, worker Config) (*Translation, problem.List) {
	return translate(config, worker, true)
}

func translate(config, worker Config, served bool) (*Translation, problem.List) {
	t := &translator{Translation: &Translation{Partitions: 1}, config: config, worker: worker, read: map[string]bool{}, served: served}
	t.Name = PipelineName(t.required("name"))
	class := t.required("connector.class")
	var known bool
	if t.Plugin, known = FindPlugin(class); !known {
		if class != "" {
			var classes []string
			for _, p := range Plugins {
				classes = append(classes, p.Class)
			}
			t.report("connector.class", fmt.Sprintf("there is no connector %.200q", class), "use one of "+strings.Join(classes, ", "))
		}
		return t.Translation, t.problems
	}
	if t.Type == Source {
		t.readPartitions()
	}
	t.StopOnError = t.choice("errors.tolerance", "all", "none") == "none"
	t.readTransforms()
	t.translate(t)
	t.refuse(frameworkRules)
	t.noteUnread()
	return t.Translation, t.problems
}

var frameworkRules = []rule{
	{names: "topic.creation.groups", fix: "leave it out: a connector's topics all have topic.creation.default.partitions"},
	{names: "consumer.override.auto.offset.reset", values: "earliest", fix: "leave it out, or give the sink a new topic: it starts at the oldest record"},
	{names: "*.override.bootstrap.servers", fix: "leave it out: all topics are in Braid's own cluster"},
	{names: "producer.override.partitioner.class", values: "DefaultPartitioner", fix: "leave it out: a key's partition is that of Java's default"},
	{names: "producer.override.partitioner.ignore.keys", values: "false"},
}

func (t *translator) readPartitions() {
	const name = "topic.creation.default.partitions"
	if value := t.get(name); value != "" && value != "-1" {
		var err error
		if t.Partitions, err = strconv.Atoi(value); err != nil || t.Partitions < 1 || t.Partitions > pipefile.MaxPartitions {
			t.report(name, fmt.Sprintf("%s is not a number from 1 to %d", name, pipefile.MaxPartitions), "correct it")
		}
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// PipelineName returns a name itself if a pipeline may have it, and otherwise one like it that no other name gives.
func PipelineName(name string) string {
	if pipefile.IsName(name) {
		return name
	}
	return hashedName(name)
}

func hashedName(name string) string {
	sum := sha256.Sum256([]byte(name))
	mended := notInName.ReplaceAllString(name, "_")
	if !pipefile.IsName(mended[:min(1, len(mended))]) {
		mended = "c" + mended
	}
	return fmt.Sprintf("%.55s-%x", mended, sum[:4])
}

// entry makes a mapping of keys and values, less those that are empty or false.
func entry(pairs ...any) (m yaml.MapSlice) {
	for pair := range slices.Chunk(pairs, 2) {
		empty := false
		switch v := pair[1].(type) {
		case string:
			empty = v == ""
		case bool:
			empty = !v
		case *bool:
			empty = v == nil
		case []string:
			empty = len(v) == 0
		case yaml.MapSlice:
			empty = len(v) == 0
		case []yaml.MapSlice:
			empty = len(v) == 0
		case nil:
			empty = true
		}
		if !empty {
			m = append(m, yaml.MapItem{Key: pair[0], Value: pair[1]})
		}
	}
	return m
}

// addSource adds a source whose topics are named so, and then routed by the connector's transforms.
func (t *translator) addSource(name, kind, url string, naming sourceNaming, settings yaml.MapSlice, tables ...yaml.MapSlice) {
	naming.Routes = slices.Concat(naming.Routes, t.shape.routes)
	var routes []yaml.MapSlice
	for _, r := range naming.Routes {
		routes = append(routes, entry("match", r.Match, "to", r.To))
	}
	t.namings = append(t.namings, naming)
	t.Sources = append(t.Sources, yaml.MapItem{Key: name, Value: slices.Concat(
		entry(kind, entry("url", url), "topic_prefix", naming.prefix, "topic", naming.Topic, "routes", routes), settings, entry("tables", tables))})
}

// addSinks adds a shared sink for each of the connector's topics. target is given a topic's own name, and its routed one.
func (t *translator) addSinks(kind, url string, settings yaml.MapSlice, target func(topic, routed string) yaml.MapSlice) {
	add := func(name, topic, routed string) {
		to := append(entry("url", url), target(topic, routed)...)
		t.Sinks = append(t.Sinks, yaml.MapItem{Key: name, Value: append(entry("from", topic, kind, to, "shared", true), settings...)})
	}
	const regex = "topics.regex"
	if written := t.get(regex); written != "" {
		if t.get("topics") != "" {
			t.report(regex, "topics and topics.regex are both set", "keep one of them")
		}
		match := t.pattern(regex, written)
		t.beyondFile(regex, "list the topics in topics", func(f *pipefile.File) { f.Sinks[0].Match, f.Sinks[0].Routes = match, t.shape.routes })
		add("matched", anyTopic, anyTopic)
		return
	}
	t.required("topics")
	seen, names := map[string]bool{}, sinkNames{}
	for _, topic := range t.list("topics") {
		if !format.IsTopicName(topic) {
			t.report("topics", fmt.Sprintf("%.80q is not a topic's name", topic), "list names of A-Z, a-z, 0-9, dots, _ and -, with commas between")
		}
		if !seen[topic] {
			seen[topic] = true
			add(names.add(topic), topic, pipefile.Naming{Routes: t.shape.routes}.Route(topic))
		}
	}
}
