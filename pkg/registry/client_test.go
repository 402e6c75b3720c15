package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/avro"

	"braid/pkg/problem"
)

func TestClientTellsBadRecordsFromOutages(t *testing.T) {
	replies := map[string]string{
		"/schemas/ids/1":             `{"schema":"{\"type\":\"array\",\"items\":\"P\"}","references":[{"name":"P","subject":"a/b","version":3}]}`,
		"/subjects/a%2Fb/versions/3": `{"schema":"{\"type\":\"fixed\",\"name\":\"P\",\"size\":1}"}`,
		"/schemas/ids/2":             `{"schema":"","schemaType":"JSON"}`,
		"/schemas/ids/3":             `404{"error_code":40403,"message":"Schema not found"}`,
		"/schemas/ids/4":             `503<html>`,
		"/schemas/ids/5":             `404<html>`,
		"/subjects/s/versions":       `403{"error_code":40301,"message":"denied"}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "s3cret" {
			t.Errorf("the password is %q", password)
		}
		reply, status := replies[r.URL.EscapedPath()], 0
		if _, err := fmt.Sscanf(reply, "%3d", &status); err == nil {
			w.WriteHeader(status)
			reply = reply[3:]
		}
		fmt.Fprint(w, reply)
	}))
	defer server.Close()
	c, err := Open(t.Context(), nil, strings.Replace(server.URL, "//", "//me:s3cret@", 1))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	whole, err := c.Schema(t.Context(), 1)
	if _, parseErr := avro.Parse(whole); err != nil || parseErr != nil {
		t.Fatalf("the schema with a reference is %s: %v, %v", whole, err, parseErr)
	}
	for id, code := range map[int]string{2: "registry.not_avro", 3: "registry.unknown_schema", 4: "plain", 5: "plain"} {
		if _, err := c.Schema(t.Context(), id); problem.From(err, "plain").Code != code || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("schema %d gave %v, want %s", id, err, code)
		}
	}
	if _, err := c.Register(t.Context(), "s", `"int"`); problem.From(err, "").Code != "registry.refused" {
		t.Errorf("got %v", err)
	}
	server.Close()
	if cached, err := c.Schema(t.Context(), 1); cached != whole {
		t.Errorf("a known schema needed the server: %v", err)
	}
	if _, err := Open(t.Context(), nil, "me:s3cret@host"); problem.From(err, "").Code != "registry.bad_url" || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}
