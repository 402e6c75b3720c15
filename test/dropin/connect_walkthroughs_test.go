package dropin

import (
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
	"braid/test/stack"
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
	example := func(name string) string {
		text, err := os.ReadFile(filepath.Join(stack.Root(), "examples", "visits", name))
		require.NoError(u, err)
		return string(text)
	}
	_, err = db.Exec(example("visits.sql"))
	require.NoError(u, err)
	config := u.config(`key.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter.schemas.enable=true
		connector.class=io.aiven.connect.jdbc.JdbcSinkConnector
		connection.url=jdbc:mysql://%[1]s:%[2]s/%[5]s?user=%[3]s&password=%[4]s&%[6]s
		topics=%[7]s
		table.name.format=visits
		insert.mode=insert`, append(u.login(sim.URL()), address.RawQuery, u.name)...)
	u.d.Servers.MakeTopic(u.name, 1, "delete")
	u.create(u.name, config)
	visit, _, _ := strings.Cut(example("visits.jsonl"), "\n")
	expect := func(want string) {
		u.Helper()
		u.d.Servers.Produce(u.name, "", visit)
		u.wait(u.name)
		var user, at, bytes string
		require.NoError(u, db.QueryRow("SELECT userid, _time, bytes FROM visits").Scan(&user, &at, &bytes))
		require.Equal(u, want, user+" "+at+" "+bytes)
	}
	expect("9 1970-01-01 00:00:05.631000 278")

	// A connector that is made again goes on where it was, or the sum would be wrong.
	u.call(204, "DELETE", "/connectors/"+u.name, nil)
	u.create(u.name, config)
	expect("9 1970-01-01 00:00:05.631000 556")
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
