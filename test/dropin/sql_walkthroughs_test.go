package dropin

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/services/control/connect"
	"braid/test/harness"
)

// sqlOrdersScript has ´ for each backtick.
const sqlOrdersScript = `SET 'auto.offset.reset' = 'earliest';

CREATE TABLE customers (
    ´id´ INT PRIMARY KEY, ´name´ string, ´surname´ string, ´address´ string,
    ´zip_code´ string, ´city´ string, ´country´ string, ´username´ string
) WITH (KAFKA_TOPIC = 'mssql.crm.dbo.Customers', VALUE_FORMAT='AVRO', KEY_FORMAT='KAFKA');

CREATE STREAM orders (´id´ INT KEY, ´itemid´ int, ´quantity´ int, ´customerid´ int)
WITH (kafka_topic='mssql.crm.dbo.Orders', value_format='AVRO', KEY_FORMAT='KAFKA');

CREATE stream CUSTOMERS_ORDERS as
    SELECT orders.´id´ AS ´orderid´, ´username´, ´name´, ´surname´, ´quantity´, ´customerid´
    FROM orders
    LEFT JOIN customers ON orders.´customerid´ = customers.´id´;

CREATE TABLE products (´id´ INT PRIMARY KEY, ´name´ string, ´brand´ string, ´price´ INT)
WITH (KAFKA_TOPIC = 'pg.public.products', VALUE_FORMAT='AVRO', KEY_FORMAT='KAFKA');

CREATE stream CUSTOMERS_ORDERS_COMPLETE as
    SELECT ´orderid´, ´username´, CUSTOMERS_ORDERS.´name´ as ´name´, ´surname´, ´quantity´, ´customerid´,
        products.´name´ as ´productname´, ´brand´, ´price´
    FROM CUSTOMERS_ORDERS
    LEFT JOIN products ON products.´id´ = CUSTOMERS_ORDERS.´orderid´;
`

const sqlDebeziumSettings = `
	"tasks.max": "1",
	"include.schema.changes": "false",
	"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
	"transforms": "extractKey, unwrap",
	"transforms.extractKey.type": "org.apache.kafka.connect.transforms.ExtractField$Key",
	"transforms.extractKey.field": "id",
	"key.converter": "org.apache.kafka.connect.converters.IntegerConverter",
	"key.converter.schemas.enable": "false",
	"value.converter": "io.confluent.connect.avro.AvroConverter",
	"value.converter.schemas.enable": "true",
	"value.converter.schema.registry.url": "http://schema-registry:8081",
	"schema.history.internal.kafka.topic": "history_internal_topic",
	"schema.history.internal.kafka.bootstrap.servers": "broker:9092"`

// sqlOrders is the databases, connectors and script that join SQL Server's orders and PostgreSQL's products into MongoDB.
type sqlOrders struct {
	crm    *harness.MSSQLDB
	store  *harness.PostgresDB
	target *harness.MongoDB
	// connectors has each one's settings by its name.
	connectors map[string]string
	script     string
}

