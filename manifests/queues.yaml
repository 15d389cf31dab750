# Three teams that split the cluster's GPUs 40/30/30, however many nodes it has. Each may borrow what the others leave
# idle. A pod names its team with muster.dev/queue, or its namespace does, with a label of that name.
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
