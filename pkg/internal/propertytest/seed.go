// Package propertytest makes the property tests of a package repeatable.
package propertytest

import (
	"flag"
	"strconv"
)

// Seed has rapid try the same cases on every run, and that many of them for each property. Call it from TestMain.
// Flags on the command line, such as -rapid.seed=0 for a fresh seed, override it.
func Seed(cases int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(cases), "rapid.nofailfile": "true"} {
		err := flag.Set(name, value)
		if err != nil {
			panic(err)
		}
	}
}