// sqlNewOrders starts the names of the connectors' topics with a prefix.
func sqlNewOrders(u sqlUser, prefix string) sqlOrders {
	o := sqlOrders{crm: harness.MSSQL(u), store: harness.Postgres(u), target: harness.Mongo(u)}
	o.crm.Exec(`CREATE TABLE dbo.Customers (id int NOT NULL PRIMARY KEY, name varchar(50), surname varchar(50), address varchar(50),
			zip_code varchar(10), city varchar(50), country varchar(50), username varchar(50));
		CREATE TABLE dbo.Orders (id int NOT NULL PRIMARY KEY, itemid int, quantity int, customerid int);
		INSERT INTO dbo.Customers (id, name, surname, username) VALUES (1, 'Ada', 'Byron', 'ada'), (2, 'Emmy', 'Noether', 'emmy');
		INSERT INTO dbo.Orders VALUES (1, 2, 5, 2), (2, 1, 7, 1)`)
	o.crm.EnableCDC("dbo", "Customers")
	o.crm.EnableCDC("dbo", "Orders")
	o.store.Exec(`CREATE TABLE products (id int PRIMARY KEY, name text, brand text, price int);
		INSERT INTO products VALUES (1, 'Chalk', 'Slate', 41), (2, 'Notebook', 'Margin', 34)`)
	address := func(text string) string {
		parsed, err := url.Parse(text)
		require.NoError(u, err)
		password, _ := parsed.User.Password()
		return fmt.Sprintf(`"database.hostname": %q, "database.port": %q, "database.user": %q, "database.password": %q`,
			parsed.Hostname(), parsed.Port(), parsed.User.Username(), password)
	}
	o.connectors = map[string]string{
		"mssqlcrmcdc": fmt.Sprintf(`{"connector.class": "io.debezium.connector.sqlserver.SqlServerConnector", "name": "mssqlcrmcdc", %s,
			"initial.database": %q, "database.names": %[2]q, "server.name": "sensor", "server.port": "1433", "topic.prefix": "%smssql",
			"table.include.list": "dbo.Customers,dbo.Orders", "database.trustServerCertificate": "true", %s}`,
			address(o.crm.URL), o.crm.Name, prefix, sqlDebeziumSettings),
		"pgproductscdc": fmt.Sprintf(`{"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "name": "pgproductscdc", %s,
			"snapshot.mode": "always", "database.dbname": %q, "topic.prefix": "%spg", %s}`,
			address(o.store.URL), o.store.Name, prefix, sqlDebeziumSettings),
		"mongocdcsink": fmt.Sprintf(`{"name": "mongocdcsink", "connector.class": "com.mongodb.kafka.connect.MongoSinkConnector",
			"topics": "%sCUSTOMERS_ORDERS_COMPLETE", "connection.uri": %q,
			"key.converter": "org.apache.kafka.connect.converters.IntegerConverter", "value.converter": "io.confluent.connect.avro.AvroConverter",
			"value.converter.schemas.enable": "true", "value.converter.schema.registry.url": "http://schema-registry:8081",
			"database": %q, "collection": "orders"}`, prefix, o.target.URL, o.target.Name),
	}
	o.script = strings.NewReplacer("´", "`", ".crm.", "."+o.crm.Name+".").Replace(sqlOrdersScript)
	return o
}

var sqlDocumentID = regexp.MustCompile(`"_id":(\{[^}]*\}|[^,]*),`)

// check expects the first two orders, and then adds one that has no product. The second join's key is the
// order's id, as the script asks, so that is in the record's key and not in the document.
func (o sqlOrders) check(u sqlUser, pipeline string) {
	u.Helper()
	want := []string{
		`{"username":"emmy","name":"Emmy","surname":"Noether","quantity":5,"customerid":2,"productname":"Chalk","brand":"Slate","price":41}`,
		`{"username":"ada","name":"Ada","surname":"Byron","quantity":7,"customerid":1,"productname":"Notebook","brand":"Margin","price":34}`,
		`{"username":"ada","name":"Ada","surname":"Byron","quantity":9,"customerid":1,"productname":null,"brand":null,"price":null}`,
	}
	for n := 2; n <= 3; n++ {
		if n == 3 {
			o.crm.Exec("INSERT INTO dbo.Orders VALUES (3, 1, 9, 1)")
		}
		u.wait(pipeline)
		var got []string
		for _, document := range o.target.JSON("orders") {
			got = append(got, sqlDocumentID.ReplaceAllString(document, ""))
		}
		assert.ElementsMatch(u, want[:n], got)
	}
}

