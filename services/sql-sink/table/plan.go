package table

import (
	"maps"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
)

const codeColumn = "sql.column"

// plan is what must be done to a table before it takes the sink's rows.
type plan struct {
	*target
	// wanted are the input's columns, and key the names of those that are its key.
	wanted []row.Column
	key    []string
	// primary says that no key is expected to hold a NULL.
	primary bool

	problems   problem.List
	statements []string
	// identity is to be stored before the statements are run.
	identity identity
	// layout is set if the table has all the columns.
	layout *Layout
}

func (t *target) plan(s survey) *plan {
	t.mu.Lock()
	p := &plan{target: t, wanted: slices.Clone(t.columns), key: row.Names(t.input.Schema.Key), identity: s.identity}
	t.mu.Unlock()
	// Another program's topic seldom says that its keys cannot be NULL.
	p.primary = t.input.Foreign || !slices.ContainsFunc(t.input.Schema.Key, func(c row.Column) bool { return !c.NotNull })
	p.identity.Types = map[string][]string{}
	if s.table == nil {
		p.create()
		return p
	}
	maps.Copy(p.identity.Types, s.identity.Types)
	p.problems = slices.Clone(s.table.Unfit)
	found := p.match(s.table)
	p.alter(s.table, found)
	if !slices.Contains(found, nil) {
		p.layOut(s, found)
	}
	return p
}

func (p *plan) refuse(found *problem.Error) { p.problems = append(p.problems, found) }

func (p *plan) inKey(c row.Column) bool { return slices.Contains(p.key, c.Name) }

// typeOf returns the type to give a column for values of type t.
func (p *plan) typeOf(c row.Column, t row.Type) string {
	if p.inKey(c) {
		return p.dialect.TypeOf(t, len(p.key))
	}
	return p.dialect.TypeOf(t, 0)
}

// note records a type as Braid's choice for a column.
func (p *plan) note(name, sqlType string) string {
	if !slices.Contains(p.identity.Types[name], sqlType) {
		p.identity.Types[name] = append(slices.Clip(p.identity.Types[name]), sqlType)
	}
	return sqlType
}

// definition is that of a new column. It takes NULL, as rows from before it have none.
func (p *plan) definition(c row.Column) string {
	if why := p.dialect.Misnamed(c.Name, true); why != "" {
		p.refuse(problem.New(codeName, "%q cannot name a column in %s: %s", c.Name, p.Server, why).WithFix(renameFix))
	}
	if i := slices.IndexFunc(p.wanted, func(o row.Column) bool { return strings.EqualFold(o.Name, c.Name) }); p.FoldsColumns && p.wanted[i].Name != c.Name {
		p.refuse(problem.New(codeName, "%s takes the columns %q and %q as one", p.Server, p.wanted[i].Name, c.Name).WithFix(renameFix))
	}
	return p.Quote(c.Name) + " " + p.note(c.Name, p.typeOf(c, c.Type))
}

const renameFix = "give it another name with AS in a view, or leave it out with `columns`"

func (p *plan) keyClause(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = p.Quote(name)
	}
	if p.primary {
		return "PRIMARY KEY (" + strings.Join(quoted, ", ") + ")"
	}
	return "UNIQUE (" + strings.Join(quoted, ", ") + ")"
}

func (p *plan) create() {
	p.identity = identity{Created: true, Types: p.identity.Types}
	var parts []string
	for _, c := range p.wanted {
		parts = append(parts, p.definition(c))
	}
	if len(p.key) > 0 {
		parts, p.identity.Keys = append(parts, p.keyClause(p.key)), [][]string{p.key}
	}
	p.statements = []string{"CREATE TABLE " + p.quoted(p.name) + " (" + strings.Join(parts, ", ") + ")" + p.TableOptions}
}

// match finds the table's column for each that is wanted: by its exact name, or else in any letter case.
func (p *plan) match(table *Table) []*Column {
	found := make([]*Column, len(p.wanted))
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for i, want := range p.wanted {
			for _, c := range table.Columns {
				if found[i] == nil && same(c.Name, want.Name) && !slices.Contains(found, c) {
					found[i] = c
				}
			}
		}
	}
	return found
}

func sameSet(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}

func (p *plan) alter(table *Table, found []*Column) {
	key := slices.Clone(p.key)
	for i, c := range found {
		if at := slices.Index(p.key, p.wanted[i].Name); at >= 0 && c != nil {
			key[at] = c.Name
		}
	}
	clauses, freed, rekeyed := p.rekey(table, key)
	for i, c := range found {
		want := p.wanted[i]
		switch {
		case c == nil:
			clauses = append(clauses, "ADD COLUMN "+p.definition(want))
		case rekeyed && p.inKey(want):
			clauses = append(clauses, p.dialect.Redefine(c, p.note(c.Name, p.typeOf(want, want.Type)), p.primary))
		case slices.Contains(freed, c.Name):
			clauses = append(clauses, p.dialect.Redefine(c, p.note(c.Name, p.typeOf(want, wider(c.Type, want.Type))), false))
		case c.Computed || c.Sequenced && len(key) > 0 && !p.inKey(want):
			p.refuse(problem.New(codeColumn, "column %q of %s is generated, so the sink cannot set it", c.Name, p.Name()).WithFix(renameFix))
		case p.made(c):
			clauses = append(clauses, p.widen(c, want)...)
		case !c.takes(&want.Type):
			p.refuse(problem.New(codeColumn, "column %q of %s is %s, which holds no %s", c.Name, p.Name(), c.SQL, want.Type).
				WithFix("convert the value in a view, or change the column to %s", p.typeOf(want, want.Type)))
		}
	}
	for _, c := range table.Columns {
		switch {
		case slices.Contains(found, c):
		case slices.Contains(freed, c.Name):
			clauses = append(clauses, p.dialect.Redefine(c, c.SQL, false))
		case c.NotNull && !c.Defaulted && !c.Computed:
			p.refuse(problem.New(codeColumn, "column %q of %s is NOT NULL with no default, and the sink has no value for it", c.Name, p.Name()).
				WithFix("select it in a view, give it a default, or: ALTER TABLE %s %s;", p.quoted(p.name), p.dialect.Redefine(c, c.SQL, false)))
		case c.DefaultNeeds != nil:
			p.refuse(c.DefaultNeeds)
		}
	}
	if rekeyed {
		clauses = append(clauses, "ADD "+p.keyClause(key))
	}
	if len(clauses) > 0 {
		p.statements = append(p.statements, "ALTER TABLE "+p.quoted(p.name)+" "+strings.Join(clauses, ", "))
	}
}

