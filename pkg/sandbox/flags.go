package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/fleets"
)

const (
	schedulerBinary = "muster-scheduler"
	noScheduler     = "none"
	nodesUsage      = "`FILE` with a nodes table or the output of 'kubectl get nodes -o yaml'"
)

// clusterFlags are the flags of every command that starts a cluster.
type clusterFlags struct {
	nodes            string
	builtIn          string
	devices          string
	scheduler        string
	schedulerConfig  string
	apiServer        string
	workloadAPI      bool
	defaultScheduler bool
	logDir           string
}

func (f *clusterFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.nodes, "nodes", "", nodesUsage+" (default: 16 nodes of 8 GPUs under 4 leaves)")
	flags.StringVar(&f.scheduler, "scheduler", "", "`PATH` of the scheduler, or 'none' (default: muster-scheduler beside this program, else on $PATH)")
	flags.StringVar(&f.schedulerConfig, "scheduler-config", "", "`FILE` with a KubeSchedulerConfiguration for the scheduler")
	flags.StringVar(&f.apiServer, "apiserver", "", "`PATH` of a kube-apiserver to run in place of the embedded one")
	flags.BoolVar(&f.workloadAPI, "workload-api", false, "serve Kubernetes' own PodGroups and CompositePodGroups, as of 1.37")
	flags.BoolVar(&f.defaultScheduler, "default-scheduler", false, "also run the stock kube-scheduler")
	flags.StringVar(&f.logDir, "log-dir", "", "keep each component's log in `DIR`")
}

func (f *clusterFlags) addDevicesTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.devices, "devices", "", "`MODE` in which nodes offer their GPUs unless their row says: plugin (the default), dra, shared, mig or dynamic-mig")
}

func (f *clusterFlags) fleet() (*trace.Fleet, error) {
	mode, err := hardware.ParseMode(cmp.Or(f.devices, string(hardware.Plugin)))
	if err != nil {
		return nil, fmt.Errorf("--devices: %q %w", f.devices, err)
	}
	fleet, err := f.loadFleet()
	if err != nil {
		return nil, err
	}
	if err := fleet.DefaultDevices(mode); err != nil {
		return nil, fmt.Errorf("--devices: %w", err)
	}
	return fleet, nil
}

func (f *clusterFlags) loadFleet() (*trace.Fleet, error) {
	switch {
	case f.nodes != "" && f.builtIn != "":
		return nil, errors.New("give --nodes or --fleet, not both")
	case f.nodes != "":
		return trace.LoadNodes(f.nodes)
	}
	fleet, err := fleets.New(strings.ToLower(cmp.Or(f.builtIn, fleets.Default)))
	if err != nil {
		return nil, fmt.Errorf("--fleet: %w", err)
	}
	return fleet, nil
}

// options checks what it can, so that a wrong path is reported before anything starts.
func (f *clusterFlags) options(fleet *trace.Fleet) (controlplane.Options, error) {
	options := controlplane.Options{
		Nodes:            objects.Nodes(fleet),
		Machines:         objects.Machines(fleet),
		AgentSpeed:       1,
		SchedulerConfig:  f.schedulerConfig,
		DefaultScheduler: f.defaultScheduler,
		LogDir:           f.logDir,
	}
	var err error
	options.Scheduler, err = f.findScheduler()
	if err != nil {
		return options, err
	}
	if f.schedulerConfig != "" {
		if _, err := os.Stat(f.schedulerConfig); err != nil {
			return options, fmt.Errorf("--scheduler-config: %w", err)
		}
	}
	options.WorkloadAPI = f.workloadAPI
	if f.apiServer != "" {
		options.APIServer, err = findProgram("--apiserver", f.apiServer)
	}
	return options, err
}

func (f *clusterFlags) findScheduler() (string, error) {
	if f.scheduler == noScheduler {
		return "", nil
	}
	if f.scheduler != "" {
		return findProgram("--scheduler", f.scheduler)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), schedulerBinary), schedulerBinary} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", errors.New("muster-scheduler is neither beside muster-sandbox nor on $PATH. Install it with\n" +
		"  go install github.com/muster-scheduler/muster/cmd/muster-scheduler@latest\n" +
		"or give its path with --scheduler")
}

func findProgram(flag, name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	return filepath.Abs(path)
}
