package starrockssim

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	tokenForm = regexp.MustCompile("(?s)--[^\n]*|/\\*.*?\\*/|`(?:[^`]|``)*`|" + `'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?\b|[\w@]+|\S`)
	unescape  = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `''`, `'`, `\"`, `"`, `\0`, "\x00", `\n`, "\n", `\r`, "\r", `\Z`, "\x1a")
)

// parser reads a statement's tokens.
type parser struct{ tokens []string }

// refusal is how a statement fails.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// parse has read take all of a statement, and returns any refusal.
func parse(statement string, read func(*parser)) (err error) {
	defer func() {
		if r := recover(); r != nil {
			refused, ours := r.(refusal)
			if !ours {
				panic(r)
			}
			err = refused.error
		}
	}()
	p := &parser{}
	for _, token := range tokenForm.FindAllString(statement, -1) {
		if !strings.HasPrefix(token, "--") && !strings.HasPrefix(token, "/*") && token != ";" {
			p.tokens = append(p.tokens, token)
		}
	}
	read(p)
	p.end()
	return nil
}

func (p *parser) end() {
	if len(p.tokens) > 0 {
		refuse("the simulator does not understand %.40q here", p.tokens[0])
	}
}

func (p *parser) next() (token string) {
	if len(p.tokens) == 0 {
		refuse("the statement ends early")
	}
	token, p.tokens = p.tokens[0], p.tokens[1:]
	return token
}

// accept takes the words if they all come next.
func (p *parser) accept(words string) bool {
	wanted := strings.Fields(words)
	for i, word := range wanted {
		if i >= len(p.tokens) || !strings.EqualFold(p.tokens[i], word) {
			return false
		}
	}
	p.tokens = p.tokens[len(wanted):]
	return true
}

func (p *parser) expect(words string) {
	if !p.accept(words) {
		p.end()
		refuse("the statement lacks %s", words)
	}
}

func (p *parser) name() string {
	token := p.next()
	if len(token) > 1 && token[0] == '`' {
		return strings.ReplaceAll(token[1:len(token)-1], "``", "`")
	}
	return token
}

// value returns a literal's text, or nil for NULL.
func (p *parser) value() *string {
	if p.accept("NULL") {
		return nil
	}
	token := p.next()
	if len(token) > 1 && (token[0] == '\'' || token[0] == '"') {
		token = unescape.Replace(token[1 : len(token)-1])
	}
	return &token
}

func (p *parser) number() int {
	n, err := strconv.Atoi(p.next())
	if err != nil || n < 0 {
		refuse("a count is expected")
	}
	return n
}

// list reads items in parentheses.
func list[T any](p *parser, item func() T) (items []T) {
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		items = append(items, item())
	}
	p.expect(")")
	return items
}
