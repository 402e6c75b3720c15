package pipefile

import (
	"encoding/json"

	"braid/pkg/sql/ksql"
)

// statementKind is the kind of Origin whose data is a Statement.
const statementKind = "statement"

// Statement is the ksql statement that a pipeline stands for.
type Statement struct {
	// SQL is as it was written.
	SQL string `json:"sql"`
	// Source is the stream or table that it creates, and Reads names those that its query reads.
	Source *ksql.Source `json:"source,omitempty"`
	Reads  []string     `json:"reads,omitempty"`
	// TakesOver is the id of the topic that a dropped query left, if this one goes on in it.
	TakesOver string `json:"takes_over,omitempty"`
	// Runner is the address of the replica of control that runs a SELECT. The pipeline lasts only as long as that does.
	Runner string `json:"runner,omitempty"`
}

// Origin returns the form in which a File holds the statement.
func (s Statement) Origin() *Origin {
	data, err := json.Marshal(s)
	if err != nil {
		panic(err) // it is plain data
	}
	return &Origin{Kind: statementKind, Data: data}
}

// Statement returns what the pipeline stands for, which is zero unless `braid sql` made it.
func (f *File) Statement() (s Statement) {
	if f.Origin == nil || f.Origin.Kind != statementKind || json.Unmarshal(f.Origin.Data, &s) != nil {
		return Statement{}
	}
	return s
}

// Transient reports whether the statement is a SELECT.
func (s Statement) Transient() bool { return s.Runner != "" }
