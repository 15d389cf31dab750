// Package hardware describes simulated GPU machines as NVIDIA's software would report them. It does no I/O.
package hardware

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Model is a kind of GPU, in the two-socket server that usually holds it.
type Model struct {
	// Name is empty for a model that is not known.
	Name string
	// Product is spelled as by NVML and the DRA driver.
	Product string
	GPUs    int
	// Memory is the size that one GPU is sold as. A real one reports a little less.
	Memory resource.Quantity

	brand        string
	architecture architecture
	wiring       wiring
	profiles     []profile
}

type architecture struct {
	name         string
	major, minor int
}

var (
	ampere    = architecture{"Ampere", 8, 0}
	hopper    = architecture{"Hopper", 9, 0}
	blackwell = architecture{"Blackwell", 10, 0}

	hgx = wiring{nvlinks: 18, perSwitch: 1, perNIC: 1, underSwitch: v1alpha1.OneBridge}
)

// The known models.
var (
	H100 = Model{
		Name: "H100", Product: "NVIDIA H100 80GB HBM3", GPUs: 8, Memory: resource.MustParse("80Gi"),
		brand: "Nvidia", architecture: hopper, wiring: hgx, profiles: h100Profiles,
	}
	H200 = Model{
		Name: "H200", Product: "NVIDIA H200", GPUs: 8, Memory: resource.MustParse("141Gi"),
		brand: "Nvidia", architecture: hopper, wiring: hgx, profiles: h200Profiles,
	}
	B200 = Model{
		Name: "B200", Product: "NVIDIA B200", GPUs: 8, Memory: resource.MustParse("180Gi"),
		brand: "Nvidia", architecture: blackwell, wiring: hgx, profiles: b200Profiles,
	}
	GB200 = Model{
		Name: "GB200", Product: "NVIDIA GB200", GPUs: 4, Memory: resource.MustParse("186Gi"),
		brand: "Nvidia", architecture: blackwell, profiles: gb200Profiles,
		wiring: wiring{nvlinks: 18, multiNode: true, perSwitch: 1, perNIC: 1, underSwitch: v1alpha1.SameNUMA},
	}
	A100 = Model{
		Name: "A100", Product: "NVIDIA A100-SXM4-80GB", GPUs: 8, Memory: resource.MustParse("80Gi"),
		brand: "Nvidia", architecture: ampere, profiles: a100Profiles,
		wiring: wiring{nvlinks: 12, perSwitch: 2, perNIC: 1, underSwitch: v1alpha1.SomeBridges},
	}
	A6000 = Model{
		Name: "A6000", Product: "NVIDIA RTX A6000", GPUs: 8, Memory: resource.MustParse("48Gi"),
		brand: "NvidiaRTX", architecture: architecture{"Ampere", 8, 6},
		wiring: wiring{nvlinks: 4, bridged: true, perSwitch: 1},
	}
	L40S = Model{
		Name: "L40S", Product: "NVIDIA L40S", GPUs: 8, Memory: resource.MustParse("48Gi"),
		brand: "Nvidia", architecture: architecture{"Ada Lovelace", 8, 9},
		wiring: wiring{perSwitch: 2, perNIC: 4, underSwitch: v1alpha1.OneBridge},
	}
)

// Models returns the known models.
func Models() []Model { return []Model{H100, H200, B200, GB200, A100, A6000, L40S} }

// Lookup finds a model by its name or its product, in any case, with spaces or dashes.
func Lookup(product string) (Model, bool) {
	spelled := dashed(product)
	for _, model := range Models() {
		if strings.EqualFold(spelled, model.Name) || strings.EqualFold(spelled, dashed(model.Product)) {
			return model, true
		}
	}
	return Model{}, false
}

// Plain stands for a product that is not known. It has no links and no MIG, and a memory only so that it can be shared.
func Plain(product string) Model {
	return Model{Product: product, GPUs: 8, Memory: resource.MustParse("80Gi")}
}

// Known is false for a Plain model.
func (m Model) Known() bool { return m.Name != "" }

// Label is the product as feature discovery spells it.
func (m Model) Label() string { return dashed(m.Product) }

// HasMIG says whether the model's GPUs can be partitioned.
func (m Model) HasMIG() bool { return len(m.profiles) > 0 }

func dashed(text string) string { return strings.Join(strings.Fields(text), "-") }
