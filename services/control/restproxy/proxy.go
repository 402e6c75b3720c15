// Package restproxy writes and reads Kafka records over HTTP, with the calls of Confluent's REST Proxy.
//
// Invariant: it never writes to a topic that a pipeline writes, and neither
// writes nor reads an internal one. A request with any fault of its own writes no record.
package restproxy

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/services/control/jsonhttp"
	"braid/services/control/resolve"
)

// The limits of one request. With mostAtOnce they bound the memory that the proxy takes.
const (
	mostBodyBytes = 8 << 20
	mostRecords   = 10_000
	mostAtOnce    = 4
)

// The REST Proxy's error codes. The first three digits are the HTTP status.
const (
	forbidden      registry.Code = 40301
	noTopic        registry.Code = 40401
	noPartition    registry.Code = 40402
	otherFormat    registry.Code = 40601
	invalid        registry.Code = http.StatusUnprocessableEntity
	noKeySchema    registry.Code = 42201
	noValueSchema  registry.Code = 42202
	notOfItsSchema registry.Code = 42203
	invalidSchema  registry.Code = 42205
	kafkaFailed    registry.Code = 50002
	tryAgain       registry.Code = 50003
	busy           registry.Code = 50301
)

type proxy struct {
	cluster  *bus.Cluster
	catalog  *catalog.Catalog
	registry registry.Registry
	// turns holds a token for each request that is being served.
	turns chan struct{}
}

// New returns the proxy's handler.
func New(cluster *bus.Cluster, pipelines *catalog.Catalog, schemas registry.Registry) http.Handler {
	p := &proxy{cluster, pipelines, schemas, make(chan struct{}, mostAtOnce)}
	return jsonhttp.API{
		MediaType: "application/vnd.kafka.v2+json", MostBodyBytes: mostBodyBytes, Refusal: refusal,
		Routes: map[string]jsonhttp.Call{
			"GET /{$}":             func(*http.Request) (any, error) { return struct{}{}, nil },
			"POST /topics/{topic}": p.onTopic(p.produce),
			"POST /topics/{topic}/partitions/{partition}":         p.onTopic(p.produce),
			"GET /topics/{topic}/partitions":                      p.onTopic(p.partitions),
			"GET /topics/{topic}/partitions/{partition}/offsets":  p.onTopic(p.offsets),
			"GET /topics/{topic}/partitions/{partition}/messages": p.onTopic(p.messages),
			"POST /consumers/{group}": func(*http.Request) (any, error) {
				return nil, registry.Errorf(http.StatusNotFound, "This proxy has no consumer groups: use GET /topics/TOPIC/partitions/0/messages?offset=0&count=10")
			},
		},
	}.Handler()
}

func refusal(err error) *registry.Error {
	code := tryAgain
	if p := problem.As(err); p != nil {
		switch p.Code {
		case bus.Denied:
			code = forbidden
		case bus.RecordRefused:
			code = invalid
		default:
			code = kafkaFailed
		}
	} else if errors.As(err, new(*registry.Error)) {
		code = kafkaFailed
	}
	return registry.Errorf(code, "%v", err)
}

// request is a call about one topic, which has no partitions if it does not exist.
type request struct {
	*http.Request
	topic bus.TopicInfo
}

func (p *proxy) onTopic(call func(context.Context, request) (any, error)) jsonhttp.Call {
	return func(r *http.Request) (any, error) {
		ctx, name := r.Context(), r.PathValue("topic")
		switch {
		case !format.IsTopicName(name):
			return nil, registry.Errorf(invalid, "A topic's name has up to 249 of A-Z a-z 0-9 . _ -")
		// The underscore also covers Kafka's own topics, a registry's, and those of other deployments.
		case name[0] == '_' || strings.HasPrefix(name, p.cluster.Name()):
			return nil, registry.Errorf(forbidden, "Topic %s is internal, as is any that starts with _ or %s: use another", name, p.cluster.Name())
		}
		select {
		case p.turns <- struct{}{}:
			defer func() { <-p.turns }()
		case <-ctx.Done():
			return nil, registry.Errorf(busy, "The proxy serves %d requests at once, and this one got no turn: try again", mostAtOnce)
		}
		found, err := p.cluster.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		return call(ctx, request{r, bus.TopicInfo{Name: name, Partitions: found[name].Partitions}})
	}
}

// checkUnowned refuses a pipeline's topic, even one that is yet to be made, and a name that Kafka does not allow beside it.
func (p *proxy) checkUnowned(ctx context.Context, name string) error {
	if err := p.catalog.Sync(ctx); err != nil {
		return err
	}
	if err := p.catalog.Unreadable().Err(); err != nil {
		return err
	}
	claim := resolve.Collision(name)
	for _, d := range p.catalog.Pipelines() {
		for _, t := range d.Topics() {
			if !t.Foreign && resolve.Collision(t.Name) == claim {
				return registry.Errorf(forbidden, "Pipeline %s writes topic %s, and no one else may: change its source, or use another topic", d.Name, t.Name)
			}
		}
	}
	return nil
}

func (r request) checkExists() error {
	if r.topic.Partitions == 0 {
		return registry.Errorf(noTopic, "Topic %s not found", r.topic.Name)
	}
	return nil
}

// partition returns the partition with this number. A topic that is yet to be made has one.
func (r request) partition(number string) (bus.Partition, error) {
	count := max(r.topic.Partitions, 1)
	id, err := strconv.ParseUint(number, 10, 31)
	if err != nil || int(id) >= count {
		return bus.Partition{}, registry.Errorf(noPartition, "Partition %.20s not found: topic %s has 0 to %d", number, r.topic.Name, count-1)
	}
	return bus.Partition{Topic: r.topic.Name, ID: int32(id)}, nil
}

// embedding is how keys and values stand in the JSON of requests and answers.
type embedding string

const (
	asBinary embedding = "binary"
	asJSON   embedding = "json"
	asAvro   embedding = "avro"
)

var kafkaMediaType = regexp.MustCompile(`^application/vnd\.kafka\.(binary|json|avro)\.v[12]\+json$`)

// embeddingOf returns "" for a media type that names none.
func embeddingOf(mediaType string) embedding {
	if m := kafkaMediaType.FindStringSubmatch(mediaType); m != nil {
		return embedding(m[1])
	}
	return ""
}

const mediaTypes = "application/vnd.kafka.avro.v2+json, or the same with json or binary in place of avro"
