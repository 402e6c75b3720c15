package connect

import (
	"regexp"
	"slices"
	"strings"

	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// anyTopic stands for a topic's routed name in a sink's target.
const anyTopic = "${topic}"

// beyondFile records a setting that only a connector can have: set adds it to the parsed file.
// A translation that is to be a pipeline file refuses it.
func (t *translator) beyondFile(setting, fix string, set func(*pipefile.File)) {
	if !t.served {
		t.report(setting, t.shown(setting)+" works for a connector, and has no form in a pipeline file", fix+", or send this connector to the Connect API")
	}
	t.finish = append(t.finish, set)
}

// Matching returns those of a cluster's topics that a connector's topics.regex takes. prefix starts the internal ones.
func Matching(file *pipefile.File, prefix string, topics []string) []string {
	if !HasTopicPattern(file) {
		return nil
	}
	pattern := regexp.MustCompile("^(?:" + file.Sinks[0].Match + ")$")
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return strings.HasPrefix(topic, "_") || strings.HasPrefix(topic, prefix) || !pattern.MatchString(topic)
	})
}

// HasTopicPattern reports whether a file's one sink stands for one on each topic that matches it.
func HasTopicPattern(file *pipefile.File) bool {
	return len(file.Sinks) == 1 && file.Sinks[0].Match != ""
}

// Expand returns such a file with a sink for each of some topics. One that is running keeps its name, and so its position.
func Expand(file pipefile.File, topics []string, running []spec.Sink) *pipefile.File {
	template, names, taken := file.Sinks[0], map[string]string{}, sinkNames{}
	for _, sink := range running {
		names[sink.From], taken[strings.ToLower(sink.Name)] = sink.Name, true
	}
	file.Sinks = nil
	for _, topic := range topics {
		sink, routed := template, pipefile.Naming{Routes: template.Routes}.Route(topic)
		if sink.From.Value, sink.Name.Value = topic, names[topic]; sink.Name.Value == "" {
			sink.Name.Value = taken.add(topic)
		}
		sink.Table, sink.Collection = strings.ReplaceAll(sink.Table, anyTopic, routed), strings.ReplaceAll(sink.Collection, anyTopic, routed)
		file.Sinks = append(file.Sinks, sink)
	}
	return &file
}

// sinkNames are those that are taken, in lower case.
type sinkNames map[string]bool

func (taken sinkNames) add(topic string) string {
	name := PipelineName(topic)
	if taken[strings.ToLower(name)] {
		name = hashedName(topic)
	}
	taken[strings.ToLower(name)] = true
	return name
}
