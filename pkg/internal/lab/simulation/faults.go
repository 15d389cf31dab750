package simulation

import (
	"cmp"
	"maps"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Faults are the failures of a fleet's nodes. Their times count from the first submission.
type Faults struct {
	// UnknownServers counts the file's servers that are no node of the fleet, and Population all that are taken to have been watched with them.
	UnknownServers, Population int

	byNode map[trace.NodeName][]trace.Fault
	// period is the time that the file covers.
	period trace.Seconds
}

func (f *Faults) given() bool { return f.byNode != nil }

// MapFaults gives a node the faults under its name. Each other node stands for one of the population that the
// unknown servers came from, most of which may never have failed, so a node fails as often on a fleet of any size.
func MapFaults(faults []trace.Fault, fleet *trace.Fleet) Faults {
	f, unknown := Faults{byNode: map[trace.NodeName][]trace.Fault{}}, map[trace.NodeName][]trace.Fault{}
	for _, fault := range faults {
		unknown[fault.Node] = append(unknown[fault.Node], fault)
		f.period = max(f.period, fault.Start)
		if fault.End != trace.Forever {
			f.period = max(f.period, fault.End)
		}
	}
	var others []trace.NodeName
	for _, n := range fleet.Nodes {
		if own, named := unknown[n.Name]; named {
			f.byNode[n.Name] = own
			delete(unknown, n.Name)
		} else if n.GPUs() > 0 {
			others = append(others, n.Name)
		}
	}
	f.UnknownServers = len(unknown)
	if f.UnknownServers == 0 {
		return f
	}
	records := slices.SortedFunc(maps.Values(unknown), func(a, b []trace.Fault) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a[0].Node, b[0].Node))
	})
	// A file that names any node is this fleet's own history, and no sample of another's.
	if estimate, sound := population(records); sound && len(f.byNode) == 0 {
		f.Population = estimate
	} else {
		f.Population = max(len(records), len(others))
	}
	// The records are worst first, so a stride near the golden section gives even a few nodes the good and the bad in proportion.
	stride := max(1, int(math.Round(float64(f.Population)/(math.Phi*math.Phi))))
	for new(big.Int).GCD(nil, nil, big.NewInt(int64(stride)), big.NewInt(int64(f.Population))).Int64() != 1 {
		stride++
	}
	for i, name := range others {
		if record := (i + 1) * stride % f.Population; record < len(records) {
			f.byNode[name] = f.shifted(records[record], i/f.Population)
		}
	}
	return f
}

// population estimates how many servers were watched, from how many faults each of those that failed had.
// It is the estimator of Chao and Bunge (Biometrics, 2002), which allows for some servers being worse than others.
func population(records [][]trace.Fault) (servers int, sound bool) {
	const fewestServers, leastRepeating = 30, 0.1
	var once, faults, squares float64
	for _, record := range records {
		count := float64(len(record))
		faults, squares = faults+count, squares+count*count
		if count == 1 {
			once++
		}
	}
	repeating := 1 - once*squares/(faults*faults)
	if len(records) < fewestServers || repeating < leastRepeating {
		return 0, false
	}
	return max(len(records), int(math.Round((float64(len(records))-once)/repeating))), true
}

// shifted moves a record round the period, so that the nodes which take it in different rounds do not fail together.
func (f *Faults) shifted(record []trace.Fault, round int) []trace.Fault {
	if round == 0 || f.period == 0 {
		return record
	}
	record = slices.Clone(record)
	for i, fault := range record {
		record[i].Start = trace.Seconds(math.Mod(float64(fault.Start)+float64(round)*math.Phi*float64(f.period), float64(f.period)))
		record[i].End = record[i].Start + (fault.End - fault.Start)
	}
	return record
}

// faultChange is the start or the end of a fault.
type faultChange struct {
	node  *node
	fails bool
}

// faultTime takes a time that counts from the first submission.
func (s *simulation) faultTime(t trace.Seconds) time.Time {
	return s.at(s.origin + t).Round(time.Millisecond)
}

// scheduleFaults keeps the start of a fault of no length ahead of its end.
func (s *simulation) scheduleFaults() {
	for _, n := range s.fleet {
		for _, fault := range s.Faults.byNode[n.Name] {
			s.faultChanges.Add(s.faultTime(fault.Start), faultChange{n, true})
			if fault.End != trace.Forever {
				s.faultChanges.Add(s.faultTime(fault.End), faultChange{n, false})
			}
		}
	}
}

// applyFault keeps a node down until the last of its overlapping faults has ended.
func (s *simulation) applyFault(c faultChange) {
	if c.fails {
		c.node.faults++
		if c.node.faults == 1 {
			s.down++
			s.scheduler.fail(c.node)
		}
		return
	}
	c.node.faults--
	if c.node.faults == 0 {
		s.down--
		s.scheduler.repair(c.node)
	}
}

// countFaults counts those that began by the end.
func (s *simulation) countFaults() (count int) {
	end := s.at(s.End).Add(time.Millisecond) // End is rounded.
	for _, n := range s.fleet {
		for _, fault := range s.Faults.byNode[n.Name] {
			if !s.faultTime(fault.Start).After(end) {
				count++
			}
		}
	}
	return count
}
