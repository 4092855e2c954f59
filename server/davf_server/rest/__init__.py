"""The read-only HTTP sidecar."""
