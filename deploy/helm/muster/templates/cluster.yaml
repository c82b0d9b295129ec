{{- if gt (int .Values.controllers.count) 0 }}
{{- $name := include "muster.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-page
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector: {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports:
    - {name: page, port: 7443}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-projects
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  projects.toml: {{ toJson .Values.projects }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-controllers
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "muster.labels" . | nindent 6 }}
      app.kubernetes.io/component: controller
{{- end }}
