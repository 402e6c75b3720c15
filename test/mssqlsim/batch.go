package mssqlsim

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sqlc-dev/teesql/ast"
	"github.com/sqlc-dev/teesql/parser"
)

// parseCache keeps the syntax of short batches, which clients send over and over.
type parseCache struct {
	mu      sync.Mutex
	batches map[string][]ast.Statement
}

func (p *parseCache) parse(text string) []ast.Statement {
	p.mu.Lock()
	statements, ok := p.batches[text]
	p.mu.Unlock()
	if ok {
		return statements
	}
	script, err := parser.Parse(context.Background(), strings.NewReader(text))
	if err != nil {
		panic(&sqlError{number: 102, severity: 15, message: "Incorrect syntax: " + err.Error()})
	}
	if len(script.Batches) > 1 || script.TrailingGoCount > 0 {
		panic(newError(102, "Incorrect syntax near 'GO'."))
	}
	for _, b := range script.Batches {
		statements = b.Statements
	}
	if len(text) <= 4096 {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.batches == nil || len(p.batches) >= 256 {
			p.batches = map[string][]ast.Statement{}
		}
		p.batches[text] = statements
	}
	return statements
}

// flow is how a statement ended.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowContinue
	flowReturn
)

func (se *session) runBatch(text string) {
	statements := se.server.parsed.parse(text)
	for i, n := range statements {
		if _, ok := n.(*ast.CreateSchemaStatement); ok && i > 0 {
			panic(newError(111, "'CREATE SCHEMA' must be the first statement in a query batch."))
		}
	}
	defer func(outer string) { se.batch = outer }(se.batch)
	se.batch = text
	se.runAll(statements)
}

// text is a statement of the running batch as it was written.
func (se *session) text(n ast.Statement) string {
	span := as[located](n).Frag()
	return decodeText(appendUTF16(nil, se.batch)[2*span.StartOffset:2*span.EndOffset()], tString)
}

type located interface{ Frag() *ast.Fragment }

func (se *session) runAll(statements []ast.Statement) flow {
	for _, n := range statements {
		if f := se.run(n); f != flowNext {
			return f
		}
	}
	return flowNext
}

// run executes a statement, and reports an error that ends only that statement.
func (se *session) run(n ast.Statement) (f flow) {
	err := catch(func() { f = se.control(n) })
	if err == nil {
		return f
	}
	if node, ok := n.(located); ok && err.line == 0 && err != errCancelled {
		err.line = node.Frag().StartLine
	}
	if err.endsBatch() || se.xactAbort || se.tryDepth > 0 {
		panic(err)
	}
	se.report(err)
	se.out.done(se.doneToken, doneMore|doneError, 0)
	return flowNext
}

func (se *session) holds(n ast.BooleanExpression) (ok bool) {
	se.atomically(func() { ok = se.compiler().condition(n).eval() == yes })
	return ok
}

func (se *session) evaluate(n ast.ScalarExpression, t sqlType) (v any) {
	se.atomically(func() { v = se.compiler().optional(n).to(t).eval() })
	return v
}

// control executes the statements that must not hold the server's lock throughout.
func (se *session) control(node ast.Statement) flow {
	switch n := node.(type) {
	case *ast.BeginEndBlockStatement:
		return se.runAll(n.StatementList.Statements)
	case *ast.IfStatement:
		if se.holds(n.Predicate) {
			return se.run(n.ThenStatement)
		} else if n.ElseStatement != nil {
			return se.run(n.ElseStatement)
		}
	case *ast.WhileStatement:
		for se.holds(n.Predicate) {
			if f := se.run(n.Statement); f == flowBreak {
				break
			} else if f == flowReturn {
				return f
			}
		}
	case *ast.BreakStatement:
		return flowBreak
	case *ast.ContinueStatement:
		return flowContinue
	case *ast.ReturnStatement:
		return flowReturn
	case *ast.TryCatchStatement:
		return se.try(n)
	case *ast.ThrowStatement:
		if n.ErrorNumber == nil {
			panic(se.caught)
		}
		panic(newError(int(se.evaluate(n.ErrorNumber, tInt).(int64)), "%s", se.evaluate(n.Message, tString)))
	case *ast.RaiseErrorStatement:
		se.raise(n)
	case *ast.PrintStatement:
		text, _ := se.evaluate(n.Expression, tString).(string)
		se.out.info(0, text)
	case *ast.WaitForStatement:
		refuseIf(n.WaitForOption != "Delay", "WAITFOR "+n.WaitForOption)
		select {
		case <-se.ctx.Done():
		case <-time.After(sinceMidnight(se.evaluate(n.Parameter, tDatetime).(time.Time))):
		}
	case *ast.BeginTransactionStatement:
		se.locked(se.begin)
	case *ast.CommitTransactionStatement:
		se.locked(se.commit)
	case *ast.RollbackTransactionStatement:
		se.locked(se.rollback)
	case *ast.ExecuteStatement:
		se.execute(n.ExecuteSpecification)
	default:
		var r *result
		se.atomically(func() { r = se.statement(node) })
		se.send(r)
	}
	return flowNext
}

func (se *session) raise(n *ast.RaiseErrorStatement) {
	refuseIf(len(n.OptionalParameters) > 0, "RAISERROR with arguments")
	text := se.evaluate(n.FirstParameter, tString).(string)
	if se.evaluate(n.SecondParameter, tInt).(int64) <= 10 {
		se.out.info(0, text)
		return
	}
	err := newError(50000, "%s", text)
	err.raised = true
	panic(err)
}

