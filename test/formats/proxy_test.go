package formats

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"

	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/format"
	"braid/pkg/registry"
	"braid/pkg/spec"
	"braid/services/control/restproxy"
	"braid/test/harness"
	"braid/test/stack"
)

// exchange makes a request with headers from pairs of name and value, and returns the answer's status and body.
func exchange(t *testing.T, method, url, body string, headers ...string) string {
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response := must(http.DefaultClient.Do(request))(t)
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body))(t))
}

// The requests are those of Confluent's Kafka workshop. Its jq command wraps each schema in an array, which makes it a union.
func TestSchemaExercises(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t, harness.Only(stack.Control), harness.Env("BRAID_TOKEN=sesame"))
	topic := d.Name + "-movies-raw"
	expect := func(want, method, url, body string, headers ...string) {
		t.Helper()
		got := exchange(t, method, url, body, append([]string{"Authorization", "Bearer sesame"}, headers...)...)
		assert.Contains(t, strings.ReplaceAll(got, topic, "movies-raw"), want)
	}
	movie := func(more string) string {
		return string(must(json.Marshal(`[{"type":"record","name":"movie","fields":[{"name":"movie_id","type":"long"},` +
			`{"name":"title","type":"string"},{"name":"release_year","type":"long"}` + more + `]}]`))(t))
	}
	const required, optional = `,{"name":"director","type":"string"}`, `,{"name":"director","type":"string","default":"unknown"}`
	const first = `{"movie":{"movie_id": 1, "title": "Ready Player One", "release_year":2018}}`
	const directed = `{"movie":{"movie_id":2,"title":"Up","release_year":2009,"director":"D"}}`
	toRegistry := func(want, path, schema string) {
		t.Helper()
		expect(want, "POST", d.RegistryURL+fmt.Sprintf(path, topic), `{"schema": `+schema+`}`, "Content-Type", "application/vnd.schemaregistry.v1+json")
	}
	produce := func(want, schema, value string, headers ...string) {
		t.Helper()
		expect(want, "POST", d.ProxyURL+"/topics/"+topic, `{`+schema+`, "records": [{"value": `+value+`}]}`,
			append([]string{"Content-Type", "application/vnd.kafka.avro.v2+json", "Accept", "application/vnd.kafka.v2+json"}, headers...)...)
	}
	messages := d.ProxyURL + "/topics/" + topic + "/partitions/0/messages?offset=0&count=10"

	toRegistry(`200 {"id":1}`, "/subjects/%s-value/versions", movie(""))
	produce(`200 {"offsets":[{"partition":0,"offset":0,"error_code":null,"error":null}],"key_schema_id":null,"value_schema_id":1}`, `"value_schema_id": 1`, first)
	toRegistry(`200 {"is_compatible":false,`, "/compatibility/subjects/%s-value/versions/latest", movie(required))
	toRegistry(`200 {"is_compatible":true,`, "/compatibility/subjects/%s-value/versions/latest", movie(optional))
	produce(`422 {"error_code":42203,`, `"value_schema_id": 1`, directed)
	produce(`409 {"error_code":40901,`, `"value_schema": `+movie(required), directed)
	produce(`"offset":1,"error_code":null,"error":null}],"key_schema_id":null,"value_schema_id":2}`, `"value_schema": `+movie(optional), directed)

	produce("401 ", `"value_schema_id": 1`, first, "Authorization", "Bearer sesam")
	produce("403 ", `"value_schema_id": 1`, first, "Origin", "https://page.example")
	expect("401 ", "GET", messages, "", "Authorization", "")
	expect(`200 [{"topic":"movies-raw","key":null,"value":{"movie":{"movie_id":1,"title":"Ready Player One","release_year":2018}},"partition":0,"offset":0},`+
		`{"topic":"movies-raw","key":null,"value":`+directed+`,"partition":0,"offset":1}]`, "GET", messages, "", "Accept", "application/vnd.kafka.avro.v1+json")

	// The next exercise deletes the topic, and makes it again for JSON.
	d.Servers.DeleteTopic(topic)
	harness.Eventually(t, func() error {
		if got := exchange(t, "GET", messages, "", "Authorization", "Bearer sesame"); !strings.Contains(got, "40401") {
			return fmt.Errorf("the deleted topic gives %s", got)
		}
		return nil
	})
	expect(`"offset":0,`, "POST", d.ProxyURL+"/topics/"+topic, `{"records":[{"value":{"movie_id":1}}]}`, "Content-Type", "application/vnd.kafka.json.v2+json")

	everywhere := "0.0.0.0" + d.ProxyURL[strings.LastIndexByte(d.ProxyURL, ':'):]
	exposed := d.NewReplica(stack.Control).Run([]string{"BRAID_TOKEN=", "BRAID_PROXY_LISTEN=" + everywhere})
	assert.Contains(t, exposed.Output(), "BRAID_PROXY_LISTEN="+everywhere+" would take calls from other hosts without authentication")
}

