package verify

import (
	"bytes"
	"context"
	"strings"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// topicSide is a relation's own topic, as its mirror has it. An ID is a key's identity.
type topicSide struct {
	*run
	relation   *relation
	want, have row.Row
}

func (v *run) topicExam(r *relation) *exam {
	return &exam{side: &topicSide{run: v, relation: r}, name: "topic " + r.topic.Name, relation: r}
}

func (s *topicSide) survey(ctx context.Context, suspect func(id, key []byte)) (rows int64, err error) {
	r := s.relation
	if r.feed.mirror == nil {
		if _, err := s.mirror(ctx, r); err != nil {
			return 0, err
		}
	}
	err = merge(ctx, r.expected, r.feed.mirror, func(id, a, b []byte) error {
		want, have := parseEntry(a), parseEntry(b)
		if a == nil {
			suspect(id, have.key)
			return nil
		}
		rows++
		kind, _, err := s.difference(ctx, want.value, have.value)
		if kind != api.DifferenceKind_DIFFERENCE_KIND_UNSPECIFIED {
			suspect(id, want.key)
		}
		return err
	})
	return rows, err
}

// difference compares an expected value with a record's. Either may be nil.
func (s *topicSide) difference(ctx context.Context, want, have []byte) (kind api.DifferenceKind, fields []string, err error) {
	switch {
	case want == nil && have == nil:
		return kind, nil, nil
	case want == nil:
		return api.DifferenceKind_DIFFERENCE_KIND_EXTRA, nil, nil
	case have == nil:
		return api.DifferenceKind_DIFFERENCE_KIND_MISSING, nil, nil
	}
	if s.have, _, err = s.relation.feed.reader.row(ctx, s.have[:0], have); problem.As(err) != nil {
		return api.DifferenceKind_DIFFERENCE_KIND_DIFFERING, nil, nil
	} else if err != nil {
		return kind, nil, err
	}
	s.want = row.Decode(s.want[:0], want)
	for i, c := range s.relation.topic.Schema.Columns {
		if s.want[i] != s.have[i] {
			kind, fields = api.DifferenceKind_DIFFERENCE_KIND_DIFFERING, append(fields, c.Name)
		}
	}
	return kind, fields, nil
}

func (s *topicSide) ids(_ context.Context, keys [][]byte) ([][]byte, error) {
	ids := make([][]byte, len(keys))
	for i, key := range keys {
		ids[i] = bytes.Clone(s.relation.identifyEncoded(key))
	}
	return ids, nil
}

func (s *topicSide) compare(ctx context.Context, suspects []*suspect) (err error) {
	for _, one := range suspects {
		one.Difference = &api.Difference{Key: strings.ToValidUTF8(one.text(), "\ufffd")}
		if one.Kind, one.Fields, err = s.difference(ctx, one.want, parseEntry(s.relation.feed.mirror.get(one.id)).value); err != nil {
			return err
		}
	}
	return nil
}
