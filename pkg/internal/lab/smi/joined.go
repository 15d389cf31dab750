package smi

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	pciePath = `PIX|PXB|PHB|NODE|SYS|SOC`
	anyPath  = pciePath + `|NV[0-9]{1,2}`
)

var (
	twoPaths = regexp.MustCompile(`\b(` + anyPath + `)(` + anyPath + `)\b`)
	// An NVLink's count cannot be told from a list of CPUs that is joined to it, so that row is refused.
	pathAndCPUs = regexp.MustCompile(`\b(` + pciePath + `)([0-9])`)
	// titleEnd matches where one title could end and the next begin.
	titleEnd  = regexp.MustCompile(`[0-9][A-Z]`)
	wholeWord = regexp.MustCompile(`[\w.-]+`)
)

// separateJoined puts back the tabs that a terminal drops at its right edge, which joins the words on either side.
// The labels of the rows say where a title ends, since a NIC's own name may look like two, as ibp26s0 does.
func separateJoined(lines []line) []line {
	labels := sets.New[string]()
	separated := make([]line, len(lines))
	for i, l := range lines {
		separated[i] = line{l.number, twoPaths.ReplaceAllString(l.text, "$1 $2")}
		if words := separated[i].words(); len(words) > 1 && isPath(words[1]) {
			labels.Insert(words[0])
			indent, cells, _ := strings.Cut(separated[i].text, words[0])
			separated[i].text = indent + words[0] + pathAndCPUs.ReplaceAllString(cells, "$1 $2")
		}
	}
	for i, l := range separated {
		separated[i].text = wholeWord.ReplaceAllStringFunc(l.text, func(word string) string { return separateTitles(word, labels) })
	}
	return separated
}

func separateTitles(word string, labels sets.Set[string]) string {
	var titles []string
	start := 0
	for _, match := range titleEnd.FindAllStringIndex(word, -1) {
		title := word[start : match[0]+1]
		if labels.Has(title) && !labels.Has(word[start:]) {
			titles, start = append(titles, title), match[0]+1
		}
	}
	return strings.Join(append(titles, word[start:]), " ")
}
