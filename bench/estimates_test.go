package bench

import (
	"fmt"
	"testing"
)

// estimates reports the accuracy of start estimates, for one in so many of the jobs that wait.
func (s sharing) estimates(b *testing.B, every int) {
	o, spent := simulate(b, append(s.flags(b), fmt.Sprint("--estimate-every=", every)))
	report(b, o.Estimates, spent.figures())
}

// The method was chosen on the first two. The others show how it carries over, so tune nothing on them.
func BenchmarkEstimates(b *testing.B) {
	b.Run("itp", func(b *testing.B) { itp(b).estimates(b, 15) })
	b.Run("philly", func(b *testing.B) { philly(b).estimates(b, 50) })
	b.Run("itp-light", func(b *testing.B) { itp(b).vary(0.7, 16).estimates(b, 10) })
	b.Run("itp-three", func(b *testing.B) { itp(b).vary(0.8, 4, "cluster01", "cluster02", "cluster05").estimates(b, 15) })
	b.Run("philly-light", func(b *testing.B) { philly(b).vary(0.55, 4).estimates(b, 70) })
	b.Run("bursty", func(b *testing.B) { bursty.generate(*firstSeed, 10_000).estimates(b, 10) })
	b.Run("itp-declared", func(b *testing.B) {
		s := itp(b)
		s.declare = 2
		s.estimates(b, 30)
	})
}
