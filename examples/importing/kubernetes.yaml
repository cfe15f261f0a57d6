apiVersion: v1
kind: List
items:
  - kind: Node
    metadata:
      name: gpu-1
      labels: {accelerator: a100}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      allocatable: {cpu: 31500m, memory: 250Gi, nvidia.com/gpu: "4", pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - kind: Pod
    metadata: {name: serve, namespace: search, creationTimestamp: "2025-03-13T08:00:00Z"}
    spec:
      nodeName: gpu-1
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      initContainers:
        - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
        - {name: fetch, resources: {requests: {cpu: "1", memory: 32Gi}}}
      containers:
        - {name: main, resources: {requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "3"}}}
    status: {phase: Running, startTime: "2025-03-13T08:00:02Z"}
  - kind: Pod
    metadata: {name: train, namespace: vision, creationTimestamp: "2025-03-13T09:00:00Z"}
    spec:
      priority: 100
      nodeSelector: {accelerator: a100}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, resources: {requests: {cpu: "8", nvidia.com/gpu: "2"}}}
    status: {phase: Pending}
