#!/usr/bin/env bash
# fetch-tools.sh FOLDER puts the programs of the real test cluster in FOLDER/bin.
# It unpacks Debian's packages and does not install them, which would start containerd on the host.
set -euo pipefail

needs() { command -v "$1" > /dev/null || { echo "$1 is needed, to fetch $2. See docs/development/contributing.md." >&2; exit 1; }; }

mkdir -p "$1/bin"
folder=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

kubernetes=(kube-apiserver kube-controller-manager kube-scheduler kubelet helm)
if ! PATH=$folder/bin:$PATH hash "${kubernetes[@]}" 2> /dev/null; then
  needs micromamba "${kubernetes[*]}, which are not all on PATH"
  micromamba create --yes --quiet --prefix "$folder/conda" --override-channels --channel conda-forge kubernetes-server=1.34.3 kubernetes-helm=4.2.0
  for program in "${kubernetes[@]}"; do ln -sf "../conda/bin/$program" "$folder/bin"; done
fi

runtime=(containerd containerd-shim-runc-v2 ctr runc ptp host-local loopback busybox)
if ! PATH=$folder/bin hash "${runtime[@]}" 2> /dev/null; then
  needs apt-get "${runtime[*]}, unless you put them in $folder/bin"
  cd "$scratch"
  # With lists of its own, apt needs no root and leaves the host's as they are.
  mkdir -p lists/partial cache
  apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download containerd runc containernetworking-plugins busybox-static
  for package in *.deb; do dpkg --extract "$package" unpacked; done
  for program in "${runtime[@]}"; do
    install "$(find unpacked -type f -executable -name "$program" -print -quit)" "$folder/bin"
  done
fi
