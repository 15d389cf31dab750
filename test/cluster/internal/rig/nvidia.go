//go:build linux

package rig

import "context"

// DriverRoot is where the GPU Operator's container mounts the driver on a node.
const DriverRoot = "/run/nvidia/driver"

// Driver is a folder with an NVML library, and what it takes to run NVIDIA's device plugin on that.
type Driver struct {
	Folder string
	// Plugin is the path of the program, and Environment has more variables for it, as NAME=value.
	Plugin      string
	Environment []string
	GPUs        int
}

// InstallDriver mounts a driver on the running node, and has NVIDIA's device plugin take the place of the rig's.
// It returns once the node offers the driver's GPUs.
func (n *Node) InstallDriver(ctx context.Context, driver Driver) error {
	n.plugin.stop()
	n.GPUs = driver.GPUs
	var plugin *daemon
	err := n.thread.do(
		func() error { return bind(driver.Folder, DriverRoot) },
		func() (err error) {
			// The other ways to find GPUs and to hand them out need device files.
			cmd := command(driver.Plugin, "--device-discovery-strategy=nvml", "--device-list-strategy=envvar")
			cmd.Env = append(append(cmd.Env, driver.Environment...), "LD_LIBRARY_PATH="+DriverRoot)
			plugin, err = startCommand(n.logs(), cmd)
			return err
		},
	)
	if err != nil {
		return err
	}
	return plugin.await(ctx, func() error { return n.checkReady(ctx) })
}
