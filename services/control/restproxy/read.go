package restproxy

import (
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

func (p *proxy) partitions(_ context.Context, r request) (any, error) {
	list := make([]struct {
		ID int `json:"partition"`
	}, r.topic.Partitions)
	for i := range list {
		list[i].ID = i
	}
	return list, r.checkExists()
}

// start returns the path's partition, and the offset of its oldest record.
func (p *proxy) start(ctx context.Context, r request) (bus.Partition, int64, error) {
	partition, err := r.partition(r.PathValue("partition"))
	if err = cmp.Or(r.checkExists(), err); err != nil {
		return partition, 0, err
	}
	starts, err := p.cluster.Starts(ctx, partition)
	return partition, starts[partition], err
}

func (p *proxy) offsets(ctx context.Context, r request) (any, error) {
	partition, start, err := p.start(ctx, r)
	if err != nil {
		return nil, err
	}
	ends, err := p.cluster.Ends(ctx, partition)
	return map[string]int64{"beginning_offset": start, "end_offset": ends[partition]}, err
}

// accepted returns the first media type of the Accept header that names an
// embedding. A client that will take JSON of any kind gets binary.
func (r request) accepted() (string, error) {
	var fallback string
	for item := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		switch mediaType := jsonhttp.MediaType(item); mediaType {
		case "", "*/*", "application/*", "application/json", "application/vnd.kafka+json", "application/vnd.kafka.v1+json", "application/vnd.kafka.v2+json":
			fallback = "application/vnd.kafka.binary.v2+json"
		default:
			if embeddingOf(mediaType) != "" {
				return mediaType, nil
			}
		}
	}
	if fallback == "" {
		return "", registry.Errorf(http.StatusNotAcceptable, "Send Accept: %s", mediaTypes)
	}
	return fallback, nil
}

var errEnough = errors.New("the answer is full")

// messages answers with the committed records from an offset on, and does not wait for new ones.
func (p *proxy) messages(ctx context.Context, r request) (any, error) {
	mediaType, err := r.accepted()
	if err != nil {
		return nil, err
	}
	offset, offsetErr := strconv.ParseUint(r.URL.Query().Get("offset"), 10, 63)
	count, countErr := strconv.Atoi(cmp.Or(r.URL.Query().Get("count"), "1"))
	if offsetErr != nil || countErr != nil || count < 1 || count > mostRecords {
		return nil, registry.Errorf(invalid, "The query needs an offset of 0 or more, and may have a count from 1 to %d: ?offset=0&count=10", mostRecords)
	}
	partition, start, err := p.start(ctx, r)
	if err != nil {
		return nil, err
	}
	out := page{embedding: embeddingOf(mediaType), registry: p.registry, shapes: map[uint32]*shape{}, text: []byte{'['}}
	_, err = p.cluster.ReadToEnd(ctx, bus.Offsets{partition: max(int64(offset), start)}, func(batch []bus.Record) error {
		for _, record := range batch {
			if err := out.add(ctx, record); err != nil {
				return err
			}
			if count--; count == 0 || len(out.text) >= mostBodyBytes {
				return errEnough
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return jsonhttp.Typed{MediaType: mediaType, Body: json.RawMessage(append(out.text, ']'))}, nil
}

// page is an answer's array of records, while it grows.
type page struct {
	embedding embedding
	registry  registry.Registry
	shapes    map[uint32]*shape
	text      []byte
}

// unreadable says why a key or value is not in the page's embedding.
type unreadable struct{ error }

func (p *page) add(ctx context.Context, r bus.Record) error {
	if len(p.text) > 1 {
		p.text = append(p.text, ',')
	}
	p.text = fmt.Appendf(p.text, `{"topic":%q`, r.Topic)
	for i, data := range [][]byte{r.Key, r.Value} {
		part := [...]string{"key", "value"}[i]
		p.text = fmt.Appendf(p.text, `,%q:`, part)
		err := p.embed(ctx, data)
		if cause, ok := errors.AsType[unreadable](err); ok {
			return registry.Errorf(otherFormat, "The %s at offset %d cannot be read as %s: %v. Any record can be read with Accept: application/vnd.kafka.binary.v2+json",
				part, r.Offset, p.embedding, cause)
		} else if err != nil {
			return err
		}
	}
	p.text = fmt.Appendf(p.text, `,"partition":%d,"offset":%d}`, r.ID, r.Offset)
	return nil
}

func (p *page) embed(ctx context.Context, data []byte) error {
	switch {
	case data == nil:
		p.text = append(p.text, "null"...)
	case p.embedding == asBinary:
		p.text = append(base64.StdEncoding.AppendEncode(append(p.text, '"'), data), '"')
	case p.embedding == asJSON:
		if !utf8.Valid(data) || !json.Valid(data) {
			return unreadable{errors.New("it is not valid JSON")}
		}
		p.text = append(p.text, data...)
	case len(data) < frameSize || data[0] != 0:
		return unreadable{errors.New("it does not start with a zero byte and a schema id")}
	default:
		root, err := p.shape(ctx, binary.BigEndian.Uint32(data[1:]))
		if err != nil {
			return err
		}
		if p.text, err = appendAvroAsJSON(p.text, root, data[frameSize:]); err != nil {
			return unreadable{err}
		}
	}
	return nil
}

func (p *page) shape(ctx context.Context, id uint32) (*shape, error) {
	if p.shapes[id] == nil {
		text, err := p.registry.Schema(ctx, int(id))
		if known := problem.As(err); known != nil {
			return nil, unreadable{errors.New(known.What)}
		} else if err != nil {
			return nil, err
		}
		if p.shapes[id], err = compile(text); err != nil {
			return nil, unreadable{fmt.Errorf("schema %d: %w", id, err)}
		}
	}
	return p.shapes[id], nil
}
