package quota

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// This file lets another tree go on from where this one stands.

// Specs returns the queues in no order, each with its recent use and what it has spent as of now.
func (t *Tree) Specs() []Spec {
	specs := make([]Spec, 0, len(t.specs))
	for name, spec := range t.specs {
		if a := t.accounts[name]; a != nil {
			spec.history = &v1alpha1.RecentUse{GPUs: t.recent(a), Time: metav1.NewTime(t.now)}
		}
		if m := t.budgets[name]; m != nil {
			spent := &v1alpha1.BudgetStatus{SpentGPUHours: m.spent, Time: metav1.NewTime(m.at), PeriodEnd: metav1.NewTime(m.periodEnd)}
			spec.budget = &budget{Budget: m.Budget, stored: spent}
		}
		specs = append(specs, spec)
	}
	return specs
}

// PastUse returns the mean of the GPUs that each user has lately held.
func (t *Tree) PastUse() map[Account]float64 {
	use := make(map[Account]float64, len(t.users))
	for owner, u := range t.users {
		use[owner] = t.decayed(u.recent, u.gpus, u.at)
	}
	return use
}

// RestorePastUse is for a tree to which nothing has been posted.
func (t *Tree) RestorePastUse(use map[Account]float64) {
	for owner, gpus := range use {
		t.userAccount(owner).recent = gpus
	}
}

// WithoutTimeLimits returns the spec with no default and no maximum.
func (s Spec) WithoutTimeLimits() Spec {
	s.stated.defaultTimeLimit, s.stated.maxTimeLimit = 0, 0
	return s
}
