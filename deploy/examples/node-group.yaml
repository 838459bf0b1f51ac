# One to three workers in each zone of the AWSCluster of aws-cluster.yaml. See docs/node-groups.md.
# Put in your own AMI, instance profile, join token and CA hash.
apiVersion: v1
kind: Secret
metadata:
  name: workers-bootstrap
  # The namespace that Orlop runs in.
  namespace: orlop-system
type: orlop.dev/bootstrap
stringData:
  # From `kubeadm token create --ttl 2h`. It can be read in the cloud and on the nodes, so keep it
  # short-lived, and write a new one here before it expires. That replaces no node.
  token: CHANGE-ME
  # Any edit of this replaces every node.
  userData: |
    #!/bin/sh
    set -eu
    echo 'KUBELET_EXTRA_ARGS=--cloud-provider=external --node-labels={{orlop.labels}} --register-with-taints={{orlop.taints}}' \
      > /etc/default/kubelet
    kubeadm join '{{orlop.endpoint}}' --token '{{orlop.token}}' --discovery-token-ca-cert-hash sha256:CHANGE-ME
---
apiVersion: deckhouse.io/v1
kind: AWSInstanceClass
metadata:
  name: workers
spec:
  instanceType: m6i.large
  # A Debian or Ubuntu image that has kubeadm, the kubelet and a container runtime.
  ami: ami-0123456789abcdef0
  diskSizeGb: 50
  diskType: gp3
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata:
  name: workers
  annotations:
    orlop.dev/managed: "true"
    orlop.dev/bootstrap-secret: workers-bootstrap
    orlop.dev/aws-cluster: default/example
    # The nodes' instance profile.
    orlop.dev/identity: example-nodes
spec:
  nodeType: CloudEphemeral
  cloudInstances:
    classReference: { kind: AWSInstanceClass, name: workers }
    minPerZone: 1
    maxPerZone: 3
  nodeTemplate:
    labels:
      example.com/pool: workers
