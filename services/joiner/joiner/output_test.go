package joiner

import (
	"reflect"
	"testing"

	"braid/pkg/bus"
)

func TestLastOfEachKey(t *testing.T) {
	record := func(key, value, trace string) bus.Record {
		return bus.Record{Key: []byte(key), Value: []byte(value), Trace: trace}
	}
	got := lastOfEachKey([]bus.Record{record("a", "1", "t"), record("b", "1", ""), record("a", "2", ""), record("c", "1", ""), record("a", "3", "")})
	if want := []bus.Record{record("a", "3", "t"), record("b", "1", ""), record("c", "1", "")}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
