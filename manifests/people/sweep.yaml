# Alice's 12 trials of 2 GPUs each, which start one by one.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: robotics
  annotations:
    muster.dev/user: alice
    muster.dev/runtime: 1h
spec:
  completionMode: Indexed
  completions: 12
  parallelism: 12
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 2
