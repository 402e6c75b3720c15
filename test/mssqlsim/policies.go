package mssqlsim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sqlc-dev/teesql/ast"
)

// function is an inline table-valued function, which only a security policy can call.
type function struct {
	parameters []*ast.ProcedureParameter
	body       ast.QueryExpression
}

// policy is a security policy, with filter predicates only.
type policy struct {
	id       int64
	name     string
	schema   *schema
	enabled  bool
	modified time.Time
	filters  []filter
}

type filter struct {
	table      *table
	function   *function
	arguments  []ast.ScalarExpression
	definition string
}

// scoped is the key of a function or policy in its database.
func scoped(n objectName) string { return fold(cmp.Or(n.schema, "dbo") + "." + n.base) }

// alterPolicies executes DDL on functions and security policies, and reports whether node was any.
func (se *session) alterPolicies(node ast.Statement) bool {
	switch n := node.(type) {
	case *ast.CreateFunctionStatement:
		se.requireOwner(se.db)
		if se.db.functions[scoped(nameOf(n.Name))] != nil {
			panic(alreadyExists(n.Name.BaseIdentifier.Value))
		}
		se.db.functions[scoped(nameOf(n.Name))] = &function{n.Parameters, as[*ast.SelectFunctionReturnType](n.ReturnType).SelectStatement.QueryExpression}
	case *ast.CreateSecurityPolicyStatement:
		se.requireOwner(se.db)
		name := nameOf(n.Name)
		if se.db.policies[scoped(name)] != nil {
			panic(alreadyExists(name.base))
		}
		refuseIf(se.findSchema(name) == nil, "a policy in no schema")
		p := &policy{id: se.server.nextID(), name: name.base, schema: se.findSchema(name), enabled: true}
		se.setPolicy(p, n.SecurityPolicyOptions, n.SecurityPredicateActions)
		se.db.policies[scoped(name)] = p
	case *ast.AlterSecurityPolicyStatement:
		se.setPolicy(se.policy(n.Name), n.SecurityPolicyOptions, n.SecurityPredicateActions)
	case *ast.DropSecurityPolicyStatement:
		for _, name := range n.Objects {
			if !n.IsIfExists {
				se.policy(name)
			}
			se.requireOwner(se.db)
			delete(se.db.policies, scoped(nameOf(name)))
		}
	default:
		return false
	}
	return true
}

func (se *session) policy(name *ast.SchemaObjectName) *policy {
	se.requireOwner(se.db)
	p := se.db.policies[scoped(nameOf(name))]
	if p == nil {
		panic(newError(33268, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", nameOf(name)))
	}
	return p
}

func (se *session) setPolicy(p *policy, options []*ast.SecurityPolicyOption, actions []*ast.SecurityPredicateAction) {
	filters := slices.Clone(p.filters)
	for _, a := range actions {
		refuseIf(a.SecurityPredicateType != "Filter", "block predicates")
		t := se.table(nameOf(a.TargetObjectName))
		if a.ActionType != "Create" {
			filters = slices.DeleteFunc(filters, func(f filter) bool { return f.table == t })
		}
		if a.ActionType == "Drop" {
			continue
		}
		call := a.FunctionCall
		name := objectName{schema: lastPart(as[*ast.MultiPartIdentifierCallTarget](call.CallTarget).MultiPartIdentifier), base: call.FunctionName.Value}
		f := filter{t, se.db.functions[scoped(name)], call.Parameters, "([" + name.schema + "].[" + name.base + "]("}
		if f.function == nil {
			panic(invalidObject(name))
		}
		refuseIf(len(f.arguments) != len(f.function.parameters), "a call with other arguments than the function's")
		for i, argument := range f.arguments {
			f.definition += map[bool]string{true: ","}[i > 0] + "[" + t.column(bareName(argument)).name + "]"
		}
		f.definition += "))"
		filters = append(filters, f)
	}
	p.filters, p.modified = filters, serverNow()
	for _, o := range options {
		if o.OptionKind == "State" {
			p.enabled = o.OptionState == "On"
		}
	}
}

// filterOf returns the test of whether the policies let the session see a row of a table, or nil if none filters it.
func (se *session) filterOf(t *table) func(record) bool {
	for _, p := range t.db.policies {
		i := slices.IndexFunc(p.filters, func(f filter) bool { return f.table == t })
		if !p.enabled || i < 0 {
			continue
		}
		f, outer := p.filters[i], se.variables
		se.variables = maps.Clone(outer)
		defer func() { se.variables = outer }()
		parameters, columns := make([]*variable, len(f.arguments)), make([]*column, len(f.arguments))
		for i, declared := range f.function.parameters {
			parameters[i], columns[i] = &variable{typ: resolveType(declared.DataType, 1)}, t.column(bareName(f.arguments[i]))
			se.variables[fold(declared.VariableName.Value)] = parameters[i]
		}
		body := se.compiler().query(f.function.body)
		return func(r record) bool {
			for i, v := range parameters {
				v.value = cast(r[columns[i].slot], columns[i].typ, v.typ)
			}
			return len(body.run()) > 0
		}
	}
	return nil
}

// visiblePolicies hides them all from a user who may not view definitions.
func (se *session) visiblePolicies(db *database) []*policy {
	if !se.allowed(db, "view definition", db) {
		return nil
	}
	return sorted(db.policies)
}

// setMask gives a column the default mask, which is the only one.
func (c *column) setMask(function ast.ScalarExpression) {
	refuseIf(as[*ast.StringLiteral](function).Value != "default()", "this masking function")
	refuseIf(c.typ.class() != cText && c.typ.class() != cInt, "a mask on "+c.typ.name())
	c.masked = true
}

// mask replaces a selected value if it comes from a column that is masked for the session.
func (c *compiler) mask(e expr, reads []expr) expr {
	if !slices.ContainsFunc(reads, func(read expr) bool {
		t := read.source.table
		return t != nil && slices.ContainsFunc(t.columns, func(col *column) bool { return col.slot == read.slot && col.masked }) && !c.may("unmask", t)
	}) {
		return e
	}
	var mask any = int64(0)
	if e.typ.class() == cText {
		mask = cast("xxxx", tString, e.typ)
	}
	refuseIf(e.typ.class() != cText && e.typ.class() != cInt, "a masked value of type "+e.typ.name())
	return expr{typ: e.typ, latest: e.latest, eval: func() any { return when(e.eval() != nil, mask) }}
}
