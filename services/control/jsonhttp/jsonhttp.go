// Package jsonhttp serves HTTP APIs in Confluent's manner.
//
// Invariant: every answer but a Text is JSON, and every refusal is {"error_code", "message"}.
// Handlers do no authentication: whoever mounts one adds that.
package jsonhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"braid/pkg/registry"
)

// timeout outlasts a Kafka transaction, which a read may have to wait for.
const timeout = 20 * time.Second

// Call answers one request with a value to send as JSON.
type Call func(*http.Request) (any, error)

// API is a set of calls.
type API struct {
	// Routes has the calls by their http.ServeMux patterns, each with a method.
	Routes map[string]Call
	// MediaType is that of the answers, but for a Typed one.
	MediaType     string
	MostBodyBytes int64
	// Timeout bounds a call. Zero suits one that waits only for Kafka.
	Timeout time.Duration
	// Refusal words a call's error that is not a *registry.Error.
	Refusal func(error) *registry.Error
}

// Typed is an answer with a media type, a status or headers of its own. One with a Status and no Body is empty.
type Typed struct {
	MediaType string
	Body      any
	Status    int
	Header    http.Header
}

// Text is an answer that is sent as it is.
type Text string

// Handler returns the API's handler. A path may end in a slash.
func (a API) Handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for pattern, call := range a.Routes {
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
		mux.Handle(pattern, a.serve(call))
	}
	for path, allowed := range methods {
		slices.Sort(allowed)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			a.refuse(w, httpError(http.StatusMethodNotAllowed))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { a.refuse(w, httpError(http.StatusNotFound)) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path, slashed := strings.CutSuffix(r.URL.EscapedPath(), "/"); slashed && path != "" && !strings.HasSuffix(path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), path
		}
		mux.ServeHTTP(w, r)
	})
}

func httpError(status int) error {
	return registry.Errorf(registry.Code(status), "HTTP %d %s", status, http.StatusText(status))
}

func (a API) serve(call Call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(a.Timeout, timeout))
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, a.MostBodyBytes)
		reply, err := call(r.WithContext(ctx))
		if err != nil {
			a.refuse(w, err)
			return
		}
		a.send(w, http.StatusOK, reply)
	}
}

func (a API) refuse(w http.ResponseWriter, err error) {
	// One that is wrapped is another server's answer, and not meant for this client.
	e, ok := errors.AsType[*registry.Error](err)
	if !ok || errors.Unwrap(err) != nil {
		e = a.Refusal(err)
	}
	a.send(w, e.Status(), e)
}

func (a API) send(w http.ResponseWriter, status int, reply any) {
	typed, ok := reply.(Typed)
	if !ok {
		typed = Typed{Body: reply}
	}
	if maps.Copy(w.Header(), typed.Header); typed.Status != 0 && typed.Body == nil {
		w.WriteHeader(typed.Status)
		return
	}
	body, err := json.Marshal(typed.Body)
	if text, plain := typed.Body.(Text); plain {
		body = []byte(text)
	} else if err != nil {
		a.refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", cmp.Or(typed.MediaType, a.MediaType))
	w.WriteHeader(cmp.Or(typed.Status, status))
	_, _ = w.Write(append(body, '\n')) // fails only if the client has gone
}

// MediaType returns a header's media type in lower case, without its parameters.
func MediaType(header string) string {
	kind, _, _ := strings.Cut(header, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// Flag reports whether a request's query sets a parameter to true.
func Flag(r *http.Request, name string) bool {
	return strings.EqualFold(r.URL.Query().Get(name), "true")
}

// Body reads a request's body.
func Body(r *http.Request) ([]byte, error) {
	text, err := io.ReadAll(r.Body)
	if limit, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, registry.Errorf(http.StatusRequestEntityTooLarge, "The body is larger than %d bytes", limit.Limit)
	} else if err != nil {
		return nil, registry.Errorf(http.StatusBadRequest, "The body cannot be read: %v", err)
	}
	return text, nil
}
