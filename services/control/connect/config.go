package connect

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"braid/pkg/problem"
	"braid/pkg/secret"
)

// Config is the settings of a connector, or of a worker.
type Config map[string]string

// UnmarshalJSON takes numbers and booleans as their text, as Connect does. A null removes its setting.
func (c *Config) UnmarshalJSON(text []byte) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return problem.New("connect.syntax", "the configuration is not a JSON object").WithFix(`write it as {"connector.class": "...", ...}`)
	}
	if *c == nil {
		*c = Config{}
	}
	for name, raw := range members {
		value := string(raw)
		switch raw[0] {
		case 'n':
			delete(*c, name)
			continue
		case '{', '[':
			return problem.New("connect.syntax", "the value of %.80q is not a string", name).WithFix("put a list in one string with commas, and JSON in a string with its quotes escaped")
		case '"':
			if err := json.Unmarshal(raw, &value); err != nil {
				return err
			}
		}
		(*c)[name] = value
	}
	return nil
}

// ReadConfig reads a .properties file, or JSON that is either the settings or {"name": ..., "config": settings}.
func ReadConfig(text []byte) (Config, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return readProperties(string(text)), nil
	}
	var wrapped struct {
		Name   string
		Config Config
	}
	err := json.Unmarshal(text, &wrapped)
	if bad, is := errors.AsType[*json.SyntaxError](err); is {
		// The library's message quotes the input.
		line := 1 + bytes.Count(text[:bad.Offset], []byte("\n"))
		return nil, problem.New("connect.syntax", "the configuration is not valid JSON").WithFix("look for a missing comma, quote or brace").At(problem.Place{Line: line, Column: 1})
	}
	if wrapped.Config == nil && problem.As(err) == nil {
		err = json.Unmarshal(text, &wrapped.Config)
	} else if err == nil && wrapped.Name != "" {
		wrapped.Config["name"] = wrapped.Name
	}
	return wrapped.Config, err
}

var (
	property = regexp.MustCompile(`(?s)^((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)$`)
	escape   = regexp.MustCompile(`(?s)(?:\\u[0-9A-Fa-f]{4})+|\\.?`)
)

func readProperties(text string) Config {
	c := Config{}
	var entry strings.Builder
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)+"\n", "\n") {
		line = strings.TrimLeft(line, " \t\f")
		if entry.Len() == 0 && (line == "" || line[0] == '#' || line[0] == '!') {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			entry.WriteString(line[:len(line)-1])
			continue
		}
		m := property.FindStringSubmatch(entry.String() + line)
		c[escape.ReplaceAllStringFunc(m[1], unescape)] = escape.ReplaceAllStringFunc(m[2], unescape)
		entry.Reset()
	}
	return c
}

func unescape(written string) string {
	if len(written) < len(`\u0000`) {
		return strings.NewReplacer("t", "\t", "n", "\n", "r", "\r", "f", "\f").Replace(written[1:])
	}
	var units []uint16
	for digits := range strings.SplitSeq(written[2:], `\u`) {
		unit, _ := strconv.ParseUint(digits, 16, 16) // the pattern admits only these
		units = append(units, uint16(unit))
	}
	return string(utf16.Decode(units))
}

const secretWords = `password|passwd|pwd|passphrase|secret|token|credential`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords + `|jaas|user\.info|\.salt\.|(?:api|access|private|keystore)[._]?key`)
	// ofData is a setting that holds no password, whatever its transform or topic is called and however like a URL it looks.
	ofData    = regexp.MustCompile(`^(?:transforms\..*\.(?:type|fields?|regex|replacement)|topic\.override\..*\.(?:database|collection)|pipeline|output\.schema\.(?:key|value))$`)
	reference = regexp.MustCompile(`^\$\{(?:env:)?(BRAID_SECRET_\w+)\}$`)
	// The options of SQL Server's JDBC URL end at a semicolon outside braces, and those of the others at an ampersand.
	secretProperty  = regexp.MustCompile(`(?i)(;[^;=]*(?:` + secretWords + `)[^;=]*=\s*)(\{(?:\}\}|[^}])*\}?[^;]*|[^;]*)`)
	secretParameter = regexp.MustCompile(`(?i)([?&][^&=]*(?:` + secretWords + `)[^&=]*=)([^&]*)`)
)

// Masked returns the settings with stars for each password.
func (c Config) Masked() Config {
	masked := make(Config, len(c))
	for name, value := range c {
		switch trimmed := strings.TrimSpace(value); {
		case trimmed == "" || reference.MatchString(trimmed) || ofData.MatchString(name):
		case secretName.MatchString(name):
			value = secret.Stars
		case strings.HasPrefix(trimmed, "jdbc:sqlserver://"):
			value = maskOptions(value, secretProperty, ";")
		case strings.HasPrefix(trimmed, "jdbc:"):
			value = maskOptions(value, secretParameter, "?")
		case strings.Contains(value, "://") || strings.HasSuffix(name, "url") || strings.HasSuffix(name, "uri"):
			value = secret.Scrub(value, value)
		}
		masked[name] = value
	}
	return masked
}

// maskOptions keeps the options that follow a password, so that the URL can be sent back as it is shown.
func maskOptions(url string, option *regexp.Regexp, start string) string {
	head, _, _ := strings.Cut(url, start)
	return secret.Scrub(head, head) + option.ReplaceAllStringFunc(url[len(head):], func(found string) string {
		m := option.FindStringSubmatch(found)
		if reference.MatchString(m[2]) {
			return found
		}
		return m[1] + secret.Stars
	})
}
