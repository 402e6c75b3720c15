// Package sink tests the sink services as processes, on real servers. A test
// plays control and the joiner: it stores a pipeline, and writes its topic.
package sink

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/pkg/row"
	"braid/pkg/rpc"
	"braid/pkg/spec"
	"braid/test/harness"
)

// TestMain runs more tests at once than there are cores, because they mostly wait. A -parallel flag still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

const sinkName = "out"

// people is the schema of most tests.
var people = row.Schema{Key: []row.Column{column("id", row.Int64)}, Columns: []row.Column{column("name", row.Text)}}

func column(name string, kind row.Kind) row.Column { return row.Column{Name: name, Type: row.Of(kind)} }

func text(s string) row.Value { return row.NewString(row.Text, s) }

func idKey(id int) row.Row { return row.Row{row.NewInt(row.Int64, int64(id))} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a deployment of one sink service, and a pipeline with one topic and one sink.
type rig struct {
	t        testing.TB
	ctx      context.Context
	service  string
	deploy   *harness.Deployment
	replicas []*harness.Replica
	cluster  *bus.Cluster
	catalog  *catalog.Catalog
	registry registry.Registry

	pipeline spec.Pipeline
	topic    *spec.Topic
	sink     *spec.Sink
	encoder  *format.Encoder
	writer   *bus.Writer
	// want is what put and remove have left in a topic of people.
	want map[int]string
	// refusesNothing is as in fixture.
	refusesNothing bool
}

func newRig(t testing.TB, servers *harness.Servers, s spec.Sink, schema row.Schema, settings ...string) *rig {
	s.Name = sinkName
	service := s.Unit().Service
	d := servers.Deploy(harness.Only(service), harness.Env(settings...))
	r := &rig{t: t, ctx: t.Context(), service: service, deploy: d, replicas: []*harness.Replica{d.Service(service)}, want: map[int]string{}}
	var err error
	r.cluster, err = bus.Connect(bus.Config{Brokers: servers.KafkaBrokers, Prefix: d.Prefix, Instance: "test"})
	must(t, err)
	t.Cleanup(r.cluster.Close)
	r.catalog, err = catalog.Open(r.ctx, r.cluster)
	must(t, err)
	t.Cleanup(r.catalog.Close)
	r.registry, err = registry.Open(r.ctx, r.cluster, "")
	must(t, err)
	t.Cleanup(r.registry.Close)
	r.writer, err = r.cluster.NewWriter(r.ctx, d.Name)
	must(t, err)
	t.Cleanup(func() { r.writer.Close() })

	s.From = d.Name + ".view"
	topic := spec.Topic{Topic: format.Topic{Name: s.From, Schema: schema, Key: format.Avro, Value: format.Avro}, Partitions: 4, Generation: "1"}
	r.pipeline = spec.Pipeline{
		Version: spec.Version, Name: d.Name, ID: harness.UniqueName(), State: spec.Running,
		Views: []spec.View{{Name: "view", Stages: []spec.Stage{{Output: topic}}}}, Sinks: []spec.Sink{s},
	}
	r.topic, r.sink = &r.pipeline.Views[0].Stages[0].Output, &r.pipeline.Sinks[0]
	return r
}

// start makes the topic as a whole load of nothing, and applies the pipeline.
func (r *rig) start() *rig {
	r.makeTopic()
	r.markLoaded()
	r.apply()
	return r
}

func (r *rig) makeTopic() {
	_, err := r.cluster.Ensure(r.ctx, bus.Topic{Name: r.topic.Name, Partitions: r.topic.Partitions, Expires: r.topic.Stream})
	must(r.t, err)
	r.encoder, err = format.NewEncoder(r.ctx, r.topic.Topic, r.registry)
	must(r.t, err)
}

// applyForeign starts the sink on a topic that another program writes.
func (r *rig) applyForeign() {
	r.makeTopic()
	r.topic.Foreign = true
	r.apply()
}

// writeAlso gives the records that follow a column which the pipeline does not know.
func (r *rig) writeAlso(added row.Column) {
	newer := r.topic.Topic
	newer.Foreign = false // the test is that other program
	newer.Schema.Columns = append(slices.Clone(newer.Schema.Columns), added)
	var err error
	r.encoder, err = format.NewEncoder(r.ctx, newer, r.registry)
	must(r.t, err)
}

// remakeTopic deletes the topic and makes it again, empty and not loaded.
func (r *rig) remakeTopic() {
	r.writer.Close()
	must(r.t, r.cluster.DeleteTopics(r.ctx, r.topic.Name))
	r.makeTopic()
	var err error
	r.writer, err = r.cluster.NewWriter(r.ctx, r.deploy.Name)
	must(r.t, err)
	clear(r.want)
}

func (r *rig) markLoaded() {
	topics, err := r.cluster.Describe(r.ctx, r.topic.Name)
	must(r.t, err)
	must(r.t, r.catalog.MarkLoaded(r.ctx, catalog.Load{Topic: r.topic.Name, TopicID: topics[r.topic.Name].ID, Generation: r.topic.Generation, Shards: 1}))
}

func (r *rig) apply() {
	must(r.t, r.catalog.Update(r.ctx, r.pipeline.Name, func(*catalog.Definition) (*catalog.Definition, error) {
		return &catalog.Definition{Pipeline: r.pipeline}, nil
	}))
}

func (r *rig) admin() *kafka.AdminClient {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": r.cluster.Brokers})
	must(r.t, err)
	r.t.Cleanup(admin.Close)
	return admin
}

// record encodes a row, or a tombstone for nil.
func (r *rig) record(key, values row.Row) bus.Record {
	record := bus.Record{Partition: bus.Partition{Topic: r.topic.Name, ID: bus.ByKey}}
	var err error
	record.Key, err = r.encoder.Key(nil, key)
	must(r.t, err)
	if values != nil {
		record.Value, err = r.encoder.Row(nil, values)
		must(r.t, err)
	}
	return record
}

func (r *rig) write(record bus.Record) { must(r.t, r.writer.Write(record)) }

func (r *rig) commit() { must(r.t, r.writer.Commit()) }

func (r *rig) put(id int, name string) {
	r.write(r.record(idKey(id), row.Row{text(name)}))
	r.want[id] = name
}

// putRange commits people whose names are the prefix and their id.
func (r *rig) putRange(from, to int, prefix string) {
	for id := from; id < to; id++ {
		r.put(id, fmt.Sprint(prefix, id))
	}
	r.commit()
}

func (r *rig) remove(id int) {
	r.write(r.record(idKey(id), nil))
	delete(r.want, id)
}

// idsIn returns the n lowest ids that go to a partition.
func (r *rig) idsIn(partition int32, n int) (ids []int) {
	for id := 0; len(ids) < n; id++ {
		if bus.PartitionOf(r.record(idKey(id), nil).Key, r.topic.Partitions) == partition {
			ids = append(ids, id)
		}
	}
	return ids
}

func call[T any](r *rig, replica *harness.Replica, f func(context.Context, *grpc.ClientConn) (T, error)) (T, error) {
	conn, err := rpc.Security{}.Dial(replica.Addr)
	must(r.t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(r.ctx, harness.Patience)
	defer cancel()
	return f(ctx, conn)
}

// tryFlush does what `braid wait` does for a sink, and returns its dead letters or its problem.
func (r *rig) tryFlush() (letters int64, p *problem.Error) {
	r.t.Helper()
	r.commit()
	harness.Eventually(r.t, func() error {
		letters = 0
		flushed := map[int32]bool{}
		var last error
		for _, replica := range r.replicas {
			response, err := call(r, replica, func(ctx context.Context, conn *grpc.ClientConn) (*api.FlushResponse, error) {
				return api.NewStageServiceClient(conn).Flush(ctx, &api.FlushRequest{Pipeline: r.pipeline.Name, Unit: r.sink.Unit().Name})
			})
			if p = problem.As(err); p != nil {
				return nil
			} else if err != nil {
				last = err
			}
			for _, id := range response.GetPartitions() {
				flushed[id] = true
			}
			letters += response.GetDeadLetters()
		}
		if len(flushed) < r.topic.Partitions {
			return fmt.Errorf("flushed only %v: %w", flushed, last)
		}
		return nil
	})
	return letters, p
}

func (r *rig) flush(wantLetters int64) {
	r.t.Helper()
	if letters, p := r.tryFlush(); p != nil || letters != wantLetters {
		r.t.Fatalf("flush: %d dead letters, want %d; problem %v", letters, wantLetters, p)
	}
}

func (r *rig) flushFails(code string, mentions ...string) {
	r.t.Helper()
	_, p := r.tryFlush()
	expectProblem(r.t, p, code, mentions...)
}

func expectProblem(t testing.TB, p *problem.Error, code string, mentions ...string) {
	t.Helper()
	if p == nil || p.Code != code {
		t.Fatalf("got %#v, want problem %s", p, code)
	}
	for _, s := range mentions {
		if !strings.Contains(p.Error(), s) {
			t.Fatalf("%q does not mention %q", p, s)
		}
	}
}

func (r *rig) status(replica *harness.Replica) *api.UnitStatus {
	response, err := call(r, replica, func(ctx context.Context, conn *grpc.ClientConn) (*api.ListUnitsResponse, error) {
		return api.NewStageServiceClient(conn).ListUnits(ctx, &api.ListUnitsRequest{})
	})
	if must(r.t, err); len(response.Units) == 0 {
		return nil
	}
	return response.Units[0]
}

func (r *rig) awaitStatus(replica *harness.Replica, test func(*api.UnitStatus) bool) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if status := r.status(replica); status == nil || !test(status) {
			return fmt.Errorf("the status is %v", status)
		}
		return nil
	})
}

