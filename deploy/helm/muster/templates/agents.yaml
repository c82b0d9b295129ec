{{- $name := include "muster.name" . }}
{{- range $zone, $settings := .Values.zones }}
{{- /* Kubernetes adds 11 characters to the name of a set, and allows 63. */}}
{{- $label := include "muster.label" (dict "text" $zone "length" (sub 45 (len $name))) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-agent-{{ $label }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-agent-{{ $label }}
  replicas: {{ dig "replicas" 2 $settings }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.labels" $ | nindent 6 }}
      muster/zone: {{ quote $label }}
  template:
    metadata:
      labels: {{- include "muster.labels" $ | nindent 8 }}
        app.kubernetes.io/component: agent
        muster/zone: {{ quote $label }}
    spec: {{- include "muster.pod" $ | nindent 6 }}
      # An agent takes up to 60 s to finish its hosts.
      terminationGracePeriodSeconds: 75
      nodeSelector:
        {{- range $key, $value := $settings.nodeSelector }}
        {{ quote $key }}: {{ include "muster.text" $value | quote }}
        {{- end }}
      containers:
        - name: agent
          {{- include "muster.container" $ | nindent 10 }}
          {{- $args := list "agent" "--data-dir=/var/lib/muster/data" "--identity=/etc/muster/ssh/id" "--known-hosts=/etc/muster/ssh/known_hosts" "--log-format=json" }}
          args: {{ include "muster.texts" (concat $args ($settings.extraArgs | default list)) }}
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