func sqlOrdersWalkthrough(u sqlUser) {
	o, api := sqlNewOrders(u, u.d.Name), connectUser{T: u.T, d: u.d}
	plugins := api.call(http.StatusOK, "GET", "/connector-plugins", nil).body
	for _, class := range []string{"MongoSink", "JdbcSink", "MongoSource", "JdbcSource", "Postgres", "SqlServer"} {
		assert.Contains(u, plugins, "."+class+`Connector"`)
	}
	for _, name := range []string{"mssqlcrmcdc", "pgproductscdc", "mongocdcsink"} {
		path := "/connectors/" + name + "/config"
		api.call(http.StatusCreated, "PUT", path, o.connectors[name])
		var sent connect.Config
		require.NoError(u, json.Unmarshal([]byte(o.connectors[name]), &sent))
		masked, err := json.Marshal(sent.Masked())
		require.NoError(u, err)
		assert.JSONEq(u, string(masked), api.call(http.StatusOK, "GET", path, nil).body)
	}

	// This is what the Avro console consumer needs, with an IntegerDeserializer for the keys.
	u.wait("mssqlcrmcdc")
	customer := u.d.Servers.ReadTopic(u.d.Name + "mssql." + o.crm.Name + ".dbo.Customers")[0]
	assert.Equal(u, "\x00\x00\x00\x01", string(customer.Key))
	response, err := http.Get(fmt.Sprintf("%s/schemas/ids/%d/schema", u.d.RegistryURL, binary.BigEndian.Uint32(customer.Value[1:])))
	require.NoError(u, err)
	defer response.Body.Close()
	var schema struct{ Fields []struct{ Name string } }
	require.NoError(u, json.NewDecoder(response.Body).Decode(&schema))
	assert.Equal(u, "[{id} {name} {surname} {address} {zip_code} {city} {country} {username}]", fmt.Sprint(schema.Fields))

	// Each CREATE is followed by a look at what it holds, which stays open for the order that comes later.
	set, creates, _ := strings.Cut(o.script, ";")
	statements := strings.SplitAfter(creates, ";")
	var later []func()
	for i, preview := range sqlOrdersPreviews {
		u.run(set + ";" + statements[i])
		_, next := u.push(set + "; SELECT * FROM " + preview.of + " EMIT CHANGES;")
		later = append(later, func() {
			var got []string
			for range preview.rows {
				got = append(got, next())
			}
			assert.ElementsMatch(u, preview.rows, got, preview.of)
		})
	}
	o.check(u, "mongocdcsink")
	for _, check := range later {
		check()
	}
	u.run("\nexit\n")
}

var sqlOrdersPreviews = []struct {
	of   string
	rows []string
}{
	{"customers", []string{
		`{"id":1,"name":"Ada","surname":"Byron","address":null,"zip_code":null,"city":null,"country":null,"username":"ada"}`,
		`{"id":2,"name":"Emmy","surname":"Noether","address":null,"zip_code":null,"city":null,"country":null,"username":"emmy"}`,
	}},
	{"ORDERS", []string{
		`{"id":1,"itemid":2,"quantity":5,"customerid":2}`, `{"id":2,"itemid":1,"quantity":7,"customerid":1}`, `{"id":3,"itemid":1,"quantity":9,"customerid":1}`,
	}},
	{"CUSTOMERS_ORDERS", []string{
		`{"customerid":2,"orderid":1,"username":"emmy","name":"Emmy","surname":"Noether","quantity":5}`,
		`{"customerid":1,"orderid":2,"username":"ada","name":"Ada","surname":"Byron","quantity":7}`,
		`{"customerid":1,"orderid":3,"username":"ada","name":"Ada","surname":"Byron","quantity":9}`,
	}},
	{"products", []string{`{"id":1,"name":"Chalk","brand":"Slate","price":41}`, `{"id":2,"name":"Notebook","brand":"Margin","price":34}`}},
	{"CUSTOMERS_ORDERS_COMPLETE", []string{
		`{"orderid":1,"username":"emmy","name":"Emmy","surname":"Noether","quantity":5,"customerid":2,"productname":"Chalk","brand":"Slate","price":41}`,
		`{"orderid":2,"username":"ada","name":"Ada","surname":"Byron","quantity":7,"customerid":1,"productname":"Notebook","brand":"Margin","price":34}`,
		`{"orderid":3,"username":"ada","name":"Ada","surname":"Byron","quantity":9,"customerid":1,"productname":null,"brand":null,"price":null}`,
	}},
}

