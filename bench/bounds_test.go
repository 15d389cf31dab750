package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite bounds/ from the figures that the simulator gives now")

// margin is how much worse a figure may get: by some points, and by a part of itself. Any change to a decision
// sends the rest of a run another way, so a bound with no margin would refuse changes that do no harm.
type margin struct {
	figure       unit
	side         string
	points, part float64
}

var (
	sharingMargins = []margin{
		{"stuck", "max", 0, 0}, {"goodput", "min", -0.5, 0}, {"tight", "min", -6, 0},
		{"meanDelayH", "max", 0, 0.15}, {"largeMeanDelayH", "max", 0, 0.2}, {"evictionsPer100", "max", 0, 0.15},
	}
	packingMargins = []margin{{"peakAllocation", "min", -0.3, 0}}
)

func TestSimulatedFiguresAreWithinBounds(t *testing.T) {
	for _, c := range []struct {
		name    string
		flags   func(testing.TB) []string
		margins []margin
	}{
		{"bursty", bursty.generate(1, 4000).flags, sharingMargins},
		{"busy", busy.generate(1, 2500).flags, sharingMargins},
		{"packing", generatePacking(1, 200).draw(1).flags, packingMargins},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join("bounds", c.name+".yaml")
			if *update {
				o, _ := simulate(t, c.flags(t))
				check(t, os.WriteFile(path, boundsFor(o.figures(), c.margins), 0o644))
			}
			simulate(t, append(c.flags(t), "--bounds", path))
		})
	}
}

func TestMusterBeatsEachBaselineAtWhatThatDoesBest(t *testing.T) {
	o, _ := simulate(t, append(bursty.generate(2, 4000).flags(t), allBaselines))
	if f := o.againstBaselines(); f["meanDelayH/greedy"] > 1 || f["largeMeanDelayH/fifo"] > 1 || f["goodput-greedy"] < 0 {
		t.Errorf("against the baselines, the figures are %v", f)
	}
	if teams := o.worseOff("static"); len(teams) > 0 || len(o.TeamDelayH) < 2 {
		t.Errorf("%v are worse off: %v, against %v", teams, o.TeamDelayH, o.Baselines["static"].TeamDelayH)
	}
}

func boundsFor(f figures, margins []margin) []byte {
	text := []byte("# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.\n")
	for _, m := range margins {
		value := f[m.figure]
		text = fmt.Appendf(text, "%s: {%s: %g} # %.2f\n", m.figure, m.side, math.Round(100*(value+m.points+m.part*value))/100, value)
	}
	return text
}

// The test above would also pass if --bounds did nothing.
func TestABreachFailsTheRun(t *testing.T) {
	bounds := file(t, "bounds.yaml", []byte("gpus: {min: 1}\npeakAllocation: {min: 101}\n"))
	p := start(t, "muster", append([]string{"simulate", "-o", "json", "--bounds", bounds}, generatePacking(1, 4).flags(t)...)...)
	<-p.ended
	if got := p.stderr.String(); p.cmd.ProcessState.ExitCode() != 1 || !strings.Contains(got, "line 2: peakAllocation is") || strings.Contains(got, "line 1") {
		t.Errorf("%v, with standard error:\n%s", p.err, got)
	}
	if !json.Valid(p.stdout.Bytes()) {
		t.Errorf("the figures are lost:\n%s", &p.stdout)
	}
}
