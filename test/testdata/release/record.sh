#!/bin/sh
# Writes objects.yaml: what the scheduler and the agents of a release store in a cluster with evictions under way.
# The argument is the folder with that release's muster-sandbox and muster-scheduler. It needs kubectl.
set -eu
bin=$1
output=$(dirname "$0")/objects.yaml
work=$(mktemp -d)

printf 'name,product\n' > "$work/nodes.csv"
for i in 0 1 2 3 4; do echo "n$i,H100" >> "$work/nodes.csv"; done
"$bin/muster-sandbox" up --nodes "$work/nodes.csv" --agent-speed 20 > "$work/log" 2>&1 &
trap 'kill $!; wait; rm -r "$work"' EXIT
until grep -qs KUBECONFIG= "$work/log"; do sleep 1; done
KUBECONFIG=$(sed -n 's/.*KUBECONFIG=//p' "$work/log" | head -1)
export KUBECONFIG

# submit GANG PODS GPUS QUEUE
submit() {
	for i in $(seq 0 $(($2 - 1))); do
		kubectl create -f - <<-POD
			{apiVersion: v1, kind: Pod, metadata: {name: $1-$i, labels: {muster.dev/gang: $1, muster.dev/queue: $4},
			  annotations: {muster.dev/gang-size: "$2", muster.dev/checkpoint-timeout: 1h}},
			  spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: $3}}}]}}
		POD
	done
}
start() {
	submit "$@"
	kubectl wait --timeout=40s --for=condition=Ready pod -l "muster.dev/gang=$1"
}
noticed() { kubectl wait --timeout=40s --for=condition=muster.dev/Evicting pod "$1"; }

kubectl create -f - <<-QUEUES
	{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {quota: {gpu: 16}, limit: {gpu: 32}}}
QUEUES
kubectl create -f - <<-QUEUES
	{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: speech}, spec: {quota: {gpu: 16}, weight: 2}}
QUEUES
kubectl annotate node n4 sandbox.muster.dev/xid=3=79
kubectl wait --timeout=40s --for='jsonpath={.status.gpus[3].health.state}=Failed' gpunode n4

start steady 2 8 vision
start borrower 1 8 vision
start drained 1 8 vision
start shrunk 3 2 speech
kubectl patch pod shrunk-2 --subresource=status -p '{"status": {"phase": "Succeeded"}}'
sleep 2
kubectl delete pod shrunk-2

kubectl annotate node "$(kubectl get pod drained-0 -o 'jsonpath={.spec.nodeName}')" muster.dev/drain-at=now
noticed drained-0
submit preemptor 1 8 speech
noticed borrower-0
sleep 5

{
	echo "# Recorded at $(date -u +%FT%TZ) by record.sh."
	kubectl get nodes,gpunodes,queues,pods -o yaml
} > "$output"
