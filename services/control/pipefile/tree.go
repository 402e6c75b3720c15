package pipefile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"braid/pkg/problem"
)

const (
	// MaxSize is the most bytes that a file may have, also once its aliases are expanded.
	MaxSize   = 1 << 20
	maxTokens = 50_000
	maxDepth  = 32

	noBreakSpace = '\u00a0'
)

type kind string

const (
	empty   kind = "nothing"
	scalar  kind = "a single value"
	list    kind = "a list"
	mapping kind = "a mapping"
)

// node is a YAML value with its tags, anchors, aliases and merges resolved.
type node struct {
	Text
	kind    kind
	items   []*node
	entries []entry
	// size is about the bytes that it would take with its aliases written out.
	size int
}

type entry struct {
	key   Text
	value *node
}

// tree parses the YAML, or reports why not and returns nil.
func (r *reader) tree(text string) (root *node) {
	defer func() {
		// The library panics on a few malformed inputs.
		if recover() != nil {
			root = nil
			r.report(r.start(), "file.syntax", "the file is not valid YAML", "check its indentation, quotes and brackets")
		}
	}()
	tokens := lexer.Tokenize(text)
	if !r.withinLimits(tokens) {
		return nil
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		r.syntax(err)
		return nil
	}
	root = &node{kind: empty, Text: Text{Place: r.start()}}
	for _, document := range parsed.Docs {
		if _, isDirective := document.Body.(*ast.DirectiveNode); isDirective || document.Body == nil {
			continue
		}
		n := r.convert(document.Body)
		if root.kind == empty {
			root = n
		} else if n.kind != empty {
			r.report(n.Place, "file.documents", "a second YAML document starts here", "keep one pipeline in a file")
		}
	}
	if r.dangling {
		return nil
	}
	if root.size > MaxSize {
		r.report(r.start(), "file.too_large", fmt.Sprintf("the file's aliases expand to more than %d bytes", MaxSize), "repeat less, or split the pipeline")
		return nil
	}
	return root
}

// withinLimits runs before the parser, whose time grows with the square of the nesting.
func (r *reader) withinLimits(tokens token.Tokens) bool {
	if len(tokens) > maxTokens {
		r.report(r.place(tokens[maxTokens]), "file.too_large", fmt.Sprintf("the file has more than %d YAML tokens", maxTokens), "split the pipeline")
		return false
	}
	brackets, dashes, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			dashes, line = 0, t.Position.Line
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(0, brackets-1)
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		}
		if brackets+dashes > maxDepth {
			r.report(r.place(t), "file.too_deep", fmt.Sprintf("values are nested more than %d deep", maxDepth), "close the brackets that are open")
			return false
		}
	}
	return true
}

// quotation is where the library's messages may quote the file.
var quotation = regexp.MustCompile(`(?s)(: .*| ".*)`)

func (r *reader) syntax(err error) {
	at, what, fix := r.start(), "it cannot be parsed", "check the indentation, quotes and brackets here and just before"
	if e, ok := errors.AsType[yaml.Error](err); ok {
		at, what = r.place(e.GetToken()), quotation.ReplaceAllString(e.GetMessage(), "")
	}
	line := r.lines[at.Line-1]
	switch indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]; {
	case strings.Contains(indent, "\t"):
		at.Column, what, fix = strings.Index(indent, "\t")+1, "the line is indented with a tab", "indent with spaces"
	case strings.ContainsRune(line, noBreakSpace):
		at.Column, what, fix = slices.Index([]rune(line), noBreakSpace)+1, "the line has a no-break space", "retype it as an ordinary space"
	case strings.Contains(line, " ${"):
		fix = `put a value that has braces in quotes: "${BRAID_SECRET_NAME}"`
	case strings.Count(line, ": ") > 1 && strings.HasPrefix(what, "mapping value"):
		fix = `put a value that has ": " in quotes, or write it as a block after "|"`
	}
	r.report(at, "file.syntax", "this is not valid YAML: "+what, fix)
}

