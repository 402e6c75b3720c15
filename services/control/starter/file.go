package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/spec"
)

// modeline points an editor at the schema that `braid init` writes beside the file.
const modeline = "# yaml-language-server: $schema=pipeline.schema.json"

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
	// notText are the words that YAML 1.1 or 1.2 reads as something else.
	notText = []string{"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
)

func unprintable(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }

// printable makes text fit for one line of a comment or a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unprintable(r) {
			return '?'
		}
		return r
	}, text)
}

// scalar writes a YAML string on one line. Go's escapes are all YAML's too.
func scalar(text string) string {
	switch {
	case plainScalar.MatchString(text) && !slices.Contains(notText, strings.ToLower(text)):
		return text
	case strings.ContainsFunc(text, unprintable):
		return strconv.QuoteToASCII(text)
	case strings.ContainsAny(text, `"\`):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return `"` + text + `"`
}

// target names the view, the sink and what it writes. It differs from the root's name, so that both may be in one database.
func (d *draft) target() string {
	name := strings.Trim(notInName.ReplaceAllString(word(d.root.name.Name), "_"), "_")
	if name == "" || name[0] < 'a' {
		name = strings.TrimSuffix("rows_"+name, "_")
	}
	if name = clip(name, longestAlias); d.view == nil {
		return name + "_copy"
	}
	return name + "_view"
}

// page is a file's lines.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (d *draft) text() string {
	p := &page{}
	p.line("%s", modeline)
	p.line("# Test this file with `braid check -f FILE`, and run it with `braid apply -f FILE`.")
	p.line("name: %s", scalar(d.name))
	d.writeSource(p)
	d.writeView(p)
	d.writeSink(p)
	return p.String()
}

func (e endpoint) writeSecret(p *page) {
	if e.variable != "" {
		p.line("    # Set %s in the environment of the service that connects.", e.variable)
	}
}

func (d *draft) writeSource(p *page) {
	p.line("\nsources:\n  %s:", sourceName)
	d.source.writeSecret(p)
	p.line("    %s: {url: %s}", d.source.kind, scalar(d.source.url))
	root := scalar(quote(d.root.name.Schema, d.root.name.Name))
	switch {
	case d.view == nil:
		p.line("    tables:\n      - name: %s", root)
		p.line("        # Documents are carried whole. To carry only some fields, as typed columns, declare them:")
		p.line("        # columns: {_id: text, price: numeric, city: {path: address.city, type: text}}")
	case d.keyless():
		p.line("    tables:")
		p.line("      # With no primary key, only inserts are carried. If some columns are unique, put")
		p.line("      # key: [COLUMN] in place of append_only, and updates and deletes are carried too.")
		p.line("      - {name: %s, append_only: true}", root)
	}
}

func (d *draft) writeView(p *page) {
	if d.view == nil {
		return
	}
	p.line("\nviews:")
	p.line("  # PostgreSQL's SQL. Remove the columns that you do not need: Kafka gets only those that are used.")
	for _, remark := range d.view.remarks {
		p.line("  # Note: %s.", printable(remark))
	}
	query := d.view.sql()
	if strings.ContainsFunc(query, func(r rune) bool { return r != '\n' && unprintable(r) }) {
		p.line("  %s: %s", d.target(), scalar(query))
		return
	}
	p.line("  %s: |", d.target())
	for line := range strings.Lines(query) {
		p.WriteString("    " + line)
	}
}

func (d *draft) writeSink(p *page) {
	name, from := d.target(), d.target()
	if d.view == nil {
		from = scalar(quote(sourceName, d.root.name.Schema, d.root.name.Name))
	}
	database := scalar(cmp.Or(d.sink.database(), clip(d.name, longestName)))
	if d.sink.kind == "" {
		p.line("\n# The rows go to a Kafka topic. To keep a collection equal to it, add:")
		p.line("# sinks:\n#   %s:\n#     from: %s", name, from)
		p.line(`#     mongo: {url: "${BRAID_SECRET_MONGO_URL}", database: %s, collection: %s}`, database, name)
		return
	}
	p.line("\nsinks:\n  # Braid makes the target if it is missing, and refuses one that holds other data.")
	p.line("  %s:\n    from: %s", name, from)
	d.sink.writeSecret(p)
	switch url := scalar(d.sink.url); d.sink.kind {
	case spec.Mongo:
		p.line("    mongo: {url: %s, database: %s, collection: %s}", url, database, name)
	case spec.File:
		p.line("    file: {path: %s, format: %s}", url, spec.JSONLines)
	default:
		p.line("    %s: {url: %s, table: %s}", d.sink.kind, url, name)
	}
}
