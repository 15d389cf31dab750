package profiles

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"
)

func TestVersionToEmulate(t *testing.T) {
	for _, test := range []struct {
		server version.Info
		want   string
	}{
		{version.Info{Major: "1", Minor: "34"}, "1.34"},
		{version.Info{Major: "1", Minor: "35+", GitVersion: "v1.35.2-eks-1"}, "1.35"},
		{version.Info{GitVersion: "v1.36.1"}, "1.36"},
		{version.Info{Major: "1", Minor: "37", EmulationMajor: "1", EmulationMinor: "35"}, "1.35"},
		{version.Info{Major: "1", Minor: "38"}, "1.37"},
		{version.Info{Major: "1", Minor: "33"}, "Kubernetes 1.33, and Muster needs 1.34 or later"},
		{version.Info{}, "give --emulated-version"},
	} {
		if got := fmt.Sprint(versionToEmulate(test.server)); !strings.Contains(got, test.want) {
			t.Errorf("%#v: got %s, want %s", test.server, got, test.want)
		}
	}
}
