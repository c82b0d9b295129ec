{{- /* `text` as a DNS label of at most `length` characters. One that had to change ends in a hash, so no two meet. */}}
{{- define "muster.label" -}}
{{- $plain := regexReplaceAll "[^a-z0-9]+" (lower .text) "-" | trimAll "-" }}
{{- if and (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" .text) (le (len .text) (int .length)) }}
{{- .text }}
{{- else }}
{{- printf "%s-%s" (trunc (int (sub .length 7)) $plain | trimSuffix "-") (sha256sum .text | trunc 6) | trimPrefix "-" }}
{{- end }}
{{- end }}

{{- /* The name of a Service starts with a letter. */}}
{{- define "muster.name" -}}
{{- $name := .Values.name | default .Release.Name | toString }}
{{- if not (regexMatch "^[a-zA-Z]" $name) }}{{ $name = print "muster-" $name }}{{ end }}
{{- include "muster.label" (dict "text" $name "length" 30) }}
{{- end }}

{{- /* A value that YAML took for a number or a switch, as it was typed. */}}
{{- define "muster.text" -}}
{{- if not (kindIs "float64" .) }}{{ toString . }}
{{- else if eq (floor .) . }}{{ printf "%.0f" . }}
{{- else }}{{ fail (printf "put the value %v in quotes: as a number, it may have lost its last zeros" .) }}
{{- end }}
{{- end }}

{{- define "muster.texts" -}}
{{- $texts := list }}
{{- range . }}{{ $texts = append $texts (include "muster.text" .) }}{{ end }}
{{- toJson $texts }}
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.pod" -}}
automountServiceAccountToken: false
# A Service called `muster` would set variables that muster takes for flags.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "muster.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "muster.text" (.Values.image.tag | default .Chart.AppVersion)) | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "muster.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .class }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .size }}}
{{- end }}
