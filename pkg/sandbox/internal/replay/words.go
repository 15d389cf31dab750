package replay

import (
	"fmt"
	"io"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// listLimit is the most items that one list in a report shows.
const listLimit = 20

func joinProducts(products []trace.Product) string {
	names := make([]string, len(products))
	for i, product := range products {
		names[i] = string(product)
	}
	return strings.Join(names, "|")
}

func spell(span trace.Seconds) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case span >= 2*day:
		return fmt.Sprintf("%.1f days", span/day)
	case span >= 2*hour:
		return fmt.Sprintf("%.1f hours", span/hour)
	case span >= 2*minute:
		return fmt.Sprintf("%.1f minutes", span/minute)
	}
	return fmt.Sprintf("%.1f s", span)
}

func printList(out io.Writer, indent string, items []string) {
	for _, item := range items[:min(len(items), listLimit)] {
		fmt.Fprintln(out, indent+item)
	}
	if len(items) > listLimit {
		fmt.Fprintf(out, "%sand %d more\n", indent, len(items)-listLimit)
	}
}