func (r *rig) expectNotice(about string) {
	r.t.Helper()
	var notices []*api.Notice
	for _, replica := range r.replicas {
		notices = append(notices, r.status(replica).GetNotices()...)
	}
	if !slices.ContainsFunc(notices, func(n *api.Notice) bool { return strings.Contains(n.What, about) }) {
		r.t.Fatalf("no notice about %q in %v", about, notices)
	}
}

// addReplica returns once two replicas share the partitions.
func (r *rig) addReplica() {
	r.replicas = append(r.replicas, r.deploy.AddReplica(r.service))
	for _, replica := range r.replicas {
		r.awaitStatus(replica, func(s *api.UnitStatus) bool { return len(s.Partitions) == r.topic.Partitions/2 })
	}
}

// retryLetters does what `braid deadletters` does.
func (r *rig) retryLetters() {
	for _, replica := range r.replicas {
		_, err := call(r, replica, func(ctx context.Context, conn *grpc.ClientConn) (*api.RestartResponse, error) {
			return api.NewStageServiceClient(conn).Restart(ctx, &api.RestartRequest{Pipeline: r.pipeline.Name})
		})
		must(r.t, err)
	}
}

// letters returns the dead letters by key, with their values.
func (r *rig) letters() map[string]*deadletter.Letter {
	topic := r.pipeline.DeadLetterTopic(r.cluster.Prefix)
	list, err := deadletter.List(r.ctx, r.cluster, topic)
	must(r.t, err)
	must(r.t, deadletter.LoadValues(r.ctx, r.cluster, topic, list...))
	letters := map[string]*deadletter.Letter{}
	for _, l := range list {
		letters[l.Key] = l
	}
	return letters
}

