package monitor

import (
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/propertytest"
)

func TestMain(m *testing.M) {
	propertytest.Seed(40) // Few, since each case plays up to hours of samples.
	m.Run()
}
