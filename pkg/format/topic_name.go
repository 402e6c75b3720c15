package format

import "regexp"

// MaxTopicName is Kafka's limit on the length of a topic's name.
const MaxTopicName = 249

var notInTopicName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// IsTopicName reports whether Kafka allows a topic to have this name.
func IsTopicName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= MaxTopicName && !notInTopicName.MatchString(name)
}

// MendTopicName puts an underscore in place of each character that a topic's name cannot have.
func MendTopicName(name string) string { return notInTopicName.ReplaceAllString(name, "_") }
