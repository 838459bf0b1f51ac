groups:
  - name: orlop
    rules:
      # The other alerts rest on series that go with the process. The chart adds OrlopNoLeader.
      - alert: OrlopDown
        expr: absent(leader_election_master_status{name=~"orlop-.+"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No pod of Orlop can be scraped, so nothing is reconciled and no certificate is renewed.
      - alert: OrlopCertificateExpiring
        expr: max by (kind, object_namespace) (orlop_unready_objects{state="Expiring"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A certificate is past its renewal time. `orlop status` names it.
      - alert: OrlopEnvoyConfigRolledBack
        expr: max by (kind, object_namespace) (orlop_unready_objects{state="RolledBack"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An edit of an EnvoyConfig was rejected or is held back. `orlop status` says why.
      - alert: OrlopObjectStalled
        expr: max by (kind, object_namespace) (orlop_unready_objects{state="Stalled"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An object of the kind {{ $labels.kind }} needs a person. `orlop status` says why.
      - alert: OrlopCloudListingStale
        expr: time() - max(orlop_scaling_group_last_listing_timestamp_seconds) > 1800
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The cloud's node groups have not been listed for half an hour. See the controller's log.
      - alert: OrlopRolloutHalted
        expr: max(orlop_rollout_halted_groups) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A new node did not work, so a rollout has halted. Its group still launches that image. `orlop status --controllers node-rollout` says more.
