package trace

import (
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// UserName is who submitted a job, in any script.
type UserName string

// Valid reports whether the scheduler takes the name as the value of keys.User. It takes none for the namespace's.
func (u UserName) Valid() bool {
	return len(u) <= validation.DNS1123SubdomainMaxLength && !strings.ContainsFunc(string(u), unicode.IsControl)
}

// cell keeps a spreadsheet from running the name as a formula. A name that looks escaped already is escaped again, so that it is read back as it was.
func (u UserName) cell() string {
	if needsEscape(string(u)) {
		return "'" + string(u)
	}
	return string(u)
}

func needsEscape(name string) bool {
	bare := strings.TrimLeft(name, "'")
	return asText(bare) != bare
}

// user undoes what cell does.
func (r *row) user() UserName {
	text := r.text(fieldUser)
	if needsEscape(text) {
		text = strings.TrimPrefix(text, "'")
	}
	user := UserName(text)
	if !user.Valid() {
		r.refuse(fieldUser, fmt.Sprintf("is not a name of at most %d bytes on one line", validation.DNS1123SubdomainMaxLength))
	}
	return user
}
