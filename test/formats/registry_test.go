// Package formats tests the schema registry on real Kafka, and Braid's Avro against Confluent's Python client.
package formats

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/datadriven"

	"braid/pkg/bus"
	"braid/pkg/registry"
	"braid/services/control/registryapi"
	"braid/test/harness"
)

// must is used as must(f())(t).
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// newRegistry returns a function that opens another replica of one new registry.
func newRegistry(t *testing.T) func() *registry.Store {
	servers := harness.Shared(t)
	config := bus.Config{Brokers: servers.KafkaBrokers, Prefix: servers.TopicPrefix()}
	return func() *registry.Store {
		cluster := must(bus.Connect(config))(t)
		t.Cleanup(cluster.Close)
		store := must(registry.OpenStore(t.Context(), cluster))(t)
		t.Cleanup(store.Close)
		return store
	}
}

func serve(t *testing.T, store *registry.Store) string {
	server := httptest.NewServer(registryapi.New(store))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRacingWritersAgree(t *testing.T) {
	t.Parallel()
	const count = 20
	open := newRegistry(t)
	schema := func(i int) string { return fmt.Sprintf(`{"type":"fixed","name":"F","size":%d}`, i+1) }
	var ids [2][count]int
	var writers sync.WaitGroup
	for w, store := range []*registry.Store{open(), open()} {
		writers.Go(func() {
			for n := range count {
				i := (n + w*count/2) % count
				var err error
				if ids[w][i], err = store.Register(t.Context(), "contested", schema(i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if ids[0] != ids[1] {
		t.Fatalf("the writers got different ids: %v", ids)
	}
	must(0, open().Read(t.Context(), func(s *registry.State) error {
		versions, err := s.Versions("contested", true)
		for n, v := range versions {
			if len(versions) != count || v.Version != n+1 || v.ID != n+1 || v.Schema != schema(slices.Index(ids[0][:], v.ID)) {
				return fmt.Errorf("a new replica sees %+v among %d versions", v, len(versions))
			}
		}
		return err
	}))(t)
}

func call(t *testing.T, method, url, contentType, body string) string {
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t)
	request.Header.Set("Content-Type", contentType)
	response := must(http.DefaultClient.Do(request))(t)
	defer response.Body.Close()
	if got := response.Header.Get("Content-Type"); got != registry.MediaType {
		t.Errorf("%s %s answered with %s", method, url, got)
	}
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body))(t))
}

// Each line of a case is METHOD PATH, then a body or, after "schema", a schema
// to send as one. Requests alternate between two replicas.
func TestREST(t *testing.T) {
	t.Parallel()
	open := newRegistry(t)
	urls, calls := []string{serve(t, open()), serve(t, open())}, 0
	datadriven.RunTest(t, "testdata/rest", func(t *testing.T, d *datadriven.TestData) (out string) {
		for line := range strings.Lines(d.Input) {
			words := append(strings.SplitN(strings.TrimSpace(line), " ", 3), "")
			if schema, ok := strings.CutPrefix(words[2], "schema "); ok {
				words[2] = string(must(json.Marshal(map[string]string{"schema": schema}))(t))
			}
			calls++
			out += call(t, words[0], urls[calls%2]+words[1], registry.MediaType, words[2])
		}
		return out
	})
	for status, got := range map[string]string{
		"413": call(t, "POST", urls[0]+"/subjects/s/versions", "application/json", `{"schema":"`+strings.Repeat(" ", 2<<20)+`"}`),
		"415": call(t, "POST", urls[0]+"/subjects/s/versions", "text/plain", `{"schema":"\"int\""}`),
	} {
		if !strings.HasPrefix(got, status) {
			t.Errorf("got %s, want %s", got, status)
		}
	}
}

func TestClientIsNotRefusedAChange(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := must(registry.Open(ctx, nil, serve(t, newRegistry(t)())))(t)
	defer client.Close()
	for i, schema := range []string{`"int"`, `"string"`} {
		id := must(client.Register(ctx, "a/b-value", schema))(t)
		if id != i+1 || must(client.Schema(ctx, id))(t) != schema || must(client.Latest(ctx, "a/b-value"))(t) != id {
			t.Fatalf("%s got the id %d", schema, id)
		}
	}
	must(0, client.Forget(ctx, "a/b"))(t)
	if id := must(client.Latest(ctx, "a/b-value"))(t); id != 0 {
		t.Fatalf("a forgotten topic has the schema %d", id)
	}
}
