package ksql

import (
	"slices"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/ksql/fn"
)

// Record returns the key and the value that a statement inserts. Columns that it leaves out are NULL.
func (s *Source) Record(i *Insert) (key, value row.Row, err error) {
	b := &binder{at: i.Into.Place}
	err = attempt(&b.at, func() {
		checkWritable(s.Topic, func(string) problem.Place { return b.at })
		columns := s.columns()
		places := s.placesOf(i)
		if len(places) != len(i.values) {
			refuse(b.at, "sql.type_mismatch", "give one value for each column, or list the columns that you give", "there are %d values for %d columns", len(i.values), len(places))
		}
		record := make(row.Row, len(columns))
		for n, written := range i.values {
			c, e := columns[places[n]], b.settle(b.expression(written))
			b.at = placeOf(written.Pos)
			v, ok := fn.Assign(c.Type, e)
			if !ok {
				refuse(b.at, "sql.type_mismatch", "write a value of that type, or cast it", "the column %s is of type %s, which cannot hold this %s", c.Name, TypeName(c.Type), TypeName(e.Type))
			}
			record[places[n]] = v
		}
		width := len(s.Topic.Schema.Key)
		if n := slices.IndexFunc(record[:width], row.Value.IsNull); n >= 0 && s.Table {
			refuse(i.Into.Place, "sql.no_key", "give it a value", "the primary key column %s cannot be NULL", columns[n].Name)
		}
		key, value = record[:width:width], record[width:]
	})
	return key, value, err
}

// placesOf returns the place among the source's columns of each that the statement gives.
func (s *Source) placesOf(i *Insert) (places []int) {
	columns := s.columns()
	if i.columns == nil {
		for place := range columns {
			places = append(places, place)
		}
	}
	for _, written := range i.columns {
		name := written.name()
		refusePseudoColumn(name)
		place := row.Index(columns, name.Text)
		if place < 0 {
			refuse(name.Place, "sql.unknown_column", SuggestName(name.Text, row.Names(columns)), "%s has no column %s", s.Name, name.Text)
		} else if slices.Contains(places, place) {
			refuse(name.Place, "sql.duplicate_column", "remove one", "the column %s is given twice", name.Text)
		}
		places = append(places, place)
	}
	return places
}
