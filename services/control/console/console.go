// Package console serves the page that shows the pipelines, and the calls that it makes.
//
// Invariant: no request changes anything or returns a row's values other than its key. Every
// answer about the deployment passes the guard of control's HTTP APIs. With a token, the
// page's own files do not, since they are the same everywhere and are what asks for it.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/rpc"
)

const (
	// policy lets the page load only its own files, call only control, and never turn text into markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// patience is shorter than the page's, so that it can tell a slow Kafka from an absent control.
	patience = 6 * time.Second
	// mostLetters is how many dead letters an answer holds. They are the newest.
	mostLetters = 100
)

//go:embed page
var files embed.FS

// Control is the part of ControlService that the page shows.
type Control interface {
	GetStatus(context.Context, *api.GetStatusRequest) (*api.GetStatusResponse, error)
	GetGraph(context.Context, *api.GetGraphRequest) (*api.GetGraphResponse, error)
	ListDeadLetters(context.Context, *api.ListDeadLettersRequest) (*api.ListDeadLettersResponse, error)
}

// New returns the console's handler, which does its own authentication. traces is BRAID_TRACES_URL, and may be empty.
func New(c Control, security rpc.Security, traces string) (http.Handler, error) {
	if u, err := url.Parse(traces); traces != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil) {
		return nil, problem.New("config.traces_url", "BRAID_TRACES_URL is not an http or https address without a user or password").
			WithFix("give the address at which a browser finds Jaeger, such as http://127.0.0.1:16686")
	}
	page, err := fs.Sub(files, "page")
	if err != nil {
		return nil, err
	}
	static := http.FileServerFS(page)
	if security.Token == "" {
		static = security.Guard(static)
	}
	guarded := security.Guard(calls(c, traces))
	mux := http.NewServeMux()
	mux.Handle("GET /", static)
	mux.HandleFunc("GET /api/", func(w http.ResponseWriter, r *http.Request) { guarded.ServeHTTP(bearerOnly{w}, r) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}), nil
}

// bearerOnly keeps a browser from opening its own password box over the page's form.
type bearerOnly struct{ http.ResponseWriter }

func (w bearerOnly) WriteHeader(status int) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="braid"`)
	}
	w.ResponseWriter.WriteHeader(status)
}

func calls(c Control, traces string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/settings", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"tracesUrl": traces}) // fails only if the client has gone
	})
	mux.Handle("/api/status", call(func(ctx context.Context, _ string, _ http.Header) (proto.Message, error) {
		return c.GetStatus(ctx, &api.GetStatusRequest{})
	}))
	mux.Handle("/api/graph", call(func(ctx context.Context, name string, _ http.Header) (proto.Message, error) {
		return c.GetGraph(ctx, &api.GetGraphRequest{Name: name})
	}))
	mux.Handle("/api/deadletters", call(func(ctx context.Context, name string, header http.Header) (proto.Message, error) {
		response, err := c.ListDeadLetters(ctx, &api.ListDeadLettersRequest{Name: name})
		if err != nil {
			return nil, err
		}
		header.Set("X-Total-Count", strconv.Itoa(len(response.Letters)))
		response.Letters = response.Letters[max(0, len(response.Letters)-mostLetters):]
		return response, nil
	}))
	return mux
}

// call answers with a message about the named pipeline, or with an api.Failure.
type call func(ctx context.Context, name string, header http.Header) (proto.Message, error)

func (c call) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	status := http.StatusOK
	message, err := c(ctx, r.URL.Query().Get("name"), w.Header())
	if err != nil {
		status, message = http.StatusServiceUnavailable, &api.Failure{Problems: api.NewProblems(problem.All(err, "control.unavailable"))}
		if p := problem.As(err); p != nil && p.Code == "pipeline.unknown" {
			status = http.StatusNotFound
		}
	}
	body, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // fails only if the client has gone
}
