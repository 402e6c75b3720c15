package javaregex

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The wanted texts are those of Java's String.replaceAll.
func TestTemplate(t *testing.T) {
	for _, c := range []struct {
		groups            int
		replacement, want string
	}{
		{1, `$1_x`, "a_x"},
		{1, `$10`, "a0"},
		{1, `$01`, "a"},
		{11, `$10$11$12`, "jka2"},
		{2, `\$1\\$2$0`, `$1\bab`},
		{1, "\\\n$1", "\na"},
	} {
		re := regexp.MustCompile(strings.Repeat("(.)", c.groups))
		require.Equal(t, c.want, re.ReplaceAllString("abcdefghijk"[:c.groups], Template(c.replacement, c.groups)), c.replacement)
	}
}
