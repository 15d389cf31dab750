package kinds

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func TestLatePodsRefuseAQuantityThatWouldTakeHours(t *testing.T) {
	for amount, want := range map[string]string{"e999999999": "power of ten", "\u00a01e-999999999": "power of ten", strings.Repeat("9", 5000): "longer than"} {
		key := func(key keys.Key) (string, bool) { return "cpu=" + amount, key == keys.LateRequests }
		err := restate(&workload.Late{Like: &corev1.Pod{}}, key)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the key with %.20q gave %v", amount, err)
		}
		list, err := structpb.NewValue([]any{map[string]any{"total": map[string]any{"cpu": amount}}})
		if err != nil {
			t.Fatal(err)
		}
		err = (&answer{}).expect(list, &corev1.Pod{}, key)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a total of %.20q gave %v", amount, err)
		}
	}
}
