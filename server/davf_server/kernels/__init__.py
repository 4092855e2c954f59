"""Every compiled function. Each is cached under a digest of this whole folder."""