func sqlMoviesWalkthrough(u sqlUser) {
	kafka, movies, ratings := u.d.Servers, u.d.Name+"movies-raw", u.d.Name+"ratings"
	kafka.MakeTopic(movies, 1, "delete")
	kafka.MakeTopic(ratings, 1, "delete")
	kafka.Produce(movies, "", `{"movie_id": 1, "title": "Metropolis", "release_year": 1927, "country": "Germany"}`)
	kafka.Produce(ratings, "", `{"movie_id": 1, "rating": 8.0}`)
	u.run(`CREATE STREAM movies_src (movie_id LONG, title VARCHAR, release_year INT) WITH (VALUE_FORMAT='JSON', KAFKA_TOPIC='movies-raw');
		CREATE STREAM movies_rekeyed AS SELECT * FROM movies_src PARTITION BY movie_id;`)
	assert.Equal(u, []string{`{"MOVIE_ID":1,"TITLE":"Metropolis","RELEASE_YEAR":1927}`}, u.rows("SELECT * FROM movies_src;"))
	u.wait("sql-MOVIES_REKEYED")
	_, nextMovie := u.push("SELECT * FROM movies_rekeyed EMIT CHANGES;")
	kafka.Produce(movies, "", `{"movie_id": 3, "title": "Sunrise", "release_year": 1927}`)
	assert.Equal(u, `{"MOVIE_ID":3,"TITLE":"Sunrise","RELEASE_YEAR":1927}`, nextMovie())
	u.run(`CREATE TABLE movies_ref (movie_id LONG, title VARCHAR, release_year INT) WITH (VALUE_FORMAT='JSON', KAFKA_TOPIC='MOVIES_REKEYED', KEY='movie_id');
		CREATE STREAM ratings (movie_id LONG, rating DOUBLE) WITH (VALUE_FORMAT='JSON', KAFKA_TOPIC='ratings');`)

	// The query starts after the first rating, and has nulls until its movie comes.
	_, next := u.push("SELECT m.title, m.release_year, r.rating FROM ratings r LEFT OUTER JOIN movies_ref m on r.movie_id = m.movie_id;")
	kafka.Produce(ratings, "", `{"movie_id": 2, "rating": 6.5}`)
	assert.Equal(u, `{"TITLE":null,"RELEASE_YEAR":null,"RATING":6.5}`, next())
	kafka.Produce(movies, "", `{"movie_id": 2, "title": "Nosferatu", "release_year": 1922}`)
	u.wait("sql-MOVIES_REF")
	kafka.Produce(ratings, "", `{"movie_id": 2, "rating": 8.5}`)
	assert.Equal(u, `{"TITLE":"Nosferatu","RELEASE_YEAR":1922,"RATING":8.5}`, next())

	assert.ElementsMatch(u, []string{`{"TITLE":"Metropolis","AVG_RATING":8,"NUM_RATINGS":1}`, `{"TITLE":"Nosferatu","AVG_RATING":7.5,"NUM_RATINGS":2}`},
		u.rows(`CREATE TABLE movie_ratings AS SELECT m.title, SUM(r.rating)/COUNT(r.rating) AS avg_rating, COUNT(r.rating) AS num_ratings
			FROM ratings r LEFT OUTER JOIN movies_ref m ON m.movie_id = r.movie_id GROUP BY m.title;
			SELECT * FROM movie_ratings;`))
	rekeyed := kafka.ReadTopic(u.d.Name + "MOVIES_REKEYED")
	require.Len(u, rekeyed, 3)
	assert.Equal(u, "\x00\x00\x00\x00\x00\x00\x00\x01"+`{"TITLE":"Metropolis","RELEASE_YEAR":1927}`, string(rekeyed[0].Key)+string(rekeyed[0].Value))
}
