package controlplane

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// account is a user of the API server, with a kubeconfig of its own.
type account struct {
	user       string
	group      string
	kubeconfig string
}

var (
	adminAccount  = account{"admin", user.SystemPrivilegedGroup, "kubeconfig"}
	musterAccount = account{"muster-scheduler", user.SystemPrivilegedGroup, "muster-scheduler.kubeconfig"}
	// The API server's own roles cover the stock scheduler.
	defaultSchedulerAccount = account{user.KubeScheduler, user.AllAuthenticated, "kube-scheduler.kubeconfig"}
)

const (
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	signingKeyFile  = "service-accounts.key"
	tokensFile      = "tokens.csv"
)

// writeCredentials makes every key and token afresh, for one run of one server.
func writeCredentials(dir, server string) error {
	// The chain ends with its own authority, so it serves as the clients' root too.
	chain, servingKey, err := cert.GenerateSelfSignedCertKey(loopback, nil, []string{"localhost"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	files := map[string][]byte{servingCertFile: chain, servingKeyFile: servingKey, signingKeyFile: signingKey}
	for _, a := range []account{adminAccount, musterAccount, defaultSchedulerAccount} {
		const name = "muster-sandbox"
		token := rand.Text()
		files[tokensFile] = fmt.Appendf(files[tokensFile], "%s,%s,%s,%s\n", token, a.user, a.user, a.group)
		files[a.kubeconfig], err = clientcmd.Write(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: chain}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{a.user: {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: a.user}},
			CurrentContext: name,
		})
		if err != nil {
			return err
		}
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
