package dropin

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/mysqldb"
	"braid/test/harness"
	"braid/test/starrockssim"
)

// connectQuotes takes quotes from MongoDB to PostgreSQL, where their key is a field that is not the _id.
func connectQuotes(u connectUser) {
	shop, store, topic := harness.Mongo(u.T), harness.Postgres(u.T), u.name+"_FROM_MONGO"
	quotes := shop.DB.Collection("quotes")
	insert := func(id string, price float64) {
		_, err := quotes.InsertOne(u.Context(), bson.M{"quoteId": id, "planPrice": price, "createdAt": 1651475252, "updatedAt": 1651475252})
		require.NoError(u, err)
	}
	const converters = `tasks.max=1
		key.converter=io.confluent.connect.avro.AvroConverter
		value.converter=io.confluent.connect.avro.AvroConverter
		key.converter.schema.registry.url=http://schema-registry:8081
		value.converter.schema.registry.url=http://schema-registry:8081
	`
	// The sink comes first, and waits for its topic.
	waiting := u.create(u.name+"Sink", u.config(converters+`connector.class=io.confluent.connect.jdbc.JdbcSinkConnector
		topics=%[6]s
		key.converter.schemas.enable=true
		value.converter.schemas.enable=true
		connection.url=jdbc:postgresql://%[1]s:%[2]s/%[5]s
		connection.user=%[3]s
		connection.password=%[4]s
		insert.mode=upsert
		pk.mode=record_value
		pk.fields=quote_id
		fields.whitelist=plan_price,created_at,updated_at
		auto.create=true
		auto.evolve=true`, append(u.login(store.URL), topic)...))
	require.Contains(u, waiting.Get("Warning"), "it waits: there is no topic")
	insert("unique_string_hash", 1.87)
	u.create(u.name, u.config(converters+`connector.class=com.mongodb.kafka.connect.MongoSourceConnector
		output.format.key=schema
		output.format.value=schema
		offset.partition.name=source-offset-partition
		connection.uri=%s&readPreference=primary&directConnection=true &ssl=false
		database=%s
		collection=quotes
		publish.full.document.only=true
		copy.existing=true
		topic.namespace.map={"%[2]s.quotes": "%s"}
		pipeline=[{"$match": {"operationType": {"$in": ["insert", "update", "replace"]}}}, {"$project": {"_id": 1, "ns": 1, "documentKey": 1, \
			"fullDocument.quote_id": "$fullDocument.quoteId", "fullDocument.plan_price": "$fullDocument.planPrice", \
			"fullDocument.created_at": "$fullDocument.createdAt", "fullDocument.updated_at": "$fullDocument.updatedAt"}}]
		output.schema.key={"type": "record", "name": "QuoteKeySchemaV1", "fields": [{"name": "_id", "type": "string"}]}
		output.schema.value={"type": "record", "name": "QuoteValueSchemaV1", "connect.name": "default", "fields": [ \
			{"name": "quote_id", "type": ["null", "string"], "default": null}, {"name": "plan_price", "type": ["null", "float"], "default": null}, \
			{"name": "created_at", "type": ["null", "long"], "default": null}, {"name": "updated_at", "type": ["null", "long"], "default": null}]}`,
		shop.URL, shop.Name, topic))
	rows := func() []string {
		if len(store.Strings(`SELECT tablename::text FROM pg_tables WHERE tablename = $1`, topic)) == 0 {
			return nil
		}
		return store.Strings(`SELECT fm::text FROM "` + topic + `" fm ORDER BY quote_id`)
	}
	u.eventually([]string{"(unique_string_hash,1.87,1651475252,1651475252)"}, rows)

	insert("second", 2)
	insert("second", 2.5)
	_, err := quotes.UpdateOne(u.Context(), bson.M{"quoteId": "unique_string_hash"}, bson.M{"$set": bson.M{"planPrice": 3}})
	require.NoError(u, err)
	_, err = quotes.DeleteMany(u.Context(), bson.M{"quoteId": "second"})
	require.NoError(u, err)
	u.wait(u.name, u.name+"Sink")
	require.Equal(u, []string{"(second,2.5,1651475252,1651475252)", "(unique_string_hash,3,1651475252,1651475252)"}, rows())
}

// connectWorker is a standalone worker's file, of which only the converters matter.
const connectWorker = `bootstrap.servers=localhost:9092
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=true
value.converter.schemas.enable=true
offset.storage.file.filename=/tmp/connect.offsets
offset.flush.interval.ms=10000
plugin.path=/usr/local/share/java,/usr/local/share/kafka/plugins,/opt/connectors,
`

