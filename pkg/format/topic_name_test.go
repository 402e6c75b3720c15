package format

import (
	"strings"
	"testing"
)

func TestIsTopicName(t *testing.T) {
	longest := strings.Repeat("a", MaxTopicName)
	for name, want := range map[string]bool{
		"shop.public.order_items-2": true, "...": true, longest: true,
		"": false, ".": false, "..": false, "a b": false, "a\n": false, "día": false, longest + "a": false,
	} {
		if got := IsTopicName(name); got != want {
			t.Errorf("IsTopicName(%q) = %t", name, got)
		}
	}
}
