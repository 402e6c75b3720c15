package statements

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/sql/ksql"
	"braid/services/control/pipefile"
	"braid/services/control/transition"
)

// The names of the pipelines of streams and tables, and of SELECT statements, start with these.
const relationPrefix, selectPrefix = "sql-", "select-"

// longestName leaves room for relationPrefix in a pipeline's name.
const longestName = 60

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// safeName returns a stream's or table's name if that can name a view, and otherwise one that can and is as distinct.
func safeName(name string) string {
	safe := strings.TrimLeft(notInName.ReplaceAllString(name, "_"), "0123456789_-")
	if safe == name && name != "" && len(name) <= longestName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimPrefix(fmt.Sprintf("%.*s-x%x", longestName-10, safe, sum[:4]), "-")
}

// relation is a stream or table, as the catalog holds it.
type relation struct {
	*ksql.Source
	statement pipefile.Statement
	record    *transition.Record
}

// statementOf returns a pipeline's record and the statement that it stands for, which is zero if there is none.
func statementOf(d *catalog.Definition) (*transition.Record, pipefile.Statement) {
	// An unreadable record is for `braid status` to report.
	if record, _ := transition.Read(d); record != nil {
		return record, record.File.Statement()
	}
	return nil, pipefile.Statement{}
}

func relationOf(d *catalog.Definition) *relation {
	record, statement := statementOf(d)
	if statement.Source == nil || record.Wanted == spec.Deleting {
		return nil
	}
	return &relation{statement.Source, statement, record}
}

func (r *relation) pipeline() string { return r.record.Pipeline.Name }

// filled reports whether a query writes the relation's topic.
func (r *relation) filled() bool { return len(r.statement.Reads) > 0 }

// queryID names the query that fills the relation, as ksqlDB would but for its number.
func (r *relation) queryID() string {
	if r.Table {
		return "CTAS_" + r.Name
	}
	return "CSAS_" + r.Name
}

func kind(table bool) string {
	if table {
		return "table"
	}
	return "stream"
}

// lookUp returns the stream or table with a name, or nil.
func (s *Service) lookUp(name string) *relation {
	if r := relationOf(s.control.Catalog.Pipeline(relationPrefix + safeName(name))); r != nil && r.Name == name {
		return r
	}
	return nil
}

// relations returns the streams and tables that keep accepts, by name.
func (s *Service) relations(keep func(*relation) bool) (found []*relation) {
	for _, d := range s.control.Catalog.Pipelines() {
		if !strings.HasPrefix(d.Name, relationPrefix) {
			continue
		}
		if r := relationOf(d); r != nil && keep(r) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *relation) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// readers returns the relations whose running queries read one.
func (s *Service) readers(of *relation) []*relation {
	return s.relations(func(r *relation) bool {
		return r.record.Wanted == spec.Running && slices.Contains(r.statement.Reads, of.Name)
	})
}

func namesOf(relations []*relation) []string {
	names := make([]string, len(relations))
	for i, r := range relations {
		names[i] = r.Name
	}
	return names
}

// find is lookUp for a name that must exist.
func (s *Service) find(name ksql.Name) (*relation, error) {
	if r := s.lookUp(name.Text); r != nil {
		return r, nil
	}
	return nil, unknownName(name, namesOf(s.relations(func(*relation) bool { return true })))
}

func unknownName(name ksql.Name, known []string) error {
	p := problem.New("sql.unknown_table", "there is no stream or table %s", name.Text).At(name.Place)
	if len(known) == 0 {
		return p.WithFix("declare it first, with CREATE STREAM or CREATE TABLE")
	}
	return p.WithFix("%s", ksql.SuggestName(name.Text, known))
}

// plan plans a statement's query against the streams and tables that it names.
func (s *Service) plan(statement ksql.Statement, from []ksql.Name) (*ksql.Query, error) {
	var sources []*ksql.Source
	for _, name := range from {
		r, err := s.find(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(sources, func(known *ksql.Source) bool { return known.Name == r.Name }) {
			sources = append(sources, r.Source)
		}
	}
	return ksql.Plan(statement, sources)
}
