package chaos

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"braid/pkg/api"
	"braid/test/harness"
	"braid/test/stack"
)

var (
	seed         = flag.Uint64("seed", 1, "decides the faults and the writes")
	faultCount   = flag.Int("faults", 12, "how many faults to inject")
	takeoverTime = flag.Duration("takeover", 0, "fail if a standby takes longer than this to take over")
	repeatRound  = flag.Int("round", 0, "play only this round of the schedule, twenty times")
	logFolder    = flag.String("logs", "", "a folder in which to keep the replicas' and servers' logs")
)

// campaign is a world on servers of its own, behind proxies, with two replicas of each service.
type campaign struct {
	*world
	replicas map[string][]*harness.Replica
	servers  map[string]*harness.Process
	proxies  map[string]*harness.Proxy
	// idle has the replicas that held no partition when the round began.
	idle map[*harness.Replica]bool
}

func TestCampaign(t *testing.T) {
	t.Parallel()
	c := newCampaign(t)
	began := time.Now()
	stop := c.write(5)
	var outcomes []outcome
	rounds := schedule(*seed, *faultCount)
	if *repeatRound > 0 {
		rounds = slices.Repeat(rounds[*repeatRound-1:*repeatRound], 20)
	}
	for i, r := range rounds {
		c.awaitSteady()
		start, played := time.Now(), c.play(r)
		outcomes = append(outcomes, played...)
		t.Logf("%s round %d: %v", start.Format(time.TimeOnly), i+1, played)
		if t.Failed() {
			t.Fatalf("seed %d: %s", *seed, c.Braid("status", c.Name).Output())
		}
	}
	c.awaitSteady()
	stop()
	t.Logf("seed %d, %d faults in %s\n%s", *seed, len(outcomes), time.Since(began).Round(time.Second), report(outcomes))
	c.Wait(c.Name)
	c.judgeSinks()
	topics := c.judgeTopics()
	c.judgeWrites(bson.Timestamp{T: uint32(began.Unix())}, topics)
	c.others.judge(c.world, topics)
	for _, o := range outcomes {
		if *takeoverTime > 0 {
			assert.LessOrEqual(t, o.takeover, *takeoverTime, o)
		}
	}
}

func newCampaign(t *testing.T) *campaign {
	s := harness.Private(t, servers[1:]...)
	s.OTLPEndpoint = ""
	broker, brokerProxy := s.KafkaBehindProxy()
	c := &campaign{
		world:    newWorld(t, s, true, harness.Env("KAFKA_BROKERS="+brokerProxy.Addr)),
		servers:  map[string]*harness.Process{stack.Kafka: broker},
		proxies:  map[string]*harness.Proxy{stack.Kafka: brokerProxy},
		replicas: map[string][]*harness.Replica{},
	}
	for _, service := range c.services {
		c.replicas[service] = []*harness.Replica{c.Service(service), c.AddReplica(service)}
	}
	t.Cleanup(c.keepLogs)
	c.start(func(server, url string) string {
		if c.proxies[server] == nil {
			c.servers[server], c.proxies[server] = s.Server(server), harness.NewProxy(t, harness.Host(t, url))
		}
		return strings.Replace(url, harness.Host(t, url), c.proxies[server].Addr, 1)
	})
	return c
}

func (c *campaign) keepLogs() {
	if *logFolder == "" {
		return
	}
	require.NoError(c.t, os.MkdirAll(*logFolder, 0o755))
	keep := func(name string, p *harness.Process) {
		require.NoError(c.t, os.WriteFile(filepath.Join(*logFolder, name+".log"), []byte(p.Log()), 0o644))
	}
	for name, server := range c.servers {
		keep(name, server)
	}
	for service, replicas := range c.replicas {
		for i, replica := range replicas {
			keep(fmt.Sprint(service, "-", i+1), &replica.Process)
		}
	}
}

// play returns once each of the round's faults is healed, and a change made after that has reached the sinks.
func (c *campaign) play(r round) []outcome {
	var running sync.WaitGroup
	outcomes := make([]outcome, len(r.faults))
	for i, f := range r.faults {
		running.Go(func() {
			o := &outcomes[i]
			o.fault = f
			time.Sleep(f.delay)
			began := time.Now()
			heal := f.inject(c, f)
			if r.takeover {
				c.awaitFresh()
				o.takeover = time.Since(began)
			} else {
				time.Sleep(f.lasts)
			}
			heal()
			o.healed = time.Now()
			o.recovery = c.awaitFresh()
		})
	}
	running.Wait()
	slices.SortFunc(outcomes, func(a, b outcome) int { return a.healed.Compare(b.healed) })
	outcomes[len(outcomes)-1].last = true
	return outcomes
}

// busy returns the replica that a fault strikes: never a standby.
func (c *campaign) busy(f fault) *harness.Replica {
	twins := c.replicas[f.target]
	if chosen := twins[f.choice%2]; !c.idle[chosen] {
		return chosen
	}
	return twins[1-f.choice%2]
}

func (c *campaign) takeDown(service string, end func(*harness.Replica)) (start func()) {
	for _, replica := range c.replicas[service] {
		end(replica)
	}
	return func() {
		for _, replica := range c.replicas[service] {
			replica.Start()
		}
	}
}

// awaitSteady returns once every replica runs or stands by, so that one which stays broken cannot hide behind its twin.
func (c *campaign) awaitSteady() {
	harness.Within(c.t, patience, func() error {
		c.idle = map[*harness.Replica]bool{}
		for _, service := range stages {
			for _, replica := range c.replicas[service] {
				units, err := listUnits(c.t.Context(), replica.Addr)
				if err != nil || len(units) == 0 {
					return fmt.Errorf("%s at %s lists no units: %w", service, replica.Addr, err)
				}
				c.idle[replica] = true
				for _, unit := range units {
					switch unit.GetState() {
					case api.UnitState_UNIT_STATE_RUNNING, api.UnitState_UNIT_STATE_LOADING:
						c.idle[replica] = false
					case api.UnitState_UNIT_STATE_STANDBY:
					default:
						return fmt.Errorf("%s: %v", service, unit)
					}
				}
			}
		}
		return nil
	})
}

func listUnits(ctx context.Context, addr string) ([]*api.UnitStatus, error) {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	reply, err := api.NewStageServiceClient(conn).ListUnits(ctx, &api.ListUnitsRequest{})
	return reply.GetUnits(), err
}
