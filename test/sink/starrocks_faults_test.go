package sink

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/row"
	"braid/test/harness"
	"braid/test/starrockssim"
)

type reply = starrockssim.Reply

// sums is a stream of ones into a SUM column, which shows any row that is loaded twice or never.
type sums struct {
	trial
	*starRocksStore
	t    *testing.T
	sent int
}

func newSums(t *testing.T) *sums {
	t.Parallel()
	s := simulatedStarRocks(t)
	s.create("name VARCHAR(20), n BIGINT SUM", "AGGREGATE KEY (name)", "name")
	c := newTrial(t, s, row.Schema{Key: people.Key, Columns: []row.Column{column("name", row.Text), column("n", row.Int32)}})
	c.topic.Stream, c.topic.Partitions = true, 1
	c.start().flush(0)
	return &sums{trial: c, starRocksStore: s, t: t}
}

func (s *sums) add() {
	for range 10 {
		s.write(s.record(idKey(1), row.Row{text("total"), row.NewInt(row.Int32, 1)}))
		s.sent++
	}
	s.commit()
}

func (s *sums) right() {
	s.t.Helper()
	s.flush(0)
	s.expect("SELECT n FROM TABLE_", fmt.Sprint(s.sent))
}

// once has fault stand in for the next such operation. The function that it returns waits for that.
func (s *starRocksStore) once(op string, fault func(proceed func() reply) reply) (await func()) {
	var begun, done atomic.Bool
	s.sim.Set(func(f *starrockssim.Faults) {
		f.Meddle = func(now string, proceed func() reply) reply {
			if now != op || begun.Swap(true) {
				return proceed()
			}
			defer done.Store(true)
			return fault(proceed)
		}
	})
	return func() {
		harness.Eventually(s.t, func() error {
			if !done.Load() {
				return fmt.Errorf("there has been no %s", op)
			}
			return nil
		})
	}
}

// crash kills the sink at its next such request, before or after StarRocks acts on it.
func (s *sums) crash(op string, after bool) {
	await := s.once(op, func(proceed func() reply) reply {
		if after {
			proceed()
		}
		s.replicas[0].Kill()
		return nil
	})
	s.add()
	await()
}

func TestStarRocksCountsOnceThroughCrashes(t *testing.T) {
	s := newSums(t)
	for _, forgets := range []bool{false, true} {
		s.sim.Set(func(f *starrockssim.Faults) { f.KeepsNoLabels = forgets })
		for _, at := range []struct {
			op    string
			after bool
		}{{"load", true}, {"prepare", true}, {"commit", false}, {"commit", true}} {
			s.crash(at.op, at.after)
			s.replicas[0].Start()
			s.right()
		}
	}
	if n := s.sim.Expire(); n > 0 {
		t.Fatalf("%d transactions were left open", n)
	}

	// A prepared transaction that has expired is loaded again.
	s.sim.Set(func(f *starrockssim.Faults) { f.KeepsNoLabels = false })
	s.crash("commit", false)
	s.sim.Expire()
	s.replicas[0].Start()
	s.right()
}

func TestStarRocksAsksAboutAnOldForgottenLoad(t *testing.T) {
	s := newSums(t)
	s.sim.Set(func(f *starrockssim.Faults) { f.KeepsNoLabels = true })
	s.crash("commit", true)
	journal := s.cluster.Name("starrocks")
	var key, value string
	for _, m := range s.deploy.Servers.ReadTopic(journal) {
		if strings.Contains(string(m.Value), `"pending"`) {
			key, value = string(m.Key), string(m.Value)
		}
	}
	// The same checkpoint in a later version, from a thousand years ago.
	key, value = strings.Replace(key, `"version":`, `"version":9`, 1), strings.Replace(value, `"prepared":"2`, `"prepared":"1`, 1)
	must(t, s.cluster.Send(s.ctx, bus.Record{Partition: bus.Partition{Topic: journal}, Key: []byte(key), Value: []byte(value)}))
	s.pipeline.Accepted++ // an earlier accept does not count
	s.apply()
	s.replicas[0].Start()
	s.flushFails("starrocks.undecided", "--accept")
	s.pipeline.Accepted++
	s.apply()
	s.add()
	s.right()
}

