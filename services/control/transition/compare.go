package transition

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/resolve"
)

// The actions of a change.
const (
	Create  = "create"
	Copy    = "copy"
	Update  = "update"
	Rewrite = "rewrite"
	Remove  = "remove"
	Note    = "note"
)

type comparison struct {
	prefix   string
	was, now *Record
	rows     map[string]int64
	changes  []*api.Change
	// kafka gathers what is to be removed from Kafka.
	kafka Chore
	// remade are the topics whose records are no longer what they were. The pipeline's own are deleted and filled again.
	remade []string
	// excerpts are of the pipeline as it was. They keep a record with many chores small.
	excerpts *spec.Excerpts
}

// Follow makes r the successor of was, which may be nil: it takes over that
// record's chores and adds those that the differences call for, which it
// describes. rows are the tables' estimated sizes, by topic.
func (r *Record) Follow(was *Record, prefix string, rows map[string]int64) []*api.Change {
	if was == nil {
		was = r.emptied()
	}
	r.Wanted, r.Chores = was.Wanted, slices.Clone(was.Chores)
	c := &comparison{prefix: prefix, was: was, now: r, rows: rows}
	pair(was.Pipeline.Sources, r.Pipeline.Sources, func(s spec.Source) string { return s.Name }, c.source)
	pair(was.Pipeline.Views, r.Pipeline.Views, func(v spec.View) string { return v.Name }, c.view)
	pair(was.Pipeline.Sinks, r.Pipeline.Sinks, func(s spec.Sink) string { return s.Name }, c.sink)
	if was.Pipeline.StopOnError != r.Pipeline.StopOnError {
		c.add(Update, "on_error")
	}
	kept := names(Written(&r.Pipeline, prefix))
	for _, topic := range names(Written(&was.Pipeline, prefix)) {
		if !slices.Contains(kept, topic) || slices.Contains(c.remade, topic) {
			c.kafka.Topics = append(c.kafka.Topics, topic)
		}
	}
	for _, u := range was.Pipeline.Units() {
		if !slices.Contains(r.Pipeline.Units(), u) && !slices.Contains(c.kafka.Units, u) {
			c.kafka.Units = append(c.kafka.Units, u)
		}
	}
	if len(c.kafka.Topics)+len(c.kafka.Units) > 0 {
		r.addChore(c.kafka)
	}
	return c.changes
}

// Delete gives r the chores that remove all that it made.
func (r *Record) Delete(prefix string) {
	nothing := r.emptied()
	nothing.Follow(r, prefix, nil)
	r.Wanted, r.Chores = spec.Deleting, nothing.Chores
	r.addChore(Chore{Topics: []string{r.Pipeline.DeadLetterTopic(prefix)}})
}

// emptied returns the record of a pipeline like r's that has no parts.
func (r *Record) emptied() *Record {
	empty := &Record{Wanted: spec.Running}
	empty.Pipeline.Name, empty.Pipeline.StopOnError = r.Pipeline.Name, r.Pipeline.StopOnError
	return empty
}

// pair calls each with the old and new item of every name. One of them may be nil.
func pair[T any](was, now []T, name func(T) string, each func(was, now *T)) {
	find := func(in []T, item T) *T {
		if i := slices.IndexFunc(in, func(other T) bool { return name(other) == name(item) }); i >= 0 {
			return &in[i]
		}
		return nil
	}
	for i := range was {
		if find(now, was[i]) == nil {
			each(&was[i], nil)
		}
	}
	for i := range now {
		each(find(was, now[i]), &now[i])
	}
}

func (c *comparison) add(action, format string, args ...any) *api.Change {
	change := &api.Change{Action: action, What: fmt.Sprintf(format, args...)}
	c.changes = append(c.changes, change)
	return change
}

// moved reports whether a unit no longer has anything in common with the place that it used.
func (c *comparison) moved(u spec.Unit) bool {
	was := c.was.Claims[u.Name]
	return len(was) > 0 && !overlap(was, c.now.Claims[u.Name])
}

func (c *comparison) tearDown(u spec.Unit, chore Chore) {
	chore.Was, chore.Claims = &c.was.Pipeline, c.was.Claims[u.Name]
	if i := slices.IndexFunc(chore.Was.Sinks, func(s spec.Sink) bool { return s.Name == chore.Sink }); i >= 0 {
		if c.excerpts == nil {
			c.excerpts = chore.Was.Excerpts()
		}
		chore.Was = new(c.excerpts.Sink(chore.Was.Sinks[i]))
	}
	c.now.addChore(chore)
}

