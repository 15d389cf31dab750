package buildinfo

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestEveryVersionMakesAValidLabel(t *testing.T) {
	long := "v1.0.0-" + strings.Repeat("a", 55)
	for version, want := range map[string]string{
		"(devel)": "devel",
		"v0.1.0":  "v0.1.0",
		"v0.0.0-20260102030405-0123456789ab+dirty": "v0.0.0-20260102030405-0123456789ab_dirty",
		long + ".1": long,
	} {
		if got := label(version); got != want || len(validation.IsValidLabelValue(got)) > 0 {
			t.Errorf("%s gives %q, want %q", version, got, want)
		}
	}
}
