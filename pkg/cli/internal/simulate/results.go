package simulate

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
)

// result is one policy's run.
type result struct {
	policy  simulation.Policy
	outcome *simulation.Outcome
	figures simulation.Figures
}

// results have Muster's first.
type results []result

func (all results) of(policy simulation.Policy) *result {
	if i := slices.IndexFunc(all, func(r result) bool { return r.policy == policy }); i >= 0 {
		return &all[i]
	}
	return nil
}

// document is the output of -o json.
type document struct {
	simulation.Figures
	UndeclaredQueues []string                                 `json:"undeclaredQueues"`
	Baselines        map[simulation.Policy]simulation.Figures `json:"baselines,omitempty"`
}

func (all results) document(in *input) document {
	d := document{all[0].figures, in.undeclared, map[simulation.Policy]simulation.Figures{}}
	for _, r := range all[1:] {
		d.Baselines[r.policy] = r.figures
	}
	return d
}

func (o *options) simulate(cmd *cobra.Command, scenario simulation.Scenario) (all results, err error) {
	for _, policy := range append(policies{simulation.Muster}, o.policies...) {
		if all.of(policy) != nil {
			continue
		}
		r := result{policy: policy}
		scenario.Policy, scenario.EstimateEvery = policy, o.estimateEvery
		// A bar that cannot be drawn is no loss.
		bar := newBar(cmd, len(scenario.Jobs), "Simulating "+string(policy))
		r.outcome, err = simulation.Run(cmd.Context(), scenario, func(jobs int) {
			if jobs%64 == 0 {
				_ = bar.Set(jobs)
			}
		})
		if err != nil {
			return nil, err
		}
		_ = bar.Finish()
		r.figures = simulation.Measure(scenario, r.outcome)
		if o.goal.given() {
			scenario.EstimateEvery = 0
			bar = newBar(cmd, -1, "")
			r.figures.Plan, err = simulation.PlanFor(cmd.Context(), scenario, r.outcome, o.goal.Goal, func(nodes []int) {
				bar.Describe(fmt.Sprintf("Trying %s on %v nodes", policy, nodes))
			})
			if err != nil {
				return nil, err
			}
			_ = bar.Finish()
		}
		all = append(all, r)
	}
	return all, nil
}

// newBar is a spinner where the total is -1.
func newBar(cmd *cobra.Command, total int, description string) *progressbar.ProgressBar {
	return progressbar.NewOptions(total, progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetDescription(description),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
