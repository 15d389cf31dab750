package framework

import (
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/propertytest"
)

func TestMain(m *testing.M) {
	propertytest.Seed(100)
	m.Run()
}
