package capture

import (
	"slices"

	"braid/pkg/bus"
)

// planSnapshots compares what each topic holds with what it should. Nothing is
// committed meanwhile, so a new position is never stored without the snapshots that it needs.
func (s *session) planSnapshots(described []Description, g *gap) error {
	if g != nil {
		s.notice("%s: copying the tables again", g.why)
	}
	ends, err := s.topicEnds(s.tables...)
	if err != nil {
		return err
	}
	stored := s.state.Tables
	s.state.Tables = map[string]*tableState{}
	for i, t := range s.tables {
		was := stored[t.topic.Name]
		t.estimate = described[i].Rows
		t.tableState = &tableState{TopicID: t.info.ID, Generation: t.topic.Generation, Parts: described[i].Parts, Origins: described[i].Origins, Stamp: described[i].Stamp}
		if was != nil {
			t.Copied, t.Snapshot = was.Copied, was.Snapshot
		}
		s.state.Tables[t.topic.Name] = t.tableState
		if !t.topic.Stream {
			s.planTable(t, was, g, ends)
		} else if err := s.planStream(t, was, g); err != nil {
			return err
		}
		if t.Snapshot != nil {
			s.enlist(t)
		}
	}
	return nil
}

func (s *session) planTable(t *table, was *tableState, g *gap, topicEnds bus.Offsets) {
	switch {
	case was == nil:
		if s.task.Catalog.Loaded(t.topic, t.info) {
			s.notice("no position was stored for %s: copying it again", t.name)
		}
	case was.TopicID != t.TopicID:
		s.notice("topic %s was deleted: copying %s again", t.topic.Name, t.name)
	case g != nil, was.Generation != t.Generation:
	case len(missingFrom(t.Parts, was.Parts)) > 0 || was.replacedBy(t.Origins, t.Stamp):
		s.notice("%s or a column of it was replaced or rewritten, or a partition removed: copying it again", t.name)
	default:
		t.Stamp = was.Stamp // its halves may have been read on either side of one commit
		t.copyParts(missingFrom(was.Parts, t.Parts))
		return
	}
	s.resetSnapshot(t, topicEnds)
	t.Snapshot.Trailing = s.resumed
	t.Snapshot.Accepted = t.Snapshot.Accepted || g != nil && g.accepted
}

// copyParts adds parts to what is left to copy.
func (t *table) copyParts(parts []string) {
	switch {
	case len(parts) == 0:
	case t.Snapshot == nil:
		t.Snapshot = &snapshot{Unsplit: parts}
	case !slices.Contains(t.Snapshot.Unsplit, ""):
		t.Snapshot.Unsplit = append(t.Snapshot.Unsplit, parts...)
	}
}

// planStream copies an append-only table only into a topic that has never held it whole.
func (s *session) planStream(t *table, was *tableState, g *gap) error {
	switch {
	case was == nil && s.task.Catalog.Loaded(t.topic, t.info):
		s.noticeGap(t, "no position was stored")
	case was == nil:
		t.Snapshot = &snapshot{Unsplit: []string{""}}
	case was.TopicID != t.TopicID:
		s.notice("topic %s was deleted: copying %s again", t.topic.Name, t.name)
		t.Copied, t.Snapshot = 0, &snapshot{Unsplit: []string{""}}
	case t.Snapshot != nil && g != nil:
		t.Snapshot.Cut = nil // it may be of another database
		s.resetSnapshot(t, nil)
	case g != nil:
		s.noticeGap(t, "the log has a gap")
	default:
		return s.planStreamParts(t, was)
	}
	return nil
}

// planStreamParts deals with the rows that new parts bring to an append-only table, of which the log says nothing.
func (s *session) planStreamParts(t *table, was *tableState) error {
	var filled []string
	for _, part := range missingFrom(was.Parts, t.Parts) {
		if p, can := s.db.(Partitioner); can {
			vacant, err := p.Vacant(s.ctx, part)
			if err != nil {
				return err
			}
			if vacant {
				continue
			}
		}
		filled = append(filled, part)
	}
	switch {
	case len(filled) == 0:
	// It may be an old part under a new name. A copy would repeat those of its rows that have expired from the topic.
	case len(missingFrom(t.Parts, was.Parts)) > 0:
		s.noticeGap(t, "the table or a partition was replaced or rebuilt, or left its publication")
	case len(t.keyAt) == 0:
		s.noticeGap(t, "a new partition may have come with rows, and the table has no key to tell them by")
	default:
		t.copyParts(filled)
	}
	return nil
}

func (s *session) noticeGap(t *table, why string) {
	s.notice("%s may lack rows of the append-only table %s (%s): `braid snapshot` adds each row that the topic does not hold", t.topic.Name, t.name, why)
}

// replacedBy reports whether a column that was captured before, and still is, has another origin or may have been converted.
func (t *tableState) replacedBy(origins map[string]string, stamp Stamp) bool {
	for name, origin := range origins {
		if old, had := t.Origins[name]; had && old != origin {
			return true
		}
	}
	return t.Stamp.Definition != stamp.Definition && t.Stamp.Storage != stamp.Storage
}

// missingFrom returns those of the items that are not in list.
func missingFrom(list, items []string) []string {
	has := make(map[string]bool, len(list))
	for _, item := range list {
		has[item] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return has[item] })
}
