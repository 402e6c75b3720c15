package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/avro"

	"braid/pkg/problem"
)

// MediaType is the content type of the Schema Registry API.
const MediaType = "application/vnd.schemaregistry.v1+json"

const (
	callTimeout    = 15 * time.Second
	mostReplyBytes = 16 << 20
	mostReferences = 200
)

// client uses an existing registry through its REST API.
type client struct {
	base string
	user *url.Userinfo
	http *http.Client
	// schemas holds texts by id, and ids holds ids by registration.
	schemas, ids sync.Map
}

type registration struct{ subject, schema string }

type reference struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

type schemaReply struct {
	ID         int         `json:"id"`
	Schema     string      `json:"schema"`
	Type       string      `json:"schemaType"`
	References []reference `json:"references"`
}

func newClient(address string) (Registry, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, problem.New("registry.bad_url", "BRAID_REGISTRY_URL is not the address of a schema registry").
			WithFix("write it as http://HOST:PORT or https://USER:PASSWORD@HOST, with special characters percent-encoded")
	}
	c := &client{user: u.User, http: &http.Client{Timeout: callTimeout}}
	u.User = nil // so that no error shows it
	c.base = strings.TrimSuffix(u.String(), "/")
	return c, nil
}

func (c *client) Close() { c.http.CloseIdleConnections() }

// call gives an *Error when the registry answers with a refusal.
func (c *client) call(ctx context.Context, method, path string, body, reply any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, &content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", MediaType)
	request.Header.Set("Accept", MediaType+", application/json")
	if c.user != nil {
		password, _ := c.user.Password()
		request.SetBasicAuth(c.user.Username(), password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("reach the schema registry: %w", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, mostReplyBytes))
	if response.StatusCode/100 == 2 {
		err = decoder.Decode(reply)
	} else if refusal := new(Error); decoder.Decode(refusal) == nil && refusal.Code != 0 {
		err = refusal
	} else {
		err = Errorf(Code(response.StatusCode), "%s", response.Status)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, c.base+path, err)
	}
	return nil
}

// refusal returns what the registry answered, which is zero if it did not.
func refusal(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{}
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// Register turns off a subject's compatibility checks if they refuse the
// schema: Braid's topics follow their tables and views, whatever the change.
func (c *client) Register(ctx context.Context, subject, schema string) (int, error) {
	if id, ok := c.ids.Load(registration{subject, schema}); ok {
		return id.(int), nil
	}
	id, err := c.post(ctx, subject, schema)
	if refusal(err).Status() == http.StatusConflict {
		if err = c.call(ctx, http.MethodPut, "/config/"+url.PathEscape(subject), map[string]Level{"compatibility": noChecks}, new(any)); err == nil {
			id, err = c.post(ctx, subject, schema)
		}
	}
	switch status := refusal(err).Status(); {
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return 0, problem.New("registry.refused", "the schema registry refused subject %s: %v", subject, err).
			WithFix("check BRAID_REGISTRY_URL, and let its user write this subject and set its compatibility level")
	case err != nil:
		return 0, err
	}
	c.ids.Store(registration{subject, schema}, id)
	return id, nil
}

func (c *client) Add(ctx context.Context, subject string, schema *Schema) (int, error) {
	return c.post(ctx, subject, schema.text)
}

func (c *client) post(ctx context.Context, subject, schema string) (int, error) {
	var reply schemaReply
	body := map[string]string{"schema": schema}
	if TypeOf(schema) == ProtobufType {
		body["schemaType"] = ProtobufType
	}
	err := c.call(ctx, http.MethodPost, subjectPath(subject)+"/versions", body, &reply)
	if err == nil && reply.ID <= 0 {
		err = fmt.Errorf("%s gave subject %s no schema id", c.base, subject)
	}
	return reply.ID, err
}

func (c *client) Schema(ctx context.Context, id int) (string, error) {
	if text, ok := c.schemas.Load(id); ok {
		return text.(string), nil
	}
	var reply schemaReply
	err := c.call(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d", id), nil, &reply)
	switch {
	case refusal(err).Code == NoSchema:
		return "", unknownSchema(id)
	case err != nil:
		return "", err
	case reply.Type == ProtobufType:
	case reply.Type != "" && reply.Type != AvroType:
		return "", problem.New("registry.not_avro", "schema %d is of type %s", id, reply.Type).
			WithFix("have the topic's producer write Avro or plain JSON")
	case len(reply.References) > 0:
		whole, err := c.resolve(ctx, &reply, new(avro.SchemaCache), map[reference]bool{})
		if err != nil {
			return "", err
		}
		reply.Schema = whole.String()
	}
	c.schemas.Store(id, reply.Schema)
	return reply.Schema, nil
}

// resolve parses a schema after those that it refers to, so that it stands alone.
func (c *client) resolve(ctx context.Context, s *schemaReply, cache *avro.SchemaCache, seen map[reference]bool) (*avro.Schema, error) {
	for _, ref := range s.References {
		if seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > mostReferences {
			return nil, problem.New("registry.invalid_schema", "a schema refers to more than %d others", mostReferences)
		}
		var part schemaReply
		if err := c.call(ctx, http.MethodGet, fmt.Sprintf("%s/versions/%d?deleted=true", subjectPath(ref.Subject), ref.Version), nil, &part); err != nil {
			return nil, err
		}
		if _, err := c.resolve(ctx, &part, cache, seen); err != nil {
			return nil, err
		}
	}
	whole, err := cache.Parse(s.Schema)
	if err != nil {
		return nil, problem.New("registry.invalid_schema", "a schema with references is not valid Avro: %v", err)
	}
	return whole, nil
}

func (c *client) Latest(ctx context.Context, subject string) (int, error) {
	var reply schemaReply
	err := c.call(ctx, http.MethodGet, subjectPath(subject)+"/versions/latest", nil, &reply)
	if code := refusal(err).Code; code == NoSubject || code == NoVersion {
		return 0, nil
	}
	return reply.ID, err
}

// Forget deletes softly, which keeps the ids that other replicas may have cached.
func (c *client) Forget(ctx context.Context, topic string) error {
	c.ids.Clear()
	for _, subject := range subjectsOf(topic) {
		if err := c.call(ctx, http.MethodDelete, subjectPath(subject), nil, new(any)); err != nil && refusal(err).Status() != http.StatusNotFound {
			return err
		}
	}
	return nil
}
