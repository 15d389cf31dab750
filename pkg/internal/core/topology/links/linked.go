package links

// Linked reports whether NVLink connects the GPUs with no help from any other. A single GPU is linked.
func (w *Wiring) Linked(s Set) bool {
	if s&^w.all != 0 {
		return false
	}
	reached := s & -s
	for frontier := reached; frontier != 0 && reached != s; {
		frontier = w.peersOf(frontier) & s &^ reached
		reached |= frontier
	}
	return reached == s
}

func (w *Wiring) peersOf(s Set) (peers Set) {
	for i := range s.All() {
		peers |= w.peers[i]
	}
	return peers
}

// AlwaysLinked reports whether every set of that many GPUs is Linked, as it must be where the kubelet picks them.
// It is false for more GPUs than the node has, and may be wrongly so for a partial mesh of more than 16.
func (w *Wiring) AlwaysLinked(count int) bool {
	if count <= 1 || count > w.Len() {
		return count <= w.Len()
	}
	m := &w.alwaysLinked[count]
	if !m.known {
		m.known = true
		m.answer = w.alwaysRelayed(count) || w.all.enumerable(count) && w.allLinked(0, w.all, count)
	}
	return m.answer
}

// alwaysRelayed reports whether any two GPUs without an NVLink share more peers than a set of that size leaves out.
func (w *Wiring) alwaysRelayed(count int) bool {
	for j, peers := range w.peers {
		for i := range j {
			if !peers.Has(i) && (peers&w.peers[i]).Len() <= w.Len()-count {
				return false
			}
		}
	}
	return true
}

// allLinked reports whether s is Linked whichever of the candidates fill its missing places.
func (w *Wiring) allLinked(s, candidates Set, missing int) bool {
	if missing == 0 {
		return w.Linked(s)
	}
	for candidates.Len() >= missing {
		next := candidates & -candidates
		candidates &^= next
		if !w.allLinked(s|next, candidates, missing-1) {
			return false
		}
	}
	return true
}
