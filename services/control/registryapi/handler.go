// Package registryapi serves the Schema Registry REST API over a registry.Store.
//
// Invariant: an answer reflects every change that any service made before the
// request. The handler does no authentication: whoever mounts it adds that.
package registryapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"braid/pkg/registry"
	"braid/services/control/jsonhttp"
)

const mostBodyBytes = 2 << 20

// call answers one request with a value to send as JSON.
type call func(r request) (any, error)

type request struct {
	*http.Request
	store *registry.Store
}

// New returns the API's handler. Serializers ask it for /associations, and name subjects after topics when that is not found.
func New(store *registry.Store) http.Handler {
	api := jsonhttp.API{Routes: map[string]jsonhttp.Call{}, MediaType: registry.MediaType, MostBodyBytes: mostBodyBytes, Refusal: refusal}
	for pattern, c := range routes {
		api.Routes[pattern] = func(r *http.Request) (any, error) { return c(request{r, store}) }
	}
	return api.Handler()
}

func refusal(err error) *registry.Error {
	if errors.Is(err, context.DeadlineExceeded) {
		return registry.Errorf(registry.TimedOut, "%v", err)
	}
	return registry.Errorf(registry.StoreFailed, "%v", err)
}

// errRules refuses what clients would take to be in force, such as a rule that encrypts a field.
var errRules = registry.Errorf(registry.NotPermitted, "This registry does not keep rule sets: leave them out, or use a registry that does")

// ruleSet is a set of rules that clients apply to records.
type ruleSet map[string][]json.RawMessage

func (s ruleSet) hasRules() bool {
	for _, rules := range s {
		if len(rules) > 0 {
			return true
		}
	}
	return false
}

// submission is a schema in a request's body.
type submission struct {
	*registry.Schema
	// id is the one that the client wants it to have, if that is above zero.
	id int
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
func withSchema(next func(submission) call) call {
	return func(r request) (any, error) {
		var body struct {
			Schema     string            `json:"schema"`
			Type       string            `json:"schemaType"`
			References []json.RawMessage `json:"references"`
			Rules      ruleSet           `json:"ruleSet"`
			ID         int               `json:"id"`
		}
		switch err := r.decode(&body); {
		case err != nil:
			return nil, err
		case body.Schema == "":
			return nil, registry.Errorf(registry.InvalidSchema, `The body must have the schema as a string in "schema"`)
		case body.Type != "" && body.Type != registry.AvroType && body.Type != registry.ProtobufType:
			return nil, registry.Errorf(registry.InvalidSchema, "This registry keeps only AVRO and PROTOBUF schemas")
		case len(body.References) > 0:
			return nil, registry.Errorf(registry.InvalidSchema, "This registry does not keep references: define the named types in the schema itself")
		case body.Rules.hasRules():
			return nil, errRules
		}
		schema, err := registry.ParseAs(body.Type, body.Schema)
		if err != nil {
			return nil, err
		}
		return next(submission{schema, body.ID})(r)
	}
}

// decode refuses the content types that a web page can send to another site unasked.
func (r request) decode(body any) error {
	if kind := jsonhttp.MediaType(r.Header.Get("Content-Type")); !strings.HasSuffix(kind, "json") && kind != "application/octet-stream" {
		return registry.Errorf(http.StatusUnsupportedMediaType, "Send the body with Content-Type: %s", registry.MediaType)
	}
	text, err := jsonhttp.Body(r.Request)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, body); err != nil {
		return registry.Errorf(http.StatusBadRequest, "The body is not the JSON object that this call takes: %v", err)
	}
	return nil
}

// subject is registry.Global on a path that names none.
func (r request) subject() string { return r.PathValue("subject") }

func (r request) flag(name string) bool { return jsonhttp.Flag(r.Request, name) }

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
