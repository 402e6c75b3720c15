package dropin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/services/control/connect"
	"braid/test/harness"
	"braid/test/stack"
)

// connectUser calls one deployment's Connect API. Its connectors and topics have names that start with its own.
type connectUser struct {
	*testing.T
	d          *harness.Deployment
	name, root string
}

func TestConnect(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "files")
	worker := filepath.Join(t.TempDir(), "connect-standalone.properties")
	require.NoError(t, os.WriteFile(worker, []byte(connectWorker), 0o600))
	d := harness.Deploy(t, harness.Env("BRAID_FILE_ROOT="+root, "BRAID_CONNECT_WORKER_FILE="+worker), harness.Only(
		stack.Control, stack.CapturePostgres, stack.CaptureMongo, stack.CaptureMySQL, stack.Joiner, stack.SQLSink, stack.MongoSink, stack.FileSink))
	for name, test := range map[string]func(connectUser){
		"quotes": connectQuotes, "visits": connectVisits, "logs": connectLogs,
		"calls": connectCalls, "mistakes": connectMistakes, "copy": connectCopy, "documents": connectDocuments,
		"token": connectToken, "movies": connectMovies, "events": connectEvents, "mirror": connectMirror,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(connectUser{t, d, d.Name + name, root})
		})
	}
}

type connectReply struct {
	http.Header
	body string
}

