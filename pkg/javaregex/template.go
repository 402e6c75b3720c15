// Package javaregex reads what users have written for Java's regular expressions.
package javaregex

import (
	"regexp"
	"strconv"
	"strings"
)

var escapeOrReference = regexp.MustCompile(`(?s)\\.|\$\d+`)

// Template turns Java's replacement text into Go's, for a pattern with so many groups.
// In Java a reference takes as many digits as still name a group, and in Go $1_a would be one name.
func Template(replacement string, groups int) string {
	return escapeOrReference.ReplaceAllStringFunc(replacement, func(part string) string {
		if part[0] == '\\' {
			return strings.ReplaceAll(part[1:], "$", "$$")
		}
		group, rest := int(part[1]-'0'), part[2:]
		for ; rest != "" && 10*group+int(rest[0]-'0') <= groups; rest = rest[1:] {
			group = 10*group + int(rest[0]-'0')
		}
		return "${" + strconv.Itoa(group) + "}" + rest
	})
}
