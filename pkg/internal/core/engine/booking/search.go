package booking

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// searchAgainAfter is the pause between two searches for the replacement of a failed node, while there is none.
const searchAgainAfter = 10 * time.Second

// search chooses the nodes of one booking. It is valid until the cluster changes.
type search struct {
	bookings *Bookings
	booking  *booking
	spec     *v1alpha1.BookingSpec
	// replacing is set if the booking stands, and some of its nodes have failed.
	replacing bool
	tree      *cluster.Tree
	level     fabric.Key
	offers    map[*cluster.Node]offer
}

func (bs *Bookings) newSearch(b *booking, spec *v1alpha1.BookingSpec) (*search, error) {
	level, err := bs.resolveLevel(spec.TopologyRequired)
	if err != nil {
		return nil, err
	}
	tree := bs.store.Cluster.Tree(bs.levels(), fabric.Constraints{Required: level})
	return &search{bookings: bs, booking: b, spec: spec, tree: tree, level: level, offers: map[*cluster.Node]offer{}}, nil
}

func (s *search) offer(node *cluster.Node) offer {
	o, known := s.offers[node]
	if !known && isProduct(node.Product(), s.spec.Product) {
		o = s.offerOf(node)
		s.offers[node] = o
	}
	return o
}

// isProduct takes any of a product's words for the whole, in any case: H100 for NVIDIA-H100-80GB-HBM3. No words are any product.
func isProduct(product currency.Product, asked string) bool {
	words := func(p currency.Product) []string {
		return strings.FieldsFunc(strings.ToLower(string(p)), func(r rune) bool { return r == '-' })
	}
	if asked == "" {
		return true
	}
	wanted := words(currency.ProductOf(asked))
	return len(wanted) > 0 && sets.New(words(product)...).HasAll(wanted...)
}

// domains lists those that keep to the required level, the narrowest first.
func (s *search) domains() (domains []*cluster.Domain) {
	required := s.tree.Depth(s.level)
	for depth := s.tree.NodeDepth(); depth >= required; depth-- {
		for _, d := range s.tree.Layers[depth] {
			if d.GPUs > 0 && d.At(required).Labelled {
				domains = append(domains, d)
			}
		}
	}
	return domains
}

// choice is some room in one domain.
type choice struct {
	gpus map[types.NodeName]int
	// moved counts the GPUs that the booking does not have yet, and displaced those that work would have to leave.
	// spare counts the pods for which the domain has room besides.
	moved, displaced, spare int
	depth                   int
	mixed                   bool
}

// compare puts the better first. It leaves a booking where it is, keeps to one product, evicts least, and then is the tightest.
func (c *choice) compare(other *choice) int {
	products := func(c *choice) int {
		if c.mixed {
			return 2
		}
		return 1
	}
	return cmp.Or(c.moved-other.moved, products(c)-products(other), c.displaced-other.displaced, other.depth-c.depth, c.spare-other.spare)
}

// choose returns the GPUs on each node, or nil if no domain has room for that many pods.
func (s *search) choose(pods int) map[types.NodeName]int {
	return s.chooseAmong(s.domains(), pods, nil)
}

// chooseAmong adds to the room that is kept, and returns only what it adds.
func (s *search) chooseAmong(domains []*cluster.Domain, pods int, kept map[types.NodeName]int) map[types.NodeName]int {
	var best *choice
	for _, d := range domains {
		byProduct := map[currency.Product][]*cluster.Node{}
		var all []*cluster.Node
		for _, host := range d.Hosts {
			if node := host.Node; s.offer(node).gpus[runningWork]-kept[node.Name] >= s.spec.GPUs {
				byProduct[node.Product()], all = append(byProduct[node.Product()], node), append(all, node)
			}
		}
		var candidates [][]*cluster.Node
		for _, product := range slices.Sorted(maps.Keys(byProduct)) {
			candidates = append(candidates, byProduct[product])
		}
		if len(byProduct) > 1 {
			candidates = append(candidates, all)
		}
		for _, nodes := range candidates {
			if c := s.fill(d, nodes, pods, kept); c != nil && (best == nil || c.compare(best) < 0) {
				best = c
			}
		}
	}
	if best == nil {
		return nil
	}
	return best.gpus
}

// fill takes the booking's own nodes first, and then those that are idlest. It returns nil if they are too few.
func (s *search) fill(d *cluster.Domain, nodes []*cluster.Node, pods int, kept map[types.NodeName]int) *choice {
	each, own := s.spec.GPUs, s.booking.gpus
	slots := func(node *cluster.Node) int { return (s.offers[node].gpus[runningWork] - kept[node.Name]) / each }
	busy := func(node *cluster.Node) int { return s.offers[node].gpus[runningWork] - s.offers[node].idle }
	c := &choice{gpus: map[types.NodeName]int{}, spare: -pods, depth: d.Depth}
	for _, node := range nodes {
		c.spare += slots(node)
	}
	if c.spare < 0 {
		return nil
	}
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int {
		return cmp.Or(own[b.Name]-own[a.Name], busy(a)-busy(b), slots(b)-slots(a))
	})
	products := sets.New[currency.Product]()
	for name := range kept {
		products.Insert(s.bookings.store.Cluster.Node(name).Product())
	}
	for _, node := range nodes {
		gpus := min(pods, slots(node)) * each
		if gpus == 0 {
			break
		}
		c.gpus[node.Name], pods = gpus, pods-gpus/each
		c.moved += max(0, gpus-own[node.Name])
		c.displaced += max(0, gpus+kept[node.Name]-s.offers[node].idle)
		products.Insert(node.Product())
	}
	c.mixed = products.Len() > 1
	return c
}

