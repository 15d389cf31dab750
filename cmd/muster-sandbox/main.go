// Command muster-sandbox runs Muster on a real Kubernetes control plane with simulated nodes.
package main

import (
	"os"

	"github.com/muster-scheduler/muster/pkg/sandbox"
)

func main() {
	if err := sandbox.NewCommand().Execute(); err != nil {
		os.Exit(1)
	}
}
