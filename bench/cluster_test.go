package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/test/binaries"
)

const (
	// account is the sandbox's user for a scheduler. Nothing else uses it, so the audit log has only the scheduler's writes.
	account = "muster-scheduler"
	// hang is how long to wait for one more bind. It is no claim about speed.
	hang = 2 * time.Minute
	// quiet is longer than the scheduler puts off any write about a pod.
	quiet = 1500 * time.Millisecond

	leafNodes, spineNodes = 16, 128
)

// devices is how a node offers its GPUs. It is also the node's product, by which pods choose.
type devices string

const (
	plugin devices = "plugin"
	dra    devices = "dra"
)

// cluster is a sandbox with no scheduler.
type cluster struct {
	t                    testing.TB
	client               *kubernetes.Clientset
	kubeconfig, auditLog string
	// created counts pods, and audited the bytes of the log that have been read.
	created, audited int

	mu       sync.Mutex
	bound    int
	lastBind time.Time
}

// startCluster has that many nodes of 8 GPUs for each way of offering them.
func startCluster(t testing.TB, nodes int, modes []devices, serverFlags ...string) *cluster {
	t.Helper()
	table := []byte("name,gpus,devices,product,spine,leaf\n")
	for _, mode := range modes {
		for i := range nodes {
			table = fmt.Appendf(table, "%[1]s-%[2]d,%[3]d,%[1]s,%[1]s,%[1]s-s%[4]d,%[1]s-l%[5]d\n", mode, i, nodeGPUs, i/spineNodes, i/leafNodes)
		}
	}
	c := &cluster{t: t, auditLog: filepath.Join(t.TempDir(), "audit.log")}
	policy := file(t, "policy.yaml", []byte(`apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: [`+account+`], verbs: [create, update, patch, delete, deletecollection]}]`))
	// The sandbox has no flag for its API server's flags, but runs any program in its place.
	server := file(t, "kube-apiserver", fmt.Appendf(nil, "#!/bin/sh\nexec %q run-kube-apiserver \"$@\" --audit-policy-file=%q --audit-log-path=%q %s\n",
		binaries.Path(t, "muster-sandbox"), policy, c.auditLog, strings.Join(serverFlags, " ")))
	sandbox := binaries.SandboxFor(t, time.Hour, t.TempDir(), new(bytes.Buffer), "up", "--scheduler=none", "--apiserver", server, "--nodes", file(t, "nodes.csv", table))
	client, admin := binaries.Connect(t, sandbox)
	c.client, c.kubeconfig = client, filepath.Join(filepath.Dir(admin), account+".kubeconfig")

	binds := coreinformers.NewFilteredPodInformer(client, corev1.NamespaceAll, 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" })
	_, err := binds.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bound, c.lastBind = c.bound+1, time.Now()
	}})
	check(t, err)
	go binds.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), binds.HasSynced)
	return c
}

// awaitBinds returns when the last of the pods created so far was bound.
func (c *cluster) awaitBinds(scheduler *process) time.Time {
	c.t.Helper()
	for since := time.Now(); ; {
		c.mu.Lock()
		bound, last := c.bound, c.lastBind
		c.mu.Unlock()
		if bound == c.created {
			return last
		}
		if min(time.Since(since), time.Since(last)) > hang {
			scheduler.stop()
		}
		select {
		case <-scheduler.ended:
			c.t.Fatalf("%d of %d pods were bound. The scheduler's log:\n%s", bound, c.created, &scheduler.stderr)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// write is a verb and what it was applied to, such as "create pods/binding".
type write string

// writes counts what the API server has logged of the scheduler since the last call, whether it succeeded or not.
func (c *cluster) writes() map[write]int {
	c.t.Helper()
	text, err := os.ReadFile(c.auditLog)
	check(c.t, err)
	text, c.audited = text[c.audited:], len(text)
	counts := map[write]int{}
	for line := range bytes.Lines(text) {
		var event auditv1.Event
		check(c.t, json.Unmarshal(line, &event))
		counts[write(event.Verb+" "+filepath.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource))]++
	}
	return counts
}
