// Package probe reads a node's GPUs through NVML, and its PCI tree and NICs from sysfs.
//
// Any call into a driver may hang, so each runs as an asyncCall that a reading can give up on: one for the driver, one for
// each GPU, one for the paths between GPUs and one for the NICs.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var (
	errHangs    = errors.New("a call to the driver has not returned")
	errClosed   = errors.New("the probe is closed")
	errNoDriver = errors.New("the driver is out of reach")
)

// Config has a default for every field.
type Config struct {
	// Library is the path of NVML, or the name to search for: libnvidia-ml.so.1 by default.
	Library string
	Host    Host
	// Sysfs is /sys by default.
	Sysfs string
	// Patience is the longest that a reading takes: 3 s by default.
	Patience time.Duration
	// SurveyEvery is the number of readings, 12 by default, after which what changes slowly is read again: links, MIG
	// instances, the clique, the recovery action and all counts of errors. A GPU is also surveyed after an Xid or a fault.
	SurveyEvery int
}

// Probe is a node's real hardware. A process can use one library only.
type Probe struct {
	config Config

	mu       sync.Mutex
	closed   bool
	readings int

	lib      *library
	counting asyncCall[loaded]
	driver   string
	// restart is set while NVML must be initialized anew.
	restart bool
	// failure is why the latest reading found no GPU, and failures counts the readings in a row that have failed so.
	failure  error
	failures int
	slots    []*slot
	known    knownGPUs
	// xids wait, by UUID, for the next reading to be returned.
	xids map[string][]telemetry.Xid

	tracing asyncCall[paths]
	paths   paths

	listing  asyncCall[adapters]
	adapters adapters
}

var _ telemetry.Source = (*Probe)(nil)

// New touches nothing until the first reading.
func New(config Config) *Probe {
	config.Library = cmp.Or(config.Library, "libnvidia-ml.so.1")
	config.Sysfs = cmp.Or(config.Sysfs, "/sys")
	config.Patience = cmp.Or(config.Patience, 3*time.Second)
	config.SurveyEvery = cmp.Or(config.SurveyEvery, 12)
	return &Probe{
		config: config, known: knownGPUs{}, xids: map[string][]telemetry.Xid{},
		paths: paths{known: map[pair]v1alpha1.Distance{}},
	}
}

// Read returns within the probe's patience. The caller may keep the reading, and must not edit what it points to.
func (p *Probe) Read(ctx context.Context) telemetry.Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, p.config.Patience)
	defer cancel()
	survey := p.readings%p.config.SurveyEvery == 0
	p.readings++

	p.collectAdapters(p.listing.poll())
	last := p.adapters
	p.listing.start(func() adapters { return sysfs(p.config.Sysfs).adapters(last, survey) })

	var reading telemetry.Reading
	var seen []sighting
	count, err := p.count(ctx)
	p.failure, p.failures = err, p.failures+1
	if err != nil {
		lack := v1alpha1.Lack{Source: v1alpha1.SourceDriver, Message: "cannot read any GPU: " + err.Error()}
		if errors.Is(err, errNoLibrary) {
			lack.Source = v1alpha1.SourceNVML
		}
		seen = p.known.reconcile(nil, errNoDriver)
		reading.Unknown, reading.Lacks = []string{lack.Message}, []v1alpha1.Lack{lack}
	} else {
		p.failures = 0
		seen = p.known.reconcile(p.visit(ctx, count, survey), errUncounted)
		reading.Unknown = slices.Concat(gaps(seen), p.pathGaps())
	}

	p.collectAdapters(p.listing.wait(ctx))
	if !p.listing.idle() {
		reading.Unknown = append(reading.Unknown, fmt.Sprint("cannot read the NICs: ", errHangs))
	} else if p.adapters.err != nil {
		reading.Unknown = append(reading.Unknown, p.adapters.err.Error())
	}
	for _, n := range p.adapters.nics {
		reading.NICs = append(reading.NICs, n.NIC)
	}

	reading.PassedThrough = sysfs(p.config.Sysfs).passedThrough()
	reading.Driver, reading.GPUs = p.driver, withMatrix(seen, p.paths.known, p.adapters.nics)
	for i := range reading.GPUs {
		reading.GPUs[i].Xids = p.xids[reading.GPUs[i].UUID]
	}
	clear(p.xids)
	switch found := cliques(seen); {
	case len(found) == 1:
		reading.Clique = found[0]
	case len(found) > 1:
		reading.Unknown = append(reading.Unknown, "the GPUs are in different NVLink cliques: "+strings.Join(found, ", "))
	}
	return reading
}

// Obsolete is an error once only a new process can reach the GPUs again, since a library cannot be unloaded.
func (p *Probe) Obsolete() error {
	const lasting = 12
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.failure == nil || p.lib == nil:
	case p.lib.replaced(p.config.Library, p.config.Host):
		return errors.New("the node has another library than the one that is loaded")
	case p.driver == "" || p.failures < lasting: // If the library has never worked, a new process would fare no better.
	case errors.Is(p.failure, nvml.ERROR_LIB_RM_VERSION_MISMATCH):
		return fmt.Errorf("the driver is no longer version %s, and does not match the library that is loaded", p.driver)
	case errors.Is(p.failure, nvml.ERROR_UNKNOWN):
		// That is what systemd's daemon-reload does to a container that got its devices from NVIDIA's runtime hook.
		return errors.New("the container has lost its access to the GPUs")
	}
	return nil
}

func (p *Probe) collectAdapters(found adapters, ended bool) {
	if ended {
		p.adapters = found
	}
}

// Close shuts NVML down. It leaves it as it is, and says so, if a call has not returned.
func (p *Probe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.collectLate()
	if !p.counting.idle() || !p.quiet() {
		return errHangs
	}
	lib, devices := p.lib, p.dropSlots()
	if lib == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.config.Patience)
	defer cancel()
	p.counting.start(func() loaded {
		lib.shutDown(devices)
		return loaded{lib: lib}
	})
	if _, ended := p.counting.wait(ctx); !ended {
		return errHangs
	}
	return nil
}

// gaps says each thing once, however many GPUs it is true of.
func gaps(seen []sighting) (sentences []string) {
	gpus := map[string][]string{}
	for _, s := range seen {
		own := s.gaps
		if s.broken != nil {
			own = []string{fmt.Sprint("cannot be read: ", s.broken)}
		}
		for _, gap := range own {
			gpus[gap] = append(gpus[gap], strconv.Itoa(s.Index))
		}
	}
	for _, gap := range slices.Sorted(maps.Keys(gpus)) {
		sentences = append(sentences, fmt.Sprintf("GPU %s: %s", strings.Join(slices.Compact(gpus[gap]), ", "), gap))
	}
	return sentences
}

func cliques(seen []sighting) (names []string) {
	for _, s := range seen {
		if s.clique != "" && !slices.Contains(names, s.clique) {
			names = append(names, s.clique)
		}
	}
	return names
}
