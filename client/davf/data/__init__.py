"""Logs in (`importing`) and out again (`shaping`); values, episodes and graphs out (`export`)."""
