package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/rpc"
)

// shop has one pipeline, with 250 dead letters.
type shop struct{}

func (shop) GetStatus(context.Context, *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	return &api.GetStatusResponse{Pipelines: []*api.PipelineStatus{{Name: "shop"}}}, nil
}

func (shop) GetGraph(_ context.Context, r *api.GetGraphRequest) (*api.GetGraphResponse, error) {
	if r.Name != "shop" {
		return nil, problem.New("pipeline.unknown", "there is no such pipeline")
	}
	return &api.GetGraphResponse{}, nil
}

func (shop) ListDeadLetters(_ context.Context, r *api.ListDeadLettersRequest) (*api.ListDeadLettersResponse, error) {
	if r.Id != "" {
		return nil, errors.New("a whole record was asked for")
	}
	response := &api.ListDeadLettersResponse{}
	for i := range 250 {
		response.Letters = append(response.Letters, &api.DeadLetter{Key: fmt.Sprint(i)})
	}
	return response, nil
}

func ask(t *testing.T, token, method, url, authorization string) *httptest.ResponseRecorder {
	t.Helper()
	handler, err := New(shop{}, rpc.Security{Token: token}, "http://jaeger.example")
	if err != nil {
		t.Fatal(err)
	}
	request, answer := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	handler.ServeHTTP(answer, request)
	return answer
}

func TestAccess(t *testing.T) {
	for _, c := range []struct {
		token, method, host, authorization string
		files, calls                       int
	}{
		{"", "GET", "127.0.0.1:8084", "", 200, 200},
		{"", "GET", "localhost:8084", "", 200, 200},
		{"", "GET", "rebound.example:8084", "", 403, 403},
		{"", "POST", "localhost:8084", "", 405, 405},
		{"sesame", "GET", "localhost:8084", "", 200, 401},
		{"sesame", "GET", "localhost:8084", "Bearer barley", 200, 401},
		{"sesame", "GET", "braid.example", "Bearer sesame", 200, 200},
		{"sesame", "DELETE", "braid.example", "Bearer sesame", 405, 405},
	} {
		for path, want := range map[string]int{
			"/": c.files, "/main.js": c.files,
			"/api/status": c.calls, "/api/settings": c.calls, "/api/graph?name=shop": c.calls, "/api/deadletters?name=shop": c.calls,
		} {
			got := ask(t, c.token, c.method, "http://"+c.host+path, c.authorization)
			if got.Code != want || got.Header().Get("Content-Security-Policy") != policy {
				t.Errorf("%+v: %s gives %d with the headers %v, want %d and the policy", c, path, got.Code, got.Header(), want)
			}
			if challenge := got.Header().Get("WWW-Authenticate"); want == http.StatusUnauthorized && !strings.HasPrefix(challenge, "Bearer") {
				t.Errorf("%+v: %s challenges with %q", c, path, challenge)
			}
		}
	}
}

func TestOnlyTheNewestLettersAreSent(t *testing.T) {
	answer := ask(t, "", "GET", "http://localhost/api/deadletters?name=shop&id=abc", "")
	var got api.ListDeadLettersResponse
	if err := protojson.Unmarshal(answer.Body.Bytes(), &got); err != nil {
		t.Fatalf("%v in %s", err, answer.Body)
	}
	if total := answer.Header().Get("X-Total-Count"); total != "250" || len(got.Letters) != 100 || got.Letters[0].Key != "150" {
		t.Errorf("got %d of %s letters: %v", len(got.Letters), total, got.Letters)
	}
}

func TestAFailureCarriesItsProblems(t *testing.T) {
	answer := ask(t, "", "GET", "http://localhost/api/graph?name=other", "")
	var got api.Failure
	err := protojson.Unmarshal(answer.Body.Bytes(), &got)
	if err != nil || answer.Code != http.StatusNotFound || len(got.Problems) != 1 || got.Problems[0].Code != "pipeline.unknown" {
		t.Errorf("got %d and %s: %v", answer.Code, answer.Body, err)
	}
}

func TestTracesMustBeAWebAddress(t *testing.T) {
	for _, address := range []string{"javascript:alert(1)", "jaeger:16686", "/jaeger", "http://", "http://a b", "https://me:hunter2@jaeger.example"} {
		_, err := New(shop{}, rpc.Security{}, address)
		if p := problem.As(err); p == nil || p.Code != "config.traces_url" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
