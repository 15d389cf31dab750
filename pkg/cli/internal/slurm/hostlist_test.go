package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// drawPattern builds an expression and its names side by side.
func drawPattern(t *rapid.T) (text string, names []string) {
	text = rapid.StringMatching(`[a-z][a-z0-9.-]{0,4}`).Draw(t, "prefix")
	names = []string{text}
	for range rapid.IntRange(0, 3).Draw(t, "brackets") {
		var words, numbers []string
		for range rapid.IntRange(1, 3).Draw(t, "spans") {
			low, more, width := rapid.IntRange(0, 101).Draw(t, "low"), rapid.IntRange(0, 3).Draw(t, "more"), rapid.IntRange(1, 4).Draw(t, "width")
			for i := range more + 1 {
				numbers = append(numbers, fmt.Sprintf("%0*d", width, low+i))
			}
			words = append(words, strings.Join(slices.Compact([]string{numbers[len(numbers)-1-more], numbers[len(numbers)-1]}), "-"))
		}
		after := rapid.StringMatching(`[a-z-]{0,2}`).Draw(t, "after")
		var longer []string
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+number+after)
			}
		}
		text, names = text+"["+strings.Join(words, ",")+"]"+after, longer
	}
	return text, names
}

func TestHostlistsExpandToWhatWasCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var texts, want []string
		for range rapid.IntRange(1, 3).Draw(t, "patterns") {
			text, names := drawPattern(t)
			texts, want = append(texts, text), append(want, names...)
		}
		list, err := parseHostlist(strings.Join(texts, ","))
		if err != nil || list.count() != len(want) || !slices.Equal(list.names(), want) {
			t.Fatalf("%v: counted %d and got %v, %v; want %v", texts, list.count(), list.names(), err, want)
		}
	})
}

func TestCountStopsPastTheLimit(t *testing.T) {
	for text, want := range map[string]int{
		"a[1-1000]b[1-1000]":                    MaxNames,
		"a[1-1000]b[1-1000],c":                  MaxNames + 1,
		"a[0-18446744073709551615]":             MaxNames + 1,
		"a" + strings.Repeat("[1-65536]", 4):    MaxNames + 1,
		"a[1-4294967296,1-4294967296][1-99999]": MaxNames + 1,
	} {
		if list, err := parseHostlist(text); err != nil || list.count() != want {
			t.Errorf("%s: got %d, %v; want %d", text, list.count(), err, want)
		}
	}
}
