package overview

import (
	"math"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// GPUs counts thousandths of a GPU, by every route, or is Unknown. Its JSON is a number of GPUs, or null.
type GPUs currency.Milli

const (
	// Unknown is an amount that could not be read.
	Unknown GPUs = -1
	// One is a whole GPU.
	One = GPUs(currency.Whole)
)

// FromFloat reads a figure of a Gang object.
func FromFloat(gpus float64) GPUs {
	return GPUs(math.Round(min(max(gpus*float64(One), 0), math.MaxInt32*float64(One))))
}

// Plus is Unknown if either amount is.
func (g GPUs) Plus(other GPUs) GPUs {
	if g == Unknown || other == Unknown {
		return Unknown
	}
	return g + other
}

// Minus is Unknown if either amount is, and otherwise at least 0.
func (g GPUs) Minus(other GPUs) GPUs {
	if g == Unknown || other == Unknown {
		return Unknown
	}
	return max(0, g-other)
}

func (g GPUs) String() string {
	if g == Unknown {
		return "unknown"
	}
	return quota.GPU.Quantity(int64(g))
}

// MarshalJSON implements json.Marshaler.
func (g GPUs) MarshalJSON() ([]byte, error) {
	if g == Unknown {
		return []byte("null"), nil
	}
	return []byte(g.String()), nil
}

// Usage sets what pods hold beside what they do with it.
type Usage struct {
	Allocated GPUs `json:"allocated"`
	// Measured is the part of Allocated for which an agent has lately reported utilisation.
	Measured GPUs `json:"measured"`
	// Used is Measured weighted by that utilisation, and Idle the part of it whose pods do nothing.
	// Both are Unknown unless something is measured, or nothing is allocated.
	Used GPUs `json:"used"`
	Idle GPUs `json:"idle"`
}

func unmeasured(allocated GPUs) Usage {
	if allocated == 0 {
		return Usage{}
	}
	return Usage{Allocated: allocated, Used: Unknown, Idle: Unknown}
}

// Plus adds what is measured of either.
func (u Usage) Plus(other Usage) Usage {
	sum := unmeasured(u.Allocated.Plus(other.Allocated))
	sum.Measured = u.Measured + other.Measured
	if sum.Measured > 0 {
		sum.Used, sum.Idle = max(0, u.Used)+max(0, other.Used), max(0, u.Idle)+max(0, other.Idle)
	}
	return sum
}

// Utilization is the mean over the GPUs that are measured, in percent.
func (u Usage) Utilization() (percent int, known bool) {
	if u.Measured == 0 {
		return 0, false
	}
	return int((100*u.Used + u.Measured/2) / u.Measured), true
}