func (r *rig) pipelineJSON() string {
	stored, err := json.Marshal(r.pipeline)
	must(r.t, err)
	return string(stored)
}

func (r *rig) check() *api.CheckSinkResponse {
	response, err := call(r, r.replicas[0], func(ctx context.Context, conn *grpc.ClientConn) (*api.CheckSinkResponse, error) {
		return api.NewSinkServiceClient(conn).CheckSink(ctx, &api.CheckSinkRequest{PipelineJson: r.pipelineJSON(), Sink: sinkName})
	})
	must(r.t, err)
	return response
}

// expectProblems checks the sink, and wants problems with exactly these codes.
func (r *rig) expectProblems(codes ...string) (problems []*problem.Error) {
	r.t.Helper()
	var got []string
	for _, p := range r.check().Problems {
		problems, got = append(problems, p.Err()), append(got, p.Code)
	}
	if !slices.Equal(got, codes) {
		r.t.Fatalf("check found %v, want %v:\n%v", got, codes, problems)
	}
	return problems
}

func (r *rig) tearDown() {
	_, err := call(r, r.replicas[0], func(ctx context.Context, conn *grpc.ClientConn) (*api.TearDownSinkResponse, error) {
		return api.NewSinkServiceClient(conn).TearDownSink(ctx, &api.TearDownSinkRequest{PipelineJson: r.pipelineJSON(), Sink: sinkName})
	})
	must(r.t, err)
}

// pause returns once the sink has stopped.
func (r *rig) pause() {
	r.pipeline.State = spec.Paused
	r.apply()
	for _, replica := range r.replicas {
		_, err := call(r, replica, func(ctx context.Context, conn *grpc.ClientConn) (*api.SyncResponse, error) {
			return api.NewStageServiceClient(conn).Sync(ctx, &api.SyncRequest{})
		})
		must(r.t, err)
	}
}

func (r *rig) resume() {
	r.pipeline.State = spec.Running
	r.apply()
}

// keepTombstonesFor sets the topic's delete.retention.ms.
func (r *rig) keepTombstonesFor(life time.Duration) {
	setting := kafka.ConfigEntry{Name: "delete.retention.ms", Value: fmt.Sprint(life.Milliseconds()), IncrementalOperation: kafka.AlterConfigOpTypeSet}
	_, err := r.admin().IncrementalAlterConfigs(r.ctx, []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: r.topic.Name, Config: []kafka.ConfigEntry{setting}}})
	must(r.t, err)
	harness.Eventually(r.t, func() error {
		now, err := r.cluster.Retentions(r.ctx, r.topic.Name)
		if err == nil && now[r.topic.Name].Tombstones != life {
			return fmt.Errorf("the retention is %v", now)
		}
		return err
	})
}

// truncate removes all the topic's records, as expiry would.
func (r *rig) truncate() {
	r.commit()
	r.deploy.Servers.ConfigureTopic(r.topic.Name, map[string]string{"cleanup.policy": "delete"})
	r.deploy.Servers.ExpireRecords(r.topic.Name, r.topic.Partitions)
	clear(r.want)
}
