apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: standard}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - name: standard
          resources: [{name: cpu, nominalQuota: 20}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: batch, namespace: vision}
spec: {clusterQueue: research}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  parallelism: 8
  template:
    spec:
      containers: [{name: main, resources: {requests: {cpu: 2}}}]
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 3
          template:
            spec:
              containers: [{name: main, resources: {limits: {cpu: 2}}}]
