package ksql

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"braid/pkg/problem"
)

// reserved lists the words that are names only in quotes.
var reserved = strings.Fields(`AND AS BETWEEN CASE CAST DISTINCT ELSE END FALSE FROM FULL GROUP HAVING IN INNER IS JOIN LEFT LIKE LIMIT
	NOT NULL ON OR OUTER RIGHT SELECT THEN TRUE WHEN WHERE WINDOW WITH WITHIN`)

var lexicon = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "Space", Pattern: `[\s\p{Zs}]+|\x{FEFF}|--[^\n]*|/\*(?s:.*?)\*/`},
	{Name: "Keyword", Pattern: `(?i:` + strings.Join(reserved, "|") + `)\b`},
	{Name: "Ident", Pattern: `[A-Za-z_][A-Za-z0-9_@]*`},
	{Name: "Quoted", Pattern: "`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"`},
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Number", Pattern: `(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`},
	{Name: "Unclosed", Pattern: "/\\*|['\"`]"},
	{Name: "Symbol", Pattern: `<>|!=|<=|>=|->\*?|=>|:=|\|\||(?s:.)`},
})

var (
	spaceToken    = lexicon.Symbols()["Space"]
	keywordToken  = lexicon.Symbols()["Keyword"]
	identToken    = lexicon.Symbols()["Ident"]
	unclosedToken = lexicon.Symbols()["Unclosed"]
	symbolToken   = lexicon.Symbols()["Symbol"]
)

// tokensOf ranges over a script's tokens, with words in upper case, up to the first quote or comment that is not closed.
func tokensOf(script string) iter.Seq[lexer.Token] {
	return func(yield func(lexer.Token) bool) {
		// The last rule takes any character, so lexing cannot fail.
		in, _ := lexicon.LexString("", script)
		for t, err := in.Next(); err == nil && !t.EOF(); t, err = in.Next() {
			if t.Type == keywordToken || t.Type == identToken {
				t.Value = strings.ToUpper(t.Value)
			}
			if t.Type != spaceToken && (!yield(t) || t.Type == unclosedToken) {
				return
			}
		}
	}
}

// Complete reports whether text is ready to be parsed: it ends in a semicolon that is outside quotes
// and comments, or its last statement is too long already. It is asked again as each line of a statement
// arrives, so it skips from quote to quote where the lexer would take a hundred times as long.
func Complete(text string) (complete bool) {
	// unfinished is the length of the text from the start of a statement that has no semicolon yet.
	unfinished := 0
	for text = strings.TrimLeftFunc(text, isSpace); text != ""; text = strings.TrimLeftFunc(text, isSpace) {
		opener, closer := text[:1], ""
		switch {
		case strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
			continue
		case strings.HasPrefix(text, "/*"):
			opener, closer = "/*", "*/"
		case opener == ";":
			complete, unfinished = true, 0
		default:
			if complete, unfinished = false, max(unfinished, len(text)); strings.Contains("'\"`", opener) {
				closer = opener
			}
		}
		var closed bool
		if _, text, closed = strings.Cut(text[len(opener):], closer); !closed {
			return unfinished > MaxStatement
		}
	}
	return complete || unfinished > MaxStatement
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

// tokenList is a lexer.Lexer of one statement's tokens.
type tokenList struct {
	tokens []lexer.Token
	end    lexer.Position
}

func (l *tokenList) Next() (lexer.Token, error) {
	if len(l.tokens) == 0 {
		return lexer.EOFToken(l.end), nil
	}
	t := l.tokens[0]
	l.tokens = l.tokens[1:]
	return t, nil
}

// unquote returns the text inside a token's quotes, where a quote is written twice.
func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func checkText(script string) {
	start := lexer.Position{Line: 1, Column: 1}
	if len(script) > MaxScript {
		refuse(placeOf(start), "sql.too_long", "split it into several", "the script is longer than %d MiB", MaxScript>>20)
	}
	for i, r := range script {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(script[i:], string(r)) {
			start.Advance(script[:i])
			refuse(placeOf(start), "sql.syntax", "save the file as UTF-8", "the script has a byte that is not UTF-8 text")
		}
	}
}

// checkTokens refuses the words of what is not supported, and bounds the parse tree's depth before the parser recurses into it.
func checkTokens(tokens []lexer.Token) {
	type level struct {
		// Each operator may deepen the tree, until a separator starts a sibling.
		base, operators int
		closer          string
		ofMap           bool
	}
	stack, previous := []level{{}}, ""
	for _, t := range tokens {
		at, top := placeOf(t.Pos), &stack[len(stack)-1]
		refuseToken(at, t)
		closer := map[string]string{"(": ")", "[": "]", "CASE": "END"}[t.Value]
		if t.Value == "<" && (previous == "ARRAY" || previous == "STRUCT" || previous == "MAP") {
			closer = ">"
		}
		ofMap := previous == "MAP" && t.Value == "("
		switch previous = t.Value; {
		case t.Value == ":=" && top.ofMap:
			refuse(at, "sql.unsupported", "use STRUCT(name := ...)", "the type MAP is not supported")
		case closer != "":
			top.operators++ // a[1][2] nests as a chain does
			stack = append(stack, level{base: top.base + top.operators, closer: closer, ofMap: ofMap})
		case t.Value == top.closer:
			stack = stack[:len(stack)-1]
		case t.Value == "," || t.Value == "AND" || t.Value == "OR" || t.Value == "WHEN" || t.Value == "JOIN":
			top.operators = 0
		case t.Type == symbolToken && t.Value != "." || t.Value == "NOT":
			top.operators++
		}
		if top = &stack[len(stack)-1]; top.base+top.operators > MaxDepth {
			refuse(at, "sql.too_complex", "move part of it into a stream or table of its own", "the statement is nested more than %d deep", MaxDepth)
		}
	}
}

func refuseToken(at problem.Place, t lexer.Token) {
	switch {
	case t.Type == unclosedToken:
		refuse(at, "sql.syntax", "close it; a quote inside quotes is written twice", "this %s is never closed", t.Value)
	case t.Value == "WINDOW" || t.Value == "WITHIN":
		refuseWindow(at, t.Value)
	case t.Value == "=>":
		refuse(at, "sql.unsupported", "use a subscript, or one of the ARRAY_ functions", "lambda functions are not supported")
	}
}