// visitsTable has ´ for each backtick.
const visitsTable = `CREATE TABLE ´visits´ (
´userid´ int NULL COMMENT "",
´time´ varchar(20) NULL COMMENT "",
´_time´ DATETIME REPLACE NULL COMMENT "",
´remote_user´ varchar(50) REPLACE NULL COMMENT "",
´ip´ varchar(50) REPLACE NULL COMMENT "",
´request´ varchar(50) REPLACE NULL COMMENT "",
´status´ varchar(50) REPLACE NULL COMMENT "",
´bytes´ int SUM NULL COMMENT "",
´referrer´ varchar(50) REPLACE NULL COMMENT "",
´agent´ varchar(200) REPLACE NULL COMMENT ""
) ENGINE=OLAP
AGGREGATE KEY(´userid´, ´time´ )
DISTRIBUTED BY HASH(´userid´) BUCKETS 1
PROPERTIES (
"replication_num" = "1",
"in_memory" = "false",
"storage_format" = "DEFAULT"
)`

const visit = `{ "schema": { "type": "struct", "fields": [ { "type": "string", "optional": true, "field": "ip" }, { "type": "int16", "optional": false, "field": ` +
	`"userid" }, { "type": "string", "optional": false, "field": "time" }, { "type": "int64", "optional": true, "name": ` +
	`"org.apache.kafka.connect.data.Timestamp", "version": 1, "field": "_time" }, { "type": "string", "optional": true, "field": "request" }, { "type": ` +
	`"string", "optional": true, "field": "status" }, { "type": "int16", "optional": true, "field": "bytes" }, { "type": "string", "optional": true, ` +
	`"field": "referrer" }, { "type": "string", "optional": true, "field": "agent" } ], "optional": false, "name": "somerecord" }, "payload": { "ip": ` +
	`"122.152.45.245", "userid": 9, "time": "5631", "_time": 5631, "request": "GET /site/user_status.html HTTP/1.1", "status": "407", "bytes": "278", ` +
	`"referrer": "-", "agent": "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)" } }`

// connectVisits appends JSON with its schema to an aggregate table, through a MySQL URL that leads to StarRocks.
func connectVisits(u connectUser) {
	sim, err := starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", "adminuser")
	require.NoError(u, err)
	u.Cleanup(sim.Close)
	address, err := url.Parse(sim.URL())
	require.NoError(u, err)
	login, err := mysqldb.Parse(fmt.Sprintf("mysql://%s@%s%s", address.User, address.Host, address.Path))
	require.NoError(u, err)
	db, err := mysqldb.Open(u.Context(), login)
	require.NoError(u, err)
	defer db.Close()
	_, err = db.Exec(strings.ReplaceAll(visitsTable, "´", "`"))
	require.NoError(u, err)
	config := u.config(`key.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter.schemas.enable=true
		connector.class=io.aiven.connect.jdbc.JdbcSinkConnector
		connection.url=jdbc:mysql://%[1]s:%[2]s/%[5]s?user=%[3]s&password=%[4]s&%[6]s
		topics=%[7]s
		table.name.format=visits
		insert.mode=insert`, append(u.login(sim.URL()), address.RawQuery, u.name)...)
	u.create(u.name, config)
	u.d.Servers.MakeTopic(u.name, 1, "delete")
	expect := func(bytes string) {
		u.Helper()
		u.d.Servers.Produce(u.name, "", visit)
		u.wait(u.name)
		var columns [10]sql.NullString
		var into []any
		for i := range columns {
			into = append(into, &columns[i])
		}
		require.NoError(u, db.QueryRow("select * from visits").Scan(into...))
		var got []string
		for _, c := range columns {
			got = append(got, cmp.Or(c.String, "NULL"))
		}
		require.Equal(u, []string{
			"9", "5631", "1970-01-01 00:00:05.631000", "NULL", "122.152.45.245", "GET /site/user_status.html HTTP/1.1", "407", bytes, "-",
			"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
		}, got)
	}
	expect("278")

	// A connector that is made again goes on where it was, or the sum would be wrong.
	u.call(204, "DELETE", "/connectors/"+u.name, nil)
	u.create(u.name, config)
	expect("556")
}

