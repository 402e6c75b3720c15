package capture

import "testing"

func TestACacheOfAnotherVersionIsNotUsed(t *testing.T) {
	for stored, want := range map[string]bool{
		`{"TopicID": "t", "Offsets": [4, 2]}`:               true,
		`{"Version": 1, "TopicID": "t", "Offsets": [4, 2]}`: true,
		`{"Version": 2, "TopicID": "t", "Offsets": [4, 2]}`: false,
		`{"Version": 1, "TopicID": "u", "Offsets": [4, 2]}`: false,
		`{"Version": 1, "TopicID": "t", "Offsets": [4]}`:    false,
		``: false,
	} {
		if _, usable := readMark([]byte(stored), "t", 2); usable != want {
			t.Errorf("%s: usable is %v", stored, usable)
		}
	}
}
