package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// This file runs other projects' controllers as processes beside a control plane.

// installDefinitions creates the CRDs in the files that match, and returns their kinds in the versions that are stored.
func (p *controlPlane) installDefinitions(t testing.TB, pattern string) (kinds []workloadKind) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		var definition unstructured.Unstructured
		var typed struct {
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct {
					Name    string
					Storage bool
				}
			}
		}
		text := []byte(read(t, path))
		check(t, yaml.Unmarshal(text, &definition))
		check(t, yaml.Unmarshal(text, &typed))
		_, err := p.dynamic.Resource(definitionKind.resource()).Create(t.Context(), &definition, metav1.CreateOptions{})
		check(t, err)
		for _, version := range typed.Spec.Versions {
			if version.Storage {
				kinds = append(kinds, workloadKind{typed.Spec.Group + "/" + version.Name, typed.Spec.Names.Kind})
			}
		}
	}
	return kinds
}

// startProgram runs a program as the cluster's administrator until the test ends. Words such as NAME=value go to its environment.
func (p *controlPlane) startProgram(t testing.TB, path string, words ...string) {
	t.Helper()
	var log bytes.Buffer
	program := exec.CommandContext(t.Context(), path)
	program.Env, program.Stdout, program.Stderr = append(os.Environ(), "KUBECONFIG="+p.admin), &log, &log
	for _, word := range words {
		if variable.MatchString(word) {
			program.Env = append(program.Env, word)
		} else {
			program.Args = append(program.Args, word)
		}
	}
	check(t, program.Start())
	t.Cleanup(func() {
		_ = program.Wait() // It reports the end of the context.
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", filepath.Base(path), log.Bytes()[max(0, log.Len()-4000):])
		}
	})
}

var variable = regexp.MustCompile(`^[A-Z_]+=`)

// endpoint is a free port on loopback, and a certificate for a program to serve there. The certificate is its own authority.
type endpoint struct {
	address, port string
	// folder has tls.crt, tls.key and ca.crt. It is where controller-runtime looks for them if TMPDIR is root.
	root, folder string
	certificate  []byte
}

func newEndpoint(t testing.TB) *endpoint {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	template.Subject.CommonName = "loopback"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	e := &endpoint{address: vacantAddress(), root: t.TempDir(), certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})}
	_, e.port, _ = strings.Cut(e.address, ":")
	e.folder = filepath.Join(e.root, "k8s-webhook-server", "serving-certs")
	check(t, os.MkdirAll(e.folder, 0o700))
	for name, text := range map[string][]byte{"tls.crt": e.certificate, "ca.crt": e.certificate, "tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})} {
		check(t, os.WriteFile(filepath.Join(e.folder, name), text, 0o600))
	}
	return e
}

var webhookService = regexp.MustCompile(`service:\s+name: \S+\s+namespace: \S+\s+path: (\S+)(\s+port: 443)?`)

// registerWebhooks applies a program's own configurations, with the endpoint in place of their service.
func (p *controlPlane) registerWebhooks(t testing.TB, name, manifests string, e *endpoint) {
	t.Helper()
	hooks := webhookService.ReplaceAllString(manifests, fmt.Sprintf("{url: 'https://%s$1', caBundle: %s}", e.address, base64.StdEncoding.EncodeToString(e.certificate)))
	check(t, p.applyIn(t.Context(), "", strings.ReplaceAll(hooks, "-webhook-configuration", "-"+name)))
}

func (e *endpoint) await(t testing.TB, name string) {
	t.Helper()
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(e.certificate)
	eventually(t, name+" serves", func() bool {
		connection, err := tls.Dial("tcp", e.address, &tls.Config{RootCAs: trusted})
		return err == nil && connection.Close() == nil
	})
}
