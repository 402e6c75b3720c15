package resolve

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
)

// Collision returns the same text for two topics that Kafka does not allow together.
func Collision(topic string) string { return strings.ReplaceAll(topic, ".", "_") }

// prefixOf returns what starts the names of a source's topics.
func (s *resolution) prefixOf(src *source) string {
	return cmp.Or(src.TopicPrefix, s.Pipeline.Name+"."+src.Name.Value)
}

// nameTopics gives each of a database's tables a topic of its own. A table
// keeps the name that it has; a newcomer whose name is taken gets a suffix.
func (s *resolution) nameTopics(src *source, prefix string) {
	taken := map[string]bool{}
	for _, topic := range s.previous.Pipeline.Topics() {
		for _, t := range src.tables {
			if o := topic.Origin; o.Prefix == prefix && o.Schema == t.Schema && o.Table == t.Name && slices.Contains(t.topicNames(prefix), topic.Name) {
				t.Topic.Name, taken[Collision(topic.Name)] = topic.Name, true
			}
		}
	}
	// Names that need no mending choose first.
	for _, mended := range []bool{false, true} {
		for _, t := range src.tables {
			if usual := src.TopicOf(prefix, t.Schema, t.Name); t.Topic.Name != "" || (format.MendTopicName(usual) != usual) != mended {
				continue
			}
			names := t.topicNames(prefix)
			name := names[0]
			if taken[Collision(name)] || len(name) > format.MaxTopicName {
				name = names[1]
			}
			t.Topic.Name, taken[Collision(name)] = name, true
		}
	}
	s.refuseMerges(src, prefix)
}

// topicNames returns the name that a table's topic should have, and the one to use if it cannot.
func (t *table) topicNames(prefix string) []string {
	name := format.MendTopicName(t.source.TopicOf(prefix, t.Schema, t.Name))
	sum := sha256.Sum256([]byte(t.Schema + "\x00" + t.Name))
	return []string{name, fmt.Sprintf("%.*s-%x", format.MaxTopicName-9, name, sum[:4])}
}

// refuseMerges reports the tables that a source's own naming gives one topic, or none.
func (s *resolution) refuseMerges(src *source, prefix string) {
	if src.Topic == "" && len(src.Routes) == 0 {
		return
	}
	writers := map[string]*table{}
	for _, t := range src.tables {
		name := src.TopicOf(prefix, t.Schema, t.Name)
		if other := writers[name]; other != nil {
			s.report(t.at, problem.New("file.topic", "%s and %s would share the topic %s", other.title(), t.title(), name).
				WithFix("change the source's topic or routes, so that each has a topic of its own"))
		} else if strings.Trim(name, ".") == "" {
			s.report(t.at, problem.New("file.topic", "the topic of %s would be named %q", t.title(), name).WithFix("change the source's topic or routes"))
		}
		writers[name] = t
	}
}

// CheckTopicName refuses a name that Kafka does not allow, or that is kept for the internal topics under a prefix.
func CheckTopicName(prefix, name string) *problem.Error {
	switch {
	case !format.IsTopicName(name):
		return problem.New("topic.name", "%q cannot name a topic", name).
			WithFix("give the topic a name of up to %d of A-Z, a-z, 0-9, dots, _ and -: in ksql, WITH (KAFKA_TOPIC='name')", format.MaxTopicName)
	case strings.HasPrefix(name, prefix+"."):
		return problem.New("topic.internal", "topic %s starts with %q, as only Braid's internal topics may", name, prefix+".").WithFix("use another topic")
	}
	return nil
}

// topicOf returns the name of a view's topic.
func (s *resolution) topicOf(v *view) string {
	if v.script != nil {
		return cmp.Or(v.Topic.Value, v.script.topic)
	}
	return cmp.Or(v.Topic.Value, s.Pipeline.Name+"."+v.Name.Value)
}

// checkTopicName refuses a name that was chosen for a view's topic and cannot be one.
func (s *resolution) checkTopicName(v *view) error {
	if v.Topic.Value == "" && v.script == nil || s.file.Statement().Transient() {
		return nil
	}
	if p := CheckTopicName(s.Prefix, s.topicOf(v)); p != nil {
		return p
	}
	return nil
}
