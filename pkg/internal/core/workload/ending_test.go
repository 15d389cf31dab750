package workload

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func TestFinished(t *testing.T) {
	ownedBy := func(kind string) string { return "ownerReferences: [{kind: " + kind + ", controller: true}]" }
	for text, want := range map[string]bool{
		"metadata: {" + ownedBy("Job") + "}": true,
		// A Job counts this one as a success, and does not replace it.
		"metadata: {" + ownedBy("Job") + `}, status: {reason: Terminated, conditions: [{type: DisruptionTarget, status: "True"}]}`: true,
		"spec: {restartPolicy: Always}":                                                             true,
		"metadata: {" + ownedBy("ReplicaSet") + "}":                                                 false,
		"metadata: {" + ownedBy("RayCluster") + "}, spec: {restartPolicy: Never}":                   false,
		"metadata: {" + ownedBy("Custom") + "}, spec: {restartPolicy: Always}":                      false,
		"metadata: {" + ownedBy("Job") + ", deletionTimestamp: '2030-01-01T00:00:00Z'}":             false,
		"metadata: {" + ownedBy("Job") + ", annotations: {placement.muster.dev/untracked: 'true'}}": false,
	} {
		if Finished(parsePod(t, text)) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestReadRejection(t *testing.T) {
	for status, want := range map[string]bool{
		"reason: UnexpectedAdmissionError":                                       true,
		"reason: TopologyAffinityError":                                          true,
		"reason: OutOfnvidia.com/gpu":                                            true,
		"reason: SysctlForbidden, message: 'Pod was rejected: forbidden sysctl'": true,
		"reason: Evicted, message: 'The node was low on resource: memory.'":      false,
		"reason: DeadlineExceeded":                                               false,
		"":                                                                       false,
	} {
		if _, got := ReadRejection(parsePod(t, "metadata: {annotations: {placement.muster.dev/terms: '{}'}}, status: {"+status+"}")); got != want {
			t.Errorf("%s: want %v", status, want)
		}
		if _, got := ReadRejection(parsePod(t, "status: {"+status+"}")); got {
			t.Errorf("%s counts on a pod that Muster did not bind", status)
		}
	}
}

func TestStartup(t *testing.T) {
	const (
		plain    = "containers: [{name: main}]"
		withInit = "initContainers: [{name: init}], " + plain
		sidecar  = "initContainers: [{name: init, restartPolicy: Always}], " + plain
		two      = "restartPolicy: OnFailure, containers: [{name: main}, {name: other}]"
		runs     = "state: {running: {startedAt: '2030-01-01T00:10:00Z'}}"
		pulls    = "state: {waiting: {reason: ImagePullBackOff}}"
		awaits   = "containerStatuses: [{name: main, state: {waiting: {reason: PodInitializing}}}]"
	)
	exited := func(code string) string {
		return "{terminated: {exitCode: " + code + ", startedAt: '2030-01-01T00:39:00Z', finishedAt: '2030-01-01T00:40:00Z'}}"
	}
	bound := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const never, unknown = -1, -2
	for name, c := range map[string]struct {
		spec, status string
		// since is in minutes after the bind.
		since   int
		crashed bool
	}{
		"no word from the kubelet":          {plain, "phase: Pending", 0, false},
		"an image that does not pull":       {plain, "containerStatuses: [{name: main, " + pulls + "}]", 0, false},
		"running and not ready":             {plain, "phase: Running, containerStatuses: [{name: main, ready: false, " + runs + "}]", never, false},
		"an init container at work":         {withInit, "initContainerStatuses: [{name: init, " + runs + "}], " + awaits, never, false},
		"a pull after a long init":          {withInit, "initContainerStatuses: [{name: init, state: " + exited("0") + "}], " + awaits, 40, false},
		"an init container that crashes":    {withInit, "initContainerStatuses: [{name: init, lastState: " + exited("1") + "}], " + awaits, unknown, true},
		"a sidecar that is starting":        {sidecar, "initContainerStatuses: [{name: init, started: false, " + runs + "}], " + awaits, never, false},
		"a pull beside a sidecar":           {sidecar, "initContainerStatuses: [{name: init, started: true, " + runs + "}], containerStatuses: [{name: main, " + pulls + "}]", unknown, false},
		"a pull beside a running container": {two, "containerStatuses: [{name: main, " + runs + "}, {name: other, " + pulls + "}]", 0, false},
		"one container done":                {two, "phase: Running, containerStatuses: [{name: main, " + runs + "}, {name: other, state: " + exited("0") + "}]", never, false},
		"one container crashed":             {two, "phase: Running, containerStatuses: [{name: main, " + runs + "}, {name: other, state: " + exited("1") + "}]", unknown, true},
	} {
		got := readStartup(parsePod(t, "spec: {"+c.spec+"}, status: {"+c.status+"}"), bound)
		since := never
		switch {
		case !got.Since.IsZero():
			since = int(got.Since.Sub(bound).Minutes())
		case got.Obstacle != "":
			since = unknown
		}
		if since != c.since || got.Crashed != c.crashed {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
