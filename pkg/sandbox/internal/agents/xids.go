package agents

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// annotationXid on a node gives GPUs an error each, as in 3=79,4=74.
const annotationXid = kubelet.AnnotationPrefix + "xid"

// xids holds the errors of each GPU, by its index.
type xids map[int][]telemetry.Xid

func parseXids(text string, gpus int) (xids, error) {
	all := xids{}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		left, right, _ := strings.Cut(entry, "=")
		gpu, gpuErr := strconv.Atoi(left)
		xid, xidErr := strconv.ParseUint(right, 10, 32)
		if gpuErr != nil || xidErr != nil {
			return nil, fmt.Errorf("%s: %.80q is not a GPU's index and an Xid, such as 3=79", annotationXid, entry)
		}
		if gpu < 0 || gpu >= gpus {
			return nil, fmt.Errorf("%s: there is no GPU %d; the last is %d", annotationXid, gpu, gpus-1)
		}
		all[gpu] = append(all[gpu], telemetry.Xid(xid))
	}
	return all, nil
}
