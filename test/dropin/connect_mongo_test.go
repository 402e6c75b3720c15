package dropin

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/services/control/connect"
	"braid/test/harness"
)

const connectStrings = "key.converter=org.apache.kafka.connect.storage.StringConverter\nvalue.converter=org.apache.kafka.connect.storage.StringConverter\n"

func (u connectUser) mongoSource(db *harness.MongoDB, prefix, more string) connect.Config {
	return u.config(`connector.class=com.mongodb.kafka.connect.MongoSourceConnector
		connection.uri=%s
		database=%s
		topic.prefix=%s
		%s`, db.URL, db.Name, prefix, more)
}

func (u connectUser) insert(db *harness.MongoDB, collection string, documents ...string) {
	u.Helper()
	for _, text := range documents {
		var document bson.Raw
		require.NoError(u, bson.UnmarshalExtJSON([]byte(text), false, &document))
		_, err := db.DB.Collection(collection).InsertOne(u.Context(), document)
		require.NoError(u, err)
	}
}

// connectEvents has a MongoDB source with every default: change events, as strings in Connect's JSON.
func connectEvents(u connectUser) {
	db := harness.Mongo(u.T)
	topic, items := u.name+"."+db.Name+".items", db.DB.Collection("items")
	u.insert(db, "items", `{"_id": "pen", "n": {"$numberLong": "1"}}`)
	u.create(u.name, u.mongoSource(db, u.name, ""))
	u.wait(u.name)
	_, err := items.UpdateByID(u.Context(), "pen", bson.M{"$set": bson.M{"n": 2.5}})
	require.NoError(u, err)
	u.wait(u.name)
	_, err = items.DeleteMany(u.Context(), bson.M{})
	require.NoError(u, err)
	u.wait(u.name)

	wrapped := func(text string) string {
		return fmt.Sprintf(`{"schema":{"type":"string","optional":false},"payload":%q}`, text)
	}
	key := wrapped(`{"_id":"pen"}`) + " "
	event := func(operation, rest string) string {
		return key + wrapped(fmt.Sprintf(`{"operationType":%q,"ns":{"db":%q,"coll":"items"},"documentKey":{"_id":"pen"}%s}`, operation, db.Name, rest))
	}
	require.Equal(u, []string{
		event("insert", `,"fullDocument":{"_id":"pen","n":{"$numberLong":"1"}}`), event("replace", `,"fullDocument":{"_id":"pen","n":2.5}`), event("delete", ""), key,
	}, u.records(topic))

	require.Contains(u, u.call(400, "PUT", "/connectors/"+u.name+"sink/config", u.config(`connector.class=MongoSink
		connection.uri=%s
		database=copy
		topics=%s`, db.URL, topic)).body, "are strings of JSON")
}

// connectMirror copies a database as Extended JSON, to a sink that finds its topics by a pattern.
func connectMirror(u connectUser) {
	from, to, sink := harness.Mongo(u.T), harness.Mongo(u.T), u.name+"sink"
	waiting := u.create(sink, u.config(connectStrings+`connector.class=com.mongodb.kafka.connect.MongoSinkConnector
		connection.uri=%s
		database=%s
		topics.regex=%s\\..*
		transforms=name
		transforms.name.type=org.apache.kafka.connect.transforms.RegexRouter
		transforms.name.regex=.*\\.(.*)
		transforms.name.replacement=$1
		document.id.strategy=com.mongodb.kafka.connect.sink.processor.id.strategy.ProvidedInKeyStrategy
		delete.on.null.values=true`, to.URL, to.Name, u.name))
	require.Contains(u, waiting.Get("Warning"), "it waits: no topic matches")

	u.insert(from, "things", `{"_id": 7, "n": 1}`, `{"_id": "7", "n": "one"}`, `{"_id": {"a": 1}, "n": null}`, `{"_id": "gone"}`,
		`{"_id": {"$oid": "65e07a400000000000000001"}, "long": {"$numberLong": "2"}, "double": 3.0, "tenth": 0.1, "price": {"$numberDecimal": "1.50"},
		"in": [{"at": {"$date": "2024-02-29T12:00:00.5Z"}, "bytes": {"$binary": {"base64": "AQI=", "subType": "80"}}}]}`)
	u.create(u.name, u.mongoSource(from, u.name, connectStrings+"publish.full.document.only=true"))
	mirrored := func(collection string) {
		u.Helper()
		typed := func(db *harness.MongoDB) (documents []string) {
			for _, document := range db.Docs(collection) {
				documents = append(documents, document.String())
			}
			return documents
		}
		u.wait(u.name)
		u.call(204, "POST", "/connectors/"+sink+"/restart", nil) // which looks for topics at once
		u.wait(sink)
		require.Equal(u, typed(from), typed(to))
	}
	mirrored("things")

	_, err := from.DB.Collection("things").DeleteOne(u.Context(), bson.M{"_id": "gone"})
	require.NoError(u, err)
	u.insert(from, "later", `{"_id": 1}`)
	u.call(204, "POST", "/connectors/"+u.name+"/restart", nil)
	u.eventually([]string{`{"_id":1}`}, func() []string { return to.JSON("later") })
	mirrored("things")

	// What is shown can be sent back.
	path := "/connectors/" + sink + "/config"
	u.call(200, "PUT", path, u.call(200, "GET", path, nil).body)
	require.Equal(u, 2, strings.Count(u.call(200, "GET", "/connectors/"+sink+"/topics", nil).body, u.name+"."+from.Name))
}
