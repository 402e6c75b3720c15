package console

import (
	"context"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"braid/pkg/api"
	"braid/pkg/rpc"
	"braid/services/control/console"
)

// estate stands in for a control with 50 pipelines. The last is halfway through copying 200 tables, each to its own sink.
type estate struct {
	api.UnimplementedControlServiceServer
}

const tables = 200

func (estate) GetStatus(context.Context, *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	response := &api.GetStatusResponse{}
	for i := range 49 {
		response.Pipelines = append(response.Pipelines, &api.PipelineStatus{Name: fmt.Sprintf("region-%02d", i), State: "RUNNING"})
	}
	source := &api.UnitSummary{Unit: "source.erp", State: "LOADING", Replicas: []string{"one:7401"}, Notices: []*api.Notice{{Time: timestamppb.Now(), What: markup}}}
	last := &api.PipelineStatus{Name: "warehouse", State: "FAILED", Units: []*api.UnitSummary{source, {Unit: "view.stock", State: "LOADING"}}}
	for i := range tables {
		table := &api.TableStatus{Table: fmt.Sprintf("public.t%03d", i), Snapshot: api.SnapshotState_SNAPSHOT_STATE_DONE}
		sink := &api.UnitSummary{Unit: fmt.Sprintf("sink.t%03d", i), State: "RUNNING", LagRecords: int64(i % 3 * 12345)}
		if i%2 == 1 {
			table.Snapshot, table.RowsCopied, table.RowsEstimated = api.SnapshotState_SNAPSHOT_STATE_COPYING, 250000, 1000000
		}
		if i%10 == 4 {
			sink.State = "FAILED"
			last.Problems = append(last.Problems, &api.Problem{Code: "sql.denied", What: sink.Unit + ": " + markup, Fix: "grant `" + markup + "`"})
		}
		sink.Replicas = source.Replicas
		source.Tables, last.Units = append(source.Tables, table), append(last.Units, sink)
	}
	response.Pipelines = append(response.Pipelines, last)
	return response, nil
}

func (estate) GetGraph(_ context.Context, request *api.GetGraphRequest) (*api.GetGraphResponse, error) {
	if request.Name != "warehouse" {
		return &api.GetGraphResponse{}, nil
	}
	nodes := []*api.GraphNode{{Id: "source.erp", Role: "source", Name: "erp", Kind: "postgres", Units: []string{"source.erp"}}}
	for i := range tables {
		nodes = append(nodes, &api.GraphNode{Id: fmt.Sprint(i), Role: "table", Name: fmt.Sprintf("public.t%03d", i), Inputs: []string{"source.erp"}})
	}
	nodes = append(nodes,
		&api.GraphNode{Id: "topic.counts", Role: "topic", Name: "counts", Kind: "kafka"},
		&api.GraphNode{Id: "view.stock", Role: "view", Name: "stock", Inputs: []string{"0", "1", "topic.counts"}, Units: []string{"view.stock"}})
	for i := range tables {
		id := fmt.Sprintf("sink.t%03d", i)
		nodes = append(nodes, &api.GraphNode{Id: id, Role: "sink", Name: fmt.Sprintf("t%03d", i), Kind: "mysql", Inputs: []string{fmt.Sprint(i)}, Units: []string{id}})
	}
	return &api.GetGraphResponse{Nodes: nodes}, nil
}

func (estate) ListDeadLetters(context.Context, *api.ListDeadLettersRequest) (*api.ListDeadLettersResponse, error) {
	return &api.ListDeadLettersResponse{}, nil
}

func TestManyPipelinesAndTables(t *testing.T) {
	t.Parallel()
	b := newTab(t)
	handler, err := console.New(estate{}, rpc.Security{}, "")
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()
	b.resize(1280, 1000, "light")
	b.open(server.URL)

	b.lists("nav h2", "50 pipelines · 1 in trouble")
	b.lists("h1", "warehouse")
	b.gives("document.querySelectorAll('.node').length", "403")
	b.lists("#problems .what", "sink.t004: "+markup, "sink.t014: "+markup)
	b.lists("#problems summary", "18 more with this cause")
	b.lists("#problems .fix code", markup)
	b.lists(".traces")
	b.lists(`.node[data-key="1"] .note`, "25%")
	b.lists("#snapshots .heading .note", "100 of 200 tables copied")
	b.shows(".snapshot", `^erp.public.t001250,000 of about 1,000,000 rows \(25%\)\|`)
	b.shows(".notice", markup)
	b.gives("document.getElementById('made')", "null")
	b.fits()
	b.picture("large")

	b.enter("#find-node", "T001")
	b.lists(".node .name", "erp", "public.t001", "stock", "t001")
	b.fits()
	b.picture("search")

	b.enter("#find-pipeline", "n-17")
	b.lists("nav .name", "region-17")
	b.focus("nav a")
	b.press(input.Enter)
	b.lists("h1", "region-17")

	b.open(server.URL + "/#pipeline=%3Cb%3Egone%")
	b.lists("#blank code", "<b>gone%")
	b.behaved(server.URL)
}
