// Command muster-scheduler is kube-scheduler with Muster's plugins.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // For --logging-format=json.
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // For the metrics that kube-scheduler has.
	_ "k8s.io/component-base/metrics/prometheus/version"

	"github.com/muster-scheduler/muster/pkg/scheduler"
)

func main() {
	os.Exit(cli.Run(scheduler.NewCommand()))
}
