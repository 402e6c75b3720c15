package bench

import (
	"fmt"
	"net/url"
	"os"
	"strings"

	"braid/test/harness"
	"braid/test/peers"
	"braid/test/shop"
	"braid/test/stack"
)

// A contender's methods start its processes, and return the function that hands them
// the work. Topics are named as Braid names them, after the name that is returned.
type contender interface {
	pipeline(db *harness.PostgresDB, target *harness.MongoDB) (name string, handOver func())
	capture(db *harness.PostgresDB) (name string, handOver func())
	captureMySQL(db *harness.MySQLDB) (name string, handOver func())
	captureMongo(db *harness.MongoDB) (name string, handOver func())
	join(tables string) (name string, handOver func())
	sink(topic string, target *harness.MongoDB) (handOver func())
}

func tableTopics(name string) string { return name + ".db.public." }
func viewTopic(name string) string   { return name + "." + view }

func (t *trial) contender() contender {
	if t.base.Contender == Braid {
		return braid{t}
	}
	return t.java()
}

type braid struct{ *trial }

var pipelineServices = []string{stack.CapturePostgres, stack.Joiner, stack.MongoSink}

// deploy starts control and other services, on their default settings.
func (t *trial) deploy(services ...string) *harness.Deployment {
	services = append([]string{stack.Control}, services...)
	d := t.servers.Deploy(harness.Only(services...),
		harness.Env("BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR"), "BRAID_FILE_ROOT="+t.files))
	for _, name := range services {
		t.own[name] = d.Service(name).Pid
		t.Cleanup(d.Service(name).Stop) // which finishes its profile
	}
	return d
}

func (b braid) pipeline(db *harness.PostgresDB, target *harness.MongoDB) (string, func()) {
	s := &shop.Shop{Deployment: b.deploy(pipelineServices...), DB: db, Target: target}
	return s.Name, func() { s.Apply(s.Pipeline(map[string]string{view: shop.Orders})) }
}

func (b braid) capture(db *harness.PostgresDB) (string, func()) {
	return b.captureJSON(stack.CapturePostgres, "postgres", db.URL, "public.orders")
}

func (b braid) captureMySQL(db *harness.MySQLDB) (string, func()) {
	return b.captureJSON(stack.CaptureMySQL, "mysql", db.URL, db.Name+".orders")
}

func (b braid) captureMongo(db *harness.MongoDB) (string, func()) {
	return b.captureJSON(stack.CaptureMongo, "mongo", db.URL,
		"{name: "+db.Name+".orders, columns: {_id: int, id: int, customerid: int, itemid: int, quantity: int}}")
}

func (b braid) captureJSON(service, kind, url, table string) (string, func()) {
	d := b.deploy(service)
	return d.Name, func() {
		d.Apply(fmt.Sprintf("name: %s\nsources:\n  db: {%s: {url: %q}, tables: [%s], key_format: json, value_format: json}", d.Name, kind, url, table))
	}
}

func (b braid) join(tables string) (string, func()) {
	d := b.deploy(stack.Joiner)
	query := shop.Orders
	for _, table := range prefixed("") {
		query = strings.Replace(query, "db.public."+table, `bus."`+tables+table+`"`, 1)
	}
	return d.Name, func() {
		d.Apply(fmt.Sprintf(`
name: %s
sources:
  bus:
    kafka: {}
    envelope: true
    tables:
      - {name: %[2]scustomers, key: [id], columns: {id: int, name: text, surname: text, username: text}}
      - {name: %[2]sproducts, key: [id], columns: {id: int, name: text, brand: text, price: "numeric(10,2)"}}
      - {name: %[2]sorders, key: [id], columns: {id: int, customerid: int, itemid: int, quantity: int}}
views:
  %s: {sql: %q, key_format: json, value_format: json}`, d.Name, tables, view, query))
	}
}