func (c *comparison) source(was, now *spec.Source) {
	var name string
	var tablesWere, tablesNow []spec.Table
	if was != nil {
		name, tablesWere = was.Name, was.Tables
		c.leaveSource(*was, now)
	}
	if now != nil {
		name, tablesNow = now.Name, now.Tables
	}
	pair(tablesWere, tablesNow, func(t spec.Table) string { return t.Topic.Name + " " + t.String() }, func(was, now *spec.Table) { c.table(name, was, now) })
}

// leaveSource cleans up after a source that is removed, or no longer reads the log that it did.
func (c *comparison) leaveSource(was spec.Source, now *spec.Source) {
	u, chore := was.Unit(), Chore{Source: was.Name}
	switch {
	case now == nil && was.Name == resolve.Topics:
	case now == nil:
		c.add(Remove, "source %s, and what Braid made in its database", was.Name).Destructive = true
	case was.Kind != now.Kind || was.Slot != now.Slot || was.Publication != now.Publication:
		c.add(Rewrite, "source %s starts afresh, as its kind, slot or publication changes", was.Name).Destructive = true
		// The new source may make objects of the same names, so it waits for the tear-down.
		chore.Units = []spec.Unit{u}
		c.kafka.Units = append(c.kafka.Units, u)
		c.remade = append(c.remade, c.was.Pipeline.PositionTopic(c.prefix, was))
		for _, t := range was.Tables {
			c.remade = append(c.remade, t.Topic.Name)
		}
	case reflect.DeepEqual(was.Connection, now.Connection):
		return
	case c.moved(u):
		c.add(Remove, "what Braid made in the former database of source %s, whose URL now leads to another", was.Name).Destructive = true
	default:
		c.add(Update, "the URL of source %s", was.Name)
		return
	}
	if was.Kind != spec.Kafka {
		c.tearDown(u, chore)
	}
}

func (c *comparison) table(source string, was, now *spec.Table) {
	if now == nil {
		if !was.Topic.Foreign {
			c.add(Remove, "table %s.%s, and its topic %s", source, was, was.Topic.Name).Destructive = was.Whole
			c.remade = append(c.remade, was.Topic.Name) // even if something else takes its name
		}
		return
	}
	title := fmt.Sprintf("table %s.%s", source, now)
	size := ""
	if rows := c.rows[now.Topic.Name]; rows > 0 {
		size = fmt.Sprintf(" (about %d rows)", rows)
	}
	switch {
	case now.Topic.Foreign && was == nil:
		c.add(Create, "a reader of topic %s", now.Name)
	case now.Topic.Foreign:
		if !reflect.DeepEqual(was.Topic, now.Topic) {
			c.add(Update, "how topic %s is read", now.Name)
		}
		if !resolve.SameKey(was.Topic, now.Topic) || was.Topic.Key != now.Topic.Key {
			c.remade = append(c.remade, now.Name)
		}
	case was == nil:
		c.add(Copy, "%s%s to topic %s, with %s", title, size, now.Topic.Name, columns(now))
	case c.remake(title, was.Topic, now.Topic):
	case was.Whole && !now.Whole:
		c.add(Remove, "%s is no longer published whole: its topic will carry %s", title, columns(now)).Destructive = true
	case was.Topic.Generation != now.Topic.Generation && !now.Topic.Stream:
		c.add(Copy, "%s%s again, with %s", title, size, columns(now))
	case !was.Topic.Schema.Equal(now.Topic.Schema) || was.Whole != now.Whole:
		c.add(Update, "%s will carry %s", title, columns(now))
	}
}

func columns(t *spec.Table) string {
	return "columns " + strings.Join(row.Names(t.Topic.Schema.Columns), ", ")
}

// remake reports whether a topic's records cannot stay beside the new ones, and then has it made again.
func (c *comparison) remake(title string, was, now spec.Topic) bool {
	var why string
	switch {
	case !resolve.SameKey(was, now):
		why = fmt.Sprintf("its key changes from %s to %s", resolve.KeyText(was), resolve.KeyText(now))
	case was.Key != now.Key || was.Value != now.Value || was.Envelope != now.Envelope || was.BareKey != now.BareKey || was.Document != now.Document:
		why = "its format changes"
	default:
		return false
	}
	c.add(Rewrite, "%s: %s, so topic %s is deleted and filled again", title, why, now.Name).Destructive = true
	c.remade = append(c.remade, now.Name)
	return true
}

