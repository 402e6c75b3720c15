package rpc

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"braid/pkg/api"
)

const (
	bearer = "Bearer "
	// maxMessage holds the largest record, spelled out as JSON.
	maxMessage = 128 << 20
	// pingEvery is how soon a client notices a frozen server.
	pingEvery = 10 * time.Second
)

// traced leaves out the calls that are made over and over.
var traced = otelgrpc.WithFilter(filters.None(filters.HealthCheck(), filters.MethodName("ListUnits"), filters.ServicePrefix("grpc.reflection")))

// NewServer returns a server whose handlers may return problems as they are.
// Every call but the health check needs the token.
func (s Security) NewServer() *grpc.Server {
	transport := insecure.NewCredentials()
	if s.Server != nil {
		transport = credentials.NewTLS(s.Server)
	}
	return grpc.NewServer(
		grpc.Creds(transport),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2}),
		grpc.StatsHandler(otelgrpc.NewServerHandler(traced)),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := s.authenticate(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			response, err := handle(ctx, request)
			return response, api.ToStatus(err)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := s.authenticate(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return api.ToStatus(handle(server, stream))
		}),
	)
}

func (s Security) authenticate(ctx context.Context, method string) error {
	header := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
	if strings.HasPrefix(method, "/grpc.health.v1.") || s.accepts(bearerToken(header)) {
		return nil
	}
	return status.Error(codes.Unauthenticated, "wrong or missing token: set BRAID_TOKEN, or send the header \"authorization: Bearer TOKEN\"")
}

// Dial returns a connection that is made on first use. Its unary calls return
// a problem.List where the server did; pass a stream's errors to api.FromStatus.
func (s Security) Dial(address string) (*grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if s.Client != nil {
		transport = credentials.NewTLS(s.Client)
	}
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(token(s.Token)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery / 2}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second / 2},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(traced)),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			return api.FromStatus(invoke(ctx, method, request, response, conn, options...))
		}),
	)
}

type token string

func (t token) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if t == "" {
		return nil, nil
	}
	return map[string]string{"authorization": bearer + string(t)}, nil
}

func (token) RequireTransportSecurity() bool { return false }