func (r *reader) start() problem.Place { return problem.Place{File: r.name, Line: 1, Column: 1} }

func (r *reader) place(t *token.Token) problem.Place {
	if t == nil || t.Position == nil {
		return r.start()
	}
	return problem.Place{File: r.name, Line: min(max(1, t.Position.Line), len(r.lines)), Column: max(1, t.Position.Column)}
}

func (r *reader) convert(from ast.Node) *node {
	n := &node{kind: scalar, Text: Text{Place: r.place(from.GetToken()), lines: r.lines}}
	switch from := from.(type) {
	case *ast.TagNode:
		return r.convert(from.Value)
	case *ast.MappingKeyNode:
		return r.convert(from.Value)
	case *ast.AnchorNode:
		n = r.convert(from.Value)
		r.anchors[from.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		if anchored := r.anchors[from.Value.GetToken().Value]; anchored != nil {
			return anchored
		}
		r.dangling = true
		r.report(n.Place, "file.alias", "this alias has no anchor before it", "define it with &name, or put a value that starts with * in quotes")
	case *ast.NullNode:
		n.kind = empty
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range from.Values {
			n.items = append(n.items, n.count(r.convert(item)))
		}
	case *ast.MappingValueNode:
		r.fill(n, from)
	case *ast.MappingNode:
		r.fill(n, from.Values...)
	case *ast.LiteralNode:
		n.Value, n.style = from.Value.Value, '|'
	default:
		t := from.GetToken()
		n.Value, n.style = t.Value, map[token.Type]rune{token.SingleQuoteType: '\'', token.DoubleQuoteType: '"'}[t.Type]
		if n.style == 0 {
			n.Place.Column = startOfPlain(n.Value, r.lines[n.Place.Line-1], n.Place.Column)
		}
	}
	n.size += len(n.Value) + 1
	return n
}

// startOfPlain corrects the library's column, which is too far right by any spaces that end the line.
func startOfPlain(value, line string, column int) int {
	trailing := len(line) - len(strings.TrimRight(line, " \t"))
	if trailing == 0 || trailing >= column {
		return column
	}
	chars := []rune(line[:len(line)-trailing])
	if start := column - trailing; start <= len(chars) && strings.HasPrefix(value, string(chars[start-1:])) {
		return start
	}
	return column
}

func (n *node) count(child *node) *node {
	n.size = min(n.size+child.size, MaxSize+1)
	return child
}

func (r *reader) fill(n *node, pairs ...*ast.MappingValueNode) {
	n.kind = mapping
	var merged []*node
	for i, pair := range pairs {
		key, value := n.count(r.convert(pair.Key)), n.count(r.convert(pair.Value))
		if i == 0 {
			n.Place = key.Place
		}
		if value.kind == empty {
			value.Place = key.Place
		}
		switch {
		case !pair.Key.IsMergeKey():
			n.entries = append(n.entries, entry{key.Text, value})
		case value.kind == list:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	seen := r.refuseRepeats(n)
	if r.merged += len(merged) * n.size; len(merged) > 0 && r.merged > MaxSize {
		n.size = MaxSize + 1
		return
	}
	for _, other := range merged {
		r.expect(other, mapping, "<<", "<<: *anchor")
		for _, e := range other.entries {
			if _, overridden := seen[e.key.Value]; !overridden {
				seen[e.key.Value], n.entries = e.key.Place, append(n.entries, e)
			}
		}
	}
}

// refuseRepeats drops the entries that repeat a key, and returns where each key is.
func (r *reader) refuseRepeats(n *node) map[string]problem.Place {
	seen := map[string]problem.Place{}
	n.entries = slices.DeleteFunc(n.entries, func(e entry) bool {
		first, repeated := seen[e.key.Value]
		if repeated {
			r.report(e.key.Place, "file.duplicate_key", fmt.Sprintf("key %s is already set on line %d", e.key.Quoted(), first.Line), "remove one of them")
		} else {
			seen[e.key.Value] = e.key.Place
		}
		return repeated
	})
	return seen
}
