package links_test

import (
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/propertytest"
)

func TestMain(m *testing.M) {
	propertytest.Seed(500)
	m.Run()
}
