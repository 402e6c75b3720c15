package restproxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/services/control/jsonhttp"
)

type produceBody struct {
	KeySchema     string          `json:"key_schema"`
	KeySchemaID   *int            `json:"key_schema_id"`
	ValueSchema   string          `json:"value_schema"`
	ValueSchemaID *int            `json:"value_schema_id"`
	Records       json.RawMessage `json:"records"`
}

type recordBody struct {
	Key       json.RawMessage `json:"key"`
	Value     json.RawMessage `json:"value"`
	Partition *int            `json:"partition"`
}

type produceReply struct {
	Offsets       []position `json:"offsets"`
	KeySchemaID   *int       `json:"key_schema_id"`
	ValueSchemaID *int       `json:"value_schema_id"`
}

type position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// These are always null, since a record that Kafka refuses fails the request.
	ErrorCode *int    `json:"error_code"`
	Error     *string `json:"error"`
}

// side converts a request's keys, or its values.
type side struct {
	part      string
	embedding embedding
	// missing is the code for Avro data that comes without a schema.
	missing registry.Code
	schema  *registry.Schema
	root    *shape
	// framed is the Avro data so far, which does not have its schema's id yet.
	framed [][]byte
}

func (p *proxy) produce(ctx context.Context, r request) (any, error) {
	// None of these is a type that a web page can send to another site unasked.
	as := embeddingOf(jsonhttp.MediaType(r.Header.Get("Content-Type")))
	if as == "" {
		return nil, registry.Errorf(http.StatusUnsupportedMediaType, "Send the body with Content-Type: %s", mediaTypes)
	}
	body, err := readBody(r.Request)
	if err != nil {
		return nil, err
	}
	keys, values := &side{part: "key", embedding: as, missing: noKeySchema}, &side{part: "value", embedding: as, missing: noValueSchema}
	if err := cmp.Or(keys.useSchema(ctx, p.registry, body.KeySchema, body.KeySchemaID), values.useSchema(ctx, p.registry, body.ValueSchema, body.ValueSchemaID)); err != nil {
		return nil, err
	}
	records, err := r.records(body.Records, keys, values)
	if err != nil {
		return nil, err
	}

	if err := p.checkUnowned(ctx, r.topic.Name); err != nil {
		return nil, err
	}
	reply := produceReply{Offsets: make([]position, len(records))}
	if reply.KeySchemaID, err = keys.register(ctx, p.registry, r.topic.Name); err != nil {
		return nil, err
	}
	if reply.ValueSchemaID, err = values.register(ctx, p.registry, r.topic.Name); err != nil {
		return nil, err
	}
	if r.topic.Partitions == 0 {
		if _, err := p.cluster.Ensure(ctx, bus.Topic{Name: r.topic.Name, Partitions: 1, Expires: true}); err != nil {
			return nil, err
		}
	}
	if err := p.cluster.Forward(ctx, records); err != nil {
		return nil, fmt.Errorf("not all records were written, though some may have been: %w", err)
	}
	for i, record := range records {
		reply.Offsets[i] = position{Partition: record.ID, Offset: record.Offset}
	}
	return reply, nil
}

// strictDecoder refuses unknown members: a misspelt "value" would otherwise write a tombstone.
func strictDecoder(text []byte) *json.Decoder {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	return d
}

const notAnObject = "it must be a JSON object"

// badMember words a strictDecoder's error without Go's names for things.
func badMember(place string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "json: ")
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if cause = notAnObject; e.Field != "" {
			cause = fmt.Sprintf("%q cannot be this %.30s", e.Field, e.Value)
		}
	}
	return registry.Errorf(invalid, `%s: %.200s. A request is like {"records": [{"key": ..., "value": ..., "partition": 0}]}`, place, cause)
}

func readBody(r *http.Request) (body produceBody, err error) {
	text, err := jsonhttp.Body(r)
	if err != nil {
		return body, err
	}
	if !utf8.Valid(text) {
		return body, registry.Errorf(http.StatusBadRequest, "The body is not UTF-8")
	}
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); ok {
		return body, registry.Errorf(http.StatusBadRequest, "The body is not JSON at byte %d: %v", e.Offset, e)
	}
	if err := strictDecoder(text).Decode(&body); err != nil {
		return body, badMember("The body", err)
	}
	return body, nil
}

