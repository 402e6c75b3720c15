package bus

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
)

func TestLagAsksASlowBrokerOnce(t *testing.T) {
	var p Progress
	var asked atomic.Int32
	at, answer := Partition{Topic: "t"}, make(chan struct{})
	ask := func() (Offsets, error) {
		asked.Add(1)
		<-answer
		return Offsets{at: 10}, nil
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		p.lag(impatient, ask)
	}
	if p.lag(t.Context(), ask); asked.Load() > 1 {
		t.Errorf("%d requests are in flight", asked.Load())
	}
	p.Advance(Offsets{at: 3})
	close(answer)
	for deadline := time.Now().Add(10 * time.Second); p.lag(t.Context(), ask) != 7; {
		if time.Now().After(deadline) {
			t.Fatal("the lag never came to 7")
		}
	}
}