// explainShortage is for a search that has found no room.
func (s *search) explainShortage() *explain.BookingRefusal {
	reasons := [obstacles]v1alpha1.BookingReason{
		v1alpha1.BookingTooLarge, v1alpha1.BookingNodesOutOfService, v1alpha1.BookingInMaintenance, v1alpha1.BookingOverlaps, v1alpha1.BookingWorkInTheWay,
	}
	shortage := explain.BookingShortage{Spec: s.spec, Level: s.level}
	for obstacle, reason := range reasons {
		shortage.Reason, shortage.Room = reason, 0
		for _, d := range s.domains() {
			var room int
			for _, host := range d.Hosts {
				room += s.offer(host.Node).gpus[obstacle] / s.spec.GPUs
			}
			shortage.Room = max(shortage.Room, room)
		}
		if shortage.Room < s.spec.Pods {
			break
		}
	}
	if len(s.offers) == 0 {
		products := sets.New[currency.Product]()
		for _, host := range s.tree.Root().Hosts {
			products.Insert(host.Node.Product())
		}
		shortage.Products = sets.List(products.Delete(""))
	}
	rivals := sets.New[string]()
	for _, o := range s.offers {
		rivals.Insert(o.rival)
		shortage.Notice = max(shortage.Notice, o.notice)
	}
	shortage.Rivals = sets.List(rivals.Delete(""))
	return shortage.Refusal()
}

// soundPart is the booking's room that its nodes can still give. A node that its queue's pods are on keeps at least those.
func (bs *Bookings) soundPart(b *booking) (sound map[types.NodeName]int, pods int) {
	sound, each := map[types.NodeName]int{}, b.terms.GPUs
	for name, booked := range b.gpus {
		var gpus int
		if inService, maintained := bs.availability(name, b.terms); inService && !maintained {
			beside, _ := bs.bookedBeside(b, name, b.terms)
			if b.stage != dormant {
				beside += bs.protectedGPUs(b, name)
			}
			gpus = max(0, bs.soundGPUs(name)-beside) / each * each
		}
		gpus = min(booked, max(gpus, (wholeGPUs(b.used[name])+each-1)/each*each))
		if gpus > 0 && bs.nodes.Exists(name) {
			sound[name], pods = gpus, pods+gpus/each
		}
	}
	return sound, pods
}

// replaceFailedNodes looks for room beside the rest of a booking. One that has not begun may also move whole.
// Where there is too little it takes what there is, and keeps failed nodes for the rest, since they may come back.
func (bs *Bookings) replaceFailedNodes(b *booking) {
	if b.stage == void {
		return
	}
	kept, pods := bs.soundPart(b)
	newlyFailed := b.terms.Pods-pods > b.lacking
	b.lacking = b.terms.Pods - pods
	if b.lacking == 0 || !newlyFailed && b.searchAt.After(bs.store.Now) {
		return
	}
	b.searchAt = bs.store.Now.Add(searchAgainAfter)
	s, err := bs.newSearch(b, b.terms)
	if err != nil {
		return // The nodes that had its level have all gone.
	}
	s.replacing = true
	beside := slices.DeleteFunc(s.domains(), func(d *cluster.Domain) bool {
		for name := range kept {
			if !d.Contains(s.tree.Host(name)) {
				return true
			}
		}
		return false
	})
	added := s.chooseAmong(beside, b.lacking, kept)
	if added == nil && !b.stage.active() {
		if elsewhere := s.choose(b.terms.Pods); elsewhere != nil {
			added, kept = elsewhere, map[types.NodeName]int{}
		}
	}
	if room := s.mostRoom(beside, kept); added == nil && room > 0 {
		added = s.chooseAmong(beside, room, kept)
	}
	if added != nil {
		bs.move(b, kept, added)
	}
}

// mostRoom counts the pods that the best of the domains could add.
func (s *search) mostRoom(domains []*cluster.Domain, kept map[types.NodeName]int) (most int) {
	for _, d := range domains {
		var room int
		for _, host := range d.Hosts {
			room += max(0, s.offer(host.Node).gpus[runningWork]-kept[host.Node.Name]) / s.spec.GPUs
		}
		most = max(most, room)
	}
	return most
}

func (bs *Bookings) move(b *booking, kept, added map[types.NodeName]int) {
	missing := b.terms.Pods * b.terms.GPUs
	for name, gpus := range added {
		kept[name] += gpus
	}
	for _, gpus := range kept {
		missing -= gpus
	}
	b.lacking = missing / b.terms.GPUs
	for _, name := range slices.Sorted(maps.Keys(b.gpus)) {
		if failed := min(missing, b.gpus[name]-kept[name]); failed > 0 {
			kept[name], missing = kept[name]+failed, missing-failed
		}
	}
	bs.touch(b)
	b.gpus = kept
	bs.touch(b)
	bs.indexNodes()
}
