{{- $name := include "muster.name" . }}
{{- range $zone, $settings := .Values.zones }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-agent-{{ $zone }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-agent-{{ $zone }}
  replicas: {{ dig "replicas" 2 $settings }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.labels" $ | nindent 6 }}
      muster/zone: {{ quote $zone }}
  template:
    metadata:
      labels: {{- include "muster.labels" $ | nindent 8 }}
        app.kubernetes.io/component: agent
        muster/zone: {{ quote $zone }}
    spec: {{- include "muster.pod" $ | nindent 6 }}
      # An agent takes up to 60 s to finish its hosts.
      terminationGracePeriodSeconds: 75
      nodeSelector: {{ $settings.nodeSelector | default dict | toJson }}
      containers:
        - name: agent
          {{- include "muster.container" $ | nindent 10 }}
          {{- $args := list "agent" "--data-dir=/var/lib/muster/data" "--identity=/etc/muster/ssh/id" "--known-hosts=/etc/muster/ssh/known_hosts" "--log-format=json" }}
          args: {{ concat $args ($settings.extraArgs | default list) | toJson }}
          env:
            - name: MUSTER_JOIN
              valueFrom:
                secretKeyRef: {name: {{ $name }}-join, key: zone-{{ $zone }}}
          resources: {{ toJson $.Values.agents.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster}
            - {name: ssh, mountPath: /etc/muster/ssh, readOnly: true}
      volumes:
        - name: ssh
          secret: {secretName: {{ required (printf "zones.%s.sshSecret must name a Secret with `id` and `known_hosts`" $zone) $settings.sshSecret | quote }}, defaultMode: 288}
  {{- include "muster.claim" (dict "size" "1Gi" "class" $.Values.agents.storageClass) | nindent 2 }}
{{- end }}