// innerStages drops what a view has derived from a topic that is made again, and reports whether it starts a stream over.
func (c *comparison) innerStages(was, now *spec.View) (rereads bool) {
	if slices.ContainsFunc(was.Stages, func(s spec.Stage) bool { return overlap(s.Inputs, c.remade) }) {
		for i, s := range was.Stages[:len(was.Stages)-1] {
			c.remade, c.kafka.Units = append(c.remade, s.Output.Name), append(c.kafka.Units, was.Unit(i))
		}
	}
	kept := slices.DeleteFunc(slices.Clone(now.Stages), func(s spec.Stage) bool { return overlap([]string{s.Inputs[0], s.Output.Name}, c.remade) })
	if rereads = resolve.Rereads(&c.was.Pipeline, *was, kept); rereads {
		effect := "its totals lose all older ones"
		if now.Topic().Stream {
			effect = "it may repeat records"
		}
		c.add(Rewrite, "view %s from the oldest record of its stream that Kafka still holds: %s", now.Name, effect).Destructive = true
	}
	return rereads
}

func (c *comparison) view(was, now *spec.View) {
	rereads := was != nil && now != nil && c.innerStages(was, now)
	switch {
	case now == nil:
		c.add(Remove, "view %s, and its topic %s", was.Name, was.Topic().Name).Destructive = true
		c.remade = append(c.remade, was.Topic().Name)
	case was == nil:
		c.add(Create, "view %s in topic %s, with key %s", now.Name, now.Topic().Name, resolve.KeyText(now.Topic()))
	case was.Topic().Name != now.Topic().Name:
		c.add(Rewrite, "view %s moves to topic %s, and topic %s is deleted", now.Name, now.Topic().Name, was.Topic().Name).Destructive = true
		c.remade, c.kafka.Units = append(c.remade, was.Topic().Name), append(c.kafka.Units, was.Unit(len(was.Stages)-1))
	case c.remake("view "+now.Name, was.Topic(), now.Topic()):
		c.kafka.Units = append(c.kafka.Units, was.Unit(len(was.Stages)-1))
	case now.Topic().Stream && rereads:
	case was.Topic().Generation != now.Topic().Generation && now.Topic().Stream:
		c.add(Update, "view %s: records from now on follow the new query", now.Name)
	case was.Topic().Generation != now.Topic().Generation:
		c.add(Rewrite, "view %s in place: only the rows that differ are written", now.Name)
	case was.SQL != now.SQL:
		c.add(Update, "the text of view %s, whose plan stays the same", now.Name)
	case was.Broken != nil && now.Broken == nil:
		c.add(Update, "view %s runs again", now.Name)
	}
}

func sameTarget(a, b *spec.Sink) bool {
	return a.Kind == b.Kind && reflect.DeepEqual(a.Connection, b.Connection) && a.Target() == b.Target()
}

func (c *comparison) sink(was, now *spec.Sink) {
	switch {
	case now == nil:
		c.add(Remove, "sink %s, and its checkpoints; its data stays", was.Name).Destructive = true
		c.tearDown(was.Unit(), Chore{Sink: was.Name})
	case was == nil:
		c.add(Create, "sink %s, from topic %s to %s", now.Name, now.From, now.Target())
	case !sameTarget(was, now) && c.moved(was.Unit()):
		c.add(Copy, "sink %s to its new target %s; the data in the old one stays", now.Name, now.Target())
		c.tearDown(was.Unit(), Chore{Sink: was.Name})
	case was.Appends(c.was.Pipeline.Topic(was.From)) != now.Appends(c.now.Pipeline.Topic(now.From)) && was.Append != now.Append:
		c.add(Rewrite, "sink %s is loaded again from topic %s, as its mode changes", now.Name, now.From).Destructive = true
	case was.From != now.From || slices.Contains(c.remade, now.From):
		rekeyed := !resolve.SameKey(c.was.Pipeline.Topic(was.From), c.now.Pipeline.Topic(now.From))
		c.add(Rewrite, "sink %s is loaded again from topic %s", now.Name, now.From).Destructive = rekeyed
	case !slices.Equal(was.Columns, now.Columns):
		c.add(Update, "the columns of sink %s", now.Name)
	case !reflect.DeepEqual(was, now):
		c.add(Update, "the settings of sink %s", now.Name)
	}
}
