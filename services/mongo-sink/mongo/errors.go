package mongo

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/sink"
)

// The server's error codes.
const (
	codeNamespaceExists = 48
	codeWriteConflict   = 112
	codeValidation      = 121
	codeDuplicateKey    = 11000
	codeInterrupted     = 11601
)

// notTheDocuments are write errors that any document would have met: time limits,
// conflicts, a primary that steps down, a full cache or disk, a hosted service's quota.
var notTheDocuments = []int{mongodb.CodeUnauthorized, 24, 50, 91, codeWriteConflict, 189, 262, 263, 388, 8000, 10107, 11600, codeInterrupted, 11602, 13388, 14031}

func hasLabel(err error, label string) bool {
	labeled, ok := errors.AsType[mongo.LabeledError](err)
	return ok && labeled.HasErrorLabel(label)
}

// explain makes a problem of an error that will not pass by itself.
func (t *target) explain(what string, err error) error {
	switch {
	case err == nil || errors.Is(err, sink.ErrFenced) || problem.As(err) != nil:
		return err
	case mongodb.HasCode(err, mongodb.CodeUnauthorized):
		return t.denied("%s", what)
	}
	if p := mongodb.Refused(err, t.sink.Connection.URL); p != nil {
		return p
	}
	if refused, ok := errors.AsType[mongo.WriteException](err); ok && len(refused.WriteErrors) > 0 {
		err = codeOnly(refused.WriteErrors[0].Code)
	} else if refused, ok := errors.AsType[mongo.BulkWriteException](err); ok && len(refused.WriteErrors) > 0 {
		err = codeOnly(refused.WriteErrors[0].Code)
	}
	return fmt.Errorf("%s in MongoDB at %s: %w", what, t.sink.Connection.URL, err)
}

func (t *target) denied(format string, args ...any) *problem.Error {
	return problem.New("mongo.permission", "MongoDB does not let this user %s in database %s", fmt.Sprintf(format, args...), t.sink.Database).
		WithFix(`put a user in the URL, and in that user's database run: db.grantRolesToUser("USER", [{role: "readWrite", db: %q}])`, t.sink.Database)
}

// refusal is a write error that one change's document is to blame for.
type refusal struct {
	mongo.WriteError
	change *sink.Change
}

func (r *refusal) Error() string { return codeOnly(r.Code).Error() }

// codeOnly stands for a write error without the server's message, which quotes the document.
func codeOnly(code int) error { return fmt.Errorf("write error %d", code) }

// blame returns a refusal if err is the fault of one of the changes, and otherwise err.
func blame(err error, changes []*sink.Change) error {
	exception, _ := errors.AsType[mongo.WriteException](err)
	if len(exception.WriteErrors) == 0 {
		return err
	}
	first := exception.WriteErrors[0]
	if slices.Contains(notTheDocuments, first.Code) || first.Index >= len(changes) {
		return err
	}
	return &refusal{first, changes[first.Index]}
}

var indexName = regexp.MustCompile(` index: (.+?) (?:collation|dup key):`)

func (r *refusal) problem(collection string) *problem.Error {
	switch r.Code {
	case codeDuplicateKey:
		index := "a unique index"
		if m := indexName.FindStringSubmatch(r.Message); m != nil {
			index = "unique index " + m[1]
		}
		return problem.New(sink.Clash, "another document in %s has the same value in %s", collection, index).
			WithFix("change one of the two rows at the source, or drop the index")
	case codeValidation:
		what := "the validator of " + collection + " refuses the document"
		if fields := invalidFields(r.Details); len(fields) > 0 {
			what += ", for " + strings.Join(fields, ", ")
		}
		return problem.New("mongo.validator", "%s", what).
			WithFix("correct the row at the source; or change the validator with collMod, and run `braid deadletters --retry`")
	}
	return problem.New("mongo.rejected", "%s refuses the document with error %d", collection, r.Code).
		WithFix("look that code up in MongoDB's manual: an index of the collection may be unable to hold one of the values")
}

// invalidFields names the fields in a $jsonSchema validator's report, which also holds their values.
func invalidFields(report bson.Raw) []string {
	var details struct {
		Details struct {
			Rules []struct {
				Missing []string `bson:"missingProperties"`
				Wrong   []struct {
					Name string `bson:"propertyName"`
				} `bson:"propertiesNotSatisfied"`
			} `bson:"schemaRulesNotSatisfied"`
		}
	}
	if bson.Unmarshal(report, &details) != nil {
		return nil
	}
	var fields []string
	for _, rule := range details.Details.Rules {
		fields = append(fields, rule.Missing...)
		for _, wrong := range rule.Wrong {
			fields = append(fields, wrong.Name)
		}
	}
	return fields
}

// hasServerAnswer tells an error that a server sent from a failure to reach one, which status should show.
func hasServerAnswer(err error) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(server.ErrorCodes(), func(code int) bool { return code != 0 })
}
