title: Orlop node-group
description: Lets Orlop create, change and delete a cluster's managed instance groups and their templates.
stage: GA
includedPermissions:
  - compute.disks.get
  - compute.instanceGroupManagers.create
  - compute.instanceGroupManagers.delete
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.instanceTemplates.create
  - compute.instanceTemplates.delete
  - compute.instanceTemplates.get
  - compute.instanceTemplates.list
  - compute.instanceTemplates.useReadOnly
  - compute.projects.get
  # An instance group comes and goes with its manager.
  - compute.instanceGroups.create
  - compute.instanceGroups.delete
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
  # Only for a class with `disableExternalIP: false`.
  - compute.subnetworks.useExternalIp
