package mongo

import (
	"bytes"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/capture"
	"braid/pkg/mongodb"
	"braid/pkg/row"
)

const (
	// leastToSplit is the size of the smallest collection that is read in several ranges.
	leastToSplit    = 10_000
	samplesPerRange = 32
)

// idOnly is the _id index, the order that it gives, and the projection that it covers.
var idOnly = bson.D{{Key: "_id", Value: 1}}

// span is a capture.Range. Its ends are bounds on the _id index, which orders all
// types. A comparison such as $gt would match only those _ids that have the bound's type.
type span struct {
	Min bson.RawValue `bson:"min,omitempty"`
	// Max is outside the span.
	Max bson.RawValue `bson:"max,omitempty"`
	// Past says that Min has been read.
	Past bool `bson:"past"`
}

// Split implements capture.Source.
func (s *source) Split(ctx context.Context, table int, _ string, n int) ([]capture.Range, error) {
	name := s.collections[table].name
	count, err := s.count(ctx, name)
	if err != nil {
		return nil, err
	}
	var samples []bson.RawValue
	if n > 1 && count >= leastToSplit {
		stages := []bson.M{{"$sample": bson.M{"size": n * samplesPerRange}}, {"$project": idOnly}, {"$sort": idOnly}}
		if err := s.scan(ctx, name.Schema, aggregate(name.Name, stages, n*samplesPerRange+1), func(document mongodb.Value) bool {
			samples = append(samples, document.Get("_id").Raw())
			return true
		}); err != nil {
			return nil, s.explain(err, "read "+name.String(), name.Schema)
		}
	}
	bounds := []bson.RawValue{{}}
	for i := 1; i < n && len(samples) > 0; i++ {
		bounds = append(bounds, samples[i*len(samples)/n])
	}
	bounds = append(slices.CompactFunc(bounds, bson.RawValue.Equal), bson.RawValue{})
	ranges := make([]capture.Range, len(bounds)-1)
	for i := range ranges {
		if ranges[i], err = bson.Marshal(span{Min: bounds[i], Max: bounds[i+1]}); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

func aggregate(collection, stages any, firstBatch int) bson.D {
	return bson.D{{Key: "aggregate", Value: collection}, {Key: "pipeline", Value: stages}, {Key: "cursor", Value: bson.M{"batchSize": firstBatch}}}
}

// walk passes on the documents of a span, in order, until f returns false, which it must by the limit.
func (s *source) walk(ctx context.Context, c *collection, sp span, projection bson.D, limit int, f func(mongodb.Value) bool) (err error) {
	find := bson.D{
		{Key: "find", Value: c.name.Name}, {Key: "hint", Value: idOnly}, {Key: "limit", Value: limit + 1}, {Key: "batchSize", Value: limit + 2},
		{Key: "readConcern", Value: s.present()},
	}
	if projection != nil {
		find = append(find, bson.E{Key: "projection", Value: projection})
	}
	bounded := slices.Clone(find)
	for name, bound := range map[string]bson.RawValue{"min": sp.Min, "max": sp.Max} {
		if !bound.IsZero() {
			bounded = append(bounded, bson.E{Key: name, Value: bson.M{"_id": bound}})
		}
	}
	var last mongodb.Value
	more := true
	pass := func(document mongodb.Value) bool {
		again := last.Type == 0 && sp.Past && document.Get("_id").Raw().Equal(sp.Min)
		last, more = document, again || f(document)
		return more
	}
	if sp.Min.Type != bson.TypeMaxKey {
		err = s.scan(ctx, c.name.Schema, bounded, pass)
	}
	// A scan from a lower bound ends just before the highest _id that there can be.
	if err == nil && more && sp.Max.IsZero() && last.Get("_id").Type != bson.TypeMaxKey {
		err = s.scan(ctx, c.name.Schema, append(find, bson.E{Key: "filter", Value: bson.M{"_id": bson.MaxKey{}}}), pass)
	}
	return s.explain(err, "read "+c.name.String(), c.name.Schema)
}

// Read implements capture.Source.
func (s *source) Read(ctx context.Context, table int, from capture.Range, limit int, each capture.RowFunc) (capture.Range, error) {
	var sp span
	if err := bson.Unmarshal(from, &sp); err != nil {
		return nil, err
	}
	c := s.collections[table]
	read := s.readPlain
	if len(c.stages) > 0 {
		read = s.readStaged
	}
	last, err := read(ctx, c, sp, limit, c.rowsTo(each))
	if err != nil || last.Type == 0 {
		return nil, err
	}
	sp.Min, sp.Past = last.Raw(), true
	return bson.Marshal(sp)
}

// readPlain returns the last _id that it read, or none at the end of the span.
func (s *source) readPlain(ctx context.Context, c *collection, sp span, limit int, each func(image) bool) (last mongodb.Value, err error) {
	err = s.walk(ctx, c, sp, c.projection, limit, func(document mongodb.Value) bool {
		if limit--; !each(image{document: document}) || limit == 0 {
			last = document.Get("_id")
		}
		return last.Type == 0
	})
	return last, err
}

// readStaged is readPlain for a collection with a pipeline. It takes the _ids first, so that
// a read ends even if the pipeline keeps nothing, and a document that it fails on can be found.
func (s *source) readStaged(ctx context.Context, c *collection, sp span, limit int, each func(image) bool) (last mongodb.Value, err error) {
	var ids []mongodb.Value
	// The caller sizes its reads by the rows that it gets, which may be none.
	most, size := max(limit, mostStep), 0
	if err = s.walk(ctx, c, sp, idOnly, most, func(document mongodb.Value) bool {
		id := document.Get("_id")
		id.Data = bytes.Clone(id.Data)
		if ids, size = append(ids, id), size+len(id.Data); len(ids) == most || size > lookupBytes {
			last = id
		}
		return last.Type == 0
	}); err != nil {
		return last, err
	}
	err = s.lookUp(ctx, c, ids, s.present(), func(i int, found image) bool {
		if found.absent() {
			return true
		}
		limit--
		more := each(found) && limit > 0
		if !more {
			last = ids[i]
		}
		return more
	})
	return last, err
}

// Lookup implements capture.Source.
func (s *source) Lookup(ctx context.Context, table int, keys []row.Row, each capture.RowFunc) error {
	c := s.collections[table]
	ids := make([]mongodb.Value, len(keys))
	for i, key := range keys {
		ids[i] = c.id(key[0])
	}
	pass := c.rowsTo(each)
	return s.lookUp(ctx, c, ids, s.present(), func(_ int, found image) bool { return found.absent() || pass(found) })
}

// rowsTo returns a function that passes each document to f as a row.
func (c *collection) rowsTo(f capture.RowFunc) func(image) bool {
	var m maker
	r := make(row.Row, len(c.columns))
	return func(found image) bool {
		m.text = m.text[:0]
		return f(r, found.fill(c, &m, r))
	}
}
