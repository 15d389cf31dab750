#!/bin/sh
# Rewrites the deep copies, the CRDs and the client from the types in pkg/apis/v1alpha1. It needs kubectl.
# With --check it changes nothing, and fails if one of them is stale.
set -eu
cd "$(dirname "$0")/.."

module=github.com/muster-scheduler/muster
types=pkg/apis/v1alpha1
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
tool() { "${GO:-go}" tool -modfile=hack/tools/go.mod "$@"; }

tool controller-gen object crd:allowDangerousTypes=true "paths=./$types" "output:object:dir=$out/$types" "output:crd:dir=$out/unpatched"

mkdir -p "$out/deploy/crds"
for crd in "$out"/unpatched/*.yaml; do
  plural=$(basename "${crd##*_}" .yaml)
  {
    echo "# Made from $types by hack/generate.sh. Deleting a CRD deletes its objects, so helm uninstall leaves it."
    if [ -e "$types/$plural.patch.yaml" ]; then
      KUBECONFIG=/dev/null kubectl patch --local --filename "$crd" --type json --patch-file "$types/$plural.patch.yaml" --output yaml
    else
      sed '/^---$/d' "$crd"
    fi
  } > "$out/deploy/crds/$plural.yaml"
done

client=pkg/client
tool client-gen --clientset-name versioned --input-base "$module/pkg" --input apis/v1alpha1 \
  --output-dir "$out/$client/clientset" --output-pkg "$module/$client/clientset"
tool lister-gen --output-dir "$out/$client/listers" --output-pkg "$module/$client/listers" "./$types"
tool informer-gen --output-dir "$out/$client/informers" --output-pkg "$module/$client/informers" \
  --versioned-clientset-package "$module/$client/clientset/versioned" --listers-package "$module/$client/listers" "./$types"
# lister-gen expects a function called Resource, which is the name of one of our types.
for lister in "$out/$client"/listers/apis/v1alpha1/*.go; do
  sed 's/\.Resource(\("[a-z]*"\))/.GroupVersion.WithResource(\1).GroupResource()/' "$lister" > "$out/lister"
  mv "$out/lister" "$lister"
done

for path in "$types/zz_generated.deepcopy.go" deploy/crds "$client/clientset" "$client/informers" "$client/listers"; do
  if [ "${1:-}" = --check ]; then
    diff -ru "$path" "$out/$path" || { echo "$path is stale: run make generate." >&2; exit 1; }
  else
    rm -rf "$path"
    mv "$out/$path" "$path"
  fi
done
