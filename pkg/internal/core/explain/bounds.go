package explain

import (
	"fmt"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// OverBound is a bound of a queue that the gang would break.
type OverBound quota.Excess

// OverUserLimit is the code of an OverBound that holds for one user.
const OverUserLimit v1alpha1.WaitCode = "OverUserLimit"

// Code implements Fact.
func (f OverBound) Code() v1alpha1.WaitCode {
	switch f.Bound {
	case quota.PinnedQuota:
		return "OverQuota"
	case quota.HardLimit:
		return "OverLimit"
	case quota.UserLimit:
		return OverUserLimit
	default:
		return "KeptForOthers"
	}
}

func (f OverBound) describe(r *report) string {
	quantity := f.Resource.Quantity
	r.Resource, r.Needed, r.Limit = string(f.Resource), v1alpha1.Amount(quantity(f.Needed)), v1alpha1.Amount(quantity(f.Limit))
	needs, kept := "needs "+f.Resource.Describe(f.Needed), "lendingLimit keeps "+f.Resource.Describe(f.Kept)+" ready for other queues"
	switch {
	case f.Bound == quota.PinnedQuota:
		return fmt.Sprintf("%s and is not preemptible, so it must fit the quota of %s, which is %s, of which other such work uses %s",
			needs, f.Of.Title(), quantity(f.Limit), quantity(f.Used))
	case f.Bound == quota.UserLimit:
		return fmt.Sprintf("%s; %s has a limit of %s for each user, and %s holds %s", needs, f.Of.Title(), quantity(f.Limit), f.User, quantity(f.Used))
	case f.Bound == quota.HardLimit:
		return fmt.Sprintf("%s; %s has a limit of %s, and %s in use or held", needs, f.Of.Title(), quantity(f.Limit), quantity(f.Used))
	case f.Bound == quota.KeptWithinLimit:
		return fmt.Sprintf("%s; within the limit of %s, %s", needs, f.Of.Title(), kept)
	case f.Needed > f.Limit:
		return fmt.Sprintf("%s; the cluster has only %s, and %s", needs, quantity(f.Limit), kept)
	}
	return needs + "; " + kept
}

// OverProductLimit is a gang that would fit, but for its queue's limits on GPU products.
type OverProductLimit struct{ Needed currency.Milli }

// Code implements Fact.
func (OverProductLimit) Code() v1alpha1.WaitCode { return "OverProductLimit" }

func (f OverProductLimit) describe(r *report) string {
	r.Resource, r.Needed = string(quota.GPU), v1alpha1.Amount(quota.GPU.Quantity(int64(f.Needed)))
	return "needs " + gpus(f.Needed) + ", and there is room only on GPU products of which its queue may have no more"
}
