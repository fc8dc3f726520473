{{- /* Rules that span several values, with clearer messages than values.schema.json could give. */}}
{{- $guard := .Values.guard }}
{{- if and (eq $guard.source "bundled") $guard.location }}
{{- fail "guard.location needs guard.source set to image, volume or hub" }}
{{- end }}
{{- if and (ne $guard.source "bundled") (not $guard.location) }}
{{- fail (printf "guard.source %s needs guard.location" $guard.source) }}
{{- end }}
{{- if and (eq $guard.source "image") (not (isAbs $guard.location)) }}
{{- fail "guard.location must be an absolute folder in the image" }}
{{- end }}
{{- if ne (eq $guard.source "volume") (ne $guard.existingClaim "") }}
{{- fail "guard.source volume and guard.existingClaim go together" }}
{{- end }}
{{- if and .Values.calibration.enabled (ne $guard.source "volume") }}
{{- fail "calibration.enabled needs guard.source volume, where the Job writes the guard" }}
{{- end }}
{{- if and .Values.calibration.enabled (not (include "duc-guard.guardLocation" . | clean | hasPrefix "/guards/")) }}
{{- fail "guard.location must be a folder inside the claim, because calibration cannot replace a mount point" }}
{{- end }}
{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
