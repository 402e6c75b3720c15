package secret

import (
	"regexp"
	"strings"
)

var inlinePassword = regexp.MustCompile(`^([\w+]+://[^:/@]*:)[^@]*@`)

// Refer returns a URL with a reference in place of its password, and the variable that this needs, if any. That is
// BRAID_SECRET_OWNER_PASSWORD or, unless the password is plainly the user's alone, BRAID_SECRET_OWNER_URL for all of it.
func Refer(url, owner string) (referring, variable string) {
	if len(passwords(url)) == 0 {
		return url, ""
	}
	stem := "BRAID_SECRET_" + strings.ToUpper(strings.ReplaceAll(owner, "-", "_"))
	if url = inlinePassword.ReplaceAllString(url, "${1}$${"+stem+"_PASSWORD}@"); len(passwords(url)) == 0 {
		return url, stem + "_PASSWORD"
	}
	return "${" + stem + "_URL}", stem + "_URL"
}
