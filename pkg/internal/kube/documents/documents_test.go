package documents

import (
	"fmt"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	const both = `[{"a":1} {"b":2}]`
	for name, text := range map[string]string{
		"YAML":                       "# Heading\n---\na: 1\n---\nb: 2\n---\n",
		"YAML in braces":             "{a: 1}\n---\n{b: 2}\n",
		"JSON values":                `{"a":1}{"b":2}`,
		"JSON with YAML's separator": "{\"a\":1}\n---\n{\"b\":2}\n",
		"JSON with a closing remark": "{\"a\":1}\n{\"b\":2}\n# Exported\n# today\n",
	} {
		documents, err := Split([]byte(text))
		if got := fmt.Sprintf("%s", documents); err != nil || got != both {
			t.Errorf("%s: got %s and %v", name, got, err)
		}
	}
}

func TestSplitNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\na: 2\n":                   `key "a" already set in map`,
		"a:\n\tb: 1\n":                   "YAML is indented with spaces, and this has tabs",
		"{\n\t\"a\": [1\n}":              "did not find expected ',' or ']'",
		"{\"a\":1}\n# Remark\n{\"b\":2}": "invalid character '#' looking for beginning of value",
	} {
		_, err := Split([]byte(text))
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q: got %v, want it to end with %q", text, err, want)
		}
	}
}
