# What the names of all objects start with. Empty: the name of the release, cut to 30 characters with a hash.
name: ""

image:
  # Where you pushed the image from deploy/image/build.
  repository: muster
  # Empty: the chart's appVersion.
  tag: ""
  pullSecrets: []

controllers:
  # 1, 3 or 5; or 0 for a release of agents alone.
  count: 3
  storage: 5Gi
  storageClass: ""
  # Agents outside Kubernetes need NodePort or LoadBalancer here, and an address for each controller.
  serviceType: ClusterIP
  advertise: []
  extraArgs: []
  # A Secret of variables that projects refer to.
  envSecret: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}

page:
  url: ""
  # A kubernetes.io/tls Secret. Without one, the page has a certificate from the cluster's own authority.
  tlsSecret: ""
  # Serve plain HTTP, since an ingress adds TLS.
  behindProxy: false

# The text of a project file. It is mounted, for `muster project apply`.
projects: ""

# By zone:
#   eu:
#     replicas: 2
#     sshSecret: muster-ssh-eu   # with the keys `id` and `known_hosts`
#     extraArgs: [--allow, guards]
#     nodeSelector: {topology.kubernetes.io/region: eu-west-1}
zones: {}

agents:
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 128Mi}
