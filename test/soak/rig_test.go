package soak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-scheduler/muster/test/binaries"
)

const (
	// hang is how long to wait before calling something stuck. It is no claim about speed.
	hang = 5 * time.Minute
	// longestRun bounds the sandbox's life, and that of the scheduler's token.
	longestRun = 7 * 24 * time.Hour
	pollPeriod = 50 * time.Millisecond
	namespace  = metav1.NamespaceDefault
)

// rig is a sandbox that is set up for a trace, and has no scheduler. Its context ends, with the cause, at the first failure.
type rig struct {
	t     *testing.T
	ctx   context.Context
	fail  context.CancelCauseFunc
	group sync.WaitGroup

	sandbox    *exec.Cmd
	admin      string
	connection *rest.Config
	client     kubernetes.Interface
	// token is that of the account in deploy/rbac.yaml.
	token string
	// submissions is the path of the trace's Jobs.
	submissions, logs string
	nodes             []corev1.Node
	slices            []resourceapi.ResourceSlice
}

func newRig(t *testing.T, random *rand.Rand) *rig {
	t.Helper()
	r := &rig{t: t, submissions: filepath.Join(t.TempDir(), "jobs.json"), logs: keepLogs(t)}
	args := []string{
		"stage", r.submissions, "--scheduler=none", "--log-dir", r.logs, "--speed", strconv.FormatFloat(*speed, 'g', -1, 64),
		"--nodes", r.file(fleetTable()), "--queues", r.file(queuesYAML()), "--jobs", cmp.Or(fromRoot(*jobsFile), r.file(jobsTable(random))),
		"--apiserver", os.Getenv("MUSTER_APISERVER"),
	}
	r.sandbox = binaries.SandboxFor(t, longestRun, t.TempDir(), new(bytes.Buffer), args...)
	_, r.admin = binaries.Connect(t, r.sandbox)
	var err error
	r.connection, err = clientcmd.BuildConfigFromFlags("", r.admin)
	r.check(err)
	r.connection.QPS, r.connection.ContentType, r.connection.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	r.client = kubernetes.NewForConfigOrDie(r.connection)
	r.ctx, r.fail = context.WithCancelCause(t.Context())
	t.Cleanup(r.group.Wait)

	r.install("rbac.yaml", "policy.yaml")
	nodes, err := r.client.CoreV1().Nodes().List(r.ctx, metav1.ListOptions{})
	r.check(err)
	slices, err := r.client.ResourceV1().ResourceSlices().List(r.ctx, metav1.ListOptions{})
	r.check(err)
	r.nodes, r.slices = nodes.Items, slices.Items
	return r
}

// fromRoot reads a path as one who runs make would mean it.
func fromRoot(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(binaries.Root(), path)
}

func keepLogs(t *testing.T) string {
	if *logDir != "" {
		return fromRoot(*logDir)
	}
	dir, err := os.MkdirTemp("", "muster-soak-") //nolint:usetesting // It outlasts a failure.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the logs are in", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// install applies files of deploy/, and takes a token for the scheduler's account.
func (r *rig) install(files ...string) {
	groups, err := restmapper.GetAPIGroupResources(r.client.Discovery())
	r.check(err)
	mapper, client := restmapper.NewDiscoveryRESTMapper(groups), dynamic.NewForConfigOrDie(r.connection)
	for _, name := range files {
		text, err := os.ReadFile(filepath.Join(binaries.Root(), "deploy", name))
		r.check(err)
		for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
			var object unstructured.Unstructured
			err = documents.Decode(&object)
			if errors.Is(err, io.EOF) {
				break
			}
			r.check(err)
			if object.Object == nil {
				continue
			}
			mapping, err := mapper.RESTMapping(object.GroupVersionKind().GroupKind())
			r.check(err)
			_, err = client.Resource(mapping.Resource).Namespace(object.GetNamespace()).Create(r.ctx, &object, metav1.CreateOptions{})
			r.check(err)
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(longestRun.Seconds()))}}
	token, err := r.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(r.ctx, "muster-scheduler", request, metav1.CreateOptions{})
	r.check(err)
	r.token = token.Status.Token
}

// kubeconfig writes one for the scheduler's account.
func (r *rig) kubeconfig(server string, authority []byte) string {
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"soak": {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"soak": {Token: r.token}},
		Contexts:       map[string]*clientcmdapi.Context{"soak": {Cluster: "soak", AuthInfo: "soak"}},
		CurrentContext: "soak",
	})
	r.check(err)
	return r.file(string(text))
}

func (r *rig) schedulerPath() string {
	return cmp.Or(fromRoot(*program), binaries.Path(r.t, "muster-scheduler"))
}

// launch starts a program that ends with the run, and adds to the log of that name.
func (r *rig) launch(name, path string, args ...string) (*exec.Cmd, error) {
	log, err := os.OpenFile(r.logPath(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.CommandContext(r.ctx, path, args...)
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "GORACE=halt_on_error=1")
	return cmd, cmd.Start()
}

func (r *rig) logPath(name string) string { return filepath.Join(r.logs, name+".log") }

// runDefaultScheduler runs it with no lease, which a restart of the API server would cost it.
func (r *rig) runDefaultScheduler() {
	version, err := r.client.Discovery().ServerVersion()
	if err == nil {
		var cmd *exec.Cmd
		cmd, err = r.launch("kube-scheduler", r.sandbox.Path, "run-kube-scheduler", "--kubeconfig", r.admin, "--secure-port=0",
			"--leader-elect=false", "--emulated-version="+version.Major+"."+strings.TrimSuffix(version.Minor, "+"))
		if err == nil {
			err = cmd.Wait()
		}
	}
	r.fail(fmt.Errorf("the default scheduler stopped: %w", err))
}

// insist repeats a request through an outage, and reports whether it did what was asked. A create that finds its own
// earlier attempt has done so.
func (r *rig) insist(request func() error) (done bool) {
	var last error
	if wait.PollUntilContextTimeout(r.ctx, 4*pollPeriod, hang, true, func(context.Context) (bool, error) {
		last = request()
		done = last == nil || apierrors.IsAlreadyExists(last)
		return done || apierrors.IsNotFound(last) || apierrors.IsInvalid(last), nil
	}) != nil {
		r.fail(fmt.Errorf("a request has failed for %s: %w", hang, last))
	}
	return done
}

// await reports whether the condition came to hold before the context ended.
func (*rig) await(ctx context.Context, holds func() bool) bool {
	return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(context.Context) (bool, error) { return holds(), nil }) == nil
}

func (r *rig) sleep(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-r.ctx.Done():
	}
}

func (r *rig) file(text string) string {
	path := filepath.Join(r.t.TempDir(), "file")
	r.check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// check is for the test's own goroutine.
func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
