{{- $name := include "muster.name" . }}
{{- $controllers := .Values.controllers }}
{{- $page := .Values.page }}
{{- if not (has (int $controllers.count) (list 0 1 3 5)) }}
{{- fail "controllers.count must be 0, 1, 3 or 5" }}
{{- end }}
{{- if and $controllers.advertise (ne (len $controllers.advertise) (int $controllers.count)) }}
{{- fail "controllers.advertise needs one HOST:PORT for each controller" }}
{{- end }}
{{- /* A set for each, since each joins with a token of its own. */}}
{{- range $index := until (int $controllers.count) }}
{{- $member := printf "controller%d" (add1 $index) }}
{{- $address := printf "%s-%s.%s.svc:7400" $name $member $.Release.Namespace }}
{{- with $controllers.advertise }}{{ $address = index . $index }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $member }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
spec:
  type: {{ $controllers.serviceType }}
  # Controllers become ready only by reaching each other.
  publishNotReadyAddresses: true
  selector: {{- include "muster.labels" $ | nindent 4 }}
    muster/member: {{ $member }}
  ports:
    - {name: cluster, port: 7400}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $member }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-{{ $member }}
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.labels" $ | nindent 6 }}
      muster/member: {{ $member }}
  template:
    metadata:
      labels: {{- include "muster.labels" $ | nindent 8 }}
        app.kubernetes.io/component: controller
        muster/member: {{ $member }}
    spec: {{- include "muster.pod" $ | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.labels" $ | nindent 14 }}
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          {{- include "muster.container" $ | nindent 10 }}
          {{- $args := list "controller" "--data-dir=/var/lib/muster/data" "--listen=0.0.0.0:7400" "--http=0.0.0.0:7443" "--log-format=json" }}
          {{- $args = concat $args (list (print "--name=" $member) (print "--advertise=" $address)) }}
          {{- if $page.url }}{{ $args = append $args (print "--http-url=" $page.url) }}{{ end }}
          {{- if $page.behindProxy }}{{ $args = append $args "--http-behind-proxy" }}{{ end }}
          {{- if $page.tlsSecret }}{{ $args = concat $args (list "--http-cert=/etc/muster/tls/tls.crt" "--http-key=/etc/muster/tls/tls.key") }}{{ end }}
          args: {{ include "muster.texts" (concat $args $controllers.extraArgs) }}
          env:
            - {name: MUSTER_CREDENTIALS, value: /var/lib/muster/data/admin.json}
            - name: MUSTER_JOIN
              valueFrom:
                # Without a token the first founds the cluster, and the others wait for theirs.
                secretKeyRef: {name: {{ $name }}-join, key: {{ $member }}, optional: {{ eq $index 0 }}}
          {{- with $controllers.envSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: cluster, containerPort: 7400}
            - {name: page, containerPort: 7443}
          {{- $scheme := ternary "HTTP" "HTTPS" $page.behindProxy }}
          startupProbe:
            httpGet: {path: /healthz, port: page, scheme: {{ $scheme }}}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: page, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: page, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources: {{ toJson $controllers.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster}
            - {name: projects, mountPath: /etc/muster/projects, readOnly: true}
            {{- if $page.tlsSecret }}
            - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: projects
          configMap: {name: {{ $name }}-projects}
        {{- with $page.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
  {{- include "muster.claim" (dict "size" $controllers.storage "class" $controllers.storageClass) | nindent 2 }}
{{- end }}
