package plan

import (
	"testing"

	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/propertytest"
)

func TestMain(m *testing.M) {
	propertytest.Seed(20)
	klog.SetLogger(klog.Logger{})
	m.Run()
}
