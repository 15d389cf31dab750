package packing

import (
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/propertytest"
)

func TestMain(m *testing.M) {
	propertytest.Seed(1000)
	m.Run()
}
