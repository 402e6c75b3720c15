package pg

import (
	"cmp"
	"slices"

	pgq "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"braid/pkg/problem"
	"braid/pkg/sql/ident"
)

// Ref is one mention of a relation.
type Ref struct {
	Parts []ident.Name
	Place problem.Place
}

// String gives the name with dots between its parts.
func (r Ref) String() string { return ident.Join(r.Parts) }

// Tables returns each mention of a relation, in the order of the text.
func Tables(source string) (refs []Ref, err error) {
	err = run(source, func(t *text, s *pgq.SelectStmt) { refs = t.refs(s, nil) })
	slices.SortFunc(refs, func(a, b Ref) int { return cmp.Or(a.Place.Line-b.Place.Line, a.Place.Column-b.Place.Column) })
	return refs, err
}

// refs leaves out the names that WITH defines.
func (t *text) refs(s *pgq.SelectStmt, defined []string) (refs []Ref) {
	for _, c := range t.definitions(s) {
		refs = append(refs, t.refs(c.Ctequery.GetSelectStmt(), defined)...)
		defined = append(slices.Clip(defined), c.Ctename)
	}
	walk(s.ProtoReflect(), func(m protoreflect.Message) bool {
		switch n := m.Interface().(type) {
		case *pgq.WithClause, *pgq.IntoClause, *pgq.LockingClause:
			return false
		case *pgq.SelectStmt:
			if n != s {
				refs = append(refs, t.refs(n, defined)...)
				return false
			}
		case *pgq.RangeVar:
			if n.Schemaname != "" || !slices.Contains(defined, n.Relname) {
				refs = append(refs, t.ref(n))
			}
		}
		return true
	})
	return refs
}

func (t *text) ref(v *pgq.RangeVar) Ref {
	t.at = v.Location
	parsed := slices.DeleteFunc([]string{v.Catalogname, v.Schemaname, v.Relname}, func(s string) bool { return s == "" })
	return Ref{Parts: t.names(v.Location, parsed), Place: t.place()}
}

// definitions returns the queries that a statement's WITH names.
func (t *text) definitions(s *pgq.SelectStmt) (list []*pgq.CommonTableExpr) {
	for _, n := range s.GetWithClause().GetCtes() {
		c := n.GetCommonTableExpr()
		switch {
		case s.WithClause.Recursive:
			t.at = s.WithClause.Location
			unsupported("WITH RECURSIVE", "join the table to itself once for each level")
		case c.Ctequery.GetSelectStmt() == nil || c.SearchClause != nil || c.CycleClause != nil:
			t.at = c.Location
			unsupported("anything but a plain SELECT in WITH", "a view only reads")
		case slices.ContainsFunc(list, func(o *pgq.CommonTableExpr) bool { return o.Ctename == c.Ctename }):
			t.at = c.Location
			duplicate("WITH query", c.Ctename)
		}
		list = append(list, c)
	}
	return list
}