func (b braid) sink(topic string, target *harness.MongoDB) func() {
	_, handOver := b.sinkOf(stack.MongoSink, topic, fmt.Sprintf("mongo: {url: %q, database: %s, collection: %s}", target.URL, target.Name, view))
	return handOver
}

// sinkOf is sink for any kind of target.
func (b braid) sinkOf(service, topic, target string) (*harness.Deployment, func()) {
	d := b.deploy(service)
	return d, func() {
		d.Apply(fmt.Sprintf(`
name: %s
sources:
  bus:
    kafka: {}
    tables:
      - name: %s
        key: [_id]
        columns: {_id: int, orderid: int, username: text, name: text, surname: text, quantity: int, customerid: int,
          productname: text, brand: text, price: "numeric(10,2)"}
sinks:
  out: {from: bus.%[2]s, %s}`, d.Name, topic, target))
	}
}

type java struct {
	*trial
	*peers.Stack
	name string
}

func (t *trial) java() java {
	return java{t, peers.New(t, t.servers.KafkaBrokers, t.base.Row == "latency"), t.servers.TopicPrefix()}
}

func (j java) connect() *peers.Connect {
	worker := j.Connect()
	j.own[Connect] = func() int { return worker.Pid }
	return worker
}

func (j java) joiner(tables string) *peers.JVM {
	start := j.Streams
	if j.base.Contender == Flink {
		start = j.Flink
	}
	jvm := start(tables, viewTopic(j.name))
	j.own[j.base.Contender] = func() int { return jvm.Pid }
	return jvm
}

func (j java) addDebezium(worker *peers.Connect, kind, address string, tables ...string) {
	u, err := url.Parse(address)
	j.must(err)
	password, _ := u.User.Password()
	worker.Add(j.name+"-source", peers.Values{
		"prefix": j.name + ".db", "host": u.Hostname(), "port": u.Port(), "user": u.User.Username(), "password": password,
		"database": u.Path[1:], "tables": strings.Join(tables, ","),
	}, "debezium", "debezium-"+kind)
}

func (j java) addSink(worker *peers.Connect, topic string, target *harness.MongoDB) {
	worker.Add(j.name+"-sink", peers.Values{"topic": topic, "url": target.URL, "database": target.Name, "collection": view}, "mongodb-sink")
}

func (j java) pipeline(db *harness.PostgresDB, target *harness.MongoDB) (string, func()) {
	if j.base.Contender == Flink { // it needs each change's old row
		for _, table := range tables {
			db.Exec("ALTER TABLE " + table + " REPLICA IDENTITY FULL")
		}
	}
	worker := j.connect()
	return j.name, func() {
		joiner := j.joiner(tableTopics(j.name))
		j.addSink(worker, viewTopic(j.name), target)
		joiner.AwaitJoin()
		j.awaitCalm()
		j.addDebezium(worker, "postgres", db.URL, prefixed("public.")...)
	}
}

func (j java) capture(db *harness.PostgresDB) (string, func()) {
	worker := j.readyWorker()
	return j.name, func() { j.addDebezium(worker, "postgres", db.URL, "public.orders") }
}

func (j java) captureMySQL(db *harness.MySQLDB) (string, func()) {
	worker := j.readyWorker()
	return j.name, func() { j.addDebezium(worker, "mysql", db.URL, db.Name+".orders") }
}

func (j java) captureMongo(db *harness.MongoDB) (string, func()) {
	worker := j.readyWorker()
	return j.name, func() {
		worker.Add(j.name+"-source", peers.Values{"prefix": j.name + ".db", "url": db.URL, "database": db.Name}, "mongodb-source")
	}
}

func (j java) join(tables string) (string, func()) { return j.name, func() { j.joiner(tables) } }

func (j java) sink(topic string, target *harness.MongoDB) func() {
	worker := j.readyWorker()
	return func() { j.addSink(worker, topic, target) }
}

func (j java) readyWorker() *peers.Connect {
	worker := j.connect()
	worker.Await()
	j.awaitCalm()
	return worker
}
