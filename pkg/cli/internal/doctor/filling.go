package doctor

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
)

// fillPolicy writes the submitter's name on work. It is not in deploy/muster.yaml, which must suit the oldest Kubernetes.
const fillPolicy = "muster-fill-user"

// fillsSince is the first Kubernetes that serves mutating policies by default.
var fillsSince = version.MajorMinor(1, 36)

type filling struct {
	policy  seen[*admissionv1.MutatingAdmissionPolicy]
	binding seen[*admissionv1.MutatingAdmissionPolicyBinding]
}

// checkFilling reports whether the policy is in force.
func checkFilling(f *facts, r *report) bool {
	const name = "the policy " + fillPolicy
	server, err := buildinfo.Served(f.server)
	policy, binding := f.filling.policy, f.filling.binding
	switch {
	case err != nil || server.LessThan(fillsSince): // The check of versions reports the error.
	case r.blind(name, policy.err, binding.err):
	case policy.value == nil || binding.value == nil || binding.value.Spec.PolicyName != fillPolicy:
		r.add(impaired, "UsersNotFilledIn", name+" is not in force, so all work that names no user counts as one, its namespace",
			"Run helm upgrade with the value fillInUser on, or: kubectl apply -f deploy/fill-user.yaml")
	default:
		return true
	}
	return false
}
