package scheduler

import (
	"strconv"

	"github.com/spf13/pflag"

	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

// describeDefaults corrects the help text of the flags whose defaults differ from kube-scheduler's.
func describeDefaults(flags *pflag.FlagSet) {
	flags.Lookup("leader-elect-resource-name").DefValue = profiles.LeaseName
	flags.Lookup("kube-api-qps").DefValue = strconv.Itoa(profiles.ClientQPS)
	flags.Lookup("kube-api-burst").DefValue = strconv.Itoa(profiles.ClientQPS)
	flags.Lookup("kubeconfig").Usage = "Path to a kubeconfig file. It overrides the one in --config. With neither, the pod's service account is used."
}