func TestStarRocksCountsOnceThroughBadAnswers(t *testing.T) {
	s := newSums(t)
	lose := func(proceed func() reply) reply {
		proceed()
		return nil
	}
	say := func(status, message string) func(func() reply) reply {
		return func(func() reply) reply { return reply{"Status": status, "Message": message} }
	}
	for _, fault := range []struct {
		op string
		do func(func() reply) reply
	}{
		{"load", lose},
		{"prepare", lose},
		{"commit", lose},
		{"begin", say("LABEL_ALREADY_EXISTS", "")},
		{"prepare", say("TXN_IN_PROCESSING", "")},
		{"prepare", say("SERVICE_UNAVAILABLE", "Failed to load data into tablet 1, because of too many versions")},
		{"commit", say("FAILED", "the leader has changed")},
	} {
		await := s.once(fault.op, fault.do)
		s.add()
		await()
		s.right()
	}
	s.sim.Set(func(f *starrockssim.Faults) { f.PublishAfter = 300 * time.Millisecond })
	s.add()
	s.right()

	s.sim.Set(func(f *starrockssim.Faults) { f.NoBackend = true })
	s.add()
	s.awaitStatus(s.replicas[0], func(status *api.UnitStatus) bool { return strings.Contains(status.String(), "No backend alive") })
	s.sim.Set(func(f *starrockssim.Faults) { f.NoBackend = false })
	s.right()
}

// A replica freezes with a transaction prepared, or stored and not yet committed, and wakes after its label is forgotten.
func TestStarRocksZombieCommitsNothingTwice(t *testing.T) {
	for _, op := range []string{"prepare", "commit"} {
		t.Run(op, func(t *testing.T) {
			s := newSums(t)
			zombie, thawed := s.replicas[0], make(chan struct{})
			s.sim.Set(func(f *starrockssim.Faults) { f.KeepsNoLabels = true })
			var frozen sync.WaitGroup
			frozen.Add(1)
			s.once(op, func(proceed func() reply) (r reply) {
				if op == "prepare" {
					r = proceed()
				}
				zombie.Freeze()
				frozen.Done()
				if <-thawed; op == "commit" {
					r = proceed()
				}
				return r
			})
			s.add()
			frozen.Wait()
			s.replicas[0] = s.deploy.AddReplica(s.service)
			s.add()
			s.right()
			s.replicas[0].Stop()
			close(thawed)
			zombie.Thaw()
			s.replicas[0] = zombie
			s.add()
			s.right()
		})
	}
}

// Marks go by plain loads. If one counted before it showed, the sweep would delete its row.
func TestStarRocksMarksAreVisibleBeforeTheSweep(t *testing.T) {
	t.Parallel()
	s := simulatedStarRocks(t)
	s.Plant(0, 30)
	s.sim.Set(func(f *starrockssim.Faults) { f.PublishAfter = 300 * time.Millisecond })
	await := s.once("_stream_load", func(proceed func() reply) reply {
		proceed()
		return nil
	})
	c := newTrial(t, s, people)
	c.sink.Adopt = true
	c.makeTopic()
	c.putRange(10, 20, "kept")
	c.start()
	c.converged(0)
	await()
}

func TestStarRocksPasswordGoesOnlyWhereAllowed(t *testing.T) {
	s := newSums(t)
	var requests atomic.Int64
	stranger := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	stranger.Listener.Close()
	var err error
	stranger.Listener, err = net.Listen("tcp", "127.0.0.2:0")
	must(t, err)
	stranger.Start()
	defer stranger.Close()
	s.sim.Set(func(f *starrockssim.Faults) { f.Backend = stranger.Listener.Addr().String() })
	expectProblem(t, s.expectProblems("starrocks.redirect")[0], "starrocks.redirect", "127.0.0.2", "backends=", "load-via=")
	s.add()
	s.flushFails("starrocks.redirect")

	s.sink.Connection.URL = s.url + "&load-via=" + s.sim.Backend()
	s.apply()
	s.right()
	if n := requests.Load(); n > 0 || strings.Contains(s.replicas[0].Log(), starRocksPassword) {
		t.Fatalf("another host had %d requests, or the log has the password", n)
	}
	s.sink.Connection.URL = s.url + "&backends=127.0.0.0/24"
	s.expectProblems()
	s.sink.Connection.URL = strings.Replace(s.url, starRocksPassword, "wrong", 1)
	s.expectProblems("starrocks.refused")
}
