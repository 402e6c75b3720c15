package sqltest

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// pool is some values of one type.
type pool struct {
	Type   string
	Values []string
}

// pools is testdata/values.json. A class stands for several pools.
type pools struct {
	Pools   map[string]pool
	Classes map[string][]string
}

var placeholder = regexp.MustCompile(`\$[a-z][a-z0-9]*`)

// expand returns each choice of one pool for every placeholder.
func (p pools) expand(placeholders []string) [][]pool {
	if len(placeholders) == 0 {
		return [][]pool{nil}
	}
	names := []string{placeholders[0][1:]}
	if class, ok := p.Classes[names[0]]; ok {
		names = class
	}
	var choices [][]pool
	for _, name := range names {
		for _, rest := range p.expand(placeholders[1:]) {
			choices = append(choices, append([]pool{p.Pools[name]}, rest...))
		}
	}
	return choices
}

func TestExpressions(t *testing.T) {
	t.Parallel()
	var values pools
	data, err := os.ReadFile("testdata/values.json")
	if err != nil || json.Unmarshal(data, &values) != nil {
		t.Fatal("cannot read the values: ", err)
	}
	templates, err := os.ReadFile("testdata/expressions.txt")
	if err != nil {
		t.Fatal(err)
	}
	c := comparer{oracle: newOracle(t), rows: setting(t, "SQLTEST_ROWS", 100), random: rand.New(rand.NewPCG(uint64(setting(t, "SQLTEST_SEED", 1)), 0))}
	for line := range strings.Lines(string(templates)) {
		template, mayRefuse := strings.CutPrefix(strings.TrimSpace(line), "? ")
		if template == "" || template[0] == '#' {
			continue
		}
		for _, columns := range values.expand(placeholder.FindAllString(template, -1)) {
			if err := c.compare(template, columns, mayRefuse); err != nil {
				var types []string
				for _, p := range columns {
					types = append(types, p.Type)
				}
				t.Errorf("%s %v: %v", template, types, err)
			}
		}
	}
	t.Logf("%d expressions, %d evaluations, of which %d raise errors", c.expressions, c.evaluations, c.errors)
}

type comparer struct {
	*oracle
	rows                             int
	random                           *rand.Rand
	expressions, evaluations, errors int
}

func (c *comparer) compare(template string, columns []pool, mayRefuse bool) error {
	n := 0
	expression := placeholder.ReplaceAllStringFunc(template, func(string) string { n++; return fmt.Sprint("c", n) })
	relation := plan.Relation{Name: []string{"t"}, Topic: "t", Schema: row.Schema{Key: []row.Column{{Name: "id", Type: row.Of(row.Int32)}}}}
	var parameters []string
	for i, p := range columns {
		relation.Schema.Columns = append(relation.Schema.Columns, row.Column{Name: fmt.Sprint("c", i+1), Type: mustType(p.Type)})
		parameters = append(parameters, fmt.Sprintf("$%d::%s AS c%[1]d", i+1, p.Type))
	}
	p, refusal := sql.Plan("SELECT "+expression+" FROM t", []plan.Relation{relation})
	if refusal != nil && mayRefuse {
		return nil
	}
	// OFFSET keeps PostgreSQL from treating the columns as constants.
	described, invalid := c.Prepare(ctx, "", "SELECT "+expression+" FROM (SELECT "+strings.Join(parameters, ", ")+" OFFSET 0) t", nil)
	if refusal != nil && invalid == nil {
		invalid = c.ExecPrepared(ctx, "", make([][]byte, len(columns)), nil, nil).Read().Err
	}
	switch {
	case refusal != nil && invalid == nil:
		return fmt.Errorf("refused: %w", refusal)
	case refusal != nil, invalid != nil && mayRefuse:
		return nil
	case invalid != nil:
		return fmt.Errorf("accepted, but PostgreSQL says: %w", invalid)
	}
	c.expressions++
	stage := p.Output()
	if err := c.checkColumn(stage.Schema.Columns[0], described.Fields[0]); err != nil {
		return err
	}
	renderer := stage.NewRenderer()
	for _, texts := range c.sample(columns) {
		if err := c.evaluate(stage, renderer, template, texts); err != nil {
			return fmt.Errorf("with %q: %w", texts, err)
		}
	}
	return nil
}

// sample returns every combination of the values and NULL, or some at random if there are too many.
func (c *comparer) sample(columns []pool) (rows [][][]byte) {
	total := 1
	for _, p := range columns {
		total *= len(p.Values) + 1
	}
	for n := range min(total, c.rows) {
		if total > c.rows {
			n = c.random.IntN(total)
		}
		texts := make([][]byte, len(columns))
		for i, p := range columns {
			if pick := n % (len(p.Values) + 1); pick < len(p.Values) {
				texts[i] = []byte(p.Values[pick])
			}
			n /= len(p.Values) + 1
		}
		rows = append(rows, texts)
	}
	return rows
}

// ownLimits matches the errors that Braid may raise where PostgreSQL has an answer.
var ownLimits = regexp.MustCompile(`is not supported|is not a valid (time(tz|\(0\))?|interval)$`)

// transcendental functions of floats may differ in the last digit between math libraries.
var transcendental = regexp.MustCompile(`^(exp|ln|log|log10|power|pow)\(|\^`)

func (c *comparer) evaluate(stage *plan.Stage, renderer plan.Renderer, template string, texts [][]byte) error {
	root := row.Row{row.NewInt(row.Int32, 1)}
	for _, column := range stage.Inputs[0].Columns {
		var v row.Value
		if i, _ := strconv.Atoi(column.Name[1:]); texts[i-1] != nil {
			var err error
			if v, err = row.Parse(&column.Type, string(texts[i-1])); err != nil {
				return err
			}
		}
		root = append(root, v)
	}
	column, got, conforming := stage.Schema.Columns[0], "", true
	failure := renderer.Render(root, nil, func(_, value row.Row) { got, conforming = ours(column.Type, value[0]), conforms(column, value[0]) })
	if p := problem.As(failure); p != nil && ownLimits.MatchString(p.What) {
		return nil
	}
	result := c.ExecPrepared(ctx, "", texts, nil, nil).Read()
	switch c.evaluations++; {
	case failure != nil && result.Err != nil:
		c.errors++
		return nil
	case failure != nil:
		return fmt.Errorf("got %w, want %.100s", failure, theirs(column.Type, result.Rows[0][0]))
	case result.Err != nil:
		return fmt.Errorf("got %.100s, want %w", got, result.Err)
	case !conforming:
		return fmt.Errorf("%s is not a %s", got, column.Type)
	}
	want := theirs(column.Type, result.Rows[0][0])
	if column.Type.Kind == row.Float64 && transcendental.MatchString(template) {
		x, _ := strconv.ParseFloat(got, 64)
		if y, _ := strconv.ParseFloat(want, 64); math.Abs(x-y) < 1e-13*math.Abs(y) {
			return nil
		}
	}
	if got != want {
		return fmt.Errorf("got %.100q, want %.100q", got, want)
	}
	return nil
}