// connectMovies has the JDBC source follow a MySQL table by its incrementing id.
func connectMovies(u connectUser) {
	db := harness.MySQL(u.T)
	db.Exec(`CREATE TABLE movies (id int AUTO_INCREMENT PRIMARY KEY, title varchar(100), release_year int); CREATE TABLE actors (id int PRIMARY KEY);
		INSERT INTO movies (title, release_year) VALUES ('Metropolis', 1927)`)
	u.call(201, "POST", "/connectors", fmt.Sprintf(`{"name": %[6]q, "config": {
		"connector.class": "io.confluent.connect.jdbc.JdbcSourceConnector",
		"connection.url": "jdbc:mysql://%[1]s:%[2]s/%[5]s?user=%[3]s&password=%[4]s",
		"table.whitelist": "movies", "mode": "incrementing", "incrementing.column.name": "id", "validate.non.null": "false",
		"topic.prefix": "%[6]sconnect-"}}`, append(u.login(db.ReaderURL), u.name)...))
	u.wait(u.name)
	db.Exec(`INSERT INTO movies (title, release_year) VALUES ('Nosferatu', NULL); UPDATE movies SET release_year = 1922 WHERE id = 2; DELETE FROM movies WHERE id = 1`)
	u.wait(u.name)
	require.Equal(u, []string{u.name + "connect-movies"}, u.d.Servers.Topics(u.name+"connect-"))
	var rows []string
	for _, m := range u.d.Servers.ReadTopic(u.name + "connect-movies") {
		var value struct{ Payload json.RawMessage }
		require.NoError(u, json.Unmarshal(m.Value, &value))
		require.Nil(u, m.Key)
		rows = append(rows, string(value.Payload))
	}
	require.Equal(u, []string{`{"id":1,"title":"Metropolis","release_year":1927}`, `{"id":2,"title":"Nosferatu","release_year":null}`}, rows)
}

// connectLogs captures a table that has no key, and writes its topic to files.
func connectLogs(u connectUser) {
	db, topic := harness.Postgres(u.T), u.name+".public.app_log_events"
	db.Exec(`CREATE TABLE app_log_events (payload jsonb); INSERT INTO app_log_events VALUES ('{"level": "info"}')`)
	u.call(201, "POST", "/connectors", fmt.Sprintf(`{"name": %[6]q, "config": {
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": %[1]q, "database.port": %[2]q, "database.user": %[3]q, "database.password": %[4]q, "database.dbname": %[5]q,
		"table.include.list": "public.app_log_events", "database.server.name": %[6]q, "topic.prefix": %[6]q, "plugin.name": "pgoutput"}}`,
		append(u.login(db.URL), u.name)...))
	u.wait(u.name)
	db.Exec(`INSERT INTO app_log_events VALUES ('{"level": "warn"}'); DELETE FROM app_log_events`)
	u.wait(u.name)
	var events []string
	for _, m := range u.d.Servers.ReadTopic(topic) {
		var event struct {
			Schema  struct{ Name string }
			Payload struct {
				Op    string
				After struct{ Payload string }
			}
		}
		require.NoError(u, json.Unmarshal(m.Value, &event))
		require.Nil(u, m.Key)
		require.Equal(u, topic+".Envelope", event.Schema.Name)
		events = append(events, event.Payload.Op+" "+event.Payload.After.Payload)
	}
	require.Equal(u, []string{`r {"level": "info"}`, `c {"level": "warn"}`}, events)

	file := filepath.Join(u.TempDir(), "files.yaml")
	require.NoError(u, os.WriteFile(file, fmt.Appendf(nil, `name: %sfiles
sources: {app: {kafka: {}, tables: [{name: %s, value_format: json_schema, envelope: true, columns: {payload: jsonb}}]}}
views:
  levels: SELECT upper(payload->>'level') AS level FROM app.%[2]q
sinks: {lines: {from: levels, file: {path: logs, folders: none}}}`, u.name, topic), 0o600))
	applied := u.d.Braid("apply", "-f", file)
	require.Zero(u, applied.Code, applied.Output())
	u.wait(u.name + "files")
	var lines []string
	written, _ := filepath.Glob(filepath.Join(u.root, "logs", "*.jsonl"))
	for _, name := range written {
		text, err := os.ReadFile(name)
		require.NoError(u, err)
		lines = append(lines, strings.Fields(string(text))...)
	}
	require.ElementsMatch(u, []string{`{"level":"INFO"}`, `{"level":"WARN"}`}, lines)
}
