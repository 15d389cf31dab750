#!/bin/sh
# Rewrites the files of deploy/, or of the copy of it that is named, that are made from others. It needs helm.
set -eu
cd "${1:-$(dirname "$0")/../deploy}"

# A chart cannot read files outside its folder.
for crd in crds/*.yaml; do
  { echo "# A copy of deploy/$crd, made by hack/manifests.sh."; cat "$crd"; } > "helm/muster/definitions/${crd#crds/}"
done

# render FILE COMMENT [FLAG...]
render() {
  file=$1 comment=$2
  shift 2
  # kubectl would run a hook at once, and leave its account behind.
  text=$(helm template muster helm/muster --no-hooks --namespace kube-system --kube-version 1.34.0 --set image.repository=REGISTRY,image.tag=TAG "$@")
  {
    echo "# $comment"
    echo "# Made from deploy/helm/muster by hack/manifests.sh. Edit the chart, and run make manifests."
    # Releases of Helm differ in their blank lines.
    printf '%s\n' "$text" | sed -e 1d -e '/^# Source: /d' -e '/^# A copy of /d' -e '/^# Made from pkg/d' -e '/^ *$/d'
  } > "$file"
}

render muster.yaml "All of Muster, once REGISTRY and TAG are replaced: see docs/tasks/install.md. Deleting all of it deletes every Queue, Booking and Gang."
render rbac.yaml "The scheduler's account and rights, and the roles of those who use Muster." --show-only templates/rbac.yaml
render policy.yaml "The admission policies that go with rbac.yaml." --show-only templates/policy.yaml
render agent.yaml "The agent's account, and the policy that holds each agent to its own node's GPUNode." --show-only templates/agent-account.yaml
render fill-user.yaml "For Kubernetes 1.36 or later, beside muster.yaml or policy.yaml: the policy that fills in muster.dev/user." --kube-version 1.36.0 --show-only templates/fill-user.yaml
