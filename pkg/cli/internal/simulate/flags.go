package simulate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// policies is the value of --policy, in the order given.
type policies []simulation.Policy

func (p *policies) Type() string { return "policies" }

func (p *policies) String() string { return strings.Trim(fmt.Sprint(*p), "[]") }

func (p *policies) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		policy := simulation.Policy(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(policies{simulation.Static, simulation.FIFO, simulation.Greedy, simulation.Muster}, policy) {
			return fmt.Errorf("%q is not static, fifo, greedy or muster", name)
		}
		*p = append(*p, policy)
	}
	return nil
}

func (p *policies) first() simulation.Policy { return append(slices.Clip(*p), simulation.Muster)[0] }

// goal is the value of --plan-for.
type goal struct {
	simulation.Goal
	// bound is as it was typed.
	bound string
}

func (g *goal) Type() string { return "goal" }

func (g *goal) given() bool { return g.Percentile > 0 }

func (g *goal) String() string {
	if !g.given() {
		return ""
	}
	return fmt.Sprintf("p%v=%s", g.Percentile, g.bound)
}

func (g *goal) Set(text string) error {
	name, bound, _ := strings.Cut(strings.ToLower(strings.Join(strings.Fields(text), "")), "=")
	percentile, err := strconv.ParseFloat(strings.TrimPrefix(name, "p"), 64)
	if err != nil || !strings.HasPrefix(name, "p") || !(percentile > 0 && percentile <= 100) {
		return errors.New("it must start with a percentile above p0 and up to p100, as in p95=1h")
	}
	wait, err := time.ParseDuration(bound)
	if err != nil || wait < 0 {
		return errors.New("it must end with a wait in h, m or s, as in p95=1h30m")
	}
	*g = goal{simulation.Goal{Percentile: percentile, Wait: trace.Seconds(wait.Seconds())}, bound}
	return nil
}

func (g *goal) unmet(plan *simulation.Plan) error {
	switch {
	case plan == nil || plan.Met:
		return nil
	case plan.WaitH == nil:
		return fmt.Errorf("no fleet meets %s: even on %d nodes no job starts", g, plan.Nodes)
	}
	return fmt.Errorf("no fleet meets %s: even on %d nodes that wait is %.2f h, so something other than room holds jobs back, such as a limit or a gang's last member",
		g, plan.Nodes, *plan.WaitH)
}

// fraction is the value of --scatter-cost.
type fraction float64

func (f *fraction) Type() string { return "fraction" }

func (f *fraction) String() string { return fmt.Sprint(float64(*f)) }

func (f *fraction) Set(text string) error {
	number, isPercentage := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil {
		return errors.New("it must be a fraction such as 0.15, or a percentage such as 15%")
	}
	if isPercentage {
		value /= 100
	}
	*f = fraction(value)
	return nil
}
