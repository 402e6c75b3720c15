// Package fleet calls the replicas of the stage services.
//
// Invariant: a dead or frozen replica never holds up an answer that the others can give.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/rpc"
)

// hedgeAfter is how long one replica has to answer before the next is asked too.
const hedgeAfter = time.Second / 2

// Fleet is safe for concurrent use.
type Fleet struct {
	catalog  *catalog.Catalog
	security rpc.Security

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

// New returns a fleet of the replicas that the catalog lists.
func New(c *catalog.Catalog, security rpc.Security) *Fleet {
	return &Fleet{catalog: c, security: security, conns: map[string]*grpc.ClientConn{}}
}

// Call is a request to one replica.
type Call[T any] func(context.Context, *grpc.ClientConn) (T, error)

// Answer is one replica's.
type Answer[T any] struct {
	Member catalog.Member
	Value  T
	Err    error
}

// Ask calls one replica.
func Ask[T any](ctx context.Context, f *Fleet, m catalog.Member, call Call[T]) Answer[T] {
	a := Answer[T]{Member: m}
	f.mu.Lock()
	conn := f.conns[m.Address]
	if conn == nil {
		if conn, a.Err = f.security.Dial(m.Address); a.Err == nil {
			f.conns[m.Address] = conn
		}
	}
	f.mu.Unlock()
	if a.Err == nil {
		reconnect(ctx, conn)
		a.Value, a.Err = call(ctx, conn)
	}
	if a.Err != nil && problem.As(a.Err) == nil {
		a.Err = fmt.Errorf("%s at %s: %s", m.Service, m.Address, status.Convert(a.Err).Message())
	}
	return a
}

// reconnect keeps a replica that has just come back from being taken for dead.
func reconnect(ctx context.Context, conn *grpc.ClientConn) {
	if conn.GetState() == connectivity.TransientFailure {
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		conn.ResetConnectBackoff()
		conn.WaitForStateChange(ctx, connectivity.TransientFailure)
	}
}

// Members returns the replicas of some services, which may be named more than once.
func (f *Fleet) Members(services ...string) (members []catalog.Member) {
	for _, service := range slices.Compact(slices.Sorted(slices.Values(services))) {
		members = append(members, f.catalog.Members(service)...)
	}
	return members
}

// Retire takes a replica off the list.
func (f *Fleet) Retire(ctx context.Context, m catalog.Member) error {
	f.mu.Lock()
	if conn := f.conns[m.Address]; conn != nil {
		delete(f.conns, m.Address)
		defer conn.Close()
	}
	f.mu.Unlock()
	return f.catalog.Retire(ctx, m)
}

// Absent is the problem of a service that has no live replica.
func Absent(service string) *problem.Error {
	return problem.New("control.no_replica", "no %s service is running", service).
		WithFix("start %s, with the same KAFKA_BROKERS and BRAID_PREFIX as control", service)
}

// Any makes a call that any replica of a service can answer, and that does no harm if several do.
func Any[T any](ctx context.Context, f *Fleet, service string, call Call[T]) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	members := f.Members(service)
	answers := make(chan Answer[T], len(members))
	var failed Answer[T]
	for asked, open := 0, 0; asked < len(members) || open > 0; {
		if asked < len(members) {
			m := members[asked]
			asked, open = asked+1, open+1
			go func() { answers <- Ask(ctx, f, m, call) }()
		}
		select {
		case failed = <-answers:
			if open--; failed.Err == nil || problem.As(failed.Err) != nil {
				return failed.Value, failed.Err
			}
		case <-time.After(hedgeAfter):
		}
	}
	if failed.Err == nil {
		return failed.Value, Absent(service)
	}
	return failed.Value, failed.Err
}

// All calls replicas at once and returns their answers. It stops waiting for the
// rest when enough, if not nil, accepts those that it has, or after patience.
func All[T any](ctx context.Context, f *Fleet, members []catalog.Member, patience time.Duration, call Call[T], enough func([]Answer[T]) bool) []Answer[T] {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arriving := make(chan Answer[T], len(members))
	for _, m := range members {
		go func() { arriving <- Ask(ctx, f, m, call) }()
	}
	var answers []Answer[T]
	for range members {
		if answers = append(answers, <-arriving); enough != nil && enough(answers) {
			break
		}
	}
	return answers
}

// Insist calls every replica of a service over and over, those that join
// included, until settle returns true or an error, or ctx ends.
func Insist[T any](ctx context.Context, f *Fleet, service string, call Call[T], settle func(Answer[T]) (bool, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan Answer[T])
	busy := map[catalog.Member]bool{}
	for pause := 10 * time.Millisecond; ; {
		for _, m := range f.Members(service) {
			if !busy[m] {
				busy[m] = true
				go func() {
					select {
					case answers <- Ask(ctx, f, m, call):
					case <-ctx.Done():
					}
				}()
			}
		}
		for again := time.After(pause); again != nil; {
			select {
			case a := <-answers:
				if done, err := settle(a); done || err != nil {
					return err
				}
				delete(busy, a.Member)
			case <-again:
				again, pause = nil, min(2*pause, 100*time.Millisecond)
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

// ListUnits is the call for a replica's units of a pipeline, or of all.
func ListUnits(pipeline string) Call[[]*api.UnitStatus] {
	return func(ctx context.Context, conn *grpc.ClientConn) ([]*api.UnitStatus, error) {
		response, err := api.NewStageServiceClient(conn).ListUnits(ctx, &api.ListUnitsRequest{Pipeline: pipeline})
		return response.GetUnits(), err
	}
}
