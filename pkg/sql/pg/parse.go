// Package pg is the front end for PostgreSQL's SQL: it parses a view's text and
// binds it to a typed lower.Query.
//
// Invariant: syntax that is not translated is refused, never skipped, and every
// problem has a place in the text.
package pg

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	pgq "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
	"google.golang.org/protobuf/reflect/protoreflect"

	"braid/pkg/problem"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/ident"
)

// The limits on a view's text.
const (
	MaxText = 128 << 10
	// MaxDepth bounds nested parentheses and CASEs plus chained operators and joins.
	MaxDepth = 300
)

// text is a parsed statement with what is needed to point into it.
type text struct {
	source string
	tokens []*pgq.ScanToken
	// at is the offset of the part being worked on.
	at int32
}

// run parses source and calls f. A problem raised without a place gets the current one.
func run(source string, f func(t *text, s *pgq.SelectStmt)) error {
	t := &text{source: source}
	return fault.TryAt(t.place, func() { f(t, t.parse()) })
}

func (t *text) place() problem.Place {
	before := t.source[:t.at]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return problem.Place{Line: strings.Count(before, "\n") + 1, Column: utf8.RuneCountInString(line) + 1}
}

func (t *text) parse() *pgq.SelectStmt {
	if len(t.source) > MaxText {
		fault.Raise(problem.New("sql.too_long", "the query is longer than %d KiB", MaxText>>10).WithFix("split it into several views"))
	}
	for i, r := range t.source {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(t.source[i:], string(r)) {
			t.at = int32(i)
			fault.Raise(problem.New("sql.syntax", "the query has a byte that is not UTF-8 text").WithFix("save the file as UTF-8"))
		}
	}
	scanned, err := pgq.Scan(t.source)
	t.check(err)
	for _, token := range scanned.Tokens {
		if token.Token != pgq.Token_SQL_COMMENT && token.Token != pgq.Token_C_COMMENT {
			t.tokens = append(t.tokens, token)
		}
	}
	t.checkDepth()
	tree, err := pgq.Parse(t.source)
	t.check(err)
	if len(tree.Stmts) != 1 || tree.Stmts[0].Stmt.GetSelectStmt() == nil {
		if t.at = 0; len(tree.Stmts) > 0 {
			t.at = t.tokens[t.tokenAt(tree.Stmts[min(len(tree.Stmts), 2)-1].StmtLocation)].Start
		}
		fault.Raise(problem.New("sql.syntax", "a view is one SELECT statement").WithFix("write SELECT … FROM source.schema.table"))
	}
	t.at = t.tokens[0].Start
	return tree.Stmts[0].Stmt.GetSelectStmt()
}

func (t *text) check(err error) {
	if err == nil {
		return
	}
	if e, ok := errors.AsType[*parser.Error](err); ok {
		t.at = int32(len(string([]rune(t.source)[:min(max(e.Cursorpos-1, 0), utf8.RuneCountInString(t.source))])))
	}
	fault.Raise(problem.New("sql.syntax", "%s", strings.ToValidUTF8(err.Error(), "?")).
		WithFix(`views are in PostgreSQL's syntax; put a name that is a keyword, or has spaces, in "double quotes"`))
}

