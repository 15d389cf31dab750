package slurm

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxNames is the most names that the lists of one file may hold together.
const MaxNames = 1_000_000

// maxNameBytes is the longest name in DNS. With MaxNames it bounds the memory that a short file can take.
const maxNameBytes = 253

// hostlist is an expression such as a[1-2]n[01-04,07],b, not yet expanded.
type hostlist []pattern

// pattern is one entry of a list. Only its last piece has no spans.
type pattern []piece

// piece is text and the brackets that follow it.
type piece struct {
	text  string
	spans []span
}

// span is a range of numbers. As in Slurm, the lower bound's spelling sets the padding.
type span struct {
	low, high uint64
	width     int
}

func parseHostlist(text string) (hostlist, error) {
	var list hostlist
	for text != "" {
		if text[0] == ',' {
			text = text[1:]
			continue
		}
		if len(list) == MaxNames {
			return nil, errTooMany
		}
		p, rest, err := parsePattern(text)
		if err != nil {
			return nil, err
		}
		list, text = append(list, p), rest
	}
	return list, nil
}

var errTooMany = fmt.Errorf("takes the file past the limit of %d names", MaxNames)

func parsePattern(text string) (p pattern, rest string, err error) {
	for length := 0; ; {
		end := strings.IndexAny(text, "[],")
		if end < 0 {
			end = len(text)
		}
		length += end
		if length > maxNameBytes {
			return nil, "", fmt.Errorf("has a name longer than %d bytes", maxNameBytes)
		}
		next := piece{text: text[:end]}
		if end == len(text) || text[end] == ',' {
			return append(p, next), text[end:], nil
		}
		if text[end] == ']' {
			return nil, "", errors.New("has a ] with no [")
		}
		inside, after, closed := strings.Cut(text[end+1:], "]")
		if !closed || strings.Contains(inside, "[") {
			return nil, "", errors.New("has a [ with no ]")
		}
		widest := 0
		for word := range strings.SplitSeq(inside, ",") {
			s, err := parseSpan(word)
			if err != nil {
				return nil, "", err
			}
			next.spans, widest = append(next.spans, s), max(widest, s.width, len(strconv.FormatUint(s.high, 10)))
		}
		p, text, length = append(p, next), after, length+widest
	}
}

func parseSpan(word string) (span, error) {
	from, to, isRange := strings.Cut(word, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 64)
	high, highErr := strconv.ParseUint(to, 10, 64)
	switch err := errors.Join(lowErr, highErr); {
	case isRange && lowErr == nil && errors.Is(err, strconv.ErrRange):
		return span{}, errTooMany
	case err != nil:
		return span{}, fmt.Errorf("has %.30q in brackets, which is neither a number nor a range such as 01-16", word)
	case high < low:
		return span{}, fmt.Errorf("has the range %.30q, which runs backwards", word)
	}
	return span{low, high, len(from)}, nil
}

// count stops at one more than MaxNames, so that it cannot overflow.
func (h hostlist) count() int {
	const tooMany = MaxNames + 1
	var total uint64
	for _, p := range h {
		names := uint64(1)
		for _, piece := range p[:len(p)-1] {
			var numbers uint64
			for _, s := range piece.spans {
				numbers = min(numbers+min(s.high-s.low, tooMany)+1, tooMany)
			}
			names = min(names*numbers, tooMany)
		}
		total = min(total+names, tooMany)
	}
	return int(total)
}

func (h hostlist) names() []string {
	var names []string
	for _, p := range h {
		names = p.expand(names, nil)
	}
	return names
}

func (p pattern) expand(names []string, prefix []byte) []string {
	prefix = append(prefix, p[0].text...)
	if len(p) == 1 {
		return append(names, string(prefix))
	}
	for _, s := range p[0].spans {
		for i := range s.high - s.low + 1 {
			names = p[1:].expand(names, fmt.Appendf(prefix, "%0*d", s.width, s.low+i))
		}
	}
	return names
}