// rekey drops a key that Braid made and that is no longer the input's, and names its columns.
// It reports whether the table is emptied for a new key, which only one that Braid made can be.
func (p *plan) rekey(table *Table, key []string) (clauses, freed []string, rekeyed bool) {
	indexed := len(key) == 0
	for _, u := range table.Uniques {
		made := slices.ContainsFunc(p.identity.Keys, func(k []string) bool { return sameSet(k, u.Columns) })
		if same := sameSet(u.Columns, key); made && (!same || u.Primary && !p.primary) {
			clauses, freed = append(clauses, p.dialect.DropKey(u)), append(freed, u.Columns...)
		} else if same {
			indexed = true
		}
	}
	if rekeyed = !indexed && p.identity.Created; rekeyed {
		p.identity.Token, p.identity.Keys = "", append(slices.Clip(p.identity.Keys), key)
		p.statements = append(p.statements, "DELETE FROM "+p.quoted(p.name))
	} else if !indexed {
		p.refuse(problem.New("sql.key", "%s has no primary key or unique index on exactly the key (%s), with no condition and not deferrable", p.Name(), strings.Join(key, ", ")).
			WithFix("add any of those columns that it lacks, then: ALTER TABLE %s ADD %s;", p.quoted(p.name), strings.Replace(p.keyClause(key), "PRIMARY KEY", "UNIQUE", 1)))
	}
	return clauses, freed, rekeyed
}

// made reports whether a column still has a type that Braid gave it.
func (p *plan) made(c *Column) bool { return slices.Contains(p.identity.Types[c.Name], c.SQL) }

func (p *plan) widen(c *Column, want row.Column) []string {
	both := wider(c.Type, want.Type)
	sqlType := p.typeOf(want, both)
	if sqlType == c.SQL || p.typeOf(want, want.Type) == c.SQL {
		return nil
	}
	if !p.input.Appends && (both.Kind != c.Type.Kind && !both.Kind.IsNumber() || both.Precision == finest) {
		// The server spells the values that it converts in its own way.
		p.identity.Token = ""
	}
	return []string{p.dialect.Redefine(c, p.note(c.Name, sqlType), c.NotNull)}
}

func (p *plan) layOut(s survey, found []*Column) {
	l := &Layout{Table: p.quoted(p.name), Keys: len(p.key), syntax: p.Syntax, table: s.table, signature: s.signature}
	l.sources = slices.Clone(p.key)
	for _, c := range p.wanted {
		if !p.inKey(c) {
			l.sources = append(l.sources, c.Name)
		}
	}
	for _, name := range l.sources {
		c := found[row.Index(p.wanted, name)]
		l.Columns, l.made = append(l.Columns, c), append(l.made, p.made(c))
	}
	p.layout = l
}

// wider returns a type that holds the values of both a and b.
func wider(a, b row.Type) row.Type {
	exact := func(t row.Type) bool { return t.Kind.IsInt() || t.Kind == row.Decimal }
	inDouble := func(t row.Type) bool { return t.Kind.IsNumber() && t.Kind != row.Int64 && t.Kind != row.Decimal }
	switch {
	case a.Kind.IsInt() && b.Kind.IsInt():
		return row.Of(max(a.Kind, b.Kind))
	case exact(a) && exact(b):
		if a, b = asDecimal(a), asDecimal(b); a.Precision == 0 || b.Precision == 0 {
			return row.Of(row.Decimal)
		}
		scale := max(a.Scale, b.Scale)
		return row.Type{Kind: row.Decimal, Precision: max(a.Precision-a.Scale, b.Precision-b.Scale) + scale, Scale: scale}
	case a.Kind == row.Array && b.Kind == row.Array:
		return row.ArrayOf(wider(*a.Elem, *b.Elem))
	case a.Kind == b.Kind || a.Kind.IsInstant() && b.Kind.IsInstant():
		return row.Type{Kind: max(a.Kind, b.Kind), Precision: max(a.Precision, b.Precision)}
	case inDouble(a) && inDouble(b):
		return row.Of(row.Float64)
	}
	return row.Of(row.Text)
}

func asDecimal(t row.Type) row.Type {
	if t.Kind.IsInt() {
		return row.Type{Kind: row.Decimal, Precision: [...]int{5, 10, 19}[t.Kind-row.Int16]}
	}
	return t
}
