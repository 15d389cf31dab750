package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func TestDevices(t *testing.T) {
	const head = "name,gpus,product,Devices,rack\n"
	for name, tc := range map[string]struct {
		text      string
		otherwise hardware.Mode
		want      string
	}{
		"any case":    {head + "a,8,H100,DRA,r\nb,8,h200,Dynamic-MIG,r\nc,8,T4,shared,r\n", hardware.Plugin, "[rack] [dra dynamic-mig shared]"},
		"the default": {head + "a,8,H100,,r\nb,8,L40S,plugin,r\n", hardware.MIG, "[rack] [mig plugin]"},
		"no GPUs":     {head + "a,0,,mig,r\nb,0,,,r\n", hardware.MIG, "[rack] [ ]"},
		"a listing":   {listing, hardware.Whole, "[] [dra]"},
		"unknown": {head + "a,8,H100,8,r\n", hardware.Plugin,
			`nodes.csv, line 2, column "Devices": "8" is not plugin, dra, shared, mig or dynamic-mig`},
		"no MIG": {head + "a,8,L40S,MIG,r\n", hardware.Plugin,
			`nodes.csv, line 2, column "Devices": "MIG" needs a product with MIG (H100, H200, B200, GB200, A100), not "NVIDIA L40S"`},
		"no MIG for the default": {head + "a,8,T4,,r\n", hardware.DynamicMIG,
			`"dynamic-mig" on node a needs a product with MIG (H100, H200, B200, GB200, A100), not "T4"`},
	} {
		t.Run(name, func(t *testing.T) {
			fleet, err := ReadNodes("nodes.csv", strings.NewReader(tc.text))
			if err == nil {
				err = fleet.DefaultDevices(tc.otherwise)
			}
			got := fmt.Sprint(err)
			if err == nil {
				var modes []hardware.Mode
				for _, node := range fleet.Nodes {
					modes = append(modes, node.Devices)
				}
				got = fmt.Sprint(fleet.Levels, modes)
			}
			if got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}