// call sends a string as it is and any other body as JSON, and fails the test unless the reply has a status.
func (u connectUser) call(status int, method, path string, body any) connectReply {
	u.Helper()
	text, plain := body.(string)
	if !plain && body != nil {
		encoded, err := json.Marshal(body)
		require.NoError(u, err)
		text = string(encoded)
	}
	request, err := http.NewRequestWithContext(u.Context(), method, u.d.ConnectURL+path, strings.NewReader(text))
	require.NoError(u, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(u, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(u, err)
	require.Equal(u, status, response.StatusCode, "%s %s: %s", method, path, answer)
	return connectReply{response.Header, string(answer)}
}

func (u connectUser) config(properties string, args ...any) connect.Config {
	config, err := connect.ReadConfig(fmt.Appendf(nil, properties, args...))
	require.NoError(u, err)
	return config
}

func (u connectUser) create(name string, config connect.Config) connectReply {
	u.Helper()
	return u.call(http.StatusCreated, "PUT", "/connectors/"+name+"/config", config)
}

// wait returns once the connectors, in turn, have dealt with all that came before.
func (u connectUser) wait(names ...string) {
	u.Helper()
	for _, name := range names {
		result := u.d.Braid("wait", name, "--timeout", "1m")
		require.Zero(u, result.Code, result.Output())
	}
}

func (u connectUser) eventually(want []string, get func() []string) {
	u.Helper()
	harness.Within(u, time.Minute, func() error {
		if got := get(); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// records returns a topic's records as "key value".
func (u connectUser) records(topic string) (records []string) {
	for _, m := range u.d.Servers.ReadTopic(topic) {
		records = append(records, string(m.Key)+" "+string(m.Value))
	}
	return records
}

// login returns the host, port, user, password and database of a URL.
func (u connectUser) login(address string) []any {
	parsed, err := url.Parse(address)
	require.NoError(u, err)
	password, _ := parsed.User.Password()
	return []any{parsed.Hostname(), parsed.Port(), parsed.User.Username(), password, strings.TrimPrefix(parsed.Path, "/")}
}

func (u connectUser) debezium(db *harness.PostgresDB, more string) connect.Config {
	return u.config(`connector.class=io.debezium.connector.postgresql.PostgresConnector
		database.hostname=%s
		database.port=%s
		database.user=%s
		database.password=%s
		database.dbname=%s
		topic.prefix=%s
		%s`, append(u.login(db.URL), u.name, more)...)
}

const connectBareRows = `key.converter=org.apache.kafka.connect.json.JsonConverter
	key.converter.schemas.enable=false
	value.converter=org.apache.kafka.connect.json.JsonConverter
	value.converter.schemas.enable=false
	transforms=row,key
	transforms.row.type=io.debezium.transforms.ExtractNewRecordState
	transforms.key.type=org.apache.kafka.connect.transforms.ExtractField$Key
	transforms.key.field=id
`

func connectCalls(u connectUser) {
	db := harness.Postgres(u.T)
	db.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text, card text); INSERT INTO items VALUES (1, 'pen', '4111')`)
	config, path, topic := u.debezium(db, connectBareRows+`column.exclude.list=.*\\.card.*`+"\ntasks.max=2"), "/connectors/"+u.name, u.name+".public.items"
	password := config["database.password"]
	state := func(connector, task string) {
		u.Helper()
		tasks := ""
		if host := strings.TrimPrefix(u.d.ConnectURL, "http://"); task != "" {
			tasks = fmt.Sprintf(`{"id":0,"state":%q,"worker_id":%q}`, task, host)
		}
		require.JSONEq(u, fmt.Sprintf(`{"name":%q,"type":"source","connector":{"state":%q,"worker_id":%q},"tasks":[%s]}`,
			u.name, connector, strings.TrimPrefix(u.d.ConnectURL, "http://"), tasks), u.call(200, "GET", path+"/status", nil).body)
	}
	require.Contains(u, u.call(200, "GET", "/connector-plugins", nil).body, `"class":"io.debezium.connector.postgresql.PostgresConnector"`)

	created := u.call(201, "POST", "/connectors/", map[string]any{"name": u.name, "config": config})
	require.Equal(u, u.d.ConnectURL+path, created.Get("Location"))
	require.Contains(u, created.Values("Warning"), `299 - "tasks.max has no effect, and is ignored"`)
	u.call(409, "POST", "/connectors", map[string]any{"name": u.name, "config": config})
	shown := u.call(200, "GET", path+"/config", nil).body
	require.JSONEq(u, fmt.Sprintf(`{"name":%q,"type":"source","config":%s,"tasks":[{"connector":%[1]q,"task":0}]}`, u.name, shown), created.body)
	require.JSONEq(u, fmt.Sprintf(`[{"id":{"connector":%q,"task":0},"config":%s}]`, u.name, shown), u.call(200, "GET", path+"/tasks", nil).body)
	require.Contains(u, shown, `"database.password":"*****"`)
	require.Contains(u, u.call(200, "GET", "/connectors?expand=info&expand=status", nil).body, `"`+u.name+`":{"info":{"name"`)
	u.wait(u.name)
	state("RUNNING", "RUNNING")

	// What is shown can be sent back, but the stored password goes to no other user or address.
	u.call(200, "PUT", path+"/config", shown)
	u.call(200, "PATCH", path+"/config", `{"tasks.max": null}`)
	require.Contains(u, u.call(400, "PATCH", path+"/config", `{"database.user": "other"}`).body, "send the password itself")
	require.Contains(u, u.call(400, "PATCH", path+"/config", `{"value.converter.schemas.enable": true}`).body, "allowDestructive=true")
	require.Contains(u, u.d.Braid("apply", "-f", u.d.File("name: "+u.name)).Output(), "which a connector made")

	u.call(202, "PUT", path+"/pause", nil)
	state("PAUSED", "PAUSED")
	u.call(204, "PUT", path+"/stop", nil)
	state("STOPPED", "")
	db.Exec(`ALTER TABLE items ADD card_too text DEFAULT '4222'; INSERT INTO items VALUES (2, 'ink'); DELETE FROM items WHERE id = 1;
		CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (7)`)
	u.call(202, "PUT", path+"/resume", nil)
	u.call(204, "POST", path+"/restart", nil)
	u.wait(u.name)
	require.Equal(u, []string{`1 {"id":1,"name":"pen"}`, `2 {"id":2,"name":"ink"}`, `1 `}, u.records(topic))
	require.Equal(u, []string{`7 {"id":7}`}, u.records(u.name+".public.later"))
	require.Contains(u, u.call(200, "GET", path+"/topics", nil).body, topic)

	// A new table that cannot be captured shows in the status, until it is gone.
	db.Exec(`CREATE TABLE pairs (id int, n int, PRIMARY KEY (id, n))`)
	u.call(204, "POST", path+"/tasks/0/restart", nil)
	require.Contains(u, u.call(200, "GET", path+"/status", nil).body, "a bare key is one column")
	db.Exec(`DROP TABLE pairs`)
	u.wait(u.name)

	// Deleting keeps the topics and frees the slot. A connector of the same name makes up for what it missed.
	listed := func() string { return sqlUser{u.T, u.d}.must("SHOW CONNECTORS;", "sql") }
	require.Contains(u, listed(), u.name)
	u.call(204, "DELETE", path, nil)
	require.NotContains(u, listed(), u.name)
	u.call(404, "GET", path, nil)
	require.NotContains(u, u.call(200, "GET", "/connectors", nil).body, u.name)
	require.Empty(u, db.Strings(`SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()`))
	db.Exec(`UPDATE items SET name = 'nib'`)
	require.Contains(u, u.call(400, "PUT", path+"2/config", config).body, "left by a deleted connector")
	u.create(u.name, config)
	u.wait(u.name)
	records := u.records(topic)
	require.Equal(u, `2 {"id":2,"name":"nib"}`, records[len(records)-1])

	require.NotContains(u, strings.Join(u.records(u.d.Prefix+".catalog"), "")+u.d.Service(stack.Control).Log(), password)
	require.Zero(u, u.d.Braid("delete", u.name).Code)
	require.Empty(u, u.d.Servers.Topics(u.name))
}

func connectMistakes(u connectUser) {
	db := harness.Postgres(u.T)
	db.Exec(`CREATE TABLE a (id bigint PRIMARY KEY); CREATE TABLE b (id bigint PRIMARY KEY)`)
	path := "/connectors/" + u.name + "/config"
	for more, says := range map[string]string{
		"name=other":                                       "name is not the connector's",
		"decimal.handling.mode=string":                     "decimal.handling.mode=string is not supported",
		"database.password=wrong-one":                      "password",
		connectBareRows + "transforms.key.field=sku":       "transforms.key.field names",
		connectBareRows + "key.converter=IntegerConverter": "key.converter cannot write",
		"transforms=r\ntransforms.r.type=RegexRouter\ntransforms.r.regex=.*\ntransforms.r.replacement=" + u.name: "would share the topic",
	} {
		reply := u.call(400, "PUT", path, u.debezium(db, more)).body
		require.Contains(u, reply, says)
		require.NotContains(u, reply, "wrong-one")
	}
	u.call(400, "PUT", path, `{"database.password": oops}`)
	u.call(400, "PUT", path, `null`)
	u.call(413, "PUT", path, strings.Repeat(" ", 2<<20))
	require.JSONEq(u, `{"error_code":404,"message":"Connector `+u.name+` not found"}`, u.call(404, "GET", path, nil).body)

	const validate = "/connector-plugins/PostgresConnector/config/validate"
	require.Contains(u, u.call(200, "PUT", validate, u.debezium(db, "name="+u.name)).body, `"error_count":0`)
	require.Regexp(u, `"errors":\["snapshot.mode=never[^\]]*\]*"\],"name":"snapshot.mode".*"error_count":1`,
		u.call(200, "PUT", validate, u.debezium(db, "snapshot.mode=never\nname="+u.name)).body)
	require.Empty(u, u.d.Servers.Topics(u.name))
}

func connectToken(u connectUser) {
	address := stack.Loopback(harness.FreePort(u.T))
	d := harness.Deploy(u.T, harness.Only(stack.Control), harness.Env("BRAID_TOKEN=open-sesame", "BRAID_CONNECT_LISTEN="+address))
	u.d, d.ConnectURL = d, "http://"+address
	u.call(401, "GET", "/connectors", nil)
	d.ConnectURL = "http://:open-sesame@" + address
	require.JSONEq(u, "[]", u.call(200, "GET", "/connectors", nil).body)
}

// connectCopy takes a table from MySQL to a table that has other rows, by its records' keys.
func connectCopy(u connectUser) {
	from, to := harness.MySQL(u.T), harness.MySQL(u.T)
	from.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'pen'), (2, 'ink'), (3, 'nib')`)
	to.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (2, 'old'), (9, 'theirs')`)
	const avro = "key.converter=io.confluent.connect.avro.AvroConverter\nvalue.converter=io.confluent.connect.avro.AvroConverter\n"
	u.create(u.name, u.config(avro+`connector.class=io.debezium.connector.mysql.MySqlConnector
		database.hostname=%s
		database.port=%s
		database.user=%s
		database.password=%s
		database.include.list=%s
		topic.prefix=%s
		transforms=key
		transforms.key.type=org.apache.kafka.connect.transforms.ExtractField$Key
		transforms.key.field=id`, append(u.login(from.ReaderURL), u.name)...))
	u.wait(u.name)
	sink := func(name, more string) {
		u.create(u.name+name, u.config(avro+`connector.class=io.confluent.connect.jdbc.JdbcSinkConnector
			connection.url=jdbc:mysql://%[1]s:%[2]s/%[5]s?user=%[3]s&password=%[4]s
			topics=%[6]s.%[7]s.items
			insert.mode=upsert
			pk.mode=record_key
			pk.fields=id
			transforms=row,name
			transforms.row.type=io.debezium.transforms.ExtractNewRecordState
			transforms.name.type=org.apache.kafka.connect.transforms.RegexRouter
			transforms.name.regex=.*\\.(.*)
			transforms.name.replacement=$1
			%[8]s`, append(u.login(to.URL), u.name, from.Name, more)...))
	}
	from.Exec(`UPDATE items SET name = 'cap' WHERE id = 3; DELETE FROM items WHERE id = 3`)
	u.wait(u.name)
	sink("equal", "delete.enabled=true")
	sink("kept", "table.name.format=all_${topic}")
	u.wait(u.name+"equal", u.name+"kept")
	require.Equal(u, []string{"1pen", "2ink", "9theirs"}, to.Strings(`SELECT concat(id, name) FROM items ORDER BY id`))
	require.Equal(u, []string{"1pen", "2ink", "3cap"}, to.Strings(`SELECT concat(id, name) FROM all_items ORDER BY id`))
	u.d.Braid("verify", u.name+"equal", "--repair")
	require.Len(u, to.Strings(`SELECT name FROM items`), 3)
}

// connectDocuments writes JSON that has no schema to MongoDB.
func connectDocuments(u connectUser) {
	db := harness.Mongo(u.T)
	u.d.Servers.MakeTopic(u.name, 1, "delete")
	u.d.Servers.Produce(u.name, `{"sku":"a"}`, `{"sku":"a","n":1}`, `{"sku":"b"}`, `{"sku":"b","n":2}`)
	sink := func(collection, more string) {
		u.create(u.name+collection, u.config(`connector.class=com.mongodb.kafka.connect.MongoSinkConnector
			connection.uri=%s
			database=%s
			collection=%s
			topics=%s
			key.converter=org.apache.kafka.connect.storage.StringConverter
			value.converter=org.apache.kafka.connect.json.JsonConverter
			value.converter.schemas.enable=false
			%s`, db.URL, db.Name, collection, u.name, more))
	}
	const strategy = "document.id.strategy=com.mongodb.kafka.connect.sink.processor.id.strategy."
	sink("all", "")
	sink("keyed", strategy+"FullKeyStrategy\ndelete.on.null.values=true")
	sink("valued", strategy+"PartialValueStrategy\ndocument.id.strategy.partial.value.projection.type=AllowList\ndocument.id.strategy.partial.value.projection.list=sku")
	u.d.Servers.Produce(u.name, `{"sku":"a"}`, `{"sku":"a","n":"many","tags":[{"x":1.5}],"gone":null}`, `{"sku":"b"}`, "")
	u.wait(u.name+"all", u.name+"keyed", u.name+"valued")
	const a = `{"_id":{"sku":"a"},"sku":"a","n":"many","tags":[{"x":{"$numberDecimal":"1.5"}}],"gone":null}`
	require.Equal(u, 3, db.Count("all"))
	require.Equal(u, []string{a}, db.JSON("keyed"))
	require.Equal(u, []string{a, `{"_id":{"sku":"b"},"sku":"b","n":2}`}, db.JSON("valued"))

	// A record with no key is parked, and shows in the status of a task that goes on.
	u.d.Servers.Produce(u.name, "", `{"n":3}`, "", `{"sku":"c"}`)
	u.eventually([]string{"3 true"}, func() []string {
		status := u.call(200, "GET", "/connectors/"+u.name+"valued/tasks/0/status", nil).body
		return []string{fmt.Sprint(db.Count("valued"), strings.Contains(status, `"RUNNING"`) && strings.Contains(status, `has no value in column`))}
	})
}
