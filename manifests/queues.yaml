# Three teams that split the cluster's GPUs 40/30/30, however many nodes it has. Each may borrow what the others leave
# idle. A pod names its team with muster.dev/queue. Put that label on a namespace to keep all its pods in one queue.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  quota: {gpu: 40%}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: speech
spec:
  quota: {gpu: 30%}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: language
spec:
  quota: {gpu: 30%}