// checkDepth bounds the depth of the parse tree before the parser, which recurses in C, builds it.
func (t *text) checkDepth() {
	type level struct {
		// Each operator or keyword may deepen the tree, until a separator starts a sibling.
		base, joins, operators int
		isCase, inBetween      bool
	}
	stack := []level{{}}
	for _, token := range t.tokens {
		top := &stack[len(stack)-1]
		switch token.Token {
		case pgq.Token_ASCII_40, pgq.Token_ASCII_91, pgq.Token_CASE: // ( and [
			stack = append(stack, level{base: top.base + top.joins + top.operators + 1, isCase: token.Token == pgq.Token_CASE})
		case pgq.Token_ASCII_41, pgq.Token_ASCII_93, pgq.Token_END_P:
			if len(stack) > 1 && top.isCase == (token.Token == pgq.Token_END_P) {
				stack = stack[:len(stack)-1]
			}
		case pgq.Token_JOIN, pgq.Token_UNION, pgq.Token_INTERSECT, pgq.Token_EXCEPT:
			top.joins, top.operators = top.joins+1, 0
		case pgq.Token_BETWEEN:
			top.inBetween, top.operators = true, top.operators+1
		case pgq.Token_ASCII_44, pgq.Token_AND, pgq.Token_OR, pgq.Token_WHEN: // ,
			if !top.inBetween {
				top.operators = 0
			}
			top.inBetween = false
		case pgq.Token_IDENT, pgq.Token_ICONST, pgq.Token_FCONST, pgq.Token_SCONST, pgq.Token_ASCII_46:
		default:
			top.operators++
		}
		if top = &stack[len(stack)-1]; top.base+top.joins+top.operators > MaxDepth {
			t.at = token.Start
			fault.TooComplex("the query is nested more than %d deep", MaxDepth)
		}
	}
}

func (t *text) tokenAt(offset int32) int {
	return sort.Search(len(t.tokens)-1, func(i int) bool { return t.tokens[i].Start >= offset })
}

// names returns the dotted name that starts at offset. The parser's own parts
// have lost their quotes and letter case, and anything past 63 bytes.
func (t *text) names(offset int32, parsed []string) []ident.Name {
	var parts []ident.Name
	for i, name := range parsed {
		token := t.tokens[min(t.tokenAt(offset)+2*i, len(t.tokens)-1)]
		switch written := t.source[token.Start:token.End]; {
		case len(written) > 2 && written[0] == '"':
			parts = append(parts, ident.Name{Text: strings.ReplaceAll(written[1:len(written)-1], `""`, `"`), Quoted: true})
		case strings.HasPrefix(ident.Name{Text: written}.Folded(), name):
			parts = append(parts, ident.Name{Text: written})
		default:
			parts = append(parts, ident.Name{Text: name, Quoted: true})
		}
	}
	return parts
}

// seek moves to the first of these keywords at or after the current place, if there is one.
func (t *text) seek(keywords ...pgq.Token) {
	for _, token := range t.tokens[t.tokenAt(t.at):] {
		if slices.Contains(keywords, token.Token) {
			t.at = token.Start
			return
		}
	}
}

// moveTo moves to where a node is: an operator's own place, or else its first part's.
func (t *text) moveTo(n *pgq.Node) {
	found := false
	walk(n.ProtoReflect(), func(m protoreflect.Message) bool {
		if located, ok := m.Interface().(interface{ GetLocation() int32 }); ok && !found && located.GetLocation() >= 0 {
			t.at, found = located.GetLocation(), true
		}
		return !found
	})
}

// walk visits m and, where visit returns true, its parts in a fixed order.
func walk(m protoreflect.Message, visit func(protoreflect.Message) bool) {
	if !m.IsValid() || !visit(m) {
		return
	}
	if _, isNode := m.Interface().(*pgq.Node); isNode {
		if chosen := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); chosen != nil {
			walk(m.Get(chosen).Message(), visit)
		}
		return
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch f := fields.Get(i); {
		case f.Message() == nil:
		case f.IsList():
			for j, list := 0, m.Get(f).List(); j < list.Len(); j++ {
				walk(list.Get(j).Message(), visit)
			}
		default:
			walk(m.Get(f).Message(), visit)
		}
	}
}

func stringsOf(nodes []*pgq.Node) (list []string) {
	for _, n := range nodes {
		if s := n.GetString_(); s != nil {
			list = append(list, s.Sval)
		}
	}
	return list
}

// builtinName returns the name of a function, operator or type.
func builtinName(nodes []*pgq.Node) string {
	return strings.TrimPrefix(strings.Join(stringsOf(nodes), "."), "pg_catalog.")
}
