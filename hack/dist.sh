#!/bin/sh
# Writes dist/: an archive for each platform that is named, such as linux/arm64, the packaged chart, and checksums.
# It needs helm. Linux on another architecture needs a C cross compiler, since the agent loads NVML through cgo.
set -eu
cd "$(dirname "$0")/.."
go=${GO:-go}
host=$($go env GOHOSTOS)/$($go env GOHOSTARCH)
chart=deploy/helm/muster

fail() {
  echo "$*" >&2
  exit 1
}

# compiler prints the C compiler for a Linux platform. The variables are those that make images reads.
compiler() {
  case $1 in
    linux/amd64) echo "${CC_FOR_linux_amd64:-x86_64-linux-gnu-gcc}" ;;
    linux/arm64) echo "${CC_FOR_linux_arm64:-aarch64-linux-gnu-gcc}" ;;
  esac
}

# build PLATFORM FOLDER. Only the link differs from make build, whose cache holds: -s leaves out the symbol tables.
build() (
  export GOOS="${1%/*}" GOARCH="${1#*/}"
  if [ "$1" != "$host" ] && [ "$GOOS" = linux ]; then
    CC=$(compiler "$1")
    export CGO_ENABLED=1 CC
  fi
  if [ "$GOOS" = linux ]; then
    $go build -ldflags=-s -o "$2/" ./cmd/...
  else
    # The agent runs only on Linux.
    $go build -ldflags=-s -o "$2/" ./cmd/muster ./cmd/muster-sandbox ./cmd/muster-scheduler
  fi
)

# Compiling takes minutes, so whatever else can fail is tried first.
[ $# -gt 0 ] || set -- "$host"
command -v helm > /dev/null || fail "helm is needed, to package the chart."
for platform; do
  case $platform in
    "$host" | darwin/amd64 | darwin/arm64) ;;
    linux/amd64 | linux/arm64)
      command -v "$(compiler "$platform")" > /dev/null ||
        fail "$platform needs the C compiler $(compiler "$platform"). On Debian or Ubuntu, install crossbuild-essential-${platform#*/}. Or name a compiler in CC_FOR_linux_${platform#*/}."
      ;;
    *) fail "PLATFORMS has $platform; it takes linux/amd64, linux/arm64, darwin/amd64 and darwin/arm64, parted by spaces." ;;
  esac
done
version=$(sed -n 's/^appVersion: //p' $chart/Chart.yaml)

rm -rf dist
helm package $chart --destination dist
for platform; do
  name=muster-$version-${platform%/*}-${platform#*/}
  build "$platform" "dist/$name/bin"
  cp -R manifests docs README.md CHANGELOG.md LICENSE "dist/$name"
  tar -czf "dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C dist "$name"
  rm -r "dist/$name"
done
cd dist
sha256sum -- *.tar.gz *.tgz > checksums.txt
cat checksums.txt
