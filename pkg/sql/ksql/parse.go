package ksql

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"braid/pkg/problem"
	"braid/pkg/sql/fault"
)

var parser = sync.OnceValue(func() *participle.Parser[statement] {
	return participle.MustBuild[statement](participle.Lexer(lexicon), participle.UseLookahead(0))
})

// Parse returns a script's statements. The last needs no semicolon. With an error it returns those before the bad one.
func Parse(script string) (statements []Statement, err error) {
	err = fault.Try(func() {
		checkText(script)
		var tokens []lexer.Token
		for t := range tokensOf(script) {
			switch {
			case t.Value != ";":
				tokens = append(tokens, t)
			case len(tokens) > 0:
				statements, tokens = append(statements, parseOne(script, tokens, t)), nil
			}
			if len(tokens) > 0 && t.Pos.Offset+len(t.Value)-tokens[0].Pos.Offset > MaxStatement {
				refuse(placeOf(tokens[0].Pos), "sql.too_long", "look for a quote or a semicolon that is missing, or split it into several streams or tables", "the statement is longer than %d KiB", MaxStatement>>10)
			}
		}
		if len(tokens) > 0 {
			last := tokens[len(tokens)-1]
			last.Pos.Advance(last.Value)
			statements = append(statements, parseOne(script, tokens, lexer.EOFToken(last.Pos)))
		}
	})
	return statements, err
}

// parseOne parses the tokens before end, which is a semicolon or the script's end.
func parseOne(script string, tokens []lexer.Token, end lexer.Token) Statement {
	checkTokens(tokens)
	in, _ := lexer.Upgrade(&tokenList{tokens, end.Pos}) // a tokenList never fails
	tree, err := parser().ParseFromLexer(in, participle.AllowTrailing(true))
	if err != nil || !in.Peek().EOF() {
		refuseStatement(tokens)
		refuseSyntax(placeOf(tokens[0].Pos), *in.Peek(), err)
	}
	from := func(start lexer.Position) Text {
		return Text{SQL: script[start.Offset : end.Pos.Offset+len(end.Value)], Place: placeOf(start)}
	}
	switch text := from(tokens[0].Pos); {
	case tree.Create != nil:
		c := tree.Create.statement(text)
		if q := tree.Create.Query; q != nil {
			c.Query = q.statement(from(q.Pos))
		}
		return c
	case tree.Query != nil:
		return tree.Query.statement(text)
	case tree.Insert != nil:
		if q := tree.Insert.Query; q != nil {
			refuse(placeOf(q.Pos), "sql.unsupported", "give the query a stream of its own, with CREATE STREAM ... AS SELECT", "INSERT INTO ... SELECT is not supported, since a query must be its topic's only writer")
		}
		return &Insert{Text: text, Into: tree.Insert.Into.name(), columns: tree.Insert.Columns, values: tree.Insert.Values}
	case tree.Set != nil:
		return &Set{Text: text, Name: literal(tree.Set.Name), Value: literal(tree.Set.Value)}
	case tree.Unset != "":
		return &Set{Text: text, Name: unquote(tree.Unset), Unset: true}
	case tree.Show != nil:
		return &Show{Text: text, What: tree.Show.What, All: tree.Show.All, Extended: tree.Show.Extended}
	case tree.Describe != nil:
		return &Describe{Text: text, Name: tree.Describe.Name.name(), Extended: tree.Describe.Before || tree.Describe.After}
	case tree.Drop != nil:
		return &Drop{Text: text, Name: tree.Drop.Name.name(), Table: tree.Drop.Table, IfExists: tree.Drop.IfExists, DeleteTopic: tree.Drop.DeleteTopic}
	case tree.Terminate != nil:
		return &Terminate{Text: text, Query: tree.Terminate.name(), All: tree.Terminate.Written == "ALL"}
	case tree.Print != nil:
		return &Print{Text: text, Topic: tree.Print.Topic.text(script), FromBeginning: tree.Print.FromBeginning, Limit: tree.Print.Limit.count()}
	default:
		return &Exit{text}
	}
}

func (i *identifier) name() Name {
	n := Name{Text: i.Written, Place: placeOf(i.Pos)}
	if n.Text[0] == '`' || n.Text[0] == '"' {
		n.Text = unquote(n.Text)
	}
	if n.Text == "" {
		refuse(n.Place, "sql.syntax", "write a name between the quotes; text goes in 'single quotes'", "a name cannot be empty")
	}
	return n
}

// literal returns a token's text, without its quotes if it has any.
func literal(token string) string {
	if strings.ContainsAny(token[:1], "'`\"") {
		return unquote(token)
	}
	return token
}

func (c *createStatement) statement(text Text) *Create {
	s := &Create{Text: text, Name: c.Name.name(), Table: c.Table, OrReplace: c.OrReplace, IfNotExists: c.IfNotExists, columns: c.Columns}
	for _, p := range c.With {
		s.With = append(s.With, Property{Name: strings.ToUpper(literal(p.Name)), Value: literal(p.Value), Place: placeOf(p.Pos)})
	}
	if c.Query != nil && c.Columns != nil {
		refuse(c.Columns[0].Field.Name.name().Place, "sql.syntax", "remove the list, and name the columns with AS", "a query gives its own columns")
	}
	return s
}

func (q *query) statement(text Text) *Select {
	if q.Emit != nil && q.Emit.Final {
		refuseWindow(placeOf(q.Emit.Pos), "EMIT FINAL")
	}
	s := &Select{Text: text, From: []Name{q.From.Name.name()}, EmitChanges: q.Emit != nil, Limit: q.Limit.count(), tree: q}
	for _, j := range q.Joins {
		s.From = append(s.From, j.Right.Name.name())
	}
	return s
}

