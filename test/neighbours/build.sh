#!/usr/bin/env bash
# Builds the programs that the go.mod in each folder here names, unmodified, into the folder that is given. Beside each
# goes a link to its source, from which the tests take its CRDs, webhooks and examples.
set -euo pipefail
out=$1
cd "$(dirname "$0")"

# Karpenter and Trainer need a newer Go than Muster does.
newer_go=go1.27.3

build() {
  local name=$1 module=$2 toolchain=${3:-$("${GO:-go}" env GOTOOLCHAIN)}
  mkdir -p "$out/$name"
  # Each has its own version of Kubernetes to compile, and that is twice as fast without optimization.
  GOTOOLCHAIN=$toolchain CGO_ENABLED=0 "${GO:-go}" -C "$name" build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$out/$name/" tool
  ln -sfn "$(GOTOOLCHAIN=$toolchain "${GO:-go}" -C "$name" list -m -f '{{.Dir}}' "$module")" "$out/$name/source"
}

build karpenter sigs.k8s.io/karpenter "$newer_go"
build keda github.com/kedacore/keda/v2
build kueue sigs.k8s.io/kueue
build mpi-operator github.com/kubeflow/mpi-operator
build trainer github.com/kubeflow/trainer/v2 "$newer_go"
build training-operator github.com/kubeflow/training-operator
build volcano volcano.sh/volcano

# Of Cluster Autoscaler, the tests use only the CRD of ProvisioningRequest.
autoscaler=sigs.k8s.io/cluster-autoscaler@v0.0.0-k8s.v1.37.0
"${GO:-go}" -C / mod download "$autoscaler"
mkdir -p "$out/cluster-autoscaler"
ln -sfn "$("${GO:-go}" env GOMODCACHE)/$autoscaler" "$out/cluster-autoscaler/source"
