package scheduler

import (
	"context"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
)

// configure reads the flags and the file, and makes the clients. It is the first half of kube-scheduler's app.Setup, which hands its clients
// to the plugins as soon as it has made them, with no chance to fence them. Compare the two when Kubernetes is upgraded.
func configure(ctx context.Context, opts *options.Options) (*appconfig.Config, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	opts.ComponentConfig = defaults
	if err := utilerrors.NewAggregate(opts.Validate()); err != nil {
		return nil, err
	}
	return opts.Config(ctx)
}
