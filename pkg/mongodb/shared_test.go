package mongodb

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

type noNetwork struct{}

func (noNetwork) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("this test has no server")
}

func TestClientIsSharedForAWhileAndLastsUntilItsLastRelease(t *testing.T) {
	clients := Clients{Insist: func(o *options.ClientOptions) { o.SetDialer(noNetwork{}).SetServerSelectionTimeout(time.Millisecond) }}
	take := func(url string) *Shared {
		s, err := clients.Take(url, url)
		require.NoError(t, err)
		return s
	}
	disconnected := func(s *Shared) bool { return errors.Is(s.Client.Ping(t.Context(), nil), mongo.ErrClientDisconnected) }
	first, second, other := take("mongodb://a"), take("mongodb://a"), take("mongodb://b")
	require.Same(t, first, second)
	require.Equal(t, []string{"b"}, other.Hosts)
	other.Release()
	second.Release()

	require.Eventually(t, func() bool {
		later := take("mongodb://a")
		defer later.Release()
		return later != first && disconnected(other)
	}, time.Minute, 20*time.Millisecond)
	require.False(t, disconnected(first))
	first.Release()
	require.Eventually(t, func() bool { return disconnected(first) }, time.Minute, time.Millisecond)
}

func TestAnothersFailedLoginIsOurs(t *testing.T) {
	cleared := errors.New(`connection pool for db:27017 was cleared because another operation failed with: connection() error occurred ` +
		`during connection handshake: auth error: unable to authenticate using mechanism "SCRAM-SHA-256": (AuthenticationFailed) Authentication failed.`)
	require.Equal(t, "mongo.login", Refused(cleared, "db").Code)
	require.Nil(t, Refused(errors.New("connection pool for db:27017 was cleared because another operation failed with: EOF"), "db"))
}
