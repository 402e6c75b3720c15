package mongo

import (
	"bytes"
	"context"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/mongodb"
)

// largestBase is the size up to which a document is kept to work out its next version.
const largestBase = 16 << 10

// version is what a window learns of an event's document.
type version struct {
	image
	// known says that image is filled in, and late that it is of the present and not of the event.
	known, late bool
	// until ends the moments at which the document is sure to be as the event left it.
	until moment
	// next is the place of the document's next event, if the window has one of a later moment.
	next int
	// base is the document as the event found it, if that is known.
	base []byte
}

// window finds the documents for a batch of events.
//
// An update's event has only what changed. The server would look each document up by itself, at several times
// the cost of the event, and give whatever it has become since. One read of a past moment gives thousands, as they were.
type window struct {
	source *source
	events []event
	// held counts the bytes that were looked up for events still to come.
	held int
}

func newWindow(s *source, events []event) *window {
	type document struct {
		table int
		identity
	}
	missing := false
	for i := range events {
		e, c := &events[i], s.collections[events[i].table]
		ignored := e.operation == deleted || e.operation == vanished || c.appendOnly && e.operation != inserted
		e.known = ignored || e.document.Type == bson.TypeEmbeddedDocument && len(c.stages) == 0
		missing = missing || !e.known
	}
	if !missing {
		return &window{source: s, events: events}
	}
	// The last moment may have more events in the next batch.
	end, later := events[len(events)-1].at, make(map[document]int, len(events))
	for i := len(events) - 1; i >= 0; i-- {
		e := &events[i]
		if e.operation == vanished {
			end = e.at
			clear(later)
		}
		key := document{e.table, identityOf(e.id)}
		switch j, again := later[key]; {
		case !again:
			e.until = max(end, e.at+1)
		case events[j].at == e.at:
			e.until = events[j].until
		default:
			e.until, e.next = events[j].at, j
		}
		later[key] = i
	}
	return &window{source: s, events: events}
}

// complete fills in an event's version. It is called for each in order.
func (w *window) complete(ctx context.Context, i int) error {
	e := &w.events[i]
	// A description does not show fields that have moved, so a document's last version is always read.
	if !e.known && e.base != nil && e.next > 0 {
		e.document.Data, e.known = patch(mongodb.Document(e.base), e.delta)
		e.document.Type, w.held = bson.TypeEmbeddedDocument, w.held+len(e.document.Data)
	}
	if !e.known {
		err := w.lookUp(ctx, i, false)
		if mongodb.HasCode(err, codeSnapshotTooOld, codeSnapshotUnavailable, codeInvalidOptions) {
			err = w.lookUp(ctx, i, true)
		}
		if err != nil {
			return err
		}
	}
	w.held = max(0, w.held-len(e.document.Data))
	if e.next > 0 && !e.late && len(e.document.Data) <= largestBase && len(w.source.collections[e.table].stages) == 0 {
		w.events[e.next].base = bytes.Clone(e.document.Data)
	}
	return nil
}

// lookUp reads the document of event i, and those of later events that the same read is right for.
// If the past is no longer kept it reads the present, which the events that follow lead up to.
func (w *window) lookUp(ctx context.Context, i int, late bool) error {
	first := &w.events[i]
	concern := asOf(first.until - 1)
	if late {
		concern = w.source.present()
	}
	var served []*event
	var ids []mongodb.Value
	for j := i; j < len(w.events) && (late || w.events[j].at < first.until); j++ {
		if e := &w.events[j]; !e.known && e.table == first.table && (late || e.until >= first.until) {
			served, ids = append(served, e), append(ids, e.id)
		}
	}
	return w.source.lookUp(ctx, w.source.collections[first.table], ids, concern, func(j int, found image) bool {
		served[j].image, served[j].known, served[j].late = found, true, late
		w.held += len(found.document.Data)
		return w.held < 2*mostLookupBytes
	})
}

// patch applies an update that only sets top-level fields that the document has. That spares a read for each update of a busy one.
func patch(document, delta mongodb.Value) ([]byte, bool) {
	count := func(v mongodb.Value) (n int) {
		for m := v.Members(); m.Next(); {
			n++
		}
		return n
	}
	set := delta.Get("updatedFields")
	left := count(set)
	if left == 0 || count(delta.Get("removedFields"))+count(delta.Get("truncatedArrays")) > 0 {
		return nil, false
	}
	start, out := bsoncore.AppendDocumentStart(make([]byte, 0, len(document.Data)+len(set.Data)))
	for m := document.Members(); m.Next(); {
		v := m.Value
		// In a description, a dot may part a path.
		if changed := set.Get(m.Name); changed.Type != 0 && !strings.Contains(m.Name, ".") {
			v, left = changed, left-1
		}
		out = append(bsoncore.AppendHeader(out, bsoncore.Type(v.Type), m.Name), v.Data...)
	}
	if left != 0 {
		return nil, false
	}
	out, err := bsoncore.AppendDocumentEnd(out, start)
	return out, err == nil
}
