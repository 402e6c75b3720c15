// Package registry keeps Avro and Protobuf schemas, in a Kafka topic that every service
// reads and writes for itself or in an existing Schema Registry.
//
// Invariant: the registry's state is a function of its topic's records alone,
// so all replicas agree on every id and version without a leader. An id, once
// given, means the same schema for good, even after its subjects are deleted.
package registry

import (
	"context"
	"fmt"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
)

// Registry is what services need of either kind. It is safe for concurrent use.
type Registry interface {
	format.Catalog
	// Add is Register for users' schemas, which the subject's compatibility level must allow.
	Add(ctx context.Context, subject string, schema *Schema) (int, error)
	// Forget deletes the subjects of a topic that no longer exists.
	Forget(ctx context.Context, topic string) error
	Close()
}

// Open returns a client of the registry at externalURL, or the Store if that is empty.
func Open(ctx context.Context, cluster *bus.Cluster, externalURL string) (Registry, error) {
	if externalURL != "" {
		return newClient(externalURL)
	}
	s, err := OpenStore(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Code is an error code of the Schema Registry API. Its first three digits are the HTTP status.
type Code int

// The codes.
const (
	NoSubject         Code = 40401
	NoVersion         Code = 40402
	NoSchema          Code = 40403
	SubjectDeleted    Code = 40404
	SubjectNotDeleted Code = 40405
	VersionDeleted    Code = 40406
	VersionNotDeleted Code = 40407
	NoSubjectLevel    Code = 40408
	NoSubjectMode     Code = 40409
	Incompatible      Code = 40901
	InvalidSchema     Code = 42201
	InvalidVersion    Code = 42202
	InvalidLevel      Code = 42203
	NotPermitted      Code = 42205
	InvalidSubject    Code = 42208
	StoreFailed       Code = 50001
	TimedOut          Code = 50002
)

// Error is a refusal as the Schema Registry API words it.
type Error struct {
	Code    Code   `json:"error_code"`
	Message string `json:"message"`
}

// Errorf returns an Error whose Message is formatted as by fmt.Sprintf.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Status returns the HTTP status that goes with the error.
func (e *Error) Status() int {
	status := int(e.Code)
	for status > 999 {
		status /= 10
	}
	return status
}

func subjectsOf(topic string) []string { return []string{topic + "-key", topic + "-value"} }

func unknownSchema(id int) error {
	return problem.New("registry.unknown_schema", "the schema registry has no schema with id %d", id).
		WithFix("if another program writes the topic, set BRAID_REGISTRY_URL to the registry that it uses")
}
