package coordinator

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/format"
	"braid/pkg/spec"
)

// world is the resolver's view of the deployment.
type world struct {
	format.Catalog
	c *Coordinator
}

func (w world) DescribeSource(ctx context.Context, source spec.Source, tables []*api.TableName) (*api.DescribeSourceResponse, error) {
	return w.c.describeSource(ctx, source, tables, false)
}

func (c *Coordinator) describeSource(ctx context.Context, source spec.Source, tables []*api.TableName, foreignKeys bool) (*api.DescribeSourceResponse, error) {
	response, err := askService(ctx, c, source.Unit().Service, func(ctx context.Context, conn *grpc.ClientConn) (*api.DescribeSourceResponse, error) {
		return api.NewCaptureServiceClient(conn).DescribeSource(ctx, &api.DescribeSourceRequest{SourceJson: asJSON(source), Tables: tables, ForeignKeys: foreignKeys})
	})
	return response, about(source.Unit().Name, err).Err()
}

func (w world) DescribeTopic(ctx context.Context, name string) (int, string, error) {
	found, err := w.c.Cluster.Describe(ctx, name)
	if err != nil || len(found) == 0 {
		return 0, "", err
	}
	retentions, err := w.c.Cluster.Retentions(ctx, name)
	return found[name].Partitions, retentions[name].Policy, err
}

func asJSON(plainData any) string {
	text, err := json.Marshal(plainData)
	if err != nil {
		panic(err)
	}
	return string(text)
}
