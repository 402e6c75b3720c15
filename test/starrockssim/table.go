package starrockssim

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
)

type database struct {
	tables       map[string]*table
	transactions map[string]*transaction
	// ended are the labels of finished transactions, oldest first.
	ended []string
}

func newDatabase() *database {
	return &database{tables: map[string]*table{}, transactions: map[string]*transaction{}}
}

// The kinds of table.
const (
	duplicateKeys = "DUP_KEYS"
	aggregateKeys = "AGG_KEYS"
	primaryKeys   = "PRIMARY_KEYS"
)

// values are a row's, as SQL prints them. Nil is NULL, and so is one past the end.
type values []*string

func (v values) at(i int) *string {
	if i < len(v) {
		return v[i]
	}
	return nil
}

type table struct {
	id      int64
	made    time.Time
	model   string
	columns []column
	// rows are by key, or by a serial number where keys may repeat.
	rows map[string]values
}

type column struct {
	name, base   string
	size, scale  int
	notNull, key bool
	// merge is an aggregate table's function for the column.
	merge    string
	fallback *string
}

func (c column) declared() string {
	switch c.base {
	case "varchar", "char":
		return fmt.Sprintf("%s(%d)", c.base, c.size)
	case "decimal":
		return fmt.Sprintf("decimal(%d,%d)", c.size, c.scale)
	}
	return c.base
}

func (t *table) find(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64, "largeint": 128}

// convert returns the text that the column keeps for a value. Like StarRocks, it rounds and cuts fractions without a word.
func (c column) convert(s string) (kept string, ok bool) {
	switch c.base {
	case "boolean":
		b, err := strconv.ParseBool(s)
		return map[bool]string{false: "0", true: "1"}[b], err == nil
	case "varchar", "char":
		return s, len(s) <= c.size
	case "json":
		return s, true
	case "float", "double":
		bits := map[string]int{"float": 32, "double": 64}[c.base]
		f, err := strconv.ParseFloat(s, bits)
		return strconv.FormatFloat(f, 'g', -1, bits), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case "date", "datetime":
		at, err := time.Parse(time.DateTime, s)
		if err != nil {
			at, err = time.Parse(time.DateOnly, s)
		}
		layout := map[string]string{"date": time.DateOnly, "datetime": time.DateTime}[c.base]
		if c.base == "datetime" && at.Nanosecond() >= 1000 {
			layout += ".000000"
		}
		return at.Format(layout), err == nil
	}
	if n, err := strconv.ParseInt(s, 10, min(64, integerBits[c.base])); err == nil && c.base != "decimal" {
		return strconv.FormatInt(n, 10), true
	}
	n, ok := new(big.Rat).SetString(s)
	if !ok {
		return "", false
	} else if c.base == "decimal" {
		kept = n.FloatString(c.scale)
		whole, _, _ := strings.Cut(strings.TrimLeft(kept, "-0"), ".")
		return kept, len(whole) <= c.size-c.scale
	}
	whole := new(big.Int).Quo(n.Num(), n.Denom())
	return whole.String(), whole.BitLen() < integerBits[c.base]
}

// change is a row of a load.
type change struct {
	values
	deletes bool
}

var errFiltered = errors.New("too many filtered rows")

// accept converts the values that a load gives for a row, by column. Without strict, one that does not convert is NULL.
func (t *table) accept(given map[int]*string, strict bool, refused string) (values, error) {
	const longestKey = 128
	row, keyBytes := make(values, len(t.columns)), 0
	for i, c := range t.columns {
		v, listed := given[i]
		if !listed {
			v = c.fallback
		}
		if v != nil {
			kept, ok := c.convert(*v)
			if refused != "" && *v == refused || !ok && (strict || strings.HasSuffix(c.base, "char")) {
				return nil, fmt.Errorf("%w: column=%s, value=%s", errFiltered, c.name, *v)
			} else if ok {
				row[i] = &kept
			}
		}
		if row[i] == nil && c.notNull {
			return nil, errFiltered
		}
		if c.key && t.model == primaryKeys {
			keyBytes += len(*row[i])
		}
	}
	if keyBytes > longestKey {
		return nil, errors.New("primary key size exceed the limit")
	}
	return row, nil
}

func (t *table) apply(c change) {
	key := fmt.Sprintf("%012d", len(t.rows))
	if t.model != duplicateKeys {
		key = ""
		for i, column := range t.columns {
			if v := c.at(i); column.key && v != nil {
				key += strconv.Quote(*v)
			}
			key += map[bool]string{true: ","}[column.key]
		}
	}
	if c.deletes {
		delete(t.rows, key)
		return
	}
	for i, column := range t.columns[:len(c.values)] {
		if was := t.rows[key].at(i); column.merge == "SUM" && was != nil {
			sum, _ := new(big.Rat).SetString(*was)
			if c.values[i] != nil {
				more, _ := new(big.Rat).SetString(*c.values[i])
				sum.Add(sum, more)
			}
			kept, _ := column.convert(sum.FloatString(column.scale + 17))
			c.values[i] = &kept
		}
	}
	t.rows[key] = c.values
}

func (t *table) sorted() []values {
	rows := make([]values, 0, len(t.rows))
	for _, key := range slices.Sorted(maps.Keys(t.rows)) {
		rows = append(rows, t.rows[key])
	}
	return rows
}
