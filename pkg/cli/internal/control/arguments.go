package control

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// mostPriority is the bound that the Gang's schema has, either way.
const mostPriority = 1_000_000_000

func readPriority(text string) (int32, error) {
	priority, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || priority < -mostPriority || priority > mostPriority {
		return 0, fmt.Errorf("the priority is %q; give a whole number from %d to %d after the name, or --clear", text, -mostPriority, mostPriority)
	}
	return int32(priority), nil
}

var number, negative = regexp.MustCompile(`^[+-]?\d+$`), regexp.MustCompile(`^-\d`)

// numbersLast moves a negative number behind "--", where it is no flag.
func numbersLast(args []string) []string {
	at := slices.IndexFunc(args, negative.MatchString)
	if at < 0 || slices.Contains(args, "--") {
		return args
	}
	return slices.Concat(args[:at], args[at+1:], []string{"--", args[at]})
}

// target is one job or queue, as it was typed.
type target struct {
	// kind is set if it was a word of its own.
	kind, name string
}

// queueKind is matched by its spelling, since other schedulers have a kind of that name too.
var queueKind = regexp.MustCompile(`(?i)^queues?((\.v1alpha1)?\.muster\.dev)?$`)

// readTargets takes NAME... and KIND NAME..., as kubectl does.
func readTargets(args []string, isKind func(string) bool) (targets []target) {
	var kind string
	if len(args) > 1 && !strings.Contains(args[0], "/") && (queueKind.MatchString(args[0]) || isKind(args[0])) {
		kind, args = args[0], args[1:]
	}
	for _, name := range args {
		targets = append(targets, target{kind, strings.TrimSpace(name)})
	}
	return targets
}

// queue returns the name of the queue, if the target is one.
func (t target) queue() (name string, isQueue bool) {
	if t.kind != "" {
		return t.name, queueKind.MatchString(t.kind)
	}
	kind, name, found := strings.Cut(t.name, "/")
	return name, found && queueKind.MatchString(kind)
}

func (t target) words() []string {
	if t.kind == "" {
		return []string{t.name}
	}
	return []string{t.kind, t.name}
}
