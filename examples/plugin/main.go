// Command plugin is muster-scheduler with four out-of-tree plugins, which config.yaml enables.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"github.com/muster-scheduler/muster/pkg/scheduler"
)

func main() {
	os.Exit(cli.Run(scheduler.NewCommand(
		scheduler.WithPlugin(perNodeLimitName, newPerNodeLimit),
		scheduler.WithPlugin(closedNodesName, newClosedNodes),
		scheduler.WithPlugin(datasetName, newDataset),
		scheduler.WithPlugin(approvalName, newApproval),
	)))
}
