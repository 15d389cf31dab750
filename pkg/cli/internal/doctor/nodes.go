package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

const importFabric = "Run topograph, or label the nodes with muster fabric import. If they have labels of your own, list those in the argument levels: see docs/concepts/placement.md."

func checkLabels(f *facts, r *report) string {
	// The configuration can name other levels, so without it a finding might be false.
	if r.blind("node labels", f.nodes.err, f.slices.err, f.configs.err) {
		return ""
	}
	s, _ := f.settings()
	machines := f.machines()
	var labels []fabric.Labels
	var nameless []string
	for _, m := range machines {
		// A DRA driver gives the product with each device.
		labels = append(labels, m.Labels)
		if slices.Contains(m.plugins, nvidia) && m.Labels[currency.ProductLabel] == "" {
			nameless = append(nameless, m.Name)
		}
	}
	levels := s.Levels
	if len(levels) == 0 {
		levels = fabric.Switches(fabric.Levels(labels, nil, fabric.Constraints{}))
	}
	if len(levels) == 0 && len(machines) > 1 {
		r.add(impaired, "FabricAbsent", "no GPU node says which switch it is under, so gangs are placed with no regard to the network", importFabric)
	}
	var nouns []string
	for _, key := range levels {
		nouns = append(nouns, key.Noun())
		var lacking []string
		for i, m := range machines {
			if !labels[i].Has(key) {
				lacking = append(lacking, m.Name)
			}
		}
		if len(lacking) == len(machines) && len(lacking) > 0 {
			r.add(impaired, "LevelUnused", fmt.Sprintf("the argument levels names %s, which no GPU node has", key), "Correct it in the chart's value scheduler.config, or label the nodes.")
		} else {
			r.addFor(lacking, impaired, "FabricPartial", fmt.Sprintf("%d of %d GPU nodes lack %s, and serve no gang that requires it", len(lacking), len(machines), key),
				fmt.Sprintf("Run your labeller on them, or: kubectl label node NODE %s=VALUE", key))
		}
	}
	r.addFor(nameless, impaired, "ProductAbsent", "nodes lack "+currency.ProductLabel+", so no quota by product counts their GPUs", "Run NVIDIA's GPU feature discovery, which the GPU Operator includes.")
	return explain.Count(len(machines), "GPU node") + "; levels: " + cmp.Or(strings.Join(nouns, ", "), "none needed")
}

func checkDrivers(f *facts, r *report) string {
	if r.blind("GPU drivers", f.nodes.err, f.slices.err) {
		return ""
	}
	var down, fenced, bare, twice []string
	var byPlugin, byDRA int
	versions := groups[string]{}
	machines := f.machines()
	for _, m := range machines {
		byPlugin, byDRA = byPlugin+min(1, len(m.plugins)), byDRA+min(1, len(m.drivers))
		switch {
		case !m.ready():
			down = append(down, m.Name)
		case m.outOfService():
			fenced = append(fenced, m.Name)
		case len(m.plugins)+len(m.drivers) == 0:
			bare = append(bare, m.Name)
		case slices.ContainsFunc(m.plugins, func(vendor string) bool { return slices.Contains(m.drivers, vendor) }):
			twice = append(twice, m.Name)
		}
		version := m.Labels["nvidia.com/cuda.driver-version.full"]
		if m.report != nil {
			version = cmp.Or(m.report.Driver, version)
		}
		if version != "" {
			versions.put(version, m.Name)
		}
	}
	const offer = "Check that nvidia-smi, or your vendor's tool, works there, and that the device plugin or the DRA driver runs there."
	switch {
	case len(machines) == 0:
		r.add(impaired, "NoGPUs", "no node shows any sign of a GPU", "Install your vendor's device plugin or DRA driver. For other accelerators, set the argument gpuResources or gpuDrivers.")
	case byPlugin+byDRA == 0:
		r.addFor(bare, broken, "NoGPUOffered", "no GPU node offers a GPU", offer)
	default: // A large cluster always has some node in trouble, so this is no error.
		r.addFor(bare, impaired, "NoGPUOffered", "GPU nodes offer no GPU", offer)
	}
	r.addFor(down, impaired, "NodeNotReady", "GPU nodes are not ready", "See why: kubectl describe node NODE")
	r.addFor(fenced, impaired, "NodeOutOfService", "GPU nodes are ready again but still tainted as out of service, so they get no work",
		"Once each is repaired: kubectl taint node NODE "+corev1.TaintNodeOutOfService+"-")
	r.addFor(twice, broken, "OfferedTwice", "a device plugin and a DRA driver both hand out the GPUs of some nodes, so two pods can get one GPU", "Run only one of the two on each node.")
	checkDriversAgree(versions, r)
	checkClasses(f, r)
	return fmt.Sprintf("%s by device plugin, %d by DRA; driver %s", explain.Count(byPlugin, "node"), byDRA, cmp.Or(strings.Join(versions.keys(), ""), "version unknown"))
}

func checkDriversAgree(nodes groups[string], r *report) {
	versions := nodes.keys()
	slices.SortStableFunc(versions, func(a, b string) int { return len(nodes[b]) - len(nodes[a]) })
	var odd []string
	for _, version := range versions[min(1, len(versions)):] {
		for _, node := range nodes[version] {
			odd = append(odd, node+" ("+version+")")
		}
	}
	if len(odd) > 0 {
		r.add(impaired, "MixedDrivers", fmt.Sprintf("NVIDIA's driver is %s on %s and differs on others, and a gang may span both", versions[0], explain.Count(len(nodes[versions[0]]), "node")),
			"Bring them to one version, emptying each node first with muster drain NODE.", odd...)
	}
}

// checkClasses goes by whether a selector names the driver, as the vendors' own classes do.
func checkClasses(f *facts, r *report) {
	drivers := groups[string]{}
	for _, slice := range f.gpuSlices() {
		drivers.put(slice.Spec.Driver, slice.Name)
	}
	if len(drivers) == 0 || r.blind("device classes", f.classes.err) {
		return
	}
	for _, driver := range drivers.keys() {
		selects := func(s resourceapi.DeviceSelector) bool {
			return s.CEL != nil && strings.Contains(s.CEL.Expression, driver)
		}
		if !slices.ContainsFunc(f.classes.value, func(c resourceapi.DeviceClass) bool {
			return len(c.Spec.Selectors) == 0 || slices.ContainsFunc(c.Spec.Selectors, selects)
		}) {
			r.add(broken, "DeviceClassMissing", "no DeviceClass selects the GPUs of "+driver+", so no claim can ask for them", "Install the DRA driver's chart again, which has its classes.")
		}
	}
}
