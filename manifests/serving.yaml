# Four replicas, kept apart by zone, then by switch, then by node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 4
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: muster-spread
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