func (se *session) try(n *ast.TryCatchStatement) (f flow) {
	se.tryDepth++
	err := catch(func() { f = se.runAll(n.TryStatements.Statements) })
	se.tryDepth--
	if err == errCancelled {
		panic(err)
	}
	if err == nil || n.CatchStatements == nil {
		return f
	}
	defer func(outer *sqlError) { se.caught = outer }(se.caught)
	se.caught = err
	return se.runAll(n.CatchStatements.Statements)
}

// result is what a query or a change sends back.
type result struct {
	fields []field // nil: a count only
	rows   []record
	count  int
}

func (se *session) send(r *result) {
	if r == nil {
		return
	}
	se.rowCount = int64(r.count)
	if r.fields != nil {
		se.out.resultSet(r.fields, r.rows)
	}
	if !se.noCount {
		se.out.done(se.doneToken, doneMore|doneCount, r.count)
	} else if r.fields != nil {
		se.out.done(se.doneToken, doneMore, 0)
	}
}

// statement executes a simple statement under the server's lock.
func (se *session) statement(node ast.Statement) *result {
	c := se.compiler()
	switch n := node.(type) {
	case *ast.SelectStatement:
		refuseIf(n.Into != nil, "SELECT INTO")
		return c.with(n.WithCtesAndXmlNamespaces).selectStatement(n.QueryExpression)
	case *ast.InsertStatement:
		return c.with(n.WithCtesAndXmlNamespaces).insert(n.InsertSpecification)
	case *ast.UpdateStatement:
		return c.with(n.WithCtesAndXmlNamespaces).update(n.UpdateSpecification)
	case *ast.DeleteStatement:
		return c.with(n.WithCtesAndXmlNamespaces).delete(n.DeleteSpecification)
	case *ast.DeclareVariableStatement:
		for _, d := range n.Declarations {
			t := resolveType(d.DataType, 1)
			se.variables[fold(d.VariableName.Value)] = &variable{t, c.optional(d.Value).to(t).eval()}
		}
	case *ast.SetVariableStatement:
		v := se.variable(n.Variable.Name)
		v.value = assigned(n.AssignmentKind, constant(v.typ, v.value), c.expr(n.Expression)).to(v.typ).eval()
	case *ast.UseStatement:
		se.use(se.openDatabase(n.DatabaseName.Value))
		se.out.envText(envDatabase, se.db.name)
		se.out.info(5701, "Changed database context to '"+se.db.name+"'.")
	default:
		if !se.setOption(node) && !se.alterSecurity(node) && !se.alterDatabases(node) && !se.alterPolicies(node) {
			se.alterTables(node)
		}
	}
	return nil
}

// assigned is the value that = or a compound assignment such as += stores.
func assigned(kind string, old, value expr) expr {
	switch kind {
	case "", "Equals":
		return value
	case "ModEquals":
		return arithmetic("Modulo", old, value)
	}
	return arithmetic(strings.TrimSuffix(kind, "Equals"), old, value)
}

func (c *compiler) selectStatement(node ast.QueryExpression) *result {
	q := c.query(node)
	rows := q.run()
	if spec, ok := node.(*ast.QuerySpecification); ok {
		if _, assigns := spec.SelectElements[0].(*ast.SelectSetVariable); assigns {
			for i := 0; i < len(q.fields) && len(rows) > 0; i++ {
				c.variable(q.fields[i].name).value = rows[len(rows)-1][i]
			}
			return &result{count: len(rows)}
		}
	}
	return &result{q.fields, rows, len(rows)}
}

func (se *session) setOption(node ast.Statement) bool {
	switch n := node.(type) {
	case *ast.PredicateSetStatement:
		for option := range strings.SplitSeq(n.Options, ", ") {
			switch option {
			case "NoCount":
				se.noCount = n.IsOn
			case "XactAbort":
				se.xactAbort = n.IsOn
			case "QuotedIdentifier", "AnsiNulls", "AnsiPadding", "AnsiWarnings", "ArithAbort", "ConcatNullYieldsNull":
				refuseIf(!n.IsOn, option+" OFF")
			default:
				refuseIf(n.IsOn, option+" ON")
			}
		}
	case *ast.SetTransactionIsolationLevelStatement:
		se.isolation = n.Level
	case *ast.SetTextSizeStatement: // sqlcmd sends it; values are never cut
	case *ast.ReconfigureStatement: // sp_configure takes effect at once
	case *ast.SetIdentityInsertStatement:
		if se.identityInsert = nil; n.IsOn {
			se.identityInsert = se.table(nameOf(n.Table))
		}
	case *ast.SetCommandStatement:
		for _, command := range n.Commands {
			set := as[*ast.GeneralSetCommand](command)
			if set.CommandType == "DeadlockPriority" {
				continue // the victim is always the session that closes the cycle
			}
			refuseIf(set.CommandType != "LockTimeout", set.CommandType)
			wait := time.Duration(se.compiler().expr(set.Parameter).to(tInt).eval().(int64)) * time.Millisecond
			if se.lockTimeout = nil; wait >= 0 {
				se.lockTimeout = &wait
			}
		}
	default:
		return false
	}
	return true
}
