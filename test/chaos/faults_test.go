package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"braid/test/harness"
	"braid/test/stack"
)

var (
	stages  = stack.Services[1:]
	servers = []string{stack.Kafka, stack.Postgres, stack.Mongo, stack.MSSQL, stack.MySQL}
)

// kind is a way to break one service, one server, or the way to one.
type kind struct {
	name    string
	weight  int
	targets []string
	// lasts is the least and the most time until it is healed.
	lasts [2]time.Duration
	// removes says that the fault takes one replica away, whose twin should take over.
	removes bool
	inject  func(c *campaign, f fault) (heal func())
}

// fault is drawn whole before it runs, so that a seed always gives the same ones.
type fault struct {
	*kind
	target       string
	choice       int
	delay, lasts time.Duration
}

var (
	brief = [2]time.Duration{0, 2 * time.Second}
	// A long fault outlasts a replica's session, and often its open transaction.
	long = [2]time.Duration{7 * time.Second, 13 * time.Second}
)

var kinds = []*kind{
	{name: "kill -9", weight: 20, targets: stack.Services, lasts: brief, removes: true, inject: func(c *campaign, f fault) func() {
		replica := c.busy(f)
		replica.Kill()
		return replica.Start
	}},
	{name: "freeze", weight: 3, targets: stages, lasts: long, removes: true, inject: func(c *campaign, f fault) func() {
		replica := c.busy(f)
		replica.Freeze()
		return replica.Thaw
	}},
	// The replica runs on and reaches its database, unaware that it has been replaced.
	{name: "isolate from Kafka", weight: 2, targets: stages, lasts: long, removes: true, inject: func(c *campaign, f fault) func() {
		return c.proxies[stack.Kafka].Stall(c.busy(f).Addr)
	}},
	{name: "kill -9 both replicas", weight: 6, targets: stages, lasts: brief, inject: func(c *campaign, f fault) func() {
		return c.takeDown(f.target, (*harness.Replica).Kill)
	}},
	{name: "wipe state", weight: 10, targets: []string{stack.Joiner, stack.Joiner, stack.CapturePostgres}, lasts: brief, inject: func(c *campaign, f fault) func() {
		replica := c.busy(f)
		replica.Kill()
		replica.WipeData()
		return replica.Start
	}},
	// Data must flow before control returns.
	{name: "stop", weight: 3, targets: []string{stack.Control}, inject: func(c *campaign, f fault) func() {
		heal := c.takeDown(f.target, (*harness.Replica).Stop)
		c.awaitFresh()
		return heal
	}},
	{name: "restart", weight: 8, targets: []string{stack.Kafka, stack.Postgres, stack.Mongo, stack.MySQL}, lasts: brief, inject: func(c *campaign, f fault) func() {
		server := c.servers[f.target]
		if f.choice%3 == 0 {
			server.Stop()
		} else {
			server.Kill()
		}
		return server.Start
	}},
	{name: "cut connections to", weight: 16, targets: servers, inject: func(c *campaign, f fault) func() {
		// Stalling first loses requests and replies that were on their way.
		resume := c.proxies[f.target].Stall("")
		time.Sleep(time.Duration(f.choice%200) * time.Millisecond)
		c.proxies[f.target].Cut()
		return resume
	}},
	{name: "stall connections to", weight: 6, targets: servers, lasts: [2]time.Duration{time.Second, long[1]}, inject: func(c *campaign, f fault) func() {
		return c.proxies[f.target].Stall("")
	}},
	{name: "snapshot", weight: 6, targets: []string{store, crm, till, docs}, inject: func(c *campaign, f fault) func() {
		table := c.names.Replace("{" + f.target + "}." + []string{parents, children}[f.choice%2])
		harness.Within(c.t, patience, func() error {
			if result := c.Braid("snapshot", c.Name, table); result.Code != 0 {
				return fmt.Errorf("braid snapshot: %s", result.Output())
			}
			return nil
		})
		return func() {}
	}},
}

// round is some faults that overlap, each on another target. In a takeover they
// only remove replicas, all at once, and are healed when the twins have taken over.
type round struct {
	faults   []fault
	takeover bool
}

func (k *kind) draw(random *rand.Rand, targets []string) fault {
	return fault{
		kind: k, target: targets[random.IntN(len(targets))], choice: random.IntN(1 << 20),
		delay: time.Duration(random.Int64N(int64(2 * time.Second))), lasts: k.lasts[0] + time.Duration(random.Int64N(int64(k.lasts[1]-k.lasts[0]+1))),
	}
}

// schedule deals kinds from a shuffled deck. The first deck has one of each, so that a short run meets them all.
func schedule(seed uint64, faults int) (rounds []round) {
	random := rand.New(rand.NewPCG(seed, 1<<32))
	var deck []*kind
	for first := true; len(deck) < faults; first = false {
		from := len(deck)
		for _, k := range kinds {
			for n := 0; n == 0 || !first && n < k.weight; n++ {
				deck = append(deck, k)
			}
		}
		random.Shuffle(len(deck)-from, func(i, j int) { deck[from+i], deck[from+j] = deck[from+j], deck[from+i] })
	}
	for faults > 0 {
		r, taken := round{takeover: len(rounds)%4 == 3}, map[string]bool{}
		size := 4 + random.IntN(5)
		if r.takeover {
			size = 1 + random.IntN(4)
		}
		for tries := 0; len(r.faults) < min(size, faults) && tries < 40; tries++ {
			next := min(tries/10, len(deck)-1) // passes over a kind whose targets are taken
			f := deck[next].draw(random, deck[next].targets)
			if r.takeover {
				f = kinds[random.IntN(len(kinds))].draw(random, stages)
				f.delay = 0
			}
			if taken[f.target] || r.takeover && !f.removes {
				continue
			}
			if r.faults, taken[f.target] = append(r.faults, f), true; !r.takeover {
				deck = slices.Delete(deck, next, next+1)
			}
		}
		rounds, faults = append(rounds, r), faults-len(r.faults)
	}
	return rounds
}