// records converts a request's list, which is valid JSON, one record at a time.
func (r request) records(list json.RawMessage, keys, values *side) ([]bus.Record, error) {
	d := strictDecoder(list)
	if opening, _ := d.Token(); opening != json.Delim('[') || !d.More() {
		return nil, badMember("The body", errors.New(`"records" must be an array of at least one`))
	}
	var records []bus.Record
	for w := newAvroWriter(); d.More(); {
		if len(records) == mostRecords {
			return nil, registry.Errorf(http.StatusRequestEntityTooLarge, "A request may have up to %d records: send several", mostRecords)
		}
		place := fmt.Sprintf("records[%d]", len(records))
		var given *recordBody
		if err := d.Decode(&given); err != nil {
			return nil, badMember(place, err)
		} else if given == nil {
			return nil, badMember(place, errors.New(notAnObject))
		}
		record, err := r.place(given.Partition)
		if err == nil {
			record.Key, err = keys.convert(w, place, given.Key)
		}
		if err == nil {
			record.Value, err = values.convert(w, place, given.Value)
		}
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// place returns a record for the path's partition, or else the given one, or else its key's.
func (r request) place(given *int) (record bus.Record, err error) {
	switch number := r.PathValue("partition"); {
	case number != "":
		record.Partition, err = r.partition(number)
	case given != nil:
		record.Partition, err = r.partition(strconv.Itoa(*given))
	default:
		record.Partition = bus.Partition{Topic: r.topic.Name, ID: bus.ByKey}
	}
	return record, err
}

// useSchema takes the schema that the request names by its id, or else the one that it holds.
func (s *side) useSchema(ctx context.Context, schemas registry.Registry, text string, id *int) (err error) {
	switch {
	case text == "" && id == nil:
		return nil
	case s.embedding != asAvro:
		return registry.Errorf(invalid, "The request has a %s schema, and so needs Content-Type: application/vnd.kafka.avro.v2+json", s.part)
	case id != nil:
		if text, err = schemas.Schema(ctx, *id); problem.As(err) != nil {
			return registry.Errorf(invalidSchema, "%s_schema_id: %s", s.part, problem.As(err).What)
		} else if err != nil {
			return err
		}
	}
	if s.schema, err = registry.ParseSchema(text); err == nil {
		s.root, err = compile(text)
	}
	if err != nil {
		return registry.Errorf(invalidSchema, "%s_schema: %v", s.part, err)
	}
	return nil
}

// convert returns nil for null, which in a value is a tombstone.
func (s *side) convert(w *avroWriter, place string, text json.RawMessage) ([]byte, error) {
	switch {
	case text == nil || string(text) == "null":
		return nil, nil
	case s.embedding == asJSON:
		var compact bytes.Buffer
		err := json.Compact(&compact, text)
		return compact.Bytes(), err
	case s.embedding == asBinary:
		var digits string
		if json.Unmarshal(text, &digits) == nil {
			if data, err := base64.StdEncoding.DecodeString(digits); err == nil {
				return data, nil
			}
		}
		return nil, registry.Errorf(invalid, "%s.%s must be a string of base64, or else the Content-Type must name json or avro", place, s.part)
	case s.root == nil:
		return nil, registry.Errorf(s.missing, "%s has a %s, so the request needs %[2]s_schema or %[2]s_schema_id", place, s.part)
	}
	data, err := w.framed(s.root, text)
	if errors.Is(err, errSwollen) {
		return nil, registry.Errorf(http.StatusRequestEntityTooLarge, "%s.%s: %v", place, s.part, errSwollen)
	} else if err != nil {
		return nil, registry.Errorf(notOfItsSchema, "Conversion of JSON to Avro failed: %s.%s%v", place, s.part, err)
	}
	s.framed = append(s.framed, data)
	return data, nil
}

// register adds the schema to the topic's subject, if any record uses it, and gives those records its id.
func (s *side) register(ctx context.Context, schemas registry.Registry, topic string) (*int, error) {
	if len(s.framed) == 0 {
		return nil, nil
	}
	id, err := schemas.Add(ctx, topic+"-"+s.part, s.schema)
	if e, ok := errors.AsType[*registry.Error](err); ok && e.Status() == http.StatusConflict {
		return nil, registry.Errorf(registry.Incompatible, "%s", e.Message)
	} else if err != nil {
		return nil, err
	}
	for _, data := range s.framed {
		binary.BigEndian.PutUint32(data[1:frameSize], uint32(id))
	}
	return &id, nil
}
