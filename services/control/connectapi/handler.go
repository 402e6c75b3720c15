// Package connectapi serves Kafka Connect's REST API. Each connector is one
// pipeline, which package connect translates its configuration into.
//
// Invariant: a configuration is stored and shown only with stars for its
// passwords. The handler does no authentication: whoever mounts it adds that.
package connectapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/services/control/connect"
	"braid/services/control/coordinator"
	"braid/services/control/jsonhttp"
	"braid/services/control/transition"
)

const (
	workerFile = "BRAID_CONNECT_WORKER_FILE"
	// version stands where Connect gives that of Kafka or of a plugin.
	version = "braid"
)

type server struct {
	c *coordinator.Coordinator
	// worker has the converters of connectors that name none.
	worker connect.Config
}

// New returns the API's handler.
func New(c *coordinator.Coordinator) (http.Handler, error) {
	s := &server{c: c}
	if name := os.Getenv(workerFile); name != "" {
		text, err := os.ReadFile(name)
		if err == nil {
			s.worker, err = connect.ReadConfig(text)
		}
		if err != nil {
			return nil, problem.New("config.connect", "%s: %v", workerFile, err).WithFix("name the .properties file of a Kafka Connect worker")
		}
	}
	routes := map[string]jsonhttp.Call{
		"GET /{$}": func(*http.Request) (any, error) {
			return map[string]string{"version": version, "commit": "", "kafka_cluster_id": ""}, nil
		},
		"GET /connector-plugins":                         plugins,
		"PUT /connector-plugins/{class}/config/validate": s.validate,
		"GET /connectors":                                s.list,
		"POST /connectors":                               s.create,
		"PUT /connectors/{name}/config":                  s.replace,
	}
	for pattern, call := range map[string]func(*http.Request, *connector) (any, error){
		"GET ": getInfo, "GET /config": getConfig, "GET /topics": getTopics, "GET /tasks": getTasks,
		"GET /status": s.getStatus, "GET /tasks/{task}/status": s.getTaskStatus,
		"PATCH /config": s.patch, "DELETE ": s.remove,
		"PUT /pause": s.pause, "PUT /resume": s.resume, "PUT /stop": s.stop,
		"POST /restart": s.restart, "POST /tasks/{task}/restart": s.restart,
	} {
		routes[strings.Replace(pattern, " ", " /connectors/{name}", 1)] = s.existing(call)
	}
	return jsonhttp.API{Routes: routes, MediaType: "application/json", MostBodyBytes: 1 << 20, Timeout: 3 * time.Minute, Refusal: refusal}.Handler(), nil
}

// refusal words an error as Connect does.
func refusal(err error) *registry.Error {
	first := problem.As(err)
	switch {
	case first == nil || strings.HasPrefix(first.Code, "kafka.") || strings.HasPrefix(first.Code, "catalog."):
		return registry.Errorf(http.StatusInternalServerError, "%v", err)
	case first.Code == "pipeline.taken" || first.Code == "pipeline.deleting":
		return registry.Errorf(http.StatusConflict, "%s", worded(first))
	case first.Code == "pipeline.unknown":
		return registry.Errorf(http.StatusNotFound, "%s", worded(first))
	}
	problems := problem.All(err, "")
	return registry.Errorf(http.StatusBadRequest, "Connector configuration is invalid and contains the following %d error(s):\n%s", len(problems), lines(problems))
}

// worded leaves out a problem's place, which is a setting that it names anyway, or in a file that the user never saw.
func worded(p *problem.Error) string { return fmt.Sprintf("%v [%s]", p.At(problem.Place{}), p.Code) }

func lines(problems problem.List) string {
	texts := make([]string, len(problems))
	for i, p := range problems {
		texts[i] = worded(p)
	}
	return strings.Join(texts, "\n")
}

// connector is a stored one. Its JSON is its pipeline's Origin.
type connector struct {
	Type   string         `json:"type"`
	Config connect.Config `json:"config"`
	record *transition.Record
}

func (k *connector) name() string     { return k.Config["name"] }
func (k *connector) pipeline() string { return k.record.Pipeline.Name }

func connectorOf(record *transition.Record) (*connector, error) {
	k := &connector{record: record}
	return k, json.Unmarshal(record.File.Origin.Data, k)
}

// find returns nil if there is no such connector.
func (s *server) find(r *http.Request, name string) (*connector, error) {
	record, err := s.c.Connector(r.Context(), connect.PipelineName(name))
	if record == nil {
		return nil, err
	}
	k, err := connectorOf(record)
	if err == nil && k.name() != name {
		err = problem.New("pipeline.taken", "connector %q has the pipeline %s, which this name would need", k.name(), k.pipeline()).WithFix("choose another name")
	}
	return k, err
}

// existing makes a call about the connector, and any task, that the path names.
func (s *server) existing(call func(*http.Request, *connector) (any, error)) jsonhttp.Call {
	return func(r *http.Request) (any, error) {
		name := r.PathValue("name")
		k, err := s.find(r, name)
		switch task := r.PathValue("task"); {
		case err != nil:
			return nil, err
		case k == nil:
			return nil, registry.Errorf(http.StatusNotFound, "Connector %s not found", name)
		case task != "" && (task != "0" || len(k.tasks()) == 0):
			return nil, registry.Errorf(http.StatusNotFound, "No task %s-%s", name, task)
		}
		return call(r, k)
	}
}

// decode takes only JSON, which a web page cannot send to another site unasked.
func decode(r *http.Request, body any) error {
	if jsonhttp.MediaType(r.Header.Get("Content-Type")) != "application/json" {
		return registry.Errorf(http.StatusUnsupportedMediaType, "Send the body with Content-Type: application/json")
	}
	text, err := jsonhttp.Body(r)
	if err != nil {
		return err
	}
	// The library's messages quote the input.
	err = json.Unmarshal(text, body)
	if bad, is := errors.AsType[*json.SyntaxError](err); is {
		return registry.Errorf(http.StatusBadRequest, "The body is not valid JSON at byte %d", bad.Offset)
	} else if err != nil && problem.As(err) == nil {
		return registry.Errorf(http.StatusBadRequest, "The body is not the JSON object that this call takes")
	}
	return err
}
