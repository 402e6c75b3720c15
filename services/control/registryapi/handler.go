// Package registryapi serves the Schema Registry REST API over a registry.Store.
//
// Invariant: an answer reflects every change that any service made before the
// request. The handler does no authentication: whoever mounts it adds that.
package registryapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"braid/pkg/registry"
)

const (
	mostBodyBytes = 2 << 20
	timeout       = 20 * time.Second
)

// call answers one request with a value to send as JSON.
type call func(r request) (any, error)

type request struct {
	*http.Request
	store *registry.Store
}

// New returns the API's handler.
func New(store *registry.Store) http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for pattern, c := range routes {
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
		mux.Handle(pattern, serve(store, c))
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(w, httpError(http.StatusMethodNotAllowed))
		})
	}
	// Serializers ask for /associations, and name subjects after topics when that is not found.
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, httpError(http.StatusNotFound)) })
	return mux
}

func httpError(status int) error {
	return registry.Errorf(registry.Code(status), "HTTP %d %s", status, http.StatusText(status))
}

func serve(store *registry.Store, c call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, mostBodyBytes)
		reply, err := c(request{r.WithContext(ctx), store})
		if err != nil {
			refuse(w, err)
			return
		}
		send(w, http.StatusOK, reply)
	}
}

func refuse(w http.ResponseWriter, err error) {
	e, ok := errors.AsType[*registry.Error](err)
	if !ok {
		if e = registry.Errorf(registry.StoreFailed, "%v", err); errors.Is(err, context.DeadlineExceeded) {
			e.Code = registry.TimedOut
		}
	}
	send(w, e.Status(), e)
}

func send(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", registry.MediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // fails only if the client has gone
}

// reading makes a call of a function of the registry's current state.
func reading(answer func(request, *registry.State) (any, error)) call {
	return func(r request) (reply any, err error) {
		err = r.store.Read(r.Context(), func(s *registry.State) (err error) {
			reply, err = answer(r, s)
			return err
		})
		return reply, err
	}
}

// withSchema reads the schema in the request's body before anything waits on the store.
func withSchema(next func(*registry.Schema) call) call {
	return func(r request) (any, error) {
		var body struct {
			Schema     string            `json:"schema"`
			Type       string            `json:"schemaType"`
			References []json.RawMessage `json:"references"`
		}
		switch err := r.decode(&body); {
		case err != nil:
			return nil, err
		case body.Schema == "":
			return nil, registry.Errorf(registry.InvalidSchema, `The body must have the schema as a string in "schema"`)
		case body.Type != "" && body.Type != avroType:
			return nil, registry.Errorf(registry.InvalidSchema, "This registry keeps only AVRO schemas")
		case len(body.References) > 0:
			return nil, registry.Errorf(registry.InvalidSchema, "This registry does not keep references: define the named types in the schema itself")
		}
		schema, err := registry.ParseSchema(body.Schema)
		if err != nil {
			return nil, err
		}
		return next(schema)(r)
	}
}

// decode refuses the content types that a web page can send to another site unasked.
func (r request) decode(body any) error {
	if kind, _, _ := strings.Cut(strings.ToLower(r.Header.Get("Content-Type")), ";"); !strings.HasSuffix(kind, "json") && kind != "application/octet-stream" {
		return registry.Errorf(http.StatusUnsupportedMediaType, "Send the body with Content-Type: %s", registry.MediaType)
	}
	text, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return registry.Errorf(http.StatusRequestEntityTooLarge, "The body is larger than %d bytes", mostBodyBytes)
	} else if err == nil {
		err = json.Unmarshal(text, body)
	}
	if err != nil {
		return registry.Errorf(http.StatusBadRequest, "The body is not the JSON object that this call takes: %v", err)
	}
	return nil
}

// subject is registry.Global on a path that names none.
func (r request) subject() string { return r.PathValue("subject") }

func (r request) flag(name string) bool { return strings.EqualFold(r.URL.Query().Get(name), "true") }

func (r request) version() (int, error) {
	text := r.PathValue("version")
	if strings.EqualFold(text, "latest") || text == "-1" {
		return registry.Latest, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, registry.Errorf(registry.InvalidVersion, `The version %q is neither a number from 1 to 2^31-1 nor "latest"`, text)
	}
	return int(n), nil
}

// page applies the offset and limit parameters.
func page[T any](r request, items []T) []T {
	if offset, err := strconv.Atoi(r.URL.Query().Get("offset")); err == nil && offset > 0 {
		items = items[min(offset, len(items)):]
	}
	if limit, err := strconv.Atoi(r.URL.Query().Get("limit")); err == nil && limit > 0 {
		items = items[:min(limit, len(items))]
	}
	return items
}
