title: Orlop node-rollout
description: Lets Orlop replace the instances of a cluster's managed instance groups.
stage: GA
includedPermissions:
  - compute.disks.get
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.update
  - compute.instanceTemplates.create
  - compute.instanceTemplates.get
  - compute.instanceTemplates.useReadOnly
  - compute.projects.get
  # GCP checks that whoever names a template could launch from it.
  # Also grant roles/iam.serviceAccountUser on the nodes' service account alone.
  - compute.disks.create
  - compute.disks.setLabels
  - compute.images.useReadOnly
  - compute.instances.create
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setTags
  - compute.networks.get
  - compute.subnetworks.get
  - compute.subnetworks.use
