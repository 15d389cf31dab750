package telemetry

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Tenancy is a node's kubelet and kernel, real or simulated.
type Tenancy interface {
	// Tenants returns the pods that hold any of those GPUs. After an error nothing is known of any pod.
	Tenants(ctx context.Context, gpus []GPU) ([]Tenant, error)
}

// Tenant is a pod that holds GPUs, or parts of them.
type Tenant struct {
	types.NamespacedName
	// UID is empty while it is unknown.
	UID     types.UID
	Devices []Device
	// Stray is set if the pod also holds a GPU device that is none of those given.
	Stray bool
	// Stalled is how long in all some of the pod's processes have waited for each input. It is nil where
	// that is unknown, and empty where the operator has chosen not to look.
	Stalled map[v1alpha1.Input]time.Duration
}

// Device is a GPU, or one MIG instance of it, by UUID.
type Device struct{ GPU, MIG string }
