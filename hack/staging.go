//go:build never

// Package hack pins the Kubernetes staging modules that Muster does not import.
//
// k8s.io/kubernetes requires each of them at v0.0.0, which does not exist. Our own requirement
// wins over that one, but only while an import keeps `go mod tidy` from dropping it. A replace
// directive would do the same job and break `go install`.
package hack

import (
	_ "k8s.io/cluster-bootstrap/token/api"
	_ "k8s.io/code-generator/pkg/namer"
	_ "k8s.io/cri-api/pkg/errors"
	_ "k8s.io/cri-client/pkg/util"
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/endpointslice/util"
	_ "k8s.io/externaljwt/apis/v1"
	_ "k8s.io/kube-aggregator/pkg/apis/apiregistration"
	_ "k8s.io/kube-controller-manager/config/v1alpha1"
	_ "k8s.io/kube-proxy/config/v1alpha1"
	_ "k8s.io/metrics/pkg/apis/metrics"
	_ "k8s.io/mount-utils"
	_ "k8s.io/pod-security-admission/api"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
