package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/resolve"
)

// Tail implements ControlService.
func (c *Coordinator) Tail(request *api.TailRequest, stream api.ControlService_TailServer) error {
	ctx := stream.Context()
	d, _, err := c.find(ctx, request.Name)
	if err != nil {
		return err
	}
	topic, err := tailed(&d.Pipeline, request.Relation)
	if err != nil {
		return err
	}
	ends, err := c.endsOf(ctx, topic.Name)
	if err != nil {
		return err
	}
	from := bus.Offsets{}
	for p, end := range ends {
		if from[p] = end; request.FromBeginning {
			from[p] = 0
		}
	}
	reader, err := c.Cluster.NewReader(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := stream.Send(&api.TailResponse{}); err != nil {
		return err
	}
	decoder := format.NewDecoder(topic.Topic, c.Registry)
	for sent := uint32(0); ctx.Err() == nil && (!request.ToEnd || reader.Position().Behind(ends) > 0); {
		batch, err := reader.Poll(ctx, 100*time.Millisecond, bus.Limit{Records: 1000, Bytes: 1 << 20})
		if err != nil {
			return err
		}
		for _, record := range batch {
			line, err := changeLine(ctx, topic, decoder, record)
			if err == nil && line != nil {
				sent++
				err = stream.Send(&api.TailResponse{Json: strings.ToValidUTF8(string(line), "\ufffd")})
			}
			if err != nil || sent > 0 && sent == request.Limit {
				return err
			}
		}
	}
	return ctx.Err()
}

// endsOf waits a little for a topic, which a pipeline that was just applied has yet to make.
func (c *Coordinator) endsOf(ctx context.Context, topic string) (bus.Offsets, error) {
	for deadline := time.Now().Add(replicaPatience); time.Now().Before(deadline); {
		found, err := c.Cluster.Describe(ctx, topic)
		if info, exists := found[topic]; exists {
			return c.Cluster.Ends(ctx, info.Whole()...)
		}
		if err := cmp.Or(err, bus.Sleep(ctx, 100*time.Millisecond)); err != nil {
			return nil, err
		}
	}
	return nil, problem.New("topic.missing", "topic %s does not exist yet", topic).WithFix("`braid status` shows what its writer is waiting for")
}

// tailed returns the topic of the named relation, or of the only one that could be meant.
func tailed(p *spec.Pipeline, name string) (spec.Topic, error) {
	relations := p.Relations()
	switch {
	case name != "":
		topic, err := resolve.Find(p, name)
		if i := slices.IndexFunc(p.Sinks, func(s spec.Sink) bool { return s.Name == name }); i >= 0 && err != nil {
			return p.Topic(p.Sinks[i].From), nil
		}
		return topic, err
	case len(p.Views) == 1:
		return p.Views[0].Topic(), nil
	case len(relations) == 1:
		return p.Topic(relations[0].Topic), nil
	}
	names := make([]string, len(relations))
	for i, r := range relations {
		names[i] = strings.Join(r.Name, ".")
	}
	return spec.Topic{}, problem.New("tail.which", "pipeline %s has several views and tables", p.Name).WithFix("name one of %s", strings.Join(names, ", "))
}

var operations = map[format.Op]string{format.Read: "read", format.Create: "insert", format.Update: "update", format.Delete: "delete"}

// changeLine words a record as JSON. It returns nil for the tombstone that follows a delete event.
func changeLine(ctx context.Context, t spec.Topic, decoder *format.Decoder, record bus.Record) ([]byte, error) {
	var key row.Row
	shape, event, err := decoder.Event(ctx, record.Value)
	if err == nil && len(t.Schema.Key) > 0 && record.Key != nil {
		key, err = decoder.Key(ctx, nil, record.Key)
	}
	op := "upsert"
	switch {
	case problem.As(err) != nil:
		op = "undecodable"
	case err != nil:
		return nil, err
	case event == nil && t.Envelope:
		return nil, nil
	case event == nil:
		op = "delete"
	case t.Envelope:
		op = operations[event.Op]
	case t.Stream:
		op = "insert"
	}
	line := fmt.Appendf(nil, `{"op":%q`, op)
	if err != nil {
		line = row.AppendJSONString(append(line, `,"error":`...), problem.As(err).What)
	} else {
		if key != nil {
			line = appendRow(append(line, `,"key":`...), t.Schema.Key, key)
		}
		if event != nil && event.After != nil {
			line = appendRow(append(line, `,"row":`...), shape.Columns, event.After)
		}
	}
	return fmt.Appendf(line, `,"partition":%d,"offset":%d}`, record.ID, record.Offset), nil
}

// appendRow adds a row as a JSON object on one line.
func appendRow(dst []byte, columns []row.Column, values row.Row) []byte {
	text := row.AppendObject(nil, columns, values)
	// JSON values keep their source's white space, and JSON has raw line breaks nowhere else.
	return append(dst, lineBreaks.Replace(string(text))...)
}

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")
