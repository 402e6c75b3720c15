package statements

import (
	"context"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/ksql"
	"braid/services/control/resolve"
)

// insert writes one record to the topic of a declared stream or table.
func (s *session) insert(ctx context.Context, statement *ksql.Insert) error {
	r, err := s.find(statement.Into)
	if err != nil {
		return err
	}
	topic := r.Topic
	if writer, _ := s.control.Catalog.Writer(topic.Name); writer != nil {
		return problem.New("pipeline.second_writer", "pipeline %s writes topic %s, and must be its only writer", writer.Name, topic.Name).
			WithFix("insert into what that pipeline reads").At(statement.Into.Place)
	}
	key, value, err := r.Record(statement)
	if err != nil {
		return err
	}
	record := bus.Record{Partition: bus.Partition{Topic: topic.Name, ID: bus.ByKey}}
	if topic.Key == format.Avro {
		// A key must have the bytes that the topic's other producers give it, if there are any.
		id, err := s.control.Registry.Latest(ctx, topic.Name+"-key")
		if topic.Foreign = id != 0; err != nil {
			return err
		}
	}
	encoder, err := format.NewEncoder(ctx, topic, s.control.Registry)
	if err != nil {
		return err
	}
	if record.Key, err = encoder.Key(nil, key); err != nil {
		return err
	}
	if record.Value, err = encoder.Row(nil, value); err != nil {
		return err
	}
	if p := bus.CheckSize(record.Key, record.Value); p != nil {
		return p
	}
	return s.control.Cluster.Send(ctx, record)
}

var printed = append([]row.Column{{Name: "Partition", Type: row.Of(row.Int32)}, {Name: "Offset", Type: row.Of(row.Int64)}}, textColumns("Key", "Value")...)

// print shows a topic's records, whatever their format.
func (s *session) print(ctx context.Context, statement *ksql.Print) error {
	if p := resolve.CheckTopicName(s.control.Cluster.Prefix, statement.Topic); p != nil {
		return p
	}
	info, err := s.awaitTopic(ctx, statement.Topic)
	if err != nil {
		return err
	} else if info.Partitions == 0 {
		return s.missingTopic(ctx, statement.Topic, "create it first")
	}
	from := info.Start()
	if !statement.FromBeginning && s.properties[offsetReset] != earliest {
		if from, err = s.control.Cluster.Ends(ctx, from.Partitions()...); err != nil {
			return err
		}
	}
	result, err := s.begin(printed, statement.Limit)
	if err != nil {
		return err
	}
	if !statement.FromBeginning && s.properties[offsetReset] != earliest {
		s.note("waiting for new records; FROM BEGINNING shows earlier ones too")
	}
	avro := format.NewDecoder(format.Topic{Name: info.Name, Value: format.Avro, Foreign: true}, s.control.Registry)
	if err := s.follow(ctx, from, nil, result, func(ctx context.Context, record bus.Record) (*api.ResultRow, error) {
		return resultRow(printed, row.Row{
			row.NewInt(row.Int32, int64(record.ID)), row.NewInt(row.Int64, record.Offset), guess(ctx, avro, record.Key), guess(ctx, avro, record.Value),
		}), nil
	}); err != nil {
		return err
	}
	return result.end()
}

// guess shows a key or a value as text, as the JSON of its Avro, or else in hexadecimal.
func guess(ctx context.Context, avro *format.Decoder, data []byte) row.Value {
	unprintable := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	switch {
	case data == nil:
		return row.Value{}
	case utf8.Valid(data) && !strings.ContainsFunc(string(data), unprintable):
		return row.NewString(row.Text, string(data))
	}
	if shape, values, err := avro.Value(ctx, nil, data); err == nil && shape != nil {
		return row.NewString(row.Text, valid(row.AppendObject(nil, shape.Columns, values)))
	}
	return row.NewString(row.Text, "0x"+hex.EncodeToString(data))
}