func (l *limit) count() int {
	if l == nil {
		return -1
	}
	n, err := strconv.ParseInt(l.Count, 10, 32)
	if err != nil {
		refuse(placeOf(l.Pos), "sql.syntax", "write a whole number, as in LIMIT 10", "%.20s is not a count of rows", l.Count)
	}
	return int(n)
}

func (t *topicName) text(script string) string {
	first, last := t.Tokens[0], t.Tokens[len(t.Tokens)-1]
	written := script[first.Pos.Offset : last.Pos.Offset+len(last.Value)]
	if len(t.Tokens) == 1 {
		written = literal(written)
	}
	checkTopic(placeOf(first.Pos), written)
	return written
}

const statementList = "use CREATE STREAM, CREATE TABLE, SELECT, INSERT, SET, SHOW, DESCRIBE, DROP, TERMINATE or PRINT"

// elsewhere has ksqlDB's other statements by their first words, with what to do instead.
var elsewhere = []struct {
	start *regexp.Regexp
	fix   string
}{
	{regexp.MustCompile(`^(CREATE (SOURCE|SINK)|DROP|DESCRIBE) CONNECTOR`), "use the Connect REST API, which control serves"},
	{regexp.MustCompile(`^(CREATE|DROP) TYPE`), "write the type out where it is used"},
	{regexp.MustCompile(`^(DEFINE|UNDEFINE)\b`), "write the value out where it is used"},
	{regexp.MustCompile(`^ALTER\b`), "declare it again with CREATE OR REPLACE"},
	{regexp.MustCompile(`^RUN SCRIPT`), "give the file to `braid sql`"},
	{regexp.MustCompile(`^(EXPLAIN|PAUSE|RESUME)\b`), "use the `braid` command of that name on the query's pipeline"},
	{regexp.MustCompile(`^(ASSERT|DESCRIBE FUNCTION)\b`), statementList},
}

// refuseStatement explains a statement that ksqlDB has and the grammar does not.
func refuseStatement(tokens []lexer.Token) {
	var words []string
	for _, t := range tokens[:min(len(tokens), 3)] {
		words = append(words, t.Value)
	}
	for _, other := range elsewhere {
		if found := other.start.FindString(strings.Join(words, " ")); found != "" {
			refuse(placeOf(tokens[0].Pos), "sql.unsupported", other.fix, "%s is not supported", found)
		}
	}
}

// expectation finds the first rule, or the choice of words, that the parser wanted.
var expectation = regexp.MustCompile(`\(expected \(*("[^"]+"(?: \| "[^"]+")*|<?\w+)`)

var ruleNames = map[string]string{
	"Expression": "an expression", "Conjunction": "an expression", "Predicate": "an expression", "Sum": "an expression",
	"Operand": "an expression", "Primary": "an expression", "SelectItem": "an expression or *",
	"Identifier": "a name", "ColumnDef": "a column's name", "FieldDef": "a field's name", "StructField": "a field's name",
	"Relation": "the name of a stream or table", "InsertStatement": "the name of a stream or table", "DescribeStatement": "the name of a stream or table",
	"DataType": "a type", "Property": "a setting, as in KAFKA_TOPIC='orders'", "Query": "SELECT", "When": "WHEN", "CaseOf": "WHEN",
	"CreateStatement": "STREAM or TABLE", "DropStatement": "STREAM or TABLE", "PrintStatement": "a topic's name",
	"ShowStatement": "STREAMS, TABLES, TOPICS, QUERIES, CONNECTORS, PROPERTIES or FUNCTIONS", "<string": "'quoted text'", "<number": "a number",
}

// expected says what the parser wanted, or nothing if that has no good name.
func expected(err *participle.UnexpectedTokenError) string {
	match := expectation.FindStringSubmatch(strings.TrimPrefix(err.Message(), "unexpected token "+strconv.Quote(err.Unexpected.String())))
	switch {
	case match == nil: // a rule that looks ahead failed, and only expressions start with one
		return ruleNames["Expression"]
	case match[1][0] == '"':
		return strings.ReplaceAll(match[1], " | ", " or ")
	}
	return ruleNames[match[1]]
}

// refuseSyntax explains the parser's error, or without one the token t that follows a whole statement.
func refuseSyntax(start problem.Place, t lexer.Token, err error) {
	fix := "check for a missing comma, bracket or semicolon before it, and the order of the clauses"
	if unexpected, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		if t = unexpected.Unexpected; expected(unexpected) != "" {
			fix = "expected " + expected(unexpected)
		}
	}
	at, what := placeOf(t.Pos), "the statement ends too soon"
	if !t.EOF() {
		what = "unexpected " + strings.ToValidUTF8(t.Value[:min(len(t.Value), 40)], "")
	}
	switch {
	case at == start:
		fix = statementList
	case t.Value == "DISTINCT":
		fix = "use GROUP BY, or COUNT_DISTINCT"
	case t.Value == "ORDER" || t.Value == "UNION":
		fix = "remove it: a query has no ORDER BY or UNION"
	case t.Type == symbolToken && strings.ContainsAny(t.Value, "‘’“”"):
		fix = "write straight quotes, as in 'text'"
	case t.Type == symbolToken && strings.ContainsFunc(t.Value, unicode.IsLetter):
		fix = "put a name with such letters in `backticks`, and text in 'single quotes'"
	case t.Type == keywordToken:
		fix += "; if this is a name, put it in `backticks`"
	}
	refuse(at, "sql.syntax", fix, "%s", what)
}
