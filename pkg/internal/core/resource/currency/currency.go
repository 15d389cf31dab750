// Package currency says what a resource is worth in GPUs, so that one quota covers every way to ask for one.
package currency

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

// Milli counts thousandths of a GPU. Fractions are rounded down, so that the parts of one GPU fit a quota of one.
type Milli int64

// Whole is one GPU.
const Whole Milli = 1000

// Product is a GPU model, as the label ProductLabel names it.
type Product string

// ProductLabel is on nodes that NVIDIA's feature discovery has labelled.
const ProductLabel = "nvidia.com/gpu.product"

// GKE's own device plugin has these in place of feature discovery's labels.
const (
	gkePartitionLabel = "cloud.google.com/gke-gpu-partition-size"
	gkeReplicasLabel  = "cloud.google.com/gke-max-shared-clients-per-gpu"
)

var (
	unlabellable = regexp.MustCompile(`[^\w .-]`)
	// divided is what feature discovery adds to the label of GPUs that are cut or shared.
	divided    = regexp.MustCompile(`(-MIG-.*|-SHARED)$`)
	migProfile = regexp.MustCompile(`(?:^|^nvidia\.com/mig-|-MIG-)(\d)g\.`)
	// quartered are the products that MIG cuts in four. The others have seven compute slices.
	quartered = regexp.MustCompile(`\bA30\b|RTX-PRO-6000`)
)

// ProductOf takes a label's value or a driver's name for a product.
func ProductOf(name string) Product {
	label := strings.Join(strings.Fields(unlabellable.ReplaceAllString(name, "")), "-")
	return Product(divided.ReplaceAllString(label, ""))
}

// Slice returns the worth of the MIG profile that a text names, such as 3g.40gb: its share of the compute slices.
func (p Product) Slice(text string) (worth Milli, found bool) {
	if !strings.Contains(text, "g.") { // Every resource of every node is asked about.
		return 0, false
	}
	match := migProfile.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	whole := Milli(7)
	if quartered.MatchString(string(p)) {
		whole = 4
	}
	return min(Whole, Milli(match[1][0]-'0')*Whole/whole), true
}

// Rates adds to the resources and DRA drivers that count as GPUs.
type Rates struct {
	// Resources has the worth of one unit.
	Resources map[corev1.ResourceName]Milli
	Drivers   []string
}

// Counts reports whether a DRA driver's devices are GPUs.
func (r Rates) Counts(driver string) bool {
	kind, _, _ := strings.Cut(driver, ".")
	return kind == "gpu" || kind == "gaudi" || slices.Contains(r.Drivers, driver)
}

// PriceList prices the resources of one node. The same name may be a whole GPU on one node, and a part on the next.
type PriceList struct {
	Product Product

	rates   Rates
	labels  map[string]string
	offered capacity.Resources
	known   map[corev1.ResourceName]Milli
}

// PriceList returns that of a node with those labels and resources. With neither, each name has its face value.
func (r Rates) PriceList(labels map[string]string, offered capacity.Resources) *PriceList {
	return &PriceList{Product: ProductOf(labels[ProductLabel]), rates: r, labels: labels, offered: offered, known: map[corev1.ResourceName]Milli{}}
}

// Rate is the worth of one unit of a resource, which is 0 for all that is no GPU.
func (t *PriceList) Rate(name corev1.ResourceName) Milli {
	rate, known := t.known[name]
	if !known {
		rate = t.rate(name)
		t.known[name] = rate
	}
	return rate
}

func (t *PriceList) rate(name corev1.ResourceName) Milli {
	if rate, stated := t.rates.Resources[name]; stated {
		return rate
	}
	base, renamed := strings.CutSuffix(string(name), ".shared")
	rate, cut := t.Product.Slice(base)
	if !cut {
		if !capacity.IsGPU(corev1.ResourceName(base)) {
			return 0
		}
		// Under the single strategy, only the label tells a slice from a GPU.
		rate, cut = t.Product.Slice(cmp.Or(t.labels[gkePartitionLabel], t.labels[base+".product"]))
		if !cut {
			rate = Whole
		}
	}
	// Where replicas have a name of their own, the plain name is of the GPUs that are not shared.
	replicas, err := strconv.Atoi(cmp.Or(t.labels[gkeReplicasLabel], t.labels[base+".replicas"]))
	if err == nil && replicas > 1 && (renamed || t.offered[name+".shared"] == 0) {
		rate = max(1, rate/Milli(replicas))
	}
	return rate
}

// Worth adds up the GPUs among some resources.
func (t *PriceList) Worth(resources capacity.Resources) (worth Milli) {
	for name, amount := range resources {
		worth += t.Rate(name) * Milli(max(amount, 0))
	}
	return worth
}

// Discounts reports whether any resource of the node is worth less there than its name says.
func (t *PriceList) Discounts() bool {
	face := t.rates.PriceList(nil, nil)
	return t.Worth(t.offered) != face.Worth(t.offered)
}
