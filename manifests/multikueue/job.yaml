# Submit this to the manager. Kueue's label also makes a gang of the Job, on the worker that gets it.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  parallelism: 2
  completions: 2
  completionMode: Indexed
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources: {limits: {nvidia.com/gpu: 8}}