// Each line of a case is METHOD PATH EMBEDDING, and then any body. T stands for the test's unique name.
// The proxy uses the registry as it would an existing one, through its REST API.
func TestProxy(t *testing.T) {
	t.Parallel()
	servers, ctx := harness.Shared(t), t.Context()
	name := servers.TopicPrefix()
	cluster := must(bus.Connect(bus.Config{Brokers: servers.KafkaBrokers, Prefix: name + "-own"}))(t)
	t.Cleanup(cluster.Close)
	pipelines := must(catalog.Open(ctx, cluster))(t)
	t.Cleanup(pipelines.Close)
	schemas := must(registry.Open(ctx, nil, serve(t, newRegistry(t)())))(t)
	t.Cleanup(schemas.Close)
	server := httptest.NewServer(restproxy.New(cluster, pipelines, schemas))
	t.Cleanup(server.Close)

	servers.MakeTopic(name+"-three", 3, "delete")
	servers.MakeTopic(name+"-table", 1, "compact")
	must(cluster.Ensure(ctx, bus.Topic{Name: name + "-three"}, bus.Topic{Name: name + "-table"}))(t)
	topic := func(suffix string, foreign bool) spec.Topic {
		return spec.Topic{Topic: format.Topic{Name: name + suffix, Foreign: foreign}}
	}
	must(0, pipelines.Update(ctx, "shop", func(*catalog.Definition) (*catalog.Definition, error) {
		return &catalog.Definition{Pipeline: spec.Pipeline{
			Version: spec.Version, Name: "shop", State: spec.Paused,
			Sources: []spec.Source{{Tables: []spec.Table{{Topic: topic(".orders", false)}, {Topic: topic("-three", true)}}}},
			Views:   []spec.View{{Stages: []spec.Stage{{Output: topic(".view", false)}}}},
		}}, nil
	}))(t)

	send := func(method, path, as, body string) string {
		if !strings.Contains(as, "/") {
			as = "application/vnd.kafka." + as + ".v2+json"
		}
		got := exchange(t, method, server.URL+strings.Replace(path, "T", name, 1), body, "Content-Type", as, "Accept", as)
		return strings.NewReplacer(name, "T", `,"error_code":null,"error":null`, "").Replace(got)
	}
	datadriven.RunTest(t, "testdata/proxy", func(t *testing.T, d *datadriven.TestData) (out string) {
		for line := range strings.Lines(d.Input) {
			words := append(strings.SplitN(strings.TrimSpace(line), " ", 4), "")
			out += send(words[0], words[1], words[2], words[3])
		}
		return out
	})

	batch := func(count int, value string) string {
		return `{"records":[` + strings.Repeat(`{"value":"`+value+`"},`, count-1) + `{"value":"` + value + `"}]}`
	}
	assert.Contains(t, send("POST", "/topics/T-refused", "json", batch(10_001, "")), "413 ")
	assert.Contains(t, send("POST", "/topics/T-refused", "json", batch(8, strings.Repeat("x", 1<<20))), "413 ")
	assert.Contains(t, send("POST", "/topics/T-many", "json", batch(10_000, "")), `{"partition":0,"offset":9999}],`)
	for range 2 {
		assert.Contains(t, send("POST", "/topics/T-large", "json", batch(5, strings.Repeat("x", 1<<20))), "200 ")
	}
	assert.Equal(t, 8, strings.Count(send("GET", "/topics/T-large/partitions/0/messages?offset=0&count=10", "json", ""), `"offset"`))
	servers.ExpireRecords(name+"-large", 1)
	assert.Equal(t, "200 []\n", send("GET", "/topics/T-large/partitions/0/messages?offset=1", "json", ""))

	for _, untouched := range []string{"-refused", ".orders", ".view", "_view", "-own.other"} {
		assert.Empty(t, servers.Topics(name+untouched))
		assert.Zero(t, must(schemas.Latest(ctx, name+untouched+"-value"))(t))
	}
}
