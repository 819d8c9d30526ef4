{{- define "baton.image" -}}
{{ required "Set image to one built from deploy/Dockerfile." .Values.image | quote }}
{{- end }}

{{- define "baton.secret" -}}
{{ required "Set secretName. values.yaml says what the Secret holds." .Values.secretName | quote }}
{{- end }}

{{/* Takes a list of the root and a component's name. */}}
{{- define "baton.labels" -}}
{{ dict "app.kubernetes.io/name" "baton" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson }}
{{- end }}

{{- define "baton.pod" -}}
automountServiceAccountToken: false
# Kubernetes would otherwise add variables that begin with BATON_.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "baton.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "baton.homeMounts" -}}
volumeMounts:
  - { name: home, mountPath: /var/lib/baton }
  - { name: config, mountPath: /var/lib/baton/config.yaml, subPath: config.yaml }
{{- end }}

{{- define "baton.homeVolumes" -}}
volumes:
  - { name: home, emptyDir: {} }
  - { name: config, configMap: { name: {{ .Release.Name }}-config } }
{{- end }}

{{/* The NATS servers' host names, separated by spaces. */}}
{{- define "baton.natsHosts" -}}
{{- range $n := until (int .Values.nats.replicas) }}{{ if $n }} {{ end }}{{ $.Release.Name }}-nats-{{ $n }}.{{ $.Release.Name }}-nats{{ end }}
{{- end }}
