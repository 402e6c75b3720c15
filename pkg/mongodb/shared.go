package mongodb

import (
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	// offeredFor is how long a new client is given to others. Whoever comes later logs in afresh, and reads the URL's files again.
	offeredFor = 2 * time.Second
	// keptIdle is how long a connection outlasts the burst of work that needed it.
	keptIdle = time.Minute
)

// Clients gives one client to all who ask for the same URL at about the same time, so
// that hundreds of sinks or calls cost a server few logins, monitors and connections.
// A session whose id others may kill must not be ended, or the next user would get that id.
type Clients struct {
	// Insist sets what a URL must not change.
	Insist func(*options.ClientOptions)

	mu      sync.Mutex
	offered map[string]*Shared
}

// Shared is a client that stays connected until its last user has released it.
type Shared struct {
	Client *mongo.Client
	// Hosts are those that the URL names.
	Hosts []string

	clients *Clients
	// users counts the offer as one.
	users int
}

// Take returns a client as Connect does.
func (c *Clients) Take(url, shown string) (*Shared, error) {
	if s := c.join(url, nil); s != nil {
		return s, nil
	}
	// No lock is held meanwhile, since a mongodb+srv:// URL waits for DNS.
	made := &Shared{clients: c, users: 1}
	var err error
	if made.Client, err = Connect(url, shown, func(o *options.ClientOptions) {
		if made.Hosts = o.Hosts; o.MaxPoolSize == nil {
			o.SetMaxPoolSize(0) // requests that wait for a lock must not keep out the one that would free it
		}
		if o.MaxConnIdleTime == nil {
			o.SetMaxConnIdleTime(keptIdle)
		}
		c.Insist(o)
	}); err != nil {
		return nil, err
	}
	s := c.join(url, made)
	if s != made {
		made.Release()
	}
	return s, nil
}

// join adds a user to the client that is on offer. If there is none it offers made, unless that is nil.
func (c *Clients) join(url string, made *Shared) *Shared {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offered[url] == nil && made != nil {
		if c.offered == nil {
			c.offered = map[string]*Shared{}
		}
		c.offered[url] = made
		time.AfterFunc(offeredFor, func() {
			c.mu.Lock()
			delete(c.offered, url)
			c.mu.Unlock()
			made.Release()
		})
	}
	s := c.offered[url]
	if s != nil {
		s.users++
	}
	return s
}

// Release is called once for each Take.
func (s *Shared) Release() {
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	if s.users--; s.users == 0 {
		Disconnect(s.Client)
	}
}
